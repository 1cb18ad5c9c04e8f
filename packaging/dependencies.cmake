# Finds what seckill depends on. Targets that a parent project has already defined are reused.

find_package(Threads REQUIRED)

if(NOT TARGET absl::status)
  find_package(absl CONFIG REQUIRED)
endif()

# vcpkg and Conan give concurrentqueue a package, its own build gives a plain target, and Debian
# gives only headers.
if(NOT TARGET concurrentqueue::concurrentqueue AND NOT TARGET concurrentqueue)
  find_package(concurrentqueue CONFIG QUIET)
endif()
if(NOT TARGET concurrentqueue::concurrentqueue)
  if(NOT TARGET concurrentqueue)
    find_path(SECKILL_CONCURRENTQUEUE_DIR
      NAMES moodycamel/concurrentqueue.h concurrentqueue/concurrentqueue.h concurrentqueue.h)
    if(NOT SECKILL_CONCURRENTQUEUE_DIR)
      message(FATAL_ERROR "seckill needs concurrentqueue (on Debian, libconcurrentqueue-dev)")
    endif()
  endif()
  add_library(concurrentqueue::concurrentqueue INTERFACE IMPORTED)
  if(TARGET concurrentqueue)
    target_link_libraries(concurrentqueue::concurrentqueue INTERFACE concurrentqueue)
  else()
    target_include_directories(concurrentqueue::concurrentqueue
      INTERFACE ${SECKILL_CONCURRENTQUEUE_DIR})
  endif()
endif()

# Defines `target` if `package` is installed. For a target named PkgConfig::<package>, it asks
# pkg-config.
function(seckill_find_client package target)
  if(TARGET ${target})
    return()
  elseif(target MATCHES "^PkgConfig::")
    find_package(PkgConfig QUIET)
    if(PKG_CONFIG_FOUND)
      pkg_check_modules(${package} QUIET IMPORTED_TARGET ${package})
    endif()
  else()
    find_package(${package} QUIET)
  endif()
endfunction()
