# Linux on ARM64, run by qemu. SYSROOT in the environment holds its libraries.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
# One case is left out: it starts its own program again, which would then run without qemu.
set(CMAKE_CROSSCOMPILING_EMULATOR
  sh -c "exec qemu-aarch64 -L '$ENV{SYSROOT}' \"$0\" '~too few threads*' '~[.]'")

set(CMAKE_FIND_ROOT_PATH $ENV{SYSROOT})
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(ENV{PKG_CONFIG_LIBDIR} $ENV{SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)
