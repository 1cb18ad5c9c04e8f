#pragma once

// PostgreSQL and MariaDB, each on a loopback port with its data in a temporary folder.

#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <utility>

#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace seckill::test {

// Commits survive kill() with either; only `durable`, the servers' default, waits for the disk.
enum class Disk : std::uint8_t { fast, durable };

// Running once constructed. The user `shop` may do anything.
class SqlServer {
 public:
  // What to change in url().
  struct Login {
    std::string user = "shop";
    std::string password = "open-sesame";
    std::string database = "shop";
    std::uint16_t port = 0;
  };

  std::uint16_t port() const { return port_; }
  std::string url() const { return url(Login{}); }
  std::string url(const Login& login) const {
    return scheme_ + "://" + login.user + ":" + login.password +
           "@127.0.0.1:" + std::to_string(login.port != 0 ? login.port : port_) + "/" +
           login.database;
  }

  // Ends it as a crash would, so that start() has to recover.
  void kill() { process_.reset(); }

  // Returns once it takes connections.
  void start() {
    process_.emplace(command_, dir_ / "server.log", fatal_signal_);
    process_->await_output(ready_);
  }

  void signal(int number) const { process_.value().signal(number); }

 protected:
  SqlServer(std::string scheme, std::string ready, int fatal_signal)
      : scheme_(std::move(scheme)), ready_(std::move(ready)), fatal_signal_(fatal_signal) {}

  static Process::Command join(Process::Command head, const Process::Command& tail) {
    head.insert(head.end(), tail.begin(), tail.end());
    return head;
  }

  std::string path(const std::string& name) const { return dir_ / name; }
  std::string run(Process::Command command) const {
    return Process::run(std::move(command), dir_ / "setup.log");
  }

  void launch(Process::Command command) {
    command_ = std::move(command);
    start();
  }

 private:
  std::string scheme_;
  std::string ready_;
  int fatal_signal_;
  std::uint16_t port_ = free_port();
  TempDir dir_;
  Process::Command command_;
  std::optional<Process> process_;
};

class PostgresServer : public SqlServer {
 public:
  // SIGQUIT ends every backend with no checkpoint. SIGKILL would leave them and shared memory.
  explicit PostgresServer(Disk disk = Disk::fast)
      : SqlServer("postgres", "ready to accept connections", SIGQUIT) {
    std::string bin = run({"pg_config", "--bindir"});
    bin.back() = '/';
    write_file(path("password"), Login{}.password);
    Process::Command as{"env", "-C", path(""), "LC_ALL=C"};
    if (::geteuid() == 0) {  // It refuses to run as root.
      run({"chown", "-R", "postgres", path("")});
      as = join(as, {"setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"});
    }
    run(join(as, {bin + "initdb", "-D", "data", "-U", "shop", "-A", "scram-sha-256",
                  "--pwfile=password", "-E", "UTF8", "--no-sync"}));
    launch(join(as, {bin + "postgres", "-D", "data", "-h", "127.0.0.1", "-k", "", "-p",
                     std::to_string(port()), disk == Disk::fast ? "--fsync=off" : "--fsync=on"}));
    run({bin + "psql", "-X", url({.database = "postgres"}), "-c", "CREATE DATABASE shop"});
  }
};

// MariaDB, or the MySQL or MariaDB server that the variable SECKILL_MYSQLD names.
class MysqlServer : public SqlServer {
 public:
  explicit MysqlServer(Disk disk = Disk::fast, const Process::Command& flags = {})
      : SqlServer("mysql", "ready for connections", SIGKILL) {
    const char* chosen = std::getenv("SECKILL_MYSQLD");  // NOLINT(concurrency-mt-unsafe)
    const std::string mysqld = chosen ? chosen : "/usr/sbin/mariadbd";
    Process::Command common{"--no-defaults", "--datadir=" + path("data"), "--tmpdir=" + path("")};
    if (::geteuid() == 0) common.emplace_back("--user=root");
    if (disk == Disk::fast) {
      common = join(common, {"--innodb-flush-log-at-trx-commit=2", "--innodb-flush-method=nosync",
                             "--loose-innodb-log-file-size=16M", "--skip-log-bin"});
    }
    if (run({mysqld, "--version"}).find("MariaDB") != std::string::npos) {
      run(join(join({"mariadb-install-db"}, common), {"--skip-test-db", "--skip-name-resolve"}));
    } else {
      run(join(join({mysqld}, common), {"--initialize-insecure"}));
      common.emplace_back("--mysqlx=OFF");
    }
    write_file(path("init.sql"),
               "CREATE DATABASE IF NOT EXISTS shop CHARACTER SET utf8mb4;\n"
               "CREATE USER IF NOT EXISTS shop@'127.0.0.1' IDENTIFIED BY '" +
                   Login{}.password +
                   "';\n"
                   "GRANT ALL ON *.* TO shop@'127.0.0.1' WITH GRANT OPTION;\n");
    launch(join(
        join(join({mysqld}, common), flags),
        {"--bind-address=127.0.0.1", "--port=" + std::to_string(port()),
         "--socket=" + path("socket"), "--skip-name-resolve", "--init-file=" + path("init.sql")}));
  }
};

}  // namespace seckill::test
