# For clang-tidy, whose time goes on headers: the examples in `sources`, pasted into one
# file, each in a namespace of its own. It takes their place in compile_commands.json.

set(includes "")
set(bodies "")
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  set_target_properties(${name}_example PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REGEX MATCHALL "#include <[^>]*>" found "${text}")
  list(APPEND includes ${found})
  string(REGEX REPLACE "#include <[^>]*>" "" text "${text}")
  string(REGEX REPLACE "\nint main[^\n]*" "\\0  // NOLINT(misc-use-internal-linkage)" text "${text}")
  string(APPEND bodies "namespace ${name}_example {\n${text}}\n")
endforeach()
list(REMOVE_DUPLICATES includes)
list(JOIN includes "\n" includes)
file(CONFIGURE OUTPUT one_unit.cpp CONTENT "@includes@\n@bodies@" @ONLY)

add_library(examples_in_one_unit OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/one_unit.cpp)
# In a namespace, a main() that returns nothing would be an error.
target_compile_options(examples_in_one_unit PRIVATE -Wno-return-type)
target_link_libraries(examples_in_one_unit PRIVATE seckill::sqlite)
