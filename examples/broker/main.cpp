// A seller and an order service, with RabbitMQ or Kafka between them. Run one of each, in either
// order, in one directory: they share shop.db.

#include <chrono>
#include <iostream>
#include <memory>
#include <string>
#include <thread>

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/strings/match.h>

#include <seckill/kafka.hpp>
#include <seckill/rabbitmq.hpp>
#include <seckill/seckill.hpp>
#include <seckill/sqlite.hpp>

ABSL_FLAG(std::string, role, "", "seller or orders");
ABSL_FLAG(std::string, broker, "", "An amqp:// URL, or Kafka's host:port");

namespace {

using Store = std::shared_ptr<seckill::OrderStore>;
using Broker = std::shared_ptr<seckill::Broker>;

void complain(const absl::Status& status) { std::cerr << status << '\n'; }

absl::Status sell(const Store& store, const Broker& broker) {
  auto opened = seckill::Sale::open(store, {.id = "shoes",
                                            .stock = 1000,
                                            .journal = "shoes.journal",
                                            .on_error = complain,
                                            .broker = broker});
  if (!opened.ok()) return opened.status();
  seckill::Sale& sale = **opened;

  int queued = 0;
  for (int buyer = 0; buyer < 5000; ++buyer) {
    if (sale.buy({.buyer = std::to_string(buyer)}).outcome == seckill::Outcome::queued) ++queued;
  }
  std::cerr << queued << " of 5000 buyers are queued; waiting for the order service\n";
  return sale.drain(std::chrono::minutes(1));
}

// It needs no Sale, and serves every sale in the store until it is interrupted.
absl::Status store_orders(const Store& store, const Broker& broker) {
  const auto consumer = seckill::OrderConsumer::start(store, broker, {.on_error = complain});
  if (!consumer.ok()) return consumer.status();
  for (;;) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    std::cerr << (*consumer)->counts().stored << " orders stored\n";
  }
}

absl::Status run(const std::string& role, const std::string& address) {
  if ((role != "seller" && role != "orders") || address.empty()) {
    return absl::InvalidArgumentError("give --role=seller or --role=orders, and --broker");
  }
  const auto broker = absl::StartsWithIgnoreCase(address, "amqp://") ||
                              absl::StartsWithIgnoreCase(address, "amqps://")
                          ? seckill::RabbitMqBroker::connect(address)
                          : seckill::KafkaBroker::connect(address);
  if (!broker.ok()) return broker.status();
  const auto store = seckill::SqliteStore::open("shop.db");
  if (!store.ok()) return store.status();
  return role == "seller" ? sell(*store, *broker) : store_orders(*store, *broker);
}

}  // namespace

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const absl::Status status = run(absl::GetFlag(FLAGS_role), absl::GetFlag(FLAGS_broker));
  if (!status.ok()) complain(status);
  return status.ok() ? 0 : 1;
}
