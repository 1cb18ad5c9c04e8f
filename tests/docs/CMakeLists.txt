# Compiles every C++ block of the README and the manual, each as a namespace of one program: parsing
# the library once is many times faster than once per block. Errors point at the page's own lines.
# The program runs the blocks whose output a page shows; with an argument, those that need Redis.
file(GLOB_RECURSE pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
list(APPEND pages ${PROJECT_SOURCE_DIR}/README.md)
set(source ${CMAKE_CURRENT_BINARY_DIR}/blocks.cpp)
add_custom_command(OUTPUT ${source}
  COMMAND awk -f ${CMAKE_CURRENT_SOURCE_DIR}/blocks.awk ${pages} >${source}
  DEPENDS blocks.awk ${pages})
add_executable(docs_test ${source})
set_target_properties(docs_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(docs_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
# In a namespace, a main() that returns nothing would be an error.
target_compile_options(docs_test PRIVATE -O0 -Wno-return-type)
# After a #line, g++ takes a block for a header, where a coroutine may not keep a lambda.
target_compile_options(docs_test PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
foreach(adapter IN LISTS seckill_adapters)
  if(seckill_${adapter}_found)
    target_link_libraries(docs_test PRIVATE seckill::${adapter})
  endif()
endforeach()
