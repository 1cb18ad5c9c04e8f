#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/core/detail/waiting.hpp"
#include "seckill/order/detail/cart.hpp"
#include "seckill/reserve/reservations.hpp"
#include "seckill/testing/detail/admission_cases.hpp"
#include "seckill/testing/manual_clock.hpp"

namespace seckill::detail::conformance {

// Returns a purchase of `lines`, which must be sorted and must outlive it. An empty item stands for
// a sale without items.
inline Purchase purchase_of(std::string_view buyer, std::string_view key,
                            const std::vector<Line>& lines) {
  if (lines.front().item.empty()) return {buyer, key, lines.front().quantity};
  return {buyer, key, Cart(lines).quantity(), {}, lines};
}

// Stands in for the store and the engine of one new sale, to drive a Reservations by hand.
// Threads: any thread may call buy() and ask(). The rest is for one thread.
class ReservationsProbe {
 public:
  explicit ReservationsProbe(std::shared_ptr<Reservations> reservations)
      : reservations_(std::move(reservations)) {
    clock_.set(start.time_since_epoch());
  }

  ReservationsProbe(const ReservationsProbe&) = delete;
  ReservationsProbe& operator=(const ReservationsProbe&) = delete;

  ~ReservationsProbe() {
    if (!attached_) return;
    reservations_->close("the check is over");
    reservations_->erase().IgnoreError();
  }

  Reservations* operator->() const noexcept { return reservations_.get(); }
  SaleRecord& sale() noexcept { return sale_; }
  ManualClock& clock() noexcept { return clock_; }
  [[nodiscard]] int wakes() const noexcept { return wakes_; }

  // Attaches the reservations and loads them. If the terms have no stock, the sale has the items of
  // catalogue().
  absl::Status open(const Terms& terms = {unnamed_stock, 3}, Reservations::Binding binding = {}) {
    if (terms.has_items()) items_ = catalogue();
    sale_.terms = terms;
    sale_.available = sale_.stock = terms.has_items() ? max_units : terms.stock;
    sale_.settings = {terms.max_per_buyer, terms.pay_within};
    sale_.items = items_.size();
    binding.sale = sale_;
    binding.clock = clock_;
    binding.on_work = [this] { ++wakes_; };
    SECKILL_TRY(reservations_->attach(std::move(binding)));
    attached_ = true;
    SECKILL_TRY(reset());
    return load();
  }

  absl::Status reset() { return reservations_->reset(now().place.generation, sale_).status(); }

  // Finishes a rebuild after reset(), as if the store had these orders.
  absl::Status load(const std::vector<Order>& orders = {}) {
    if (!items_.empty()) {
      SECKILL_TRY(apply({.items = pointers(items_)}, [&](Place& to) { to.items = items_.size(); }));
    }
    if (!orders.empty()) {
      SECKILL_TRY(
          apply({.orders = pointers(orders)}, [&](Place& to) { to.orders = orders.size(); }));
    }
    return apply({}, [](Place& to) { to.ready_at = to.cursor; });
  }

  // store(), stock() and amend() each apply changes as if they came from the store's feed.
  absl::Status store(std::vector<Order> orders, OrderState state = OrderState::placed) {
    for (Order& order : orders) {
      order.state = state;
      order.sequence = ++sale_.sequence;
      if (order.number == 0) order.number = order.sequence;
    }
    return follow({.orders = pointers(orders)});
  }

  absl::Status stock(const ItemRecord& item) {
    ++sale_.sequence;
    return follow({.items = {&item}});
  }

  absl::Status amend(const Settings& settings) {
    ++sale_.sequence;
    return follow({.settings = sale_.settings = settings});
  }

  // buy() uses the blocking form of reserve(), and ask() uses the form with a callback.
  Outcome buy(std::string_view buyer, std::string_view key = "", std::int64_t quantity = 1) {
    return reservations_->reserve({buyer, key, quantity}).outcome;
  }

  Reply ask(const Purchase& purchase) {
    return wait_for<Reply>([&](auto done) { reservations_->reserve(purchase, done); });
  }

  Reply ask(std::string_view buyer, std::string_view key, const std::vector<Line>& cart) {
    return ask(purchase_of(buyer, key, cart));
  }

  // Makes a purchase that must be accepted. The cart is as in purchase_of().
  absl::Status win(std::string_view buyer, std::string_view key, const std::vector<Line>& cart) {
    return expect(ask(buyer, key, cart).outcome == Outcome::queued, "a buyer must win");
  }

  // These turn an error into an empty result, which no check expects.
  Snapshot now() { return reservations_->snapshot().value_or(Snapshot{}); }

  std::vector<Order> pending(std::size_t limit = 10'000) {
    return reservations_->pending(limit).value_or(std::vector<Order>());
  }

  std::vector<Order> queued(OrderRef order) {
    return reservations_->queued({&order, 1}).value_or(std::vector<Order>());
  }

  std::optional<OrderState> state(OrderRef order) {
    const auto state = reservations_->state(order);
    return state.ok() ? std::optional(*state) : std::nullopt;
  }

  // Makes the claims, and returns a digit for each: "10" if only the first of two is granted.
  std::string claim(const std::vector<Claim>& claims) {
    std::string answers;
    for (const bool granted : reservations_->claim(claims).value_or(std::vector<bool>())) {
      answers += granted ? '1' : '0';
    }
    return answers;
  }

  // Returns whether an item or pool has this much of its own stock available, and this much
  // reserved.
  bool has(std::string_view item, std::int64_t available, std::int64_t reserved) {
    return std::ranges::any_of(
        reservations_->balances().value_or(Balances{}).items, [&](const Balances::Row& row) {
          return row.item == item && row.available == available && row.reserved == reserved;
        });
  }

 private:
  template <class Row>
  static std::vector<const Row*> pointers(const std::vector<Row>& rows) {
    std::vector<const Row*> all;
    all.reserve(rows.size());
    for (const Row& row : rows) all.push_back(&row);
    return all;
  }

  absl::Status apply(News news, const auto& advance) {
    news.to = news.from = now().place;
    advance(news.to);
    const auto after = reservations_->apply(news);
    SECKILL_TRY(after);
    return expect(after->place == news.to, "apply() must move to `news.to`");
  }

  absl::Status follow(News news) {
    sale_.digest = Place::loading - sale_.sequence;
    return apply(std::move(news), [&](Place& to) {
      to.cursor = sale_.sequence;
      to.digest = sale_.digest;
    });
  }

  ManualClock clock_;
  std::atomic<int> wakes_ = 0;
  std::shared_ptr<Reservations> reservations_;
  SaleRecord sale_{
      .id = unused_id(), .uid = static_cast<std::int64_t>(random_id()), .secret = random_id()};
  std::vector<ItemRecord> items_;
  bool attached_ = false;
};

}  // namespace seckill::detail::conformance
