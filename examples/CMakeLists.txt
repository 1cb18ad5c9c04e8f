# The target <name>_example makes the program <name>.
function(seckill_example name)
  add_executable(${name}_example ${ARGN})
  set_target_properties(${name}_example PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(${name}_example PRIVATE seckill::sqlite)
endfunction()

# For open_store.hpp: each SQL server whose client library is here.
add_library(example_stores INTERFACE)
target_include_directories(example_stores INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(example_stores INTERFACE absl::strings)
foreach(adapter postgres mysql)
  if(seckill_${adapter}_found)
    string(TOUPPER ${adapter} macro)
    target_compile_definitions(example_stores INTERFACE SECKILL_EXAMPLE_${macro})
    target_link_libraries(example_stores INTERFACE seckill::${adapter})
  endif()
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  seckill_example(${name} ${source})
endforeach()
if(SECKILL_UNITY)
  include(one_unit.cmake)
endif()

seckill_example(race race/main.cpp)
target_link_libraries(race_example PRIVATE example_stores
  absl::flags absl::flags_parse absl::str_format absl::time)
if(seckill_redis_found)
  target_compile_definitions(race_example PRIVATE SECKILL_EXAMPLE_REDIS)
  target_link_libraries(race_example PRIVATE seckill::redis)
endif()

seckill_example(admin admin/main.cpp)
target_link_libraries(admin_example PRIVATE example_stores
  absl::flags absl::flags_parse absl::str_format absl::strings absl::time)

if(seckill_rabbitmq_found AND seckill_kafka_found)
  seckill_example(broker broker/main.cpp)
  target_link_libraries(broker_example PRIVATE seckill::rabbitmq seckill::kafka
    absl::flags absl::flags_parse)
endif()

option(SECKILL_SHOP "Build the shop example too, which needs what docs/reference/shop.md lists" OFF)
if(SECKILL_SHOP)
  add_subdirectory(shop)
endif()
