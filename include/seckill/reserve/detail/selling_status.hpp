#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/order/detail/admit.hpp"
#include "seckill/reserve/detail/atomic_hours.hpp"

namespace seckill::detail {

// Everything that a refusal depends on except the stock and the buyer, in a form that can be read
// without a lock. The flags share one word with a counter of their changes. So a reader who sees
// the same word before and after reading the stock knows that the flags did not change between.
//
// Threads: one writer at a time.
class alignas(cache_line_bytes) SellingStatus {
 public:
  enum Flag : std::uint8_t {
    loading = 1,        // The reservations are being rebuilt from the store.
    closed = 2,         // close() has been called.
    halted = 4,         // The store has lost commits.
    paused = 8,         // An operator has paused the sale.
    has_hours = 16,     // The sale has an opening or a closing time.
    full = 32,          // The backlog, the journal or the limit on unpaid orders has no room.
    holds_remain = 64,  // Unpaid orders hold units, which may come back on sale.
  };

  // One reading of the flags, with their counter.
  struct View {
    std::uint64_t word;

    bool has(unsigned flags) const noexcept { return (word & flags) != 0; }
    bool selling() const noexcept { return !has(loading | closed | halted); }
    bool ready() const noexcept { return !has(loading | closed); }
    bool operator==(const View&) const = default;

    // Returns a prebuilt reply. Copying one that was just written field by field would stall the
    // processor.
    const Reply& refusal(Outcome missing) const noexcept {
      static constexpr std::array<Reply, 3> replies{
          {{.outcome = Outcome::sold_out},
           {.outcome = Outcome::sold_out, .holds_remain = true},
           {.outcome = Outcome::quota_exceeded}}};
      return replies[missing == Outcome::sold_out ? std::size_t{has(holds_remain)} : 2];
    }

    Reply refusal(const Shortfall& missing) const noexcept {
      Reply reply = refusal(missing.outcome);
      reply.item = missing.item;
      return reply;
    }
  };

  // Acquire, here and below: whoever sees a value also sees all that was published before it.
  View view() const noexcept { return {word_.load(std::memory_order_acquire)}; }
  std::int64_t max_per_buyer() const noexcept { return cap_.load(std::memory_order_acquire); }

  Hours hours() const noexcept { return hours_.load(); }

  // Returns the reply for a view that is not selling.
  Reply unavailable(View view) const noexcept {
    const std::string_view otherwise = view.has(halted) ? store_went_back : rebuilding;
    return {.outcome = Outcome::unavailable, .reason = view.has(closed) ? reason_ : otherwise};
  }

  // Returns the refusal for a purchase that fits the caps and the stock, if the sale is outside its
  // hours, paused or full. It calls `now()` only for a sale that has hours.
  std::optional<Reply> obstacle(View view, const auto& now) const noexcept {
    if (!view.has(paused | has_hours | full)) return std::nullopt;
    const auto [opens_at, closes_at] = hours();
    const Settings settings{
        .opens_at = opens_at, .closes_at = closes_at, .paused = view.has(paused)};
    if (auto shut = check_hours(settings, view.has(has_hours) ? now() : WallTime())) return shut;
    return view.has(full) ? std::optional(Reply{.outcome = Outcome::busy}) : std::nullopt;
  }

  // Writes only if the flag changes, since any store takes the cache line away from all readers.
  void set(Flag flag, bool on) noexcept {
    constexpr std::uint64_t one_write = 256;
    const View old{word_.load(std::memory_order_relaxed)};
    if (old.has(flag) != on) word_.store((old.word ^ flag) + one_write, std::memory_order_release);
  }

  void follow(const Settings& settings) noexcept {
    cap_.store(settings.max_per_buyer, std::memory_order_release);
    hours_.store({settings.opens_at, settings.closes_at});
    set(has_hours, settings.opens_at != WallTime::min() || settings.closes_at != WallTime::max());
    set(paused, settings.paused);
    set(halted, settings.halted);
  }

  // Returns false, and keeps the first reason, if it was closed already.
  bool close(std::string_view reason) noexcept {
    if (view().has(closed)) return false;
    reason_ = reason;
    set(closed, true);
    return true;
  }

 private:
  Atomic<std::uint64_t> word_{loading};
  Atomic<std::int64_t> cap_{0};
  AtomicHours hours_;
  std::string_view reason_;
};

}  // namespace seckill::detail
