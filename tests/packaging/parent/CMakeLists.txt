# A parent with its own Abseil and concurrentqueue. It is only configured: `check guest` reads the
# command that would compile its program.
cmake_minimum_required(VERSION 3.22)
project(parent LANGUAGES CXX)
enable_testing()

add_library(own_abseil INTERFACE)
target_compile_definitions(own_abseil INTERFACE OWN_ABSEIL)
foreach(part IN LISTS ABSEIL)
  add_library(absl::${part} ALIAS own_abseil)
endforeach()
add_library(concurrentqueue INTERFACE)
target_compile_definitions(concurrentqueue INTERFACE OWN_QUEUE)

add_subdirectory(${SECKILL} seckill)

get_directory_property(folders DIRECTORY ${SECKILL} SUBDIRECTORIES)
get_directory_property(tests DIRECTORY ${SECKILL} TESTS)
if(folders OR tests OR CMAKE_BUILD_TYPE)
  message(FATAL_ERROR "seckill brought along: ${folders} ${tests} ${CMAKE_BUILD_TYPE}")
endif()

add_executable(service ../consumer/main.cpp)
target_link_libraries(service PRIVATE seckill::seckill)
