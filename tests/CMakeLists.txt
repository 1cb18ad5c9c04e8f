find_package(Catch2 REQUIRED)

# Puts `test` in the suites that follow `program`. A suite is a CTest label plus the target
# <suite>_suite, which builds <program>_test if there is such a target.
function(seckill_join_suites test program)
  if("all" IN_LIST ARGN AND NOT test MATCHES "^(sql|redis|brokers)$")
    list(APPEND ARGN serverless)
  endif()
  set_tests_properties(${test} PROPERTIES LABELS "${ARGN}" TIMEOUT 900)
  foreach(suite IN LISTS ARGN)
    if(NOT TARGET ${suite}_suite)
      add_custom_target(${suite}_suite)
      set_property(GLOBAL APPEND PROPERTY seckill_suites ${suite})
    endif()
    if(TARGET ${program}_test)
      add_dependencies(${suite}_suite ${program}_test)
    endif()
  endforeach()
endfunction()

# Adds the test `name`, which runs the program <name>_test. It is a suite of its own, and part of
# `all` and of any suites that follow.
function(seckill_test name)
  add_test(NAME ${name} COMMAND ${name}_test)
  seckill_join_suites(${name} ${name} ${name} all ${ARGN})
endfunction()

set(SECKILL_OPTIMISED_TESTS "schedules_test;simulation_test" CACHE STRING
  "Test programs that run for so long that optimising them saves time")

# Compiles `target` as test code: with Catch2, the precompiled headers and, if asked, in one unit.
function(seckill_test_code target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SECKILL_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE seckill::sqlite Catch2::Catch2WithMain)
  # hiredis asks for this, and precompiled headers need the same definitions everywhere.
  target_compile_definitions(${target} PRIVATE _FILE_OFFSET_BITS=64)
  if(target STREQUAL "precompiled")
    target_precompile_headers(${target} PRIVATE support/precompiled.hpp)
  elseif(target IN_LIST SECKILL_OPTIMISED_TESTS)
    target_compile_options(${target} PRIVATE -O1)
  else()
    target_precompile_headers(${target} REUSE_FROM precompiled)
  endif()
endfunction()

# What every test program shares: the precompiled headers, and help for ThreadSanitizer.
add_library(precompiled OBJECT support/tsan.cpp)
seckill_test_code(precompiled)

