#pragma once

// Checks an OrderStore against its contract, with any test framework or none:
//
//   for (const std::string& failure : seckill::check_order_store(store)) std::cerr << failure;

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "seckill/detail/base/status.hpp"
#include "seckill/detail/testing/store_probe.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {
namespace detail::conformance {

inline Order placed(std::string buyer, std::string key = "") {
  return {
      .buyer = std::move(buyer), .key = std::move(key), .quantity = 2, .state = OrderState::placed};
}

// Names that a collation, a C string or spliced SQL would confuse.
inline std::vector<std::string> look_alikes() {
  return {
      "",     "a",     "A",      "a ",      std::string("a\0", 2), std::string("a\0b", 3), "\xff",
      "\xfe", "\\x61", "a';--?", "\xc3\xa1"};
}

inline absl::Status creates_once(StoreProbe& probe) {
  SaleRecord rival = probe.sale();
  ++rival.uid;
  const auto stored = probe.store().create(rival);
  SECKILL_TRY(stored);
  SECKILL_TRY(expect(*stored == probe.sale(), "create() must return the sale that exists"));
  return probe.write({}, [](SaleRecord& sale) { ++sale.epoch; });
}

inline absl::Status keeps_every_field(StoreProbe& probe) {
  Order order = placed(std::string(max_id_bytes, '\xff'), std::string(max_id_bytes, 'k'));
  order.quantity = max_units;
  order.created_at = StoreProbe::start - Duration(1);
  for (std::size_t i = 0; i < max_payload_bytes; ++i) order.payload += static_cast<char>(i);
  order.deadline = StoreProbe::start + Duration(1);
  SECKILL_TRY(probe.write({order}));
  order.deadline.reset();
  for (const OrderState state : {OrderState::expired, OrderState::paid, OrderState::cancelled,
                                 OrderState::failed, OrderState::refund_due}) {
    order.state = state;
    order.payment_id.assign(max_id_bytes, static_cast<char>(order.retakes++));
    SECKILL_TRY(probe.write({order}, [](SaleRecord& sale) { sale.available = --sale.stock - 1; }));
  }
  return absl::OkStatus();
}

inline absl::Status compares_bytes(StoreProbe& probe) {
  std::vector<Order> orders;
  for (const std::string& buyer : look_alikes()) {
    for (const std::string& key : look_alikes()) orders.push_back(placed(buyer, key));
  }
  SECKILL_TRY(probe.write(orders));
  for (const std::string& name : look_alikes()) SECKILL_TRY(probe.verify_read({name}));
  return absl::OkStatus();
}

inline absl::Status keeps_sales_apart(StoreProbe& probe) {
  Order order = placed("ann");
  order.deadline = StoreProbe::start;
  SECKILL_TRY(probe.write({order}));
  for (const std::string& id :
       {probe.sale().id + ' ', probe.sale().id + '\0', "S" + probe.sale().id.substr(1)}) {
    StoreProbe other(probe.store(), id);
    SECKILL_TRY(other.create());
    SECKILL_TRY(other.write({placed("ann"), placed("bob")}));
  }
  return probe.verify();
}

inline absl::Status takes_large_updates(StoreProbe& probe) {
  std::vector<Order> orders;
  orders.reserve(702);
  for (int buyer = 0; buyer < 701; ++buyer) orders.push_back(placed(concat(buyer)));
  orders.push_back(orders.front());  // One update may change an order twice.
  orders.back().state = OrderState::paid;
  SECKILL_TRY(probe.write(orders));
  return probe.write({placed("7", "second"), placed("new")});
}

inline absl::Status refuses_overselling(StoreProbe& probe) {
  for (const std::int64_t available : {std::int64_t{-1}, probe.sale().stock + 1}) {
    Update update = probe.update({placed("ann")});
    update.sale.available = available;
    const absl::Status status = probe.store().transact(
        probe.sale().id, {}, [&](const SaleView&) -> const Update& { return update; });
    SECKILL_TRY(expect(!status.ok(), "transact() must refuse `available` outside 0…stock"));
    SECKILL_TRY(probe.verify());
    SECKILL_TRY(probe.verify_read({"ann"}));
  }
  return absl::OkStatus();
}

inline absl::Status finds_due_orders(StoreProbe& probe) {
  std::vector<Order> orders{placed("never")};
  for (const int delay : {3, 1, 5, 2, 4}) {
    orders.push_back(placed(concat(orders.size())));
    orders.back().deadline = StoreProbe::start + Duration(delay);
  }
  SECKILL_TRY(probe.write(orders));
  orders[1].deadline = StoreProbe::start + Duration(6);
  orders[2].deadline.reset();
  orders[2].state = OrderState::paid;
  SECKILL_TRY(probe.write({orders[1], orders[2]}));
  for (int delay = 0; delay <= 6; ++delay) {
    for (const std::size_t limit : {0U, 2U, 9U}) {
      SECKILL_TRY(probe.verify_due(StoreProbe::start + Duration(delay), limit));
    }
  }
  return absl::OkStatus();
}

inline absl::Status pages_the_feed(StoreProbe& probe) {
  SECKILL_TRY(probe.write({placed("c"), placed("a"), placed("b")}));
  for (std::uint64_t after = 0; after <= 4; ++after) {
    for (const std::size_t limit : {0U, 1U, 2U, 9U}) SECKILL_TRY(probe.verify_feed(after, limit));
  }
  return probe.verify_feed(std::numeric_limits<std::uint64_t>::max(), 1);
}

inline absl::Status erases(StoreProbe& probe) {
  OrderStore& store = probe.store();
  const std::string id = probe.sale().id;
  Order order = placed("ann");
  order.deadline = StoreProbe::start;
  SECKILL_TRY(probe.write({order, placed(std::string(max_id_bytes, '\xff')), placed("")}));
  SECKILL_TRY(store.erase(id));
  SECKILL_TRY(store.erase(id));

  const Update update = probe.update({});
  const auto decide = [&](const SaleView&) -> const Update& { return update; };
  SECKILL_TRY(expect(absl::IsNotFound(store.transact(id, {}, decide)) &&
                         absl::IsNotFound(store.read(id, {}).status()) &&
                         absl::IsNotFound(store.tally(id).status()),
                     "transact(), read() and tally() must say NotFound for an unknown sale"));
  StoreProbe again(store, id);
  SECKILL_TRY(again.verify_feed(0, 9));
  SECKILL_TRY(again.verify_due(StoreProbe::start, 9));
  SECKILL_TRY(again.create());
  return again.verify_read({"ann"});
}

// Each transaction counts itself in the sale's row and in one order.
inline absl::Status serialises(StoreProbe& probe) {
  constexpr int threads = 4;
  constexpr int turns = 8;
  const std::array<std::string_view, 1> buyers{"ann"};
  std::array<absl::Status, threads> statuses;
  const auto count = [&] {
    Update update;
    return probe.store().transact(probe.sale().id, buyers, [&](SaleView view) -> const Update& {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));  // Invites the others in.
      Order order = view.orders.empty() ? placed("ann") : view.orders.front();
      ++order.retakes;
      order.sequence = ++view.sale.sequence;
      return update = {.sale = view.sale, .changes = {{order, OrderState::placed}}};
    });
  };
  std::vector<std::thread> workers;
  workers.reserve(threads);
  for (absl::Status& status : statuses) {
    workers.emplace_back([&count, &status] {
      for (int turn = 0; turn < turns; ++turn) status.Update(count());
    });
  }
  for (std::thread& worker : workers) worker.join();
  for (const absl::Status& status : statuses) SECKILL_TRY(status);

  const auto view = probe.store().read(probe.sale().id, buyers);
  SECKILL_TRY(view);
  return expect(std::cmp_equal(view->sale.sequence, threads * turns) && view->orders.size() == 1 &&
                    std::cmp_equal(view->orders.front().retakes, threads * turns),
                "transact() must see all that the one before it wrote");
}

}  // namespace detail::conformance

