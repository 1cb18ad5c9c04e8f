find_package(benchmark REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(TBB CONFIG QUIET)

# What most services ship with; CMake's Release means -O3.
add_compile_options(-O2)

add_library(bench_harness OBJECT chart.cpp harness.cpp main.cpp report.cpp round.cpp)
target_compile_features(bench_harness PUBLIC cxx_std_20)
target_link_libraries(bench_harness PRIVATE Threads::Threads absl::flags absl::flags_parse
  absl::str_format absl::strings benchmark::benchmark nlohmann_json::nlohmann_json)
# Nothing in the harness runs inside a hot loop, so it is built for compile time.
target_compile_options(bench_harness PRIVATE -O1)
set_target_properties(bench_harness PROPERTIES UNITY_BUILD ON)

add_library(bench_peers INTERFACE)
if(TBB_FOUND)
  target_compile_definitions(bench_peers INTERFACE SECKILL_BENCH_TBB)
  target_link_libraries(bench_peers INTERFACE TBB::tbb)
endif()

set(cache $ENV{XDG_CACHE_HOME})
if(NOT cache)
  set(cache $ENV{HOME}/.cache)
endif()
set(SECKILL_FOLLY_PREFIX ${cache}/seckill/folly CACHE PATH "A conda prefix that holds folly")
if(EXISTS ${SECKILL_FOLLY_PREFIX}/lib/libfolly.so)
  target_compile_definitions(bench_peers INTERFACE SECKILL_BENCH_FOLLY GLOG_USE_GLOG_EXPORT)
  # Searched last, so that the prefix's other headers never shadow the system's.
  target_compile_options(bench_peers INTERFACE -idirafter${SECKILL_FOLLY_PREFIX}/include)
  target_link_directories(bench_peers INTERFACE ${SECKILL_FOLLY_PREFIX}/lib)
  target_link_libraries(bench_peers INTERFACE folly glog)
endif()

# all_bench has every family; <family>_bench has one.
add_executable(all_bench)
target_link_libraries(all_bench PRIVATE bench_harness)
file(GLOB sources CONFIGURE_DEPENDS *_bench.cpp)
if(NOT (seckill_postgres_found AND seckill_mysql_found AND EXISTS /usr/lib/postgresql
        AND EXISTS /usr/sbin/mariadbd))
  message(STATUS "Leaving out sql_bench, which needs Debian's PostgreSQL and MariaDB")
  list(FILTER sources EXCLUDE REGEX "/sql_bench.cpp$")
endif()
foreach(source IN LISTS sources)
  cmake_path(GET source STEM family)
  add_library(${family}_rows OBJECT ${source})
  target_link_libraries(${family}_rows PUBLIC seckill::sqlite bench_peers)
  add_executable(${family} EXCLUDE_FROM_ALL)
  target_link_libraries(${family} PRIVATE ${family}_rows bench_harness)
  target_link_libraries(all_bench PRIVATE ${family}_rows)
endforeach()
if(TARGET sql_bench_rows)
  target_include_directories(sql_bench_rows PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(sql_bench_rows PUBLIC seckill::postgres seckill::mysql)
endif()
