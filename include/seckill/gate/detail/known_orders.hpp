#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/gate/stock_backend.hpp"
#include "seckill/idempotency/idempotency_set.hpp"

namespace seckill::detail::gate {

// Joins a buyer and a key into one string that no other pair has. Each may have at most 255 bytes.
class OrderName {
 public:
  OrderName(std::string_view buyer, std::string_view key) noexcept : text_(buyer) {
    if (key.empty() && !buyer.starts_with('\0')) return;  // The usual case copies nothing.
    joined_[0] = '\0';
    joined_[1] = static_cast<char>(buyer.size());
    std::ranges::copy(key, std::ranges::copy(buyer, joined_.begin() + 2).out);
    text_ = {joined_.data(), 2 + buyer.size() + key.size()};
  }
  OrderName(const OrderName&) = delete;
  OrderName& operator=(const OrderName&) = delete;

  [[nodiscard]] std::string_view text() const noexcept { return text_; }

 private:
  std::string_view text_;
  std::array<char, 2 + 2 * max_id_bytes> joined_;
};

// What a gate knows about one order.
enum class Known : std::uint8_t {
  nothing,
  in_flight,  // A purchase is on its way to the backend.
  stored,
  doubtful,  // The backend failed while it had the purchase, so only the backend knows.
};

// What a gate knows about each order, so that it can answer repeats from memory.
//
// Invariant: at most one purchase of an order is in flight. An order joins its next set before it
//            leaves `in_flight_`, and find() reads that set first, so it never misses an order.
// Threads:   any thread may call any method, but only one at a time may call record().
class KnownOrders {
 public:
  KnownOrders(std::size_t max_backlog, std::size_t max_winners, Clock clock)
      // One batch is with the backend while the next one forms.
      : in_flight_({.capacity = 2 * max_backlog}),
        doubtful_({.capacity = 4 * max_backlog, .ttl = std::chrono::hours(1)}, clock),
        spare_(max_winners) {}

  [[nodiscard]] Known find(const OrderName& order) const {
    // Once the rush is over no order is unsettled, and only the stored orders need searching.
    const bool unsettled = unsettled_.load() != 0;
    if (unsettled && in_flight_.contains(order.text())) return Known::in_flight;
    return settled_as(order, unsettled);
  }

  // Marks the order as in flight, and returns what was known before. Unless that is `in_flight`,
  // the caller must call release(). Returns nullopt if too many orders are in flight.
  [[nodiscard]] std::optional<Known> claim(const OrderName& order) {
    const Insert claimed = in_flight_.insert(order.text());
    if (claimed == Insert::full) return std::nullopt;
    if (claimed == Insert::duplicate) return Known::in_flight;
    ++unsettled_;
    return settled_as(order, true);
  }

  // Remembers the backend's answer to a claimed order. If there is no room or no memory for it, the
  // order is forgotten.
  void record(const OrderName& order, Bought answer) {
    within_resources("cannot remember an order", [&] {
      if (answer == Bought::in_doubt) {
        if (doubtful_.insert(order.text()) == Insert::inserted) ++unsettled_;
        return absl::OkStatus();
      }
      if (answer == Bought::stored || answer == Bought::duplicate) add_stored(order.text());
      if (doubtful_.erase(order.text())) --unsettled_;
      return absl::OkStatus();
    }).IgnoreError();
  }

  void release(const OrderName& order) {
    in_flight_.erase(order.text());
    --unsettled_;
  }

 private:
  using Set = IdempotencySet<std::string>;

  Known settled_as(const OrderName& order, bool maybe_doubtful) const {
    const bool doubtful = maybe_doubtful && doubtful_.contains(order.text());
    for (std::size_t i = sets_.load(); i-- > 0;) {
      if (stored_[i]->contains(order.text())) return Known::stored;
    }
    return doubtful ? Known::doubtful : Known::nothing;
  }

  // A set takes all its memory at once, and a gate cannot know how much it will sell. So it starts
  // with a small set, and adds a much larger one whenever the last is full.
  void add_stored(std::string_view order) {
    const std::size_t sets = sets_.load();
    if (sets > 0 && stored_[sets - 1]->insert(order) != Insert::full) return;
    if (spare_ == 0) return;
    const std::size_t capacity = std::min(spare_, std::size_t{8192} << (4 * sets));
    stored_[sets] = std::make_unique<Set>(Set::Options{.capacity = capacity});
    spare_ -= capacity;
    ++sets_;
    (void)stored_[sets]->insert(order);
  }

  Set in_flight_;
  Set doubtful_;
  std::array<std::unique_ptr<Set>, 6> stored_;  // Enough for the largest max_winners.
  std::atomic<std::size_t> sets_ = 0;           // How many of `stored_` exist.
  std::size_t spare_;                           // The capacity that later sets may have.
  // Zero only if no order is doubtful, and none that has taken units is in flight.
  std::atomic<std::int64_t> unsettled_ = 0;
};

}  // namespace seckill::detail::gate
