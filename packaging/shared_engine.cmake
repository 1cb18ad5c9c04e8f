# The engine is most of the cost of compiling a file that opens a Sale, so our own programs share
# one copy. They see a sale.hpp that has only the real one's #include lines, and get Sale::open from
# the linker. Their sources stay as a user would write them, and none of this is installed.

set(real ${PROJECT_SOURCE_DIR}/include/seckill/sale/sale.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${real})
file(STRINGS ${real} includes REGEX "^#(pragma|include)")
list(JOIN includes "\n" includes)
file(CONFIGURE OUTPUT shared_engine/seckill/sale/sale.hpp CONTENT "${includes}\n")

file(CONFIGURE OUTPUT shared_engine.cpp CONTENT [[
#include <seckill/sale/sale.hpp>

// An inline function is compiled only if something uses it.
auto* seckill_shared_engine = &seckill::Sale::open;
]])
add_library(shared_engine STATIC EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/shared_engine.cpp)
target_link_libraries(shared_engine PRIVATE seckill)
# clang-tidy meets the real header in tests/headers.
set_target_properties(shared_engine PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# Not for a program that defines SECKILL_ATOMICS_HEADER, whose engine is a different one.
function(seckill_share_engine)
  foreach(target IN LISTS ARGN)
    target_include_directories(${target} BEFORE PRIVATE ${PROJECT_BINARY_DIR}/shared_engine)
    target_link_libraries(${target} PRIVATE shared_engine)
  endforeach()
endfunction()
