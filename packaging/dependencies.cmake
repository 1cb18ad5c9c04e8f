# Finds what seckill depends on, for both the build and the installed package. Targets that a parent
# project has already defined are reused. It sets:
#
#   seckill_missing           what the core lacks, as a message; empty if nothing
#   seckill_abseil            the parts of Abseil that the headers use
#   seckill_adapters          every adapter in adapters.txt, and for each:
#   seckill_<adapter>_found   whether its client library is here
#   seckill_<adapter>_client  the library's target, or else a message that names the package
#   seckill_<adapter>_module  the library's name in pkg-config; empty if it has none

set(seckill_missing "")

# conanfile.py reads these names too.
set(seckill_abseil
  absl::any_invocable absl::flat_hash_map absl::flat_hash_set absl::function_ref absl::hash
  absl::cleanup absl::inlined_vector absl::int128 absl::status absl::statusor absl::strings)

find_package(Threads QUIET)
if(NOT TARGET Threads::Threads)
  string(APPEND seckill_missing "seckill needs a threads library\n")
endif()

if(NOT TARGET absl::any_invocable)
  find_package(absl CONFIG QUIET)
endif()
if(NOT TARGET absl::any_invocable)
  string(APPEND seckill_missing "seckill needs Abseil 20220623 or newer (on Debian, libabsl-dev)\n")
endif()

# vcpkg and Conan give concurrentqueue a package, its own build gives a plain target, and Debian
# gives only headers.
if(NOT TARGET concurrentqueue::concurrentqueue AND NOT TARGET concurrentqueue)
  find_package(concurrentqueue CONFIG QUIET)
endif()
if(TARGET concurrentqueue::concurrentqueue)
  # Nothing to wrap.
elseif(TARGET concurrentqueue)
  add_library(concurrentqueue::concurrentqueue INTERFACE IMPORTED)
  target_link_libraries(concurrentqueue::concurrentqueue INTERFACE concurrentqueue)
else()
  find_path(SECKILL_CONCURRENTQUEUE_DIR
    NAMES moodycamel/concurrentqueue.h concurrentqueue/concurrentqueue.h concurrentqueue.h)
  if(SECKILL_CONCURRENTQUEUE_DIR)
    add_library(concurrentqueue::concurrentqueue INTERFACE IMPORTED)
    target_include_directories(concurrentqueue::concurrentqueue
      INTERFACE ${SECKILL_CONCURRENTQUEUE_DIR})
  else()
    string(APPEND seckill_missing
      "seckill needs concurrentqueue (on Debian, libconcurrentqueue-dev)\n")
  endif()
endif()

# Sets `out` to a client library's target, or to nothing. PACKAGE=TARGET pairs follow `module`.
function(seckill_find_client out module)
  list(TRANSFORM ARGN REPLACE "=.*" "" OUTPUT_VARIABLE packages)
  list(TRANSFORM ARGN REPLACE ".*=" "" OUTPUT_VARIABLE targets)
  foreach(target IN LISTS targets)
    if(TARGET ${target})
      set(${out} ${target} PARENT_SCOPE)
      return()
    endif()
  endforeach()
  foreach(package target IN ZIP_LISTS packages targets)
    string(REPLACE "," ";" package ${package})
    find_package(${package} QUIET)
    if(TARGET ${target})
      set(${out} ${target} PARENT_SCOPE)
      return()
    endif()
  endforeach()
  find_package(PkgConfig QUIET)
  if(PKG_CONFIG_FOUND AND module)
    pkg_check_modules(seckill_pc_${module} QUIET IMPORTED_TARGET ${module})
  endif()
  if(TARGET PkgConfig::seckill_pc_${module})
    set(${out} PkgConfig::seckill_pc_${module} PARENT_SCOPE)
  else()
    set(${out} "" PARENT_SCOPE)
  endif()
endfunction()

# Takes the columns of adapters.txt.
function(seckill_find_adapter name debian module vcpkg conan symbol)
  set(library ${module})
  if(module STREQUAL "-")
    set(module "")
    string(REGEX REPLACE "/.>=([0-9.]+).$" " \\1 or newer" library ${conan})
  endif()
  string(REPLACE "|" " or " debian ${debian})
  seckill_find_client(client "${module}" ${ARGN})
  set(found TRUE)
  if(NOT client)
    set(found FALSE)
    # CMake takes anything with "::" for a target, and quotes it in an error if it is linked. So
    # only a project that links this adapter is stopped, and it is told why.
    set(client "seckill::${name} needs ${library} (on Debian, ${debian})")
  endif()
  set(seckill_adapters ${seckill_adapters} ${name} PARENT_SCOPE)
  set(seckill_${name}_found ${found} PARENT_SCOPE)
  set(seckill_${name}_client "${client}" PARENT_SCOPE)
  set(seckill_${name}_module "${module}" PARENT_SCOPE)
endfunction()

set(seckill_adapters "")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  ${CMAKE_CURRENT_LIST_DIR}/adapters.txt)
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/adapters.txt seckill_rows REGEX "^[a-z]")
foreach(seckill_row IN LISTS seckill_rows)
  separate_arguments(seckill_row UNIX_COMMAND "${seckill_row}")
  seckill_find_adapter(${seckill_row})
endforeach()

# rediss:// needs OpenSSL, and a hiredis_ssl that was found the same way as hiredis itself.
if(seckill_redis_found)
  if(seckill_redis_client STREQUAL "hiredis::hiredis")
    if(NOT TARGET hiredis::hiredis_ssl)
      find_package(hiredis_ssl CONFIG QUIET)
    endif()
    set(seckill_hiredis_ssl hiredis::hiredis_ssl)
  else()
    seckill_find_client(seckill_hiredis_ssl hiredis_ssl)
  endif()
  if(TARGET "${seckill_hiredis_ssl}")
    find_package(OpenSSL QUIET)
  endif()
  if(TARGET "${seckill_hiredis_ssl}" AND TARGET OpenSSL::SSL)
    if(NOT TARGET seckill::hiredis_tls)
      add_library(seckill::hiredis_tls INTERFACE IMPORTED)
      target_compile_definitions(seckill::hiredis_tls INTERFACE SECKILL_REDIS_TLS)
      target_link_libraries(seckill::hiredis_tls INTERFACE
        ${seckill_hiredis_ssl} ${seckill_redis_client} OpenSSL::SSL)
    endif()
    set(seckill_redis_client seckill::hiredis_tls)
  endif()
endif()
