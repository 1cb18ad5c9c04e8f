#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <random>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/detail/base/status.hpp"
#include "seckill/detail/base/waiting.hpp"
#include "seckill/reserve/reservations.hpp"
#include "seckill/testing/manual_clock.hpp"

namespace seckill::detail::conformance {

// Stands in for the store and the writer of one new sale, to drive a Reservations by hand.
// Threads: any thread may call buy(). The rest is for one thread.
class ReservationsProbe {
 public:
  ReservationsProbe(std::shared_ptr<Reservations> reservations, const Terms& terms)
      : reservations_(std::move(reservations)) {
    std::random_device entropy;
    sale_ = {.id = concat("seckill-check-", entropy(), "-", entropy()),
             .uid = std::int64_t{entropy()} + 1,
             .terms = terms,
             .stock = terms.stock};
    clock_.set(std::chrono::hours(1));
  }

  ReservationsProbe(const ReservationsProbe&) = delete;
  ReservationsProbe& operator=(const ReservationsProbe&) = delete;

  ~ReservationsProbe() {
    if (!attached_) return;
    reservations_->close("the check is over");
    reservations_->erase().IgnoreError();
  }

  Reservations* operator->() const noexcept { return reservations_.get(); }
  [[nodiscard]] const SaleRecord& sale() const noexcept { return sale_; }
  [[nodiscard]] const std::vector<Change>& feed() const noexcept { return feed_; }
  ManualClock& clock() noexcept { return clock_; }

  // Attaches it and makes it ready.
  absl::Status open(Reservations::Binding binding = {}) {
    binding.sale = sale_;
    binding.clock = clock_;
    SECKILL_TRY(reservations_->attach(std::move(binding)));
    attached_ = true;
    return reset();
  }

  Outcome buy(std::string_view buyer, std::string_view key = "", std::int64_t quantity = 1) {
    return reservations_->reserve({buyer, key, quantity}).outcome;
  }

  Reply buy_async(const Purchase& purchase) {
    return wait_for<Reply>([&](auto done) { reservations_->reserve(purchase, done); });
  }

  // Adds a change to the feed, without applying it, and returns the order as stored.
  Order store(Order order, OrderState state) {
    const OrderState previous = std::exchange(order.state, state);
    order.sequence = ++sale_.sequence;
    if (order.buyer.empty()) sale_.stock += order.quantity;
    sale_.digest = feed_.emplace_back(Change{order, previous}).added_to(sale_.digest);
    return order;
  }

  absl::Status reset() { return reservations_->reset(now().epoch, sale_).status(); }

  absl::Status catch_up() {
    const Snapshot before = now();
    return reservations_
        ->apply(before.epoch, before.cursor, std::span(feed_).subspan(before.cursor))
        .status();
  }

  // These three turn an error into an empty answer, which no check expects.
  Snapshot now() { return reservations_->snapshot().value_or(Snapshot{}); }

  std::vector<Order> pending(std::size_t limit = 10'000) {
    return reservations_->pending(limit).value_or(std::vector<Order>());
  }

  Reservation find(OrderRef order) {
    const auto found = reservations_->find({&order, 1});
    return found.ok() && found->size() == 1 ? found->front() : Reservation{};
  }

 private:
  ManualClock clock_;
  std::shared_ptr<Reservations> reservations_;
  SaleRecord sale_;
  std::vector<Change> feed_;
  bool attached_ = false;
};

}  // namespace seckill::detail::conformance
