# Built by tests/platforms/run, which leaves Abseil's source and SQLite's DLL in SYSROOT.
cmake_minimum_required(VERSION 3.22)
project(windows LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(ABSL_PROPAGATE_CXX_STD ON)
add_subdirectory($ENV{SYSROOT}/abseil abseil EXCLUDE_FROM_ALL)

add_library(SQLite::SQLite3 UNKNOWN IMPORTED)
set_target_properties(SQLite::SQLite3 PROPERTIES
  IMPORTED_LOCATION $ENV{SYSROOT}/sqlite/Library/bin/sqlite3.dll
  INTERFACE_INCLUDE_DIRECTORIES $ENV{SYSROOT}/sqlite/Library/include)

add_subdirectory(../../.. seckill)

add_executable(windows_test main.cpp)
target_include_directories(windows_test PRIVATE ../..)
target_include_directories(windows_test SYSTEM PRIVATE $ENV{SYSROOT}/abseil)
target_compile_options(windows_test PRIVATE
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror -Wa,-mbig-obj)
target_link_libraries(windows_test PRIVATE seckill::sqlite)
