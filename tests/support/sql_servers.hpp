#pragma once

// PostgreSQL, PgBouncer and MariaDB, each on a loopback port with its data in a temporary folder.

#include <unistd.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace seckill::test {

// Running once constructed. The user `shop` may do anything.
class SqlServer {
 public:
  // What to change in url().
  struct Login {
    std::string user = "shop";
    std::string password = "open-sesame";
    std::string database = "shop";
    std::uint16_t port = 0;
    std::string options{};  // Such as "?sslmode=disable".
  };

  // The tests crash servers, but never the machine, so eatmydata makes the servers' fsync return at
  // once. A benchmark sets this before it starts a server.
  static inline bool waits_for_disk = false;

  std::uint16_t port() const { return port_; }
  std::string url() const { return url(Login{}); }
  std::string url(const Login& login) const {
    return scheme_ + "://" + login.user + ":" + login.password +
           "@127.0.0.1:" + std::to_string(login.port != 0 ? login.port : port_) + "/" +
           login.database + login.options;
  }

  // Ends it as a crash would, so that start() has to recover.
  void kill() { process_.reset(); }

  // Returns once it takes connections.
  void start() {
    process_.emplace(with_disk(command_), dir_ / "server.log", fatal_signal_);
    process_->await_output(ready_);
  }

  void signal(int number) const { process_.value().signal(number); }

  // Such as "socket", which MySQL listens on.
  std::string path(const std::string& name) const { return dir_ / name; }

 protected:
  SqlServer(std::string scheme, std::string ready, int fatal_signal)
      : scheme_(std::move(scheme)), ready_(std::move(ready)), fatal_signal_(fatal_signal) {}

  static Process::Command join(Process::Command head, const Process::Command& tail) {
    head.insert(head.end(), tail.begin(), tail.end());
    return head;
  }

  static Process::Command with_disk(const Process::Command& command) {
    return waits_for_disk ? command : join({"eatmydata"}, command);
  }

  std::string run(const Process::Command& command) const {
    return Process::run(with_disk(command), dir_ / "setup.log");
  }

  // In its folder. PostgreSQL and PgBouncer refuse to run as root.
  Process::Command as_postgres(const Process::Command& command) const {
    Process::Command as{"env", "-C", path(""), "LC_ALL=C"};
    if (::geteuid() == 0) {
      run({"chown", "-R", "postgres", path("")});
      as = join(as, {"setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"});
    }
    return join(as, command);
  }

  std::string postgres_tool(const std::string& name) const {
    std::string bin = run({"pg_config", "--bindir"});
    bin.back() = '/';
    return bin + name;
  }

  std::string psql(const std::string& database, const std::string& sql) const {
    return run({postgres_tool("psql"), "-XAt", url({.database = database}), "-c", sql});
  }

  void stop(int signal_number) {
    signal(signal_number);
    process_.value().wait();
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
  struct StandbyOf {
    const PostgresServer& primary;
  };

  explicit PostgresServer(const Process::Command& flags = {}) : PostgresServer(nullptr) {
    write_file(path("password"), Login{}.password);
    // A login with SCRAM is slow by design, and the tests log in thousands of times.
    run(as_postgres({postgres_tool("initdb"), "-D", "data", "-U", "shop", "-A", "md5",
                     "--pwfile=password", "-E", "UTF8", "--no-sync"}));
    serve(flags);
    psql("postgres", "CREATE DATABASE shop");
  }

  explicit PostgresServer(StandbyOf source) : PostgresServer(nullptr) {
    run(as_postgres({postgres_tool("pg_basebackup"), "-D", "data", "-d", source.primary.url(),
                     "--checkpoint=fast", "--no-sync", "--write-recovery-conf"}));
    serve();
  }

  // Sends its standbys all that it has, and comes back as a standby that follows nobody.
  void demote() {
    stop(SIGINT);
    write_file(path("data/standby.signal"), "");
    start();
  }

  // Replays what `primary` has now, and then falls behind.
  void pause_after(const PostgresServer& primary) const {
    const std::string wanted = primary.psql("shop", "SELECT quote_literal(pg_current_wal_lsn())");
    eventually(
        [&] { return psql("shop", "SELECT pg_last_wal_replay_lsn() >= " + wanted) == "t\n"; });
    psql("shop", "SELECT pg_wal_replay_pause()");
  }

  void promote() const { psql("postgres", "SELECT pg_promote()"); }

 private:
  // SIGQUIT ends every backend with no checkpoint. SIGKILL would leave them and shared memory.
  explicit PostgresServer(std::nullptr_t /*unstarted*/)
      : SqlServer("postgres", "database system is ready to accept", SIGQUIT) {}

  void serve(const Process::Command& flags = {}) {
    launch(as_postgres(join({postgres_tool("postgres"), "-D", "data", "-h", "127.0.0.1", "-k", "",
                             "-p", std::to_string(port())},
                            flags)));
  }
};

// In transaction mode, before the database `shop`. `settings` are more lines for its file.
class PgBouncer : public SqlServer {
 public:
  explicit PgBouncer(const SqlServer& server, std::string settings = "")
      : SqlServer("postgres", "process up", SIGKILL), settings_(std::move(settings)) {
    write_file(path("users"), R"("shop" ")" + Login{}.password + "\"\n");
    configure(server);
    launch(as_postgres({"/usr/sbin/pgbouncer", "pgbouncer.ini"}));
  }

