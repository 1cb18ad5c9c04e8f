#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/spin_lock.hpp"
#include "seckill/detail/local/known_orders.hpp"
#include "seckill/detail/local/outbox.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill::detail {

// The stock balance and the outbox, which change together.
//
// A winner claims a slot, takes stock and writes the record in one short critical section, so
// nothing is ever rolled back, and a snapshot or a close() sees each order whole or not at all.
// Losers never enter it: they read one published word.
class Till {
 public:
  Till(Journal& journal, const Reservations::Binding& binding)
      : terms_(binding.sale.terms),
        max_backlog_(binding.max_backlog),
        max_unpaid_(binding.max_unpaid),
        outbox_(journal) {}

  // The units on sale and whether holds remain, in one word so that the two always agree.
  struct Level {
    std::int64_t word;

    bool selling() const noexcept { return word >= 0; }
    std::int64_t units() const noexcept { return word >> 1U; }
    Reply sold_out() const noexcept {
      return {.outcome = Outcome::sold_out, .holds_remain = (word & 1) != 0};
    }
  };

  // Acquire: whoever sees a level also sees the winner-filter bits of all who brought it there.
  Level level() const noexcept { return {level_.load(std::memory_order_acquire)}; }

  // Relaxed, as are the others below: take() decides under the lock, so these are only hints.
  bool paused() const noexcept { return paused_.load(std::memory_order_relaxed); }

  Reply unavailable() noexcept {
    const std::lock_guard lock(lock_);
    return not_selling();
  }

  // Whether take() would answer `busy`.
  bool full() const noexcept { return full_.load(std::memory_order_relaxed); }

  // Accepts the record, as `queued`, and sets `slot`; or refuses and changes nothing.
  // `first` runs just before the stock is taken.
  Reply take(const Journal::Record& record, Outbox::Slot& slot, const auto& first) noexcept {
    const std::int64_t quantity = record.purchase.quantity;
    const std::lock_guard lock(lock_);
    if (!ready_ || closed_) return not_selling();
    if (balance_ < quantity) return level().sold_out();
    const bool retake = record.sequence != 0;
    if (paused() && !retake) return {.outcome = Outcome::not_open};
    if (retake ? !outbox_.has_free_slot() : full()) return {.outcome = Outcome::busy};
    first();
    slot = outbox_.push(record);
    count(OrderState::queued, quantity, +1);
    publish();
    return {.outcome = Outcome::queued, .state = OrderState::queued};
  }

  // Moves the books from what was known of an order to what the store has written.
  void settle(const KnownOrder& known, const Order& stored) noexcept {
    update([&] {
      if (known.pending()) outbox_.remove(known.slot);
      count(known.counted(), known.quantity, -1);
      count(stored.state, stored.quantity, +1);
    });
  }

  void restock(std::int64_t units) noexcept {
    update([&] { balance_ += units; });
  }

  // Stops selling, and goes back to a full stock and no orders. Returns the slots in use, each of
  // which must then be counted again or dropped.
  std::vector<Outbox::Slot> restart() {
    update([&] {
      ready_ = false;
      balance_ = terms_.stock;
      unpaid_ = 0;
    });
    return oldest(Journal::max_slots);
  }

  void recount(std::int64_t quantity) noexcept {
    update([&] { count(OrderState::queued, quantity, +1); });
  }
  void drop(Outbox::Slot slot) noexcept {
    update([&] { outbox_.remove(slot); });
  }
  void adopt_slots() {
    update([&] { outbox_.adopt_slots(); });
  }
  void start() noexcept {
    update([&] { ready_ = true; });
  }
  void set_paused(bool paused) noexcept {
    update([&] { paused_.store(paused, std::memory_order_relaxed); });
  }
  void close(std::string_view reason) noexcept {
    update([&] { closed_ = closed_.value_or(reason); });
  }

  // Closed, with nothing left to store.
  bool finished() noexcept {
    const std::lock_guard lock(lock_);
    return closed_ && outbox_.size() == 0;
  }

  std::vector<Outbox::Slot> oldest(std::size_t limit) {
    const std::lock_guard lock(lock_);
    return outbox_.oldest(limit);
  }

  void describe(Snapshot& snapshot) noexcept {
    const std::lock_guard lock(lock_);
    snapshot.ready = ready_;
    snapshot.available = balance_;
    outbox_.describe(snapshot);
  }

 private:
  Reply not_selling() const noexcept {
    return {.outcome = Outcome::unavailable, .reason = closed_.value_or(rebuilding)};
  }

  void update(const auto& change) {
    const std::lock_guard lock(lock_);
    change();
    publish();
  }

  void count(OrderState state, std::int64_t quantity, std::int64_t sign) noexcept {
    balance_ -= sign * terms_.units_held(state, quantity);
    if (is_unpaid(state)) unpaid_ += sign;
  }

  void publish() noexcept {
    const bool on_order = terms_.deduct == Deduct::on_order;
    const bool expiring = terms_.pay_within > Duration::zero();
    const std::int64_t holds = on_order && expiring && unpaid_ > 0 ? 1 : 0;
    set(full_,
        outbox_.size() >= max_backlog_ || !outbox_.has_free_slot() ||
            (!on_order && unpaid_ >= max_unpaid_),
        std::memory_order_relaxed);
    set(level_, ready_ && !closed_ ? 2 * std::max<std::int64_t>(balance_, 0) + holds : -1,
        std::memory_order_release);
  }

  // Storing an equal value would still take the line away from every loser who is reading it.
  template <class T>
  static void set(Atomic<T>& word, T value, std::memory_order order) noexcept {
    if (word.load(std::memory_order_relaxed) != value) word.store(value, order);
  }

  alignas(cache_line_bytes) Atomic<std::int64_t> level_{-1};
  Atomic<bool> full_{false};
  Atomic<bool> paused_{false};
  const Terms terms_;
  const std::size_t max_backlog_;
  const std::int64_t max_unpaid_;

  alignas(cache_line_bytes) SpinLock lock_;
  bool ready_ = false;
  std::int64_t balance_ = 0;
  std::int64_t unpaid_ = 0;  // Orders, not units.
  std::optional<std::string_view> closed_;
  Outbox outbox_;
};

}  // namespace seckill::detail
