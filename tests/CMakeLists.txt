find_package(Catch2 REQUIRED)

# Adds the test `name`, which runs the program <name>_test. It is a suite of its own, and part of
# `all` and of any suites that follow. A suite is a CTest label plus the target <suite>_suite.
function(seckill_test name)
  set(suites ${name} all ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES LABELS "${suites}" TIMEOUT 300)
  foreach(suite IN LISTS suites)
    if(NOT TARGET ${suite}_suite)
      add_custom_target(${suite}_suite)
      set_property(GLOBAL APPEND PROPERTY seckill_suites ${suite})
    endif()
    add_dependencies(${suite}_suite ${name}_test)
  endforeach()
endfunction()

# One program for each folder that holds a *_test.cpp. The folders mirror include/seckill/.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  file(GLOB sources ${folder}/*_test.cpp)
  add_executable(${folder}_test ${sources})
  set_target_properties(${folder}_test PROPERTIES
    UNITY_BUILD ${SECKILL_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(${folder}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${folder}_test PRIVATE seckill::sqlite Catch2::Catch2WithMain)
  if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
    # A Catch2 built by g++ 13 or later leaves std::cout unconstructed on g++ 12's libstdc++.
    target_compile_options(${folder}_test PRIVATE "SHELL:-include iostream")
  endif()
  # Any other adapter needs its client library and perhaps a server, so its tests are not quick.
  if(folder IN_LIST seckill_adapters AND NOT folder STREQUAL "sqlite")
    set_target_properties(${folder}_test PROPERTIES EXCLUDE_FROM_ALL ON)
    if(seckill_${folder}_found)
      target_link_libraries(${folder}_test PRIVATE seckill::${folder})
    endif()
    seckill_test(${folder})
  else()
    seckill_test(${folder} quick)
  endif()
endforeach()

add_subdirectory(headers EXCLUDE_FROM_ALL)
seckill_test(headers)

# For tests/run.
get_property(suites GLOBAL PROPERTY seckill_suites)
list(SORT suites)
list(JOIN suites "\n" suites)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/suites.txt "${suites}\n")
