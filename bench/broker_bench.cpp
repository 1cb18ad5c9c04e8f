// Orders from RabbitMQ into a SQLite file, beside a consumer that commits once per message. Both
// wait for the disk at each commit, and acknowledge only after it.

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "crowd.hpp"
#include "harness.hpp"
#include "plain_orders.hpp"
#include "seckill/rabbitmq.hpp"
#include "seckill/sale/sale.hpp"
#include "seckill/sqlite.hpp"
#include "support/rabbitmq_server.hpp"
#include "timing.hpp"

namespace seckill::bench {
namespace {

// Starts the server the first time that a round asks.
std::shared_ptr<Broker> rabbit() {
  static const test::RabbitMqServer server;
  return must(RabbitMqBroker::connect(server.url(), {.timeout = std::chrono::minutes(1)}));
}

// A sale whose orders all wait in the queue. It has no thread, so it takes no part in the timing.
struct Backlog {
  explicit Backlog(std::size_t count)
      : sale(must(Sale::open(store, {.id = "sale",
                                     .stock = static_cast<std::int64_t>(count),
                                     .journal = no_journal,
                                     .workers = workers,
                                     .pay_within = std::chrono::hours(1),
                                     .broker = broker,
                                     .resend_after = std::chrono::hours(1)}))) {
    for (const std::string& buyer : buyer_ids(count)) keep(sale->buy({.buyer = buyer}).outcome);
    workers->step();
  }
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  ~Backlog() { sale->shutdown(Duration::zero()).IgnoreError(); }

  TempDir dir;
  std::shared_ptr<OrderStore> store = must(SqliteStore::open(dir / "shop.db"));
  std::shared_ptr<Broker> broker = rabbit();
  std::shared_ptr<Workers> workers = std::make_shared<Workers>(0);
  std::unique_ptr<Sale> sale;
};

void order_consumer(Round& round, const OrderConsumerOptions& options) {
  const Backlog backlog(round.operations());
  std::unique_ptr<OrderConsumer> consumer;
  round.run_job([&] {
    consumer = must(OrderConsumer::start(backlog.store, backlog.broker, options));
    poll(std::chrono::milliseconds(1), [&] {
      return consumer->counts().stored == round.operations() || consumer->counts().errors > 0;
    });
  });
  must(backlog.sale->drain(std::chrono::minutes(1)));
  round.check(std::cmp_equal(must(backlog.sale->audit()).placed, round.operations()),
              "every order was stored");
}

std::string_view buyer_in(std::string_view body) {
  constexpr std::string_view label = "&buyer=";
  body.remove_prefix(body.find(label) + label.size());
  return body.substr(0, body.find('&'));
}

// At its best: it never waits for a delivery, and acknowledges many messages at once. It is slow,
// so it stores only a sample of the round's orders.
void commit_each(Round& round, std::size_t prefetch) {
  const std::size_t count = round.operations() / 4;
  const Backlog backlog(count);
  const auto db = must(SqliteConnection::open(backlog.dir / "plain.db", std::chrono::seconds(5)));
  PlainOrders::create(*db);
  std::unique_ptr<Inbox> inbox;
  round.run_sample(count, [&] {
    inbox = must(backlog.broker->subscribe(prefetch));
    for (std::size_t stored = 0; stored < count; must(inbox->acknowledge())) {
      for (const std::string& body : must(inbox->receive(prefetch / 2, std::chrono::seconds(1)))) {
        PlainOrders::place(*db, buyer_in(body));
        ++stored;
      }
    }
  });
  round.check(PlainOrders::holds(*db, count), "every order was stored");
}

const Family broker_rows([](Table& table) {
  // As many orders as a sale sends before it has seen any stored.
  Row& row = table.row("broker/rabbitmq to sqlite", {.operations = 4096, .threads = {{1}}})
                 .ours("OrderConsumer", [](Round& round) { order_consumer(round, {}); })
                 .reference("the same, prefetch 1000",
                            [](Round& round) { order_consumer(round, {.prefetch = 1000}); });
  for (const std::size_t prefetch : {50U, 1000U}) {
    row.peer("a commit per message, prefetch " + std::to_string(prefetch),
             [=](Round& round) { commit_each(round, prefetch); });
  }
});

}  // namespace
}  // namespace seckill::bench
