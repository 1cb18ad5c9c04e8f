#pragma once

// Runs the manual's whole programs, and compares what each prints with what its page shows.

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <optional>
#include <sstream>
#include <string_view>
#include <vector>

#include "support/redis_servers.hpp"
#include "support/temp_dir.hpp"

namespace seckill::test {

struct Program {
  std::string_view place;  // The page and the line of the output.
  int (*main)();
  bool needs_redis;
  std::string_view output;
};

// Runs the program in an empty folder. If it needs Redis, REDIS_URL names a new server.
inline bool matches_its_page(const Program& program) {
  std::cerr << program.place << '\n';
  std::optional<RedisServer> redis;
  if (program.needs_redis) ::setenv("REDIS_URL", redis.emplace().url().c_str(), 1);
  const TempDir folder;
  std::filesystem::current_path(folder.path());
  std::ostringstream printed;
  std::streambuf* const terminal = std::cout.rdbuf(printed.rdbuf());
  const int status = program.main();
  std::cout.rdbuf(terminal);
  std::filesystem::current_path("..");
  if (status == 0 && printed.str() == program.output) return true;
  std::cerr << "FAILED with status " << status << ". It printed:\n" << printed.str();
  return false;
}

// Runs either the programs that need Redis, or the others. Returns the exit status.
inline int run_programs(const std::vector<Program>& programs, bool with_redis) {
  int ran = 0;
  int passed = 0;
  for (const Program& program : programs) {
    if (program.needs_redis != with_redis) continue;
    ++ran;
    passed += matches_its_page(program);
  }
  return ran > 0 && passed == ran ? 0 : 1;
}

}  // namespace seckill::test
