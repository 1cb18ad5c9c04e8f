#include "adapters/brokers/scenarios.hpp"

#include <csignal>
#include <filesystem>
#include <set>
#include <utility>

#include "broker/version_1.hpp"
#include "seckill/kafka.hpp"
#include "seckill/rabbitmq.hpp"
#include "seckill/sqlite.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/shop.hpp"

namespace seckill::test {
namespace {

// Publishes every message twice. Its inboxes kill the process in place of acknowledgement `fatal`.
struct Unreliable final : Broker {
  struct Doomed final : Inbox {
    Doomed(std::unique_ptr<Inbox> inbox, int fatal) : real(std::move(inbox)), left(fatal) {}

    absl::StatusOr<std::vector<std::string>> receive(std::size_t most, Duration wait) override {
      return real->receive(most, wait);
    }
    absl::Status dead_letter(std::string_view body, std::string_view reason) override {
      return real->dead_letter(body, reason);
    }
    absl::Status acknowledge() override {
      if (--left == 0) ::kill(::getpid(), SIGKILL);
      return real->acknowledge();
    }

    std::unique_ptr<Inbox> real;
    int left;
  };

  explicit Unreliable(std::shared_ptr<Broker> broker, int fatal_acknowledgement = 0)
      : real(std::move(broker)), fatal(fatal_acknowledgement) {}

  absl::Status publish(std::span<const Message> messages) override {
    SECKILL_TRY(real->publish(messages));
    return real->publish(messages);
  }
  absl::StatusOr<std::unique_ptr<Inbox>> subscribe(std::size_t prefetch) override {
    auto inbox = real->subscribe(prefetch);
    SECKILL_TRY(inbox);
    return std::make_unique<Doomed>(*std::move(inbox), fatal);
  }