# One program for each folder that holds a *_test.cpp. The folders mirror include/seckill/.
file(GLOB_RECURSE paths CONFIGURE_DEPENDS *_test.cpp)
list(TRANSFORM paths REPLACE "/[^/]*$" "")
list(REMOVE_DUPLICATES paths)
foreach(path IN LISTS paths)
  cmake_path(GET path FILENAME folder)
  file(GLOB sources ${path}/*_test.cpp)
  add_executable(${folder}_test ${sources})
  seckill_test_code(${folder}_test)
  target_link_libraries(${folder}_test PRIVATE precompiled)
  # A folder with an adapters.txt links the adapters named there, one to a line. They need client
  # libraries and perhaps servers, so its tests are not quick.
  file(GLOB adapters_file CONFIGURE_DEPENDS ${path}/adapters.txt)
  if(adapters_file)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${adapters_file})
    set_target_properties(${folder}_test PROPERTIES EXCLUDE_FROM_ALL ON)
    file(STRINGS ${adapters_file} adapters)
    foreach(adapter IN LISTS adapters)
      # An unknown name is linked too, so that CMake reports it.
      if(seckill_${adapter}_found OR NOT adapter IN_LIST seckill_adapters)
        target_link_libraries(${folder}_test PRIVATE seckill::${adapter})
      endif()
    endforeach()
    seckill_test(${folder})
    # Those that wait for servers start first, and the others fill the gaps.
    set_tests_properties(${folder} PROPERTIES COST 1)
  else()
    seckill_test(${folder} quick)
  endif()

  # Catch2 leaves out the cases that are tagged [.slow], unless it is asked for them.
  execute_process(COMMAND grep -qF [.slow] ${sources} RESULT_VARIABLE none_slow)
  if(NOT none_slow)
    add_test(NAME ${folder}.slow COMMAND ${folder}_test [slow])
    seckill_join_suites(${folder}.slow ${folder} slow)
  endif()
endforeach()

add_test(NAME openssl.old_release
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/openssl/old_release $<TARGET_FILE:openssl_test>)
seckill_join_suites(openssl.old_release openssl slow)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_executable(moving_fiber_test core/moving_fiber.cpp)
  target_compile_options(moving_fiber_test PRIVATE -O2 -fPIC)
  target_link_libraries(moving_fiber_test PRIVATE seckill::seckill)
  seckill_test(moving_fiber quick)
endif()

# The cases that every backend must pass are compiled once. Each program that links them defines
# backends(), the stores and reservations that they run on.
file(GLOB sources CONFIGURE_DEPENDS sale/*_cases.cpp)
add_library(backend_cases OBJECT ${sources})
seckill_test_code(backend_cases)
foreach(program sale_test sql_test redis_test)
  target_link_libraries(${program} PRIVATE backend_cases)
endforeach()

# The Redis tests also use objects from a shared library that has a hidden copy of seckill.
if(seckill_redis_found)
  add_library(hidden_library SHARED EXCLUDE_FROM_ALL adapters/redis/hidden_library.cpp)
  target_compile_options(hidden_library PRIVATE -fvisibility=hidden -USECKILL_SEPARATE_COMPILATION)
  target_link_libraries(hidden_library PRIVATE seckill::redis)
  target_link_libraries(redis_test PRIVATE hidden_library)
endif()

# tests/tools runs the first C++ block of the payments page, and the command-line tool.
set(page ${PROJECT_SOURCE_DIR}/docs/guides/payments.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} text)
string(REGEX MATCH "```cpp\n(([^`]|`[^`])*)```" text "${text}")
set(webhook "${CMAKE_MATCH_1}")
file(CONFIGURE OUTPUT manual/webhook.hpp CONTENT "@webhook@" @ONLY)
add_executable(admin_tool EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/admin/main.cpp)
set_target_properties(admin_tool PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(admin_tool PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(admin_tool PRIVATE seckill::sqlite absl::flags_parse absl::str_format absl::time)
add_dependencies(tools_test admin_tool)
target_compile_definitions(tools_test PRIVATE SECKILL_ADMIN="$<TARGET_FILE:admin_tool>")
target_include_directories(tools_test PRIVATE ${PROJECT_SOURCE_DIR}/examples
  ${CMAKE_CURRENT_BINARY_DIR}/manual)
target_link_libraries(tools_test PRIVATE absl::strings absl::time)

add_subdirectory(headers EXCLUDE_FROM_ALL)
seckill_test(headers)
add_test(NAME headers.alone
  COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target headers_alone)
seckill_join_suites(headers.alone none slow)
add_test(NAME headers.compilers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/platforms/run compilers)
seckill_join_suites(headers.compilers none slow)
add_test(NAME headers.layout COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/headers/check-layout)
seckill_join_suites(headers.layout none all headers)
add_subdirectory(docs EXCLUDE_FROM_ALL)
seckill_test(docs)
add_test(NAME docs.redis COMMAND docs_test redis)
seckill_join_suites(docs.redis docs slow)
add_test(NAME docs.links COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/docs/check-links)
seckill_join_suites(docs.links none all docs quick)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_subdirectory(fuzz EXCLUDE_FROM_ALL)
endif()

# Runs a check of tests/packaging/check in one mode, as part of `suite`.
function(seckill_packaging_test suite mode)
  foreach(check IN LISTS ARGN)
    add_test(NAME packaging.${check}.${mode}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/packaging/check ${check} ${mode})
    seckill_join_suites(packaging.${check}.${mode} none ${suite} packaging)
  endforeach()
endfunction()
seckill_packaging_test(all header-only guest missing_dependency)
seckill_packaging_test(all both plain_include)
seckill_packaging_test(slow header-only find_package fetch_content pkg_config vcpkg conan newest_abseil)
seckill_packaging_test(slow separate find_package fetch_content pkg_config vcpkg conan)

# The shop is tested from outside, in the build that examples/run makes.
add_custom_target(shop_test COMMAND ${PROJECT_SOURCE_DIR}/examples/run shop --version > /dev/null
  USES_TERMINAL)
add_test(NAME shop COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/shop/check api_test)
seckill_join_suites(shop shop shop all)
add_test(NAME shop.slow COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/shop/check browser_test load_test)
seckill_join_suites(shop.slow shop shop slow)

# For tests/run.
get_property(suites GLOBAL PROPERTY seckill_suites)
list(SORT suites)
list(JOIN suites "\n" suites)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/suites.txt "${suites}\n")
