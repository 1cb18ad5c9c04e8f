#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "seckill/core/detail/compiler.hpp"
#include "seckill/core/detail/secret_hash.hpp"
#include "seckill/core/detail/table/index.hpp"
#include "seckill/idempotency/insert.hpp"
#include "seckill/stock/sharded_stock_counter.hpp"

namespace seckill::detail {

// An IdempotencySet of integers that never expire. Such a key needs no cell, so the index holds the
// key itself. A repeat then costs one cache miss, where a TableSet has two in a row.
//
// Threads:  any thread may call any method.
// Progress: blocking, but most look-ups and repeats take no lock.
template <class Key>
class IntegerSet {
 public:
  explicit IntegerSet(std::size_t capacity)
      : capacity_(capacity), index_(capacity), free_places_(static_cast<std::int64_t>(capacity)) {}

  // Prefetches what insert() will need.
  void prepare(Key key) const noexcept { index_.bucket_of(hash_(key)).prepare(); }

  SECKILL_FLATTEN Insert insert(Key key) {
    const std::uint64_t hash = hash_(key);
    if (found_without_lock(hash, key)) return Insert::duplicate;
    Held bucket = index_.lock(hash);
    if (holds(bucket, hash, key)) return Insert::duplicate;
    auto spare = bucket.spare();  // This may throw, so it comes before a place is taken.
    if (!free_places_.try_take()) return Insert::full;
    bucket.add(hash, key, std::move(spare));
    return Insert::inserted;
  }

  SECKILL_FLATTEN bool contains(Key key) const noexcept {
    const std::uint64_t hash = hash_(key);
    return index_.bucket_of(hash).may_hold(hash) &&
           (found_without_lock(hash, key) || holds(index_.lock(hash), hash, key));
  }

  // The place is freed while the bucket is still locked. So a thread that no longer finds the key
  // is sure to find its place.
  SECKILL_FLATTEN bool erase(Key key) noexcept {
    const std::uint64_t hash = hash_(key);
    Held bucket = index_.lock(hash);
    return bucket.remove(hash, key) && free_places_.put_back();
  }

  std::size_t size() const noexcept {
    return capacity_ - static_cast<std::size_t>(free_places_.available());
  }

 private:
  using Held = typename Bucket<Key>::Held;

  // A vacant slot reads as zero, so any other value in a slot is a stored key. A result of false
  // does not prove that the key is absent.
  bool found_without_lock(std::uint64_t hash, Key key) const noexcept {
    const Bucket<Key> bucket = index_.bucket_of(hash);
    bucket.prepare();
    return bucket.guess(hash) == key && key != Key{};
  }

  static bool holds(const Held& bucket, std::uint64_t hash, Key key) noexcept {
    return bucket.find(hash, [key](Key stored) { return stored == key; }).has_value();
  }

  SecretHash hash_;
  std::size_t capacity_;
  Index<Key, false> index_;
  ShardedStockCounter free_places_;
};

}  // namespace seckill::detail
