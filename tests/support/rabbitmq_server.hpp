#pragma once

// Debian's RabbitMQ on loopback ports, with its data in a temporary folder.
// SECKILL_RABBITMQ_BIN may name the folder of another rabbitmq-server and rabbitmqctl, whose Erlang
// must be first on the PATH.

#include <cstdint>
#include <optional>
#include <string>

#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace seckill::test {

// Running once constructed, which takes many seconds.
class RabbitMqServer {
 public:
  // `settings` are more lines for rabbitmq.conf.
  explicit RabbitMqServer(const std::string& settings = "") {
    write_file(dir_ / "rabbitmq.conf", "listeners.tcp.1 = 127.0.0.1:" + std::to_string(port_) +
                                           "\ndefault_user = shop\ndefault_pass = open-sesame\n" +
                                           settings);
    start();
  }

  std::uint16_t port() const { return port_; }
  std::string url(const std::string& password = "open-sesame") const {
    return "amqp://shop:" + password + "@127.0.0.1:" + std::to_string(port_);
  }

  // Ends it as a crash would.
  void kill() { process_.reset(); }

  // Returns once it takes connections.
  void start() {
    process_.emplace(command("rabbitmq-server"), dir_ / "server.log");
    process_->await_output("Server startup complete");
  }

  void signal(int number) const { process_.value().signal(number); }

  // Evaluates Erlang in the server.
  void eval(const std::string& expression) const {
    Process::Command words = command("rabbitmqctl");
    words.insert(words.end(), {"eval", expression});
    Process::run(words, dir_ / "ctl.log");
  }

 private:
  // The package's inner scripts, which run as any user. Those on the PATH switch to `rabbitmq`.
  Process::Command command(const std::string& program) const {
    const std::string folder = environment("SECKILL_RABBITMQ_BIN", "/usr/lib/rabbitmq/bin");
    const std::string home = dir_.path();
    return {"env",
            "HOME=" + home,
            "ERL_EPMD_PORT=" + epmd_port_,
            "ERL_EPMD_ADDRESS=127.0.0.1",
            "ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "ERL_CRASH_DUMP_SECONDS=0",
            "RABBITMQ_NODENAME=seckill@localhost",
            "RABBITMQ_DIST_PORT=" + std::to_string(free_port()),
            "RABBITMQ_CONF_ENV_FILE=" + home + "/env.conf",
            "RABBITMQ_CONFIG_FILE=" + home + "/rabbitmq.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE=" + home + "/advanced.config",
            "RABBITMQ_ENABLED_PLUGINS_FILE=" + home + "/plugins",
            "RABBITMQ_MNESIA_BASE=" + home,
            "RABBITMQ_LOG_BASE=" + home,
            "RABBITMQ_LOGS=-",
            folder + "/" + program};
  }

  TempDir dir_;
  std::uint16_t port_ = free_port();
  std::string epmd_port_ = std::to_string(free_port());
  Process epmd_{{"epmd", "-address", "127.0.0.1", "-port", epmd_port_}, dir_ / "epmd.log"};
  std::optional<Process> process_;
};

}  // namespace seckill::test
