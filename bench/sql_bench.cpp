// One hot row on PostgreSQL and on MariaDB. Both servers wait for the disk at each commit.

#include <chrono>
#include <string>

#include "harness.hpp"
#include "seckill/mysql.hpp"
#include "seckill/postgres.hpp"
#include "stores.hpp"
#include "support/sql_servers.hpp"

namespace seckill::bench {
namespace {

// Starts the server the first time that a round asks.
template <class Server>
std::string url() {
  static const Server server(test::Disk::durable);
  return server.url();
}

template <class Server, class Store, class Connection>
void hot_row(Table& table, const std::string& name) {
  Row& row = table.row("store/" + name + " hot row", {.operations = 20'000, .threads = {{1, 15}}});
  row.ours("Sale",
           [](Round& round) { store_through_sale(round, must(Store::open(url<Server>()))); });
  for (const int clients : {1, 2, 4, 8, 16}) {
    row.peer("a transaction per order, clients: " + std::to_string(clients), [=](Round& round) {
      store_each_in_a_transaction(round, clients, "BEGIN", [] {
        return must(Connection::open(url<Server>(), std::chrono::seconds(30)));
      });
    });
  }
}

const Family sql_rows([](Table& table) {
  hot_row<test::PostgresServer, PostgresStore, PostgresConnection>(table, "postgres");
  hot_row<test::MysqlServer, MysqlStore, MysqlConnection>(table, "mariadb");
});

}  // namespace
}  // namespace seckill::bench
