#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "seckill/adapters/redis/detail/records.hpp"
#include "seckill/order/detail/admit.hpp"
#include "seckill/order/detail/order_id.hpp"

namespace seckill::detail::redis {

// The orders of one call of the script, packed with their totals. They are all queued or all
// stored. If every buyer is new and the totals fit the stock, the script passes these bytes on to
// Redis without reading a single order, which is what makes a large call cheap.
//
// Each order has a head, which is its tag and its Record. A queued order also has a body, which is
// what the store will need: its buyer, key, lines and payload.
class OrderBatch {
 public:
  // `entry` is random, and names the stream entry that queued orders will be in.
  explicit OrderBatch(const SaleRecord& sale, std::uint64_t entry = 0)
      : sale_(&sale), entry_(entry) {}

  // Adds a Purchase, or an Order, as a queued order.
  void add_queued(const auto& order, WallTime created_at) {
    add(order, {.state = OrderState::queued, .entry_or_deadline = entry_}, [&](const auto& visit) {
      if (order.lines.empty()) visit({}, order.quantity);
      for (const auto& line : order.lines) visit(line.item, line.quantity);
    });
    queued_ += count(order.quantity);
    largest_ = std::max(largest_, count(order.quantity));
    put_body(bodies_, order, created_at);
  }

  // Adds an order in the state that the store has for it.
  void add_stored(const Order& order) {
    const auto deadline = std::bit_cast<std::uint64_t>(order.deadline.value_or(WallTime::max()));
    add(order, {.state = order.state, .tombstone = order.tombstone, .entry_or_deadline = deadline},
        [&](const auto& visit) { order.for_each_line(visit); });
  }

  // Whether a batch of queued orders should take no more. Redis serves nobody else during a script,
  // and a stream entry can only be read whole.
  [[nodiscard]] bool full() const noexcept { return size_ >= 256 || bodies_.size() >= 65'536; }

  // Returns the script's arguments, which point into the batch. Nothing may be added afterwards.
  [[nodiscard]] std::array<std::string_view, 8> words() {
    if (totals_.empty()) seal();
    return {totals_, item_totals_, tag_collisions_, tags_, heads_, owners_, bodies_, starts_};
  }

  [[nodiscard]] std::string take_bodies() && { return std::move(bodies_); }

 private:
  struct Total {
    double held = 0;     // Units that the orders take from the stock, given their states.
    double wanted = 0;   // Units that they ask for.
    double largest = 0;  // The most that one order asks for.
  };

  void put_starts() {
    put(starts_, static_cast<std::uint32_t>(heads_.size()),
        static_cast<std::uint32_t>(bodies_.size()));
  }

  void seal() {
    put(totals_, entry_, count(size_), count(unpaid_), queued_, largest_);
    if (unnamed_.wanted > 0) items_[""] = unnamed_;
    for (const auto& [item, total] : items_) {
      put_name(item_totals_, item);
      put(item_totals_, total.held, total.wanted, total.largest);
    }
    put_starts();
    put_name(heads_, {});
  }

  void add(const auto& order, Record record, const auto& for_each_line) {
    const OrderId id = OrderId::of(*sale_, {order.buyer, order.key});
    record.check = id.check;
    record.owner = owner_of(*sale_, order.buyer);
    record.fingerprint = fingerprint(order);
    ++size_;
    if (is_unpaid(record.state)) ++unpaid_;
    if (!seen_.insert(id.tag).second) put(tag_collisions_, static_cast<std::uint16_t>(size_));
    put_starts();
    put(tags_, id.tag);
    put(owners_, record.owner);

    std::size_t size = Record::size;
    for_each_line([&](std::string_view item, std::int64_t) { size += 9 + item.size(); });
    put(heads_, id.tag, static_cast<std::uint16_t>(size));
    record.put_in(heads_);
    for_each_line([&](std::string_view item, std::int64_t units) {
      put_line(heads_, item, units);
      Total& total = item.empty() ? unnamed_ : items_[absl::string_view(item.data(), item.size())];
      total.held += count(sale_->terms.units_held(record.state, units));
      total.wanted += count(units);
      total.largest = std::max(total.largest, count(units));
    });
  }

  const SaleRecord* sale_;
  std::uint64_t entry_;
  std::size_t size_ = 0;
  std::size_t unpaid_ = 0;
  double queued_ = 0;   // Units in queued orders.
  double largest_ = 0;  // The most units in one order.
  Total unnamed_;
  absl::flat_hash_map<std::string, Total> items_;
  absl::flat_hash_set<std::uint32_t> seen_;

  std::string totals_;
  std::string item_totals_;
  std::string tag_collisions_;  // Positions, from 1, of the orders whose tag an earlier one has.
  std::string tags_;
  std::string heads_;  // Each order's tag, record size and record. Then a zero byte.
  std::string owners_;
  std::string bodies_;
  std::string starts_;  // Each order's offsets in the heads and the bodies; then their ends.
};

}  // namespace seckill::detail::redis
