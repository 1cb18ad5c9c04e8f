#pragma once

// Where a whole sale runs: an empty database, with journals or with Redis in front of it. Every
// database waits for the disk at each commit, and has its default settings. Redis saves nothing.

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "crowd.hpp"
#include "seckill/mysql.hpp"
#include "seckill/postgres.hpp"
#include "seckill/redis.hpp"
#include "seckill/sale/sale.hpp"
#include "seckill/sqlite.hpp"
#include "shared_redis.hpp"
#include "support/sql_servers.hpp"

namespace seckill::bench {

enum class Database : std::uint8_t { sqlite, postgres, mariadb };
enum class Front : bool { journal, redis };
enum class Setup : std::uint8_t {
  defaults,
  pgbouncer,    // The store goes through PgBouncer. A peer always connects directly.
  large_cache,  // MariaDB's buffer pool has 512 MB, which holds a million orders.
};

class Site {
 public:
  Site(Database database, Front front, Setup setup = Setup::defaults)
      : database_(database), front_(front), setup_(setup) {
    test::SqlServer::waits_for_disk = true;
    if (setup == Setup::pgbouncer) pooler_.emplace(server<test::PostgresServer>());
    if (front == Front::redis) shared_redis().cli({"FLUSHALL"});
  }
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;

  // Leaves the server nothing to vacuum or flush during the next study.
  ~Site() {
    disconnect();
    if (database_ == Database::sqlite) return;
    const auto db = connect();
    const std::string name = database_ == Database::postgres ? "SCHEMA public" : "DATABASE shop";
    must(db->execute("DROP " + name + (database_ == Database::postgres ? " CASCADE" : "")));
    must(db->execute("CREATE " + name));
  }

  Database database() const { return database_; }
  bool has_redis() const { return front_ == Front::redis; }
  const std::filesystem::path& journals() const { return journals_.path(); }

  // With default options and a one-hour hold. A site's sales share its store and its Redis client.
  std::unique_ptr<Sale> open(const std::string& id, std::size_t stock, Clock clock = {}) {
    return open({.id = id, .stock = static_cast<std::int64_t>(stock), .clock = clock});
  }

  std::unique_ptr<Sale> open(SaleOptions options) {
    if (!store_) store_ = must(open_store());
    options.pay_within = std::chrono::hours(1);
    if (has_redis()) {
      if (!redis_) redis_ = must(RedisClient::connect(shared_redis().url()));
      options.reservations = std::make_shared<RedisReservations>(redis_);
    } else {
      options.journal = journals_ / options.id;
    }
    return must(Sale::open(store_, std::move(options)));
  }

  // The next open() starts as a new process would.
  void disconnect() {
    store_.reset();
    redis_.reset();
  }

  std::unique_ptr<SqlConnection> connect() const {
    constexpr std::chrono::minutes timeout(1);
    if (database_ == Database::sqlite) return must(SqliteConnection::open(file(), timeout));
    if (database_ == Database::postgres) return must(PostgresConnection::open(url(), timeout));
    return must(MysqlConnection::open(url(), timeout));
  }

  std::shared_ptr<StockBackend> stock_backend(const SqlStockOptions& options) const {
    if (database_ == Database::sqlite) return must(SqliteStockBackend::open(file(), options));
    if (database_ == Database::postgres) return must(PostgresStockBackend::open(url(), options));
    return must(MysqlStockBackend::open(url(), options));
  }

  // The server's own count so far: PostgreSQL's transactions, where a lone query is one, or
  // MariaDB's statements. SQLite keeps none.
  std::optional<double> queries() const {
    if (database_ == Database::sqlite) return std::nullopt;
    const std::string_view sql =
        database_ == Database::postgres
            ? "SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = 'shop'"
            : "SELECT CAST(variable_value AS SIGNED) FROM information_schema.global_status"
              " WHERE variable_name = 'QUESTIONS'";
    std::int64_t count = 0;
    must(connect()->select(sql, {}, [&](const SqlRow& row) { count = row.integer(0); }));
    return static_cast<double>(count);
  }

  // How late queries() may be: a PostgreSQL connection that falls idle reports within ten seconds.
  std::chrono::milliseconds count_lag() const {
    return std::chrono::seconds(database_ == Database::postgres ? 11 : 1);
  }

 private:
  // Starts the server the first time that a study asks.
  template <class Server>
  static const Server& server() {
    static const Server started;
    return started;
  }

  std::string url() const {
    if (setup_ == Setup::large_cache) {
      static const test::MysqlServer large({"--innodb-buffer-pool-size=512M"});
      return large.url();
    }
    return database_ == Database::postgres ? server<test::PostgresServer>().url()
                                           : server<test::MysqlServer>().url();
  }
  std::string file() const { return data_ / "shop.db"; }

  absl::StatusOr<std::shared_ptr<OrderStore>> open_store() const {
    if (database_ == Database::sqlite) return SqliteStore::open(file());
    if (pooler_) return PostgresStore::open(pooler_->url());
    return database_ == Database::postgres ? PostgresStore::open(url()) : MysqlStore::open(url());
  }

  Database database_;
  Front front_;
  Setup setup_;
  std::optional<test::PgBouncer> pooler_;
  TempDir data_;
  TempDir journals_;
  std::shared_ptr<OrderStore> store_;
  std::shared_ptr<RedisClient> redis_;
};

}  // namespace seckill::bench
