"""Stands in for a ConanCenter package, and points at the system's copy of the library."""

from conan import ConanFile
from conan.errors import ConanInvalidConfiguration
from conan.tools.gnu import PkgConfig

# `check` fills these in. Each pkg-config module becomes a component, as in ConanCenter's Abseil.
MODULES = "@MODULES@".split()
NEEDED = "@NEEDED@".split()


class StandIn(ConanFile):
    package_type = "shared-library"
    options = {option: [True, False] for option in NEEDED}
    default_options = {option: False for option in NEEDED}

    def requirements(self):
        if any("ssl" in option for option in NEEDED):
            self.requires("openssl/[>=1.1 <4]")

    def validate(self):
        for option in NEEDED:
            if not self.options.get_safe(option):
                raise ConanInvalidConfiguration(f"seckill did not ask for the option {option}")

    def package_info(self):
        self.cpp_info.includedirs = []
        self.cpp_info.libdirs = []
        if self.name == "boost":  # It has no pkg-config file.
            headers = self.cpp_info.components["headers"]
            headers.includedirs = []
            headers.libdirs = []
            return
        for module in MODULES:
            system = PkgConfig(self, module)
            component = self.cpp_info.components[module]
            component.includedirs = system.includedirs
            component.libdirs = []
            component.system_libs = system.libs
            if "openssl" in self.dependencies.direct_host:
                component.requires = ["openssl::openssl"]
        if self.name == "mariadb-connector-c":
            self.runenv_info.prepend_path("MARIADB_PLUGIN_DIR", self.package_folder)
