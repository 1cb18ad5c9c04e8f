#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/compiler.hpp"
#include "seckill/core/detail/table/table.hpp"
#include "seckill/idempotency/detail/request_cells.hpp"
#include "seckill/idempotency/insert.hpp"

namespace seckill::detail {

// An IdempotencySet of strings, or of integers that expire. It has the methods of IntegerSet.
//
// Threads: any thread may call any method.
template <class Key>
class TableSet {
  using View = KeyView<Key>;

 public:
  TableSet(std::size_t capacity, std::optional<Duration> ttl, Clock clock)
      : ttl_(ttl), clock_(clock), table_(capacity) {}

  // Prefetches the key's bucket, which then arrives while the clock is read. Returns the hash.
  std::uint64_t prepare(View key) noexcept {
    const std::uint64_t hash = table_.cells().hash(key);
    table_.bucket_of(hash).prepare();
    return hash;
  }

  SECKILL_FLATTEN Insert insert(View key) {
    auto& cells = table_.cells();
    const std::uint64_t hash = prepare(key);
    const Duration now = time();
    const Duration deadline = saturating_add(now, ttl_.value_or(end_of_time));
    Insert outcome = Insert::inserted;
    const auto repeat = [&](Position cell) {
      if (cells[cell].live(now)) {
        outcome = Insert::duplicate;
      } else {
        cells[cell].expire_at(deadline);
      }
    };
    const auto add = [&](Position cell) {
      cells[cell].expire_at(deadline);
      cells[cell].key.store(key);
      return deadline;
    };
    const bool room =
        table_.visit_or_add(hash, now, cells.holding(key), repeat, std::true_type(), add);
    return room ? outcome : Insert::full;
  }

  SECKILL_FLATTEN bool contains(View key) {
    const std::uint64_t hash = table_.cells().hash(key);
    if (!table_.bucket_of(hash).may_hold(hash)) return false;
    table_.bucket_of(hash).prepare();
    return table_.visit(hash, table_.cells().holding_live(key, time()), [](Position) {});
  }

  SECKILL_FLATTEN bool erase(View key) {
    const std::uint64_t hash = prepare(key);
    return table_.erase(hash, table_.cells().holding_live(key, time()));
  }

  std::size_t size() {
    if (ttl_) table_.drop_expired(time());
    return table_.size();
  }

 private:
  // Without a ttl no key expires, so the clock need not be read.
  Duration time() const noexcept { return ttl_ ? clock_.now() : Duration::zero(); }

  std::optional<Duration> ttl_;
  Clock clock_;
  Table<RequestCells<Key, Expiring>> table_;
};

}  // namespace seckill::detail