  std::shared_ptr<Broker> real;
  int fatal;
};

// This program again, running the hidden case below.
Process order_process(const std::string& address, const TempDir& dir, int fatal) {
  return {{"env", "BROKER=" + address, "DB=" + (dir / "shop.db").string(),
           "FATAL=" + std::to_string(fatal), std::filesystem::read_symlink("/proc/self/exe"),
           "the order process"},
          dir / "orders.log"};
}

TEST_CASE("the order process", "[.]") {
  const auto broker = std::make_shared<Unreliable>(connect_to(environment("BROKER"), "orders"),
                                                   std::stoi(environment("FATAL")));
  const auto consumer =
      must(OrderConsumer::start(must(SqliteStore::open(environment("DB"))), broker));
  while (consumer) ::pause();
}

}  // namespace

std::shared_ptr<Broker> connect_to(const std::string& address, const std::string& name,
                                   const std::string& reader) {
  if (address.starts_with("amqp")) {
    return must(
        RabbitMqBroker::connect(address, {.exchange = name, .queue = reader, .timeout = 30s}));
  }
  // The mock cluster's rebalances last nearly a whole session.
  return must(KafkaBroker::connect(
      address, {.topic = name,
                .group = name + reader,
                .properties = {{"session.timeout.ms", "3000"}, {"heartbeat.interval.ms", "300"}}}));
}

std::vector<std::string> take(Inbox& inbox, std::size_t count) {
  std::vector<std::string> all;
  eventually([&] {
    for (std::string& body : must(inbox.receive(count - all.size(), 100ms))) {
      all.push_back(std::move(body));
    }
    must(inbox.acknowledge());
    return all.size() == count;
  });
  return all;
}

void sell_through_faults(const std::string& address, const Faults& faults) {
  constexpr int stock = 10'000;
  constexpr int backlog = 2000;
  const TempDir dir;
  const auto store = must(SqliteStore::open(dir / "shop.db"));
  // Nothing is sent again for being late, so the broker must keep whatever it confirmed.
  const auto sale =
      must(Sale::open(store, {.id = "shoes",
                              .stock = stock,
                              .journal = dir / "journal",
                              .max_backlog = backlog,
                              .broker = std::make_shared<Unreliable>(connect_to(address, "orders")),
                              .resend_after = 1h}));
  const auto placed = [&] { return must(store->tally("shoes")).placed; };

  REQUIRE(count_buys(*sale, 0, backlog) == backlog);
  Process doomed = order_process(address, dir, 5);
  eventually([&] { return !doomed.running(); }, "the order process to die");
  INFO(doomed.output());
  REQUIRE(doomed.wait() == 128 + SIGKILL);
  const int early = static_cast<int>(placed());
  REQUIRE(early > 0);
  REQUIRE(early <= 5 * 50);
  eventually([&] { return std::cmp_equal(sale->stats().backlog, backlog - early); });

  faults.go_down();
  int next = backlog + early;
  CHECK(count_buys(*sale, backlog, next) == early);
  CHECK(count_buys(*sale, next, next + 100, Outcome::busy) == 100);
  eventually([&] { return !sale->stats().last_error.ok(); }, "the sale to report the outage");
  CHECK(placed() == early);
  faults.come_back();

  const Process steady = order_process(address, dir, 0);
  eventually([&] {
    while (buy(*sale, next) == Outcome::queued) ++next;
    return next >= stock;
  });
  CHECK(buy(*sale, next) == Outcome::sold_out);
  const Audit audit = settle(*sale);
  CHECK(audit.placed == stock);
  CHECK(audit.available == 0);

  const std::vector<Change> feed = must(store->changes("shoes", 0, std::size_t{2} * stock));
  std::set<std::string> buyers;
  for (const Change& change : feed) buyers.insert(change.order.buyer);
  CHECK(feed.size() == stock);
  CHECK(buyers.size() == stock);
}

void file_dead_letters(const std::string& address,
                       const std::function<DeadLetter()>& next_dead_letter) {
  Shop shop;
  const auto broker = connect_to(address, "mixed");
  const Order stray{.buyer = "x", .quantity = 1, .state = OrderState::queued};
  const std::vector<DeadLetter> expected{
      {"", "no field 'version'"},
      {"version=4", "format version 4"},
      {std::string(max_message_bytes + 1000, 'x'), "longer than"},
      {encode(OrderMessage{"gone", 1, stray}).body, "gone"}};
  for (const DeadLetter& letter : expected) must(broker->publish({{{shop.id, letter.body}}}));
  const auto sale = shop.open({.stock = 10, .broker = broker});
  CHECK(count_buys(*sale, 0, 10) == 10);

  const auto consumer = must(OrderConsumer::start(shop.store, broker));
  CHECK(settle(*sale).placed == 10);
  for (const DeadLetter& letter : expected) {
    const DeadLetter filed = next_dead_letter();
    CAPTURE(filed.reason);
    CHECK(contains(filed.reason, letter.reason));
    CHECK((filed.body == letter.body.substr(0, max_message_bytes)));
  }
}

void store_carts_and_old_messages(const std::string& address) {
  Shop shop;
  const auto broker = connect_to(address, "carts");
  must(shop.store->create(version_1::sale(), {}));
  for (const std::string& body : version_1::messages("order"))
    must(broker->publish({{{"shoes", body}}}));

  // The largest cart there can be, in bytes that each need escaping.
  std::vector<Item> items;
  std::vector<Line> cart(max_lines);
  while (items.size() < max_lines) {
    items.push_back({std::string(max_id_bytes - 1, '\xff') + static_cast<char>(items.size()), 10});
  }
  std::ranges::transform(items, cart.begin(), [](const Item& item) { return Line{item.id, 2}; });
  const auto sale = shop.open({.max_per_buyer = 1000, .broker = broker, .items = items});
  for (int buyer = 0; buyer < 6; ++buyer) {
    CHECK(sale->buy({.buyer = std::to_string(buyer), .lines = cart}).outcome ==
          (buyer < 5 ? Outcome::queued : Outcome::sold_out));
  }

  const auto consumer = must(OrderConsumer::start(shop.store, broker));
  CHECK(settle(*sale).placed == 10 * max_lines);
  CHECK(must(sale->orders_of("4")).at(0).lines.size() == max_lines);
  eventually([&] { return must(shop.store->tally("shoes")).placed == 4; }, "the old orders");
  CHECK(consumer->counts().dead_letters == 0);
}

void publish_feed_to_two_services(const std::string& address) {
  Shop shop;
  const auto sale = shop.open({.stock = 1200});
  CHECK(count_buys(*sale, 0, 1200) == 1200);
  must(sale->confirm_payment({"7"}, "pay"));
  must(sale->cancel({"8"}));
  settle(*sale);

  std::vector<std::unique_ptr<Inbox>> services;
  for (const char* name : {"shipping", "mail"}) {
    services.push_back(must(connect_to(address, "feed", name)->subscribe(500)));
  }
  const auto broker = connect_to(address, "feed");
  ChangeFeed feed(shop.store, shop.id);
  CHECK(must(publish_changes(feed, *broker)) == 1000);
  CHECK(must(publish_changes(feed, *broker)) == 202);
  for (const auto& service : services) {
    std::vector<Change> heard;
    for (const std::string& body : take(*service, 1202)) {
      heard.push_back(must(decode_change(body)).change);
    }
    CHECK((heard == shop.feed()));
    CHECK(heard.back().order.sequence == 1202);
  }
}

}  // namespace seckill::test
