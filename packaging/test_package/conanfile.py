"""Runs a sale on SQLite, with the consumer project that tests every other way in."""

from pathlib import Path

from conan import ConanFile
from conan.tools.build import can_run
from conan.tools.cmake import CMake, cmake_layout


class Consumer(ConanFile):
    settings = "os", "arch", "compiler", "build_type"
    generators = "CMakeDeps", "CMakeToolchain"
    default_options = {"seckill/*:sqlite": True}

    def requirements(self):
        self.requires(self.tested_reference_str)

    def layout(self):
        cmake_layout(self, src_folder="../../tests/packaging/consumer")

    def build(self):
        options = self.dependencies["seckill"].options
        adapters = [name for name, value in options.items() if value == "True"]
        adapters = sorted({name.removesuffix("_tls") for name in adapters})
        cmake = CMake(self)
        cmake.configure({"ADAPTERS": ";".join(adapters)})
        cmake.build()

    def test(self):
        if can_run(self):
            self.run(f'"{Path(self.build_folder, "consumer")}"', env="conanrun")
