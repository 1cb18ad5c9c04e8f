#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "seckill/adapters/redis/detail/records.hpp"

namespace seckill::detail::redis {

// The orders that one call of the script is to queue, packed with their totals. If every buyer is
// new and the totals fit the stock, the script passes these bytes on to Redis without reading a
// single order, which is what makes a large call cheap.
//
// Each order has a head, which is its tag and its Record. It also has a body, which is what the
// store will need: its buyer, key, lines and payload.
class OrderBatch {
 public:
  // `entry` is random, and names the stream entry that the orders will be in.
  OrderBatch(const SaleRecord& sale, std::uint64_t entry) : sale_(&sale), entry_(entry) {}

  // Adds a Purchase or an Order.
  void add(const auto& order, WallTime created_at) {
    put_starts();
    Record record{.state = OrderState::queued, .entry_or_deadline = entry_};
    const std::uint32_t tag = put_head(heads_, *sale_, order, record, [&](const auto& visit) {
      if (order.lines.empty()) visit({}, order.quantity);
      for (const auto& line : order.lines) visit(line.item, line.quantity);
    });
    put_body(bodies_, order, created_at);
    put(tags_, tag);
    put(owners_, record.owner);
    ++size_;
    if (!seen_.insert(tag).second) put(tag_collisions_, size_);
    all_.add(order.quantity);
    if (order.lines.empty()) unnamed_.add(order.quantity);
    for (const auto& line : order.lines) {
      items_[absl::string_view(line.item.data(), line.item.size())].add(line.quantity);
    }
  }

  // Returns whether the batch should take no more. Redis serves nobody else during a script,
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
    double units = 0;    // What all the orders ask for.
    double largest = 0;  // The most that one order asks for.

    void add(std::int64_t wanted) {
      units += count(wanted);
      largest = std::max(largest, count(wanted));
    }
  };

  void put_starts() {
    put(starts_, static_cast<std::uint32_t>(heads_.size()),
        static_cast<std::uint32_t>(bodies_.size()));
  }

  void seal() {
    put(totals_, entry_, count(size_), all_.units, all_.largest);
    if (unnamed_.units > 0) items_[""] = unnamed_;
    for (const auto& [item, total] : items_) {
      put_name(item_totals_, item);
      put(item_totals_, total.units, total.largest);
    }
    put_starts();
    put_name(heads_, {});
  }

  const SaleRecord* sale_;
  std::uint64_t entry_;
  std::uint16_t size_ = 0;
  Total all_;
  Total unnamed_;  // The total of the orders without lines, which spares them a look-up.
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
