# Turns the ```cpp blocks of Markdown pages into one C++ file, with their #include lines first.
#
# A block that is followed by a "```text output" block is a whole program. It is also listed for
# run_programs.hpp, with that output.

function finish_block() {
  if (code != "") body = body "namespace block_" blocks " {\n" code "}\n"
  code = ""
}

/^```cpp$/ {
  finish_block()
  ++blocks
  inside = "code"
  code = "#line " FNR + 1 " \"" FILENAME "\"\n"
  next
}
/^```text output$/ {
  inside = "output"
  # In a namespace, main() is an ordinary function, which must return a value.
  sub(/}\n$/, "return 0; }\n", code)
  needs_redis = code ~ /REDIS_URL/ ? "true" : "false"
  programs = programs "{\"" FILENAME ":" FNR "\", block_" blocks "::main, " needs_redis ", R\"page("
  next
}
inside != "" && /^```$/ {
  if (inside == "output") programs = programs ")page\"},\n"
  inside = ""
}
inside == "code" && /^#include/ { print; code = code "\n"; next }
inside == "code" { code = code $0 "\n" }
inside == "output" { programs = programs $0 "\n" }

END {
  finish_block()
  printf "#include \"docs/run_programs.hpp\"\n%s\n", body
  printf "int main(int argc, char**) { return seckill::test::run_programs({%s}, argc > 1); }\n", programs
}
