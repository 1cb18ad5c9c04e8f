// Orders from RabbitMQ into a SQLite file, beside a consumer that commits once per message. Both
// wait for the disk at each commit, and acknowledge only after it.

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "crowd.hpp"
#include "harness.hpp"
#include "seckill/rabbitmq.hpp"
#include "seckill/sale/sale.hpp"
#include "seckill/sqlite.hpp"
#include "support/rabbitmq_server.hpp"

namespace seckill::bench {
namespace {

// Starts the server the first time that a round asks.
std::shared_ptr<Broker> rabbit() {
  static const test::RabbitMqServer server;
  return must(RabbitMqBroker::connect(server.url(), {.timeout = std::chrono::minutes(1)}));
}

// A sale whose orders all wait in the queue.
struct Backlog {
  explicit Backlog(std::size_t count) : orders(static_cast<std::int64_t>(count)) {
    must(Sale::open(store, {.id = "sale", .stock = orders, .journal = no_journal}));
    sale = must(store->read("sale", {})).sale;
    std::vector<Message> messages;
    for (const std::string& buyer : buyer_ids(count)) {
      const Order order{.buyer = buyer, .quantity = 1, .state = OrderState::queued};
      messages.push_back(encode(OrderMessage{sale.id, sale.uid, order}));
    }
    must(broker->publish(messages));
  }

  void check(Round& round) const {
    round.check(must(store->tally(sale.id)).placed == orders, "every order was stored");
  }

  std::int64_t orders;
  TempDir dir;
  std::shared_ptr<OrderStore> store = must(SqliteStore::open(dir / "shop.db"));
  std::shared_ptr<Broker> broker = rabbit();
  SaleRecord sale;
};

void order_consumer(Round& round, const OrderConsumerOptions& options) {
  const Backlog backlog(round.operations());
  std::unique_ptr<OrderConsumer> consumer;
  round.run_job([&] {
    consumer = must(OrderConsumer::start(backlog.store, backlog.broker, options));
    while (consumer->counts().stored < round.operations() && consumer->counts().errors == 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
  backlog.check(round);
}

// At its best: it never waits for a delivery, and acknowledges many messages at once. It is slow,
// so it stores only a sample of the round's orders.
void commit_each(Round& round, std::size_t prefetch) {
  const std::size_t count = round.operations() / 4;
  const Backlog backlog(count);
  std::unique_ptr<Inbox> inbox;
  round.run_sample(count, [&] {
    inbox = must(backlog.broker->subscribe(prefetch));
    for (std::size_t stored = 0; stored < count; must(inbox->acknowledge())) {
      for (const std::string& body : must(inbox->receive(prefetch / 2, std::chrono::seconds(1)))) {
        const OrderMessage message = must(decode_order(body));
        stored +=
            must(place_orders(*backlog.store, backlog.sale, {&message.order, 1})).changes.size();
      }
    }
  });
  backlog.check(round);
}

const Family broker_rows([](Table& table) {
  Row& row = table.row("broker/rabbitmq to sqlite", {.operations = 10'000, .threads = {{1, 5}}})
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
