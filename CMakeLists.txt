cmake_minimum_required(VERSION 3.22)
project(seckill VERSION 0.1.0 DESCRIPTION "Flash sales that never oversell" LANGUAGES CXX)

option(SECKILL_TESTS "Build the tests" OFF)
option(SECKILL_EXAMPLES "Build the examples" OFF)
option(SECKILL_BENCH "Build the benchmarks" OFF)

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(SQLite3 REQUIRED)

add_library(seckill INTERFACE)
add_library(seckill::seckill ALIAS seckill)
target_include_directories(seckill INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_features(seckill INTERFACE cxx_std_20)
target_link_libraries(seckill INTERFACE Threads::Threads absl::any_invocable absl::flat_hash_map
  absl::function_ref absl::hash absl::inlined_vector absl::status absl::statusor)

add_library(seckill_sqlite INTERFACE)
add_library(seckill::sqlite ALIAS seckill_sqlite)
target_link_libraries(seckill_sqlite INTERFACE seckill SQLite::SQLite3)

if(SECKILL_TESTS OR SECKILL_EXAMPLES OR SECKILL_BENCH)
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror)
endif()
if(SECKILL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SECKILL_BENCH)
  add_subdirectory(bench)
endif()
