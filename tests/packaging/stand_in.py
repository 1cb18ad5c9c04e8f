"""Stands in for a ConanCenter package, and points at the system's copy of the library.

MODULES holds its pkg-config modules. Each becomes a component, named as ConanCenter's Abseil does.
"""

import os

from conan import ConanFile
from conan.tools.gnu import PkgConfig


class StandIn(ConanFile):
    package_type = "shared-library"

    def package(self):
        with open(os.path.join(self.package_folder, "modules"), "w") as file:
            file.write(os.environ["MODULES"])

    def package_info(self):
        self.cpp_info.includedirs = []
        self.cpp_info.libdirs = []
        with open(os.path.join(self.package_folder, "modules")) as file:
            modules = file.read().split()
        for module in modules:
            system = PkgConfig(self, module)
            component = self.cpp_info.components[module]
            component.includedirs = system.includedirs
            component.libdirs = []
            component.system_libs = system.libs