// Returns a line for each check that failed. It works in sales of its own, and erases them, so the
// store need not be empty. It cannot see whether a commit is durable, or a read cheap, and
// a narrow race may escape it. Blocks.
[[nodiscard]] inline std::vector<std::string> check_order_store(OrderStore& store) {
  using namespace detail::conformance;
  using NamedCheck = std::pair<std::string_view, absl::Status (*)(StoreProbe&)>;
  std::random_device entropy;
  std::vector<std::string> failures;
  for (const auto& [name, check] :
       {NamedCheck{"creates once", creates_once},
        NamedCheck{"keeps every field", keeps_every_field},
        NamedCheck{"compares bytes", compares_bytes},
        NamedCheck{"keeps sales apart", keeps_sales_apart},
        NamedCheck{"takes large updates", takes_large_updates},
        NamedCheck{"refuses overselling", refuses_overselling},
        NamedCheck{"finds due orders", finds_due_orders},
        NamedCheck{"pages the feed", pages_the_feed}, NamedCheck{"erases", erases},
        NamedCheck{"serialises", serialises}}) {
    StoreProbe probe(store, detail::concat("seckill-check-", entropy(), "-", entropy()));
    absl::Status status = probe.create();
    if (status.ok()) status = check(probe);
    if (!status.ok()) failures.push_back(detail::concat(name, ": ", std::string(status.message())));
  }
  return failures;
}

}  // namespace seckill
