# A user's project. It finds seckill, or fetches it if given a URL.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

set(ADAPTERS sqlite CACHE STRING "The adapters to link")

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(seckill GIT_REPOSITORY ${GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(seckill)
else()
  find_package(seckill 0.1 REQUIRED COMPONENTS ${ADAPTERS})
endif()

add_executable(consumer main.cpp)
foreach(adapter IN LISTS ADAPTERS)
  target_link_libraries(consumer PRIVATE seckill::${adapter})
  target_compile_options(consumer PRIVATE "SHELL:-include seckill/${adapter}.hpp")
endforeach()
target_link_options(consumer PRIVATE $ENV{REQUIRE_CLIENTS})