  // Its clients stay connected.
  void lead_to(const SqlServer& server) const {
    configure(server);
    psql("pgbouncer", "RELOAD");
  }

 private:
  void configure(const SqlServer& server) const {
    write_file(
        path("pgbouncer.ini"),
        "[databases]\nshop = host=127.0.0.1 port=" + std::to_string(server.port()) +
            "\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = " + std::to_string(port()) +
            "\nunix_socket_dir =\npool_mode = transaction\nadmin_users = shop"
            "\nauth_type = scram-sha-256\nauth_file = users\n" +
            settings_);
  }

  std::string settings_;
};

// MariaDB, or the MySQL or MariaDB server that the variable SECKILL_MYSQLD names.
class MysqlServer : public SqlServer {
 public:
  explicit MysqlServer(const Process::Command& flags = {})
      : SqlServer("mysql", "ready for connections", SIGKILL) {
    const std::string mysqld = environment("SECKILL_MYSQLD", "/usr/sbin/mariadbd");
    Process::Command common{"--no-defaults", "--datadir=" + path("data"), "--tmpdir=" + path("")};
    if (::geteuid() == 0) common.emplace_back("--user=root");
    if (!waits_for_disk) {
      common.insert(common.end(),
                    {"--innodb-flush-method=fsync", "--loose-innodb-log-file-size=16M",
                     "--loose-innodb-log-file-buffering"});
    }
    if (run({mysqld, "--version"}).find("MariaDB") != std::string::npos) {
      run(join(join({"mariadb-install-db"}, common), {"--skip-test-db", "--skip-name-resolve"}));
    } else {
      run(join(join({mysqld}, common), {"--initialize-insecure"}));
      common.emplace_back("--mysqlx=OFF");
    }
    std::string script = "CREATE DATABASE IF NOT EXISTS shop CHARACTER SET utf8mb4;\n";
    for (const std::string user : {"shop@'127.0.0.1'", "shop@localhost"}) {
      script +=
          "CREATE USER IF NOT EXISTS " + user + " IDENTIFIED BY '" + Login{}.password + "';\n";
      script += "GRANT ALL ON *.* TO " + user + " WITH GRANT OPTION;\n";
    }
    write_file(path("init.sql"), script);
    launch(join(
        join(join({mysqld}, common), flags),
        {"--bind-address=127.0.0.1", "--port=" + std::to_string(port()),
         "--socket=" + path("socket"), "--skip-name-resolve", "--init-file=" + path("init.sql")}));
  }
};

// A MariaDB Galera cluster of two nodes, both writable.
class GaleraCluster {
  // These come first, since the nodes' constructors use them.
  TempDir second_state_;
  std::string first_address_ = "127.0.0.1:" + std::to_string(free_port());

 public:
  MysqlServer first{flags(first_address_, "")};
  MysqlServer second{flags_to_join()};

 private:
  static Process::Command flags(const std::string& address, const std::string& peer) {
    return {"--binlog-format=ROW",
            "--wsrep-on=ON",
            "--wsrep-sst-method=skip",
            "--wsrep-provider=/usr/lib/galera/libgalera_smm.so",
            "--wsrep-node-address=" + address,
            "--wsrep-cluster-address=gcomm://" + peer,
            "--wsrep-provider-options=gcache.size=16M;gmcast.listen_addr=tcp://" + address +
                ";ist.recv_addr=127.0.0.1:" + std::to_string(free_port())};
  }

  // Both nodes start with the same data, so the second is given the first one's position in the
  // cluster's history, and needs no snapshot.
  Process::Command flags_to_join() const {
    const std::string state = read_file(first.path("data/grastate.dat"));
    write_file(second_state_ / "grastate.dat",
               state.substr(0, state.find("seqno:")) + "seqno: 1\n");
    Process::Command all = flags("127.0.0.1:" + std::to_string(free_port()), first_address_);
    all.push_back("--wsrep-data-home-dir=" + second_state_.path().string());
    return all;
  }
};

}  // namespace seckill::test
