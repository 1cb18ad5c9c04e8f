#pragma once

// The checks of check_order_store. Each starts with a sale that is yet to be created.

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "seckill/testing/detail/store_probe.hpp"

namespace seckill::detail::conformance {

inline Change restock(std::string key, std::int64_t units, ItemRecord item = {}) {
  return {.kind = units > 0 ? ChangeKind::stock_added : ChangeKind::stock_removed,
          .detail = Adjustment{std::move(key), units, std::move(item)}};
}

inline Order held_until(std::string buyer, WallTime deadline) {
  Order order = placed(std::move(buyer));
  order.deadline = deadline;
  return order;
}

inline absl::Status creates_once(StoreProbe& probe) {
  SECKILL_TRY(probe.create({item_of("x", 1, 5)}));
  SaleRecord rival = probe.sale();
  --rival.uid;
  const auto stored =
      probe.store().create(rival, std::array{item_of("y", 1, 6), item_of("z", 2, 7)});
  SECKILL_TRY(stored);
  SECKILL_TRY(expect(*stored == probe.sale(), "create() must return the sale that exists"));
  return probe.verify();
}

inline absl::Status keeps_the_sale(StoreProbe& probe) {
  SECKILL_TRY(probe.create());
  const Settings settings{no_cap, Duration(7), start, start + Duration(1), 9, true, true, 3};
  SECKILL_TRY(probe.record({{.kind = ChangeKind::amended, .detail = settings}}));
  return probe.record({}, {}, [](SaleRecord& sale) {
    constexpr std::uint64_t large = std::numeric_limits<std::int64_t>::max();
    sale.available = --sale.stock - 1;
    sale.tenure = 11;
    sale.stamp = large;
    sale.tombstones = 12;
    sale.first_deadline = start + Duration(13);
    sale.payments_until = start + Duration(16);
    sale.highest_cap = no_cap - 1;
    sale.cap_since = 17;
    sale.first_options = {.opens_at = start, .max_waiting = 18};
    sale.keeper = {Keeper::Kind::journal, large - 1, "/a b&c=%41\xff"};
    sale.sellers = {{large - 2}, {1, start}};
    sale.waiting_may_fit = true;
    sale.requests = {{large - 3, start, "a=%00&b,c", ""}, {2, start, "d", "0:1"}};
    sale.holds_last_until = start + Duration(14);
    sale.withheld = 15;
    sale.opened_without_hook = true;
    sale.set_aside = {{"a,b", 19}, {"", 20}};
    sale.list_closes_at = start + Duration(21);
    sale.test_writes = 22;
  });
}

inline absl::Status keeps_orders(StoreProbe& probe) {
  SECKILL_TRY(probe.create());
  Order order = held_until(std::string(max_id_bytes, '\xff'), start + Duration(1));
  order.key.assign(max_id_bytes, 'k');
  order.quantity = max_units;
  order.created_at = start - Duration(1);
  for (std::size_t i = 0; i < max_payload_bytes; ++i) order.payload += static_cast<char>(i);
  const Order failed{.buyer = "bob",
                     .quantity = 1,
                     .state = OrderState::failed,
                     .reason = std::string(512, '\xfe')};
  const Order tombstone{
      .buyer = "cy", .key = "k", .state = OrderState::cancelled, .tombstone = true};
  SECKILL_TRY(probe.write({order, failed, tombstone}));
  order.old_carts = {{"first;,", order.quantity}};
  order.quantity = 3;
  SECKILL_TRY(probe.record({{.order = order, .kind = ChangeKind::cart_changed}}));
  order.paying = true;
  SECKILL_TRY(probe.record({{.order = order, .kind = ChangeKind::payment_begun}}));
  order.deadline = start + Duration(2);
  order.extended = true;
  SECKILL_TRY(probe.record({{.order = order, .kind = ChangeKind::hold_extended}}));
  order.deadline.reset();
  for (const OrderState state :
       {OrderState::expired, OrderState::paid, OrderState::refund_due, OrderState::cancelled}) {
    order.state = state;
    order.payment_id.assign(max_id_bytes, static_cast<char>(order.retakes++));
    SECKILL_TRY(probe.write({order}));
  }
  return absl::OkStatus();
}

inline absl::Status keeps_carts(StoreProbe& probe) {
  std::vector<ItemRecord> items{pool_of("hall", 1, max_units)};
  std::vector<OrderLine> lines;
  for (std::size_t i = 0; i < max_lines; ++i) {
    std::string id = concat(1000 + i);
    id.resize(max_id_bytes, '\xff');
    items.push_back(item_of(id, i + 2, 1'000'000'000, "hall", 999'999'999));
    lines.push_back({id, static_cast<std::int64_t>(i) + 2});
  }
  SECKILL_TRY(probe.create(items));
  Order cart = placed("ann", "k", lines);
  SECKILL_TRY(probe.write({cart, placed("bob", "", {lines[1]}), placed("cy", "", {lines[1]})}));
  Order changed = placed("bob", "", {lines[0], lines[2]});
  changed.old_carts = {{"1", lines[1].quantity, {lines[1]}}, {"2", 1, {{lines[3].item, 1}}}};
  SECKILL_TRY(probe.record({{.order = changed, .kind = ChangeKind::cart_changed}}));
  cart.state = OrderState::paid;
  cart.payment_id = "p";
  SECKILL_TRY(probe.write({cart}));

  cart.returned = cart.lines[1].returned = 1;
  LedgerEntry part = *probe.notice("ann", "p").entry();
  part.refund_key.assign(max_id_bytes, '\xfe');
  part.quantity = 1;
  part.written_off = true;
  part.lines = {{lines[1].item, 1}};
  --items[0].available;
  items[2].available = --items[2].stock - 1;
  items[2].withheld = 1;
  items[2].opens_at = start;
  items[2].closes_at = start + Duration(1);
  items[2].first_opens_at = start + Duration(2);
  items[2].first_closes_at = start + Duration(3);
  items.push_back(item_of("new", items.size() + 1, 0));
  return probe.record(
      {{.order = cart, .kind = ChangeKind::units_returned, .detail = part},
       restock("", -1, items[2]),
       {.kind = ChangeKind::item_amended, .detail = Adjustment{.item = items[2]}},
       {.kind = ChangeKind::item_added, .detail = Adjustment{.item = items.back()}}},
      {items.back(), items[2], items[0]});
}

inline absl::Status keeps_the_ledger(StoreProbe& probe) {
  SECKILL_TRY(probe.create());
  const std::string longest(max_id_bytes, '\xff');
  Order late = placed("ann", "k");
  SECKILL_TRY(probe.write({late}));
  late.state = OrderState::refund_due;
  late.payment_id = "p";
  SECKILL_TRY(probe.record({{.order = late, .detail = probe.notice("ann", "p").detail},
                            probe.notice("ann", "q"),
                            probe.notice(longest, longest),
                            probe.notice("", "r", RefundState::early)}));
  // The second of these is made and settled in one update.
  return probe.record({probe.notice("ann", "q", RefundState::done, 3), probe.notice("bob", "s"),
                       probe.notice("bob", "s", RefundState::done, 7),
                       probe.notice("", "r", RefundState::done, 5)});
}

inline absl::Status compares_bytes(StoreProbe& probe) {
  std::vector<ItemRecord> items;
  for (const std::string& name : look_alikes())
    items.push_back(item_of(name, items.size() + 1, 99));
  SECKILL_TRY(probe.create(items));
  std::vector<Change> changes;
  for (const ItemRecord& item : items) {
    for (const std::string& key : look_alikes())
      changes.push_back({placed(item.id, key, {{key, 1}})});
    changes.push_back({placed(item.id, "", {{item.id, 2}})});
    changes.push_back(probe.notice("ann", item.id));
    changes.push_back(restock(item.id, 1, item));
  }
  SECKILL_TRY(probe.record(changes));
  for (const std::string_view name : look_alikes()) {
    const std::array tag{probe.sale().tag(name)};
    SECKILL_TRY(probe.verify({tag, tag, {&name, 1}, {&name, 1}}));
  }
  return absl::OkStatus();
}

// Finds two buyers whose hashes have the same tag, and checks that a query for it returns both.
inline absl::Status shares_tags(StoreProbe& probe) {
  SECKILL_TRY(probe.create());
  std::unordered_map<std::uint32_t, int> seen;
  for (int buyer = 0;; ++buyer) {
    const auto [twin, added] = seen.emplace(probe.sale().tag(concat(buyer)), buyer);
    if (added) continue;
    SECKILL_TRY(probe.write({placed(concat(buyer)), placed("ann")}));
    SECKILL_TRY(probe.write({placed(concat(twin->second))}));
    return probe.verify({.buyers = {&twin->first, 1}});
  }
}

// Creates the sale with a row in every table, and on every list except that of refunds due.
inline absl::Status fill(StoreProbe& probe, std::int64_t units) {
  const ItemRecord item = item_of("x", 1, units);
  SECKILL_TRY(probe.create({item}));
  Order held = placed("ann", "", {{"x", units}});
  Order waiting = held;
  held.deadline = start;
  waiting.buyer = "bob";
  waiting.state = OrderState::waiting;
  return probe.record({{held},
                       {waiting},
                       probe.notice("ann", "p", RefundState::early),
                       restock(concat(units), units, item)});
}

inline absl::Status keeps_sales_apart(StoreProbe& probe) {
  SECKILL_TRY(fill(probe, 1));
  const std::string& id = probe.sale().id;
  for (const std::string& alike : {id + ' ', id + '\0', "S" + id.substr(1)}) {
    StoreProbe other(probe.store(), alike);
    SECKILL_TRY(fill(other, 2));
    SECKILL_TRY(other.verify({.keys = std::array<std::string_view, 1>{"1"}}));
  }
  return probe.verify();
}

inline absl::Status takes_large_updates(StoreProbe& probe) {
  SECKILL_TRY(probe.create());
  std::vector<Order> orders;
  orders.reserve(1202);
  for (int buyer = 0; buyer < 1201; ++buyer) orders.push_back(held_until(concat(buyer), start));
  orders.push_back(placed("0"));  // One update may change an order twice.
  orders.back().state = OrderState::paid;
  SECKILL_TRY(probe.write(orders));
  SECKILL_TRY(probe.verify({.list = Query::List::orders, .after = 600, .limit = 500}));
  orders.resize(700);
  orders.erase(orders.begin());
  for (Order& order : orders) {
    order.state = OrderState::expired;
    order.deadline.reset();
  }
  orders.push_back(placed("7", "second"));
  return probe.write(orders);
}

inline absl::Status writes_all_or_nothing(StoreProbe& probe) {
  const ItemRecord item = item_of("x", 1, 5);
  SECKILL_TRY(probe.create({item}));
  StoreModel next = probe.model();
  const Change change = next.add(Change{placed("ann", "", {{"x", 1}})});
  std::vector<Update> unsound(4, {next.sale, {change}, {item}});
  unsound[0].sale.available = unsound[1].items[0].available = -1;
  unsound[2].sale.available = unsound[3].items[0].available = max_units + 1;
  for (const Update& update : unsound) {
    SECKILL_TRY(
        expect(!probe.commit(update).ok(), "transact() must refuse `available` outside 0…stock"));
    SECKILL_TRY(probe.verify());
  }
  absl::Status refusal = absl::AlreadyExistsError("the rules refuse");
  SECKILL_TRY(expect(probe.store().transact(probe.sale().id,
                                            [&](const Transaction&) { return refusal; }) == refusal,
                     "transact() must return the error that `decide` does"));
  return probe.write({change.order});
}

inline absl::Status pages_the_lists(StoreProbe& probe) {
  SECKILL_TRY(probe.create({item_of("c", 1, 9), item_of("a", 2, 9), item_of("b", 3, 9)}));
  std::vector<Change> changes;
  for (const int delay : {3, 1, 5, 2}) {
    Order order = placed(concat(changes.size()), "", {{"a", 1}});
    changes.push_back(probe.notice(order.buyer, "p"));
    order.state = OrderState::waiting;
    changes.push_back({order});
    order.key = "held";
    order.state = OrderState::placed;
    order.deadline = start + Duration(delay);
    changes.push_back({order});
  }
  SECKILL_TRY(probe.record(changes));
  // A waiting order gets a hold, another hold gets a later deadline, a third order is paid, and a
  // refund is done.
  changes[1].order.state = OrderState::placed;
  changes[1].order.deadline = start + Duration(4);
  changes[2].order.deadline = start + Duration(6);
  changes[5].order.deadline.reset();
  changes[5].order.state = OrderState::paid;
  SECKILL_TRY(probe.record(
      {changes[1], changes[2], changes[5], probe.notice("3", "p", RefundState::done, 4)}));
  for (const Query::List list : all_lists) {
    const std::int64_t zero = list == Query::List::holds ? start.time_since_epoch().count() : 0;
    for (const auto& [after, until] : {std::pair{0, 2}, {1, 5}, {2, 12}, {5, 7}, {12, 99}}) {
      for (const std::size_t limit : {0U, 2U, 99U}) {
        SECKILL_TRY(probe.verify(
            {.list = list, .after = zero + after, .until = zero + until, .limit = limit}));
      }
    }
  }
  return absl::OkStatus();
}

inline absl::Status pages_the_feed(StoreProbe& probe) {
  SECKILL_TRY(probe.create());
  SECKILL_TRY(probe.write({placed("c"), placed("a"), placed("b")}));
  SECKILL_TRY(probe.record({restock("k", 1), {placed("d")}}));
  for (std::uint64_t after = 0; after <= 6; ++after) {
    for (const std::size_t limit : {0U, 1U, 2U, 9U}) SECKILL_TRY(probe.verify_feed(after, limit));
  }
  return probe.verify_feed(std::numeric_limits<std::uint64_t>::max(), 1);
}

inline absl::Status lists_sales(StoreProbe& probe) {
  const std::string& id = probe.sale().id;
  std::array<StoreProbe, 3> others{StoreProbe(probe.store(), id + "\xff"),
                                   StoreProbe(probe.store(), id + "a"),
                                   StoreProbe(probe.store(), id + "B")};
  SECKILL_TRY(probe.create());
  for (StoreProbe& other : others) SECKILL_TRY(other.create());
  const auto page = probe.store().sales({.after = id, .limit = 2});
  SECKILL_TRY(page);
  SECKILL_TRY(expect(page->size() == 2 && page->at(0).id == id + "B" && page->at(1).id == id + "a",
                     "sales() must return the first `limit` ids after `after`, by their bytes"));
  const auto some = probe.store().sales(
      {.uids = std::array{others[0].sale().uid, std::int64_t{2}, probe.sale().uid}});
  SECKILL_TRY(some);
  return expect(some->size() == 2, "sales() must skip a uid that it lacks");
}

inline absl::Status erases(StoreProbe& probe) {
  OrderStore& store = probe.store();
  const std::string id = probe.sale().id;
  SECKILL_TRY(fill(probe, 1));
  SECKILL_TRY(probe.erase());
  SECKILL_TRY(probe.verify());
  const std::string unknown = id + "?";
  const Update nothing;
  SECKILL_TRY(expect(
      absl::IsNotFound(store.transact(unknown, [&](const Transaction&) { return &nothing; })) &&
          absl::IsNotFound(store.read(unknown, {}).status()) &&
          absl::IsNotFound(store.tally(unknown).status()),
      "transact(), read() and tally() must return NotFound for an unknown sale"));
  StoreProbe again(store, id);
  SECKILL_TRY(again.verify_feed(0, 9));
  SECKILL_TRY(again.create());
  return again.verify({.keys = std::array<std::string_view, 1>{"1"}});
}

// Checks that transactions do not overlap. Each increments a counter in the sale's row and in one
// order.
inline absl::Status serialises(StoreProbe& probe) {
  constexpr std::size_t threads = 4;
  constexpr std::size_t turns = 8;
  SECKILL_TRY(probe.create());
  SECKILL_TRY(probe.write({placed("ann")}));
  const std::array tag{probe.sale().tag("ann")};
  const auto count = [&] {
    Update update;
    return probe.store().transact(
        probe.sale().id, [&](const Transaction& transaction) -> absl::StatusOr<const Update*> {
          auto rows = transaction.load({.buyers = tag});
          SECKILL_TRY(rows);
          SECKILL_TRY(expect(rows->orders.size() == 1, "a transaction must load the order"));
          // Gives other threads time to interfere.
          std::this_thread::sleep_for(std::chrono::milliseconds(1));
          Order& order = rows->orders.front();
          ++order.retakes;
          StoreModel model{.sale = transaction.sale, .orders = {{{"ann", ""}, order}}};
          const Change change = model.add(Change{order});
          return &(update = {model.sale, {change}});
        });
  };
  const auto take_turns = [&](std::size_t /*thread*/) {
    for (std::size_t turn = 0; turn < turns; ++turn) SECKILL_TRY(count());
    return absl::OkStatus();
  };
  for (const absl::Status& status : on_threads(threads, take_turns)) SECKILL_TRY(status);

  const auto view = probe.store().read(probe.sale().id, {.buyers = tag});
  SECKILL_TRY(view);
  const std::size_t all = threads * turns;
  return expect(view->sale.sequence == 1 + all && view->orders.size() == 1 &&
                    std::cmp_equal(view->orders.front().retakes, all),
                "transact() must see all that the one before it wrote");
}

}  // namespace seckill::detail::conformance
