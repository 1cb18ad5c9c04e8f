# Turns the ```cpp blocks of Markdown pages into one C++ file, with their #include lines first.
/^```cpp$/ {
  inside = 1
  body = body "namespace block_" ++blocks " {\n#line " FNR + 1 " \"" FILENAME "\"\n"
  next
}
inside && /^```$/ { inside = 0; body = body "}\n" }
inside && /^#include/ { print; body = body "\n"; next }
inside { body = body $0 "\n" }
END { printf "%s\nint main() { return %d > 0 ? 0 : 1; }\n", body, blocks }
