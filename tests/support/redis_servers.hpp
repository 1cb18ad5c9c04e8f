#pragma once

// Redis on a loopback port, with nothing saved. SECKILL_REDIS_SERVER may name another program, such
// as valkey-server.

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <utility>

#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace seckill::test {

// Running once constructed.
class RedisServer {
 public:
  explicit RedisServer(Process::Command flags = {}) : flags_(std::move(flags)) { start(); }

  std::uint16_t port() const { return port_; }
  std::string url() const { return "redis://127.0.0.1:" + std::to_string(port_); }

  void kill() { process_.reset(); }
  void signal(int number) const { process_.value().signal(number); }

  void start() {
    const char* program = std::getenv("SECKILL_REDIS_SERVER");  // NOLINT(concurrency-mt-unsafe)
    Process::Command command{program ? program : "redis-server",
                             "--bind",
                             "127.0.0.1",
                             "--port",
                             std::to_string(port_),
                             "--dir",
                             dir_.path(),
                             "--save",
                             ""};
    command.insert(command.end(), flags_.begin(), flags_.end());
    process_.emplace(std::move(command), dir_ / "server.log");
    process_->await_output("eady to accept connections");
  }

  // What redis-cli prints for the command.
  std::string cli(Process::Command words) const {
    words.insert(words.begin(), {"redis-cli", "-h", "127.0.0.1", "-p", std::to_string(port_)});
    return Process::run(std::move(words), dir_ / "cli.log");
  }

 private:
  TempDir dir_;
  std::uint16_t port_ = free_port();
  Process::Command flags_;
  std::optional<Process> process_;
};

}  // namespace seckill::test
