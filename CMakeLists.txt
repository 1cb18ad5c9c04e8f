cmake_minimum_required(VERSION 3.22)
project(seckill VERSION 0.1.0 DESCRIPTION "Flash sales that never oversell" LANGUAGES CXX)

option(SECKILL_TESTS "Build the tests" OFF)
option(SECKILL_EXAMPLES "Build the examples" OFF)
option(SECKILL_BENCH "Build the benchmarks" OFF)
option(SECKILL_WERROR "Make warnings in tests, examples and benchmarks errors" ON)
option(SECKILL_UNITY "Compile each folder of tests as one translation unit" OFF)

include(packaging/dependencies.cmake)

add_library(seckill INTERFACE)
add_library(seckill::seckill ALIAS seckill)
target_include_directories(seckill INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(seckill INTERFACE cxx_std_20)
target_link_libraries(seckill INTERFACE
  Threads::Threads concurrentqueue::concurrentqueue
  absl::any_invocable absl::flat_hash_map absl::flat_hash_set absl::function_ref absl::hash
  absl::inlined_vector absl::int128 absl::status absl::statusor absl::strings)

# Defines seckill::<name>. Its client library may be missing: only a project that links the adapter
# gets an error, and that error names `target`.
set(seckill_adapters "")
function(seckill_adapter name package target)
  seckill_find_client(${package} ${target})
  add_library(seckill_${name} INTERFACE)
  add_library(seckill::${name} ALIAS seckill_${name})
  target_link_libraries(seckill_${name} INTERFACE seckill ${target})
  set(seckill_adapters ${seckill_adapters} ${name} PARENT_SCOPE)
  if(TARGET ${target})
    set(seckill_${name}_found TRUE PARENT_SCOPE)
  endif()
endfunction()

seckill_adapter(sqlite SQLite3 SQLite::SQLite3)

# The rest is for our own programs. These settings reach only the folders below.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion
  $<$<BOOL:${SECKILL_WERROR}>:-Werror>)

if(SECKILL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SECKILL_EXAMPLES)
  add_subdirectory(examples)
endif()
if(SECKILL_BENCH)
  add_subdirectory(bench)
endif()
