find_package(Catch2 REQUIRED)

# One program per folder, which mirrors include/seckill/.
function(seckill_suite folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(${folder}_test ${sources})
  target_include_directories(${folder}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${folder}_test PRIVATE seckill::sqlite Catch2::Catch2WithMain)
  add_test(NAME ${folder} COMMAND ${folder}_test)
endfunction()

foreach(folder core stock limit idempotency queue order store reserve reconcile sale)
  seckill_suite(${folder})
endforeach()
