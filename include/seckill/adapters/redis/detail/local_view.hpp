#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <absl/base/attributes.h>
#include <absl/container/inlined_vector.h>

#include "seckill/adapters/redis/detail/script_reply.hpp"
#include "seckill/order/detail/admit.hpp"
#include "seckill/reserve/detail/atomic_hours.hpp"
#include "seckill/reserve/detail/catalogue.hpp"
#include "seckill/reserve/detail/winner_filter.hpp"

namespace seckill::detail::redis {

// This process's copy of a sale in Redis, from which it refuses buyers without a round trip. It has
// the counters, the items and, once it has had to refuse somebody, a Bloom filter of the winners.
// The filter is filled from the winners' log, to which the script appends a hash of each new
// winner. A lease is Redis's promise, for 80 ms, that what the view refuses stays refused.
//
// Invariant: while a lease lasts, Redis lets nobody win an item that was out of stock when the
//            lease was granted, nor win under other settings, and the filter has everybody who had
//            won by then. So a buyer who is not in the filter can be refused here.
// Threads:   the first group of methods may run at any time. The owner serialises the rest.
class LocalView {
 public:
  // Returns the time by which leases are measured. That is real time, whatever the sale's clock is.
  static Duration now() noexcept { return Clock::coarse().now(); }

  LocalView(const SaleRecord& sale, SaleClock clock)
      : sale_(sale),
        clock_(std::move(clock)),
        unnamed_(items_.add({})),
        snapshot_{.uid = sale.uid} {}

  // Returns a refusal if this purchase is sure to lose, and nothing if Redis must decide. Calls
  // `renew()` if it needs a new lease, or soon will.
  [[nodiscard]] std::optional<Reply> screen(const Purchase& purchase, const auto& renew) const {
    if (!selling_.load(relaxed)) return std::nullopt;
    if (const std::uint64_t empty_since = empty_since_of(&unnamed_);
        empty_since != never && purchase.lines.empty()) {
      if (!is_leased(renew, [&] { return was_empty_when_leased(empty_since); }) ||
          may_have_won(purchase)) {
        return std::nullopt;
      }
      return refusal_of(purchase);
    }
    return screen_cart_and_hours(purchase, renew);
  }

  // Returns the reply for a purchase that lacks stock or is over a cap.
  [[nodiscard]] Reply refusal(Shortfall missing) const noexcept {
    return {.outcome = missing.outcome,
            .holds_remain = missing.outcome == Outcome::sold_out && holds_remain_.load(relaxed),
            .item = missing.item};
  }

  // Returns the refusal for an item that is outside its own hours, or else nothing.
  [[nodiscard]] std::optional<Reply> outside_hours_of(std::string_view id,
                                                      WallTime time) const noexcept {
    const Entry* item = find(id);
    const Hours hours = item ? item->state.hours.load() : Hours();
    if (hours.contain(time)) return std::nullopt;
    return hours.refusal(item->id, hours_.load(), time);
  }

  // Returns the view's own copy of an item's name, which lasts as long as the view does.
  [[nodiscard]] std::string_view stable_name(std::string_view item) const noexcept {
    const Entry* entry = items_.find(item);
    return entry ? std::string_view(entry->id) : std::string_view();
  }

  // Returns the units of an item or pool that are on sale, or of all items if `id` is empty.
  [[nodiscard]] std::int64_t available(std::string_view id) const noexcept {
    if (id.empty()) return std::max<std::int64_t>(0, available_.load(relaxed));
    const Entry* item = find(id);
    if (!item) return 0;
    return std::max<std::int64_t>(
        0, std::min(available_of(item), available_of(item->pool ? item->pool : item)));
  }

  void end_lease() noexcept { lease_end_.store(Duration::zero()); }

  // The owner serialises the calls of the remaining methods.

  [[nodiscard]] const Snapshot& snapshot() const noexcept { return snapshot_; }
  [[nodiscard]] std::uint64_t version() const noexcept { return version_; }
  [[nodiscard]] std::uint64_t log_read() const noexcept { return log_read_; }

  // Forgets the rows, after Redis has lost data. The filter keeps its winners, because a buyer who
  // is wrongly taken for a winner costs only a round trip.
  void forget() {
    end_lease();
    version_ = log_read_ = 0;
    if (snapshot_.place.generation == 0) return;
    items_.for_each([](Entry& entry) {
      entry.state.known.store(false);
      entry.state.empty_since.store(never);
    });
  }

  // Takes in the settings, the counters and the rows of a reply.
  void observe(const ScriptReply& answer) {
    const Settings& settings = answer.snapshot.settings;
    if (settings != snapshot_.settings) {
      end_lease();
      cap_.store(settings.max_per_buyer);
      hours_.store({settings.opens_at, settings.closes_at});
      paused_.store(settings.paused);
    }
    snapshot_ = answer.snapshot;
    for (std::string_view bytes = answer.rows; !bytes.empty();) {
      const Row row = Row::take_from(bytes);
      ItemState& state = items_.add(row.item).state;
      const std::uint64_t earliest = std::min(state.empty_since.load(relaxed), answer.log_size);
      if (const Hours hours = Hours::of(row.item); hours != state.hours.load()) {
        end_lease();
        state.hours.store(hours);
      }
      state.available.store(row.item.available, relaxed);
      state.empty_since.store(row.item.available > 0 ? never : earliest, relaxed);
      state.known.store(true, std::memory_order_release);
      state.reserved = row.reserved;
    }
    latest_version_ = answer.version;
    if (answer.from_version <= version_) version_ = std::max(version_, answer.to_version);
    holds_remain_.store(sale_.terms.deduct == Deduct::on_order &&
                        settings.pay_within > Duration::zero() && answer.unpaid > 0);
    available_.store(snapshot_.available);
    has_orders_.store(answer.known > 0);
    selling_.store(snapshot_.place.ready() && !settings.halted);
  }

  // Takes in the result of the operation `lease`, after observe(). The lease is counted from when
  // it was asked for, so it ends here before it ends in Redis.
  void lease(const ScriptReply& answer, Duration asked_at, WallTime asked_at_wall) {
    const auto parts = items_of(*answer.result);
    const auto offset = static_cast<std::uint64_t>(integer_of(*parts[0]));
    std::string_view tail = text_of(*parts[1]);
    if (offset > log_read_) return;
    log_read_ = offset + tail.size();
    while (!tail.empty()) {
      if (const auto word = take<std::uint64_t>(tail); (word & mark_bit) == 0) winners_.add(word);
    }
    if (integer_of(*parts[2]) == 0 || version_ != answer.version) return;
    constexpr Duration coarse_error = std::chrono::milliseconds(10);
    leased_wall_.store(asked_at_wall);
    leased_at_.store(answer.log_size);
    lease_end_.store(asked_at + std::chrono::milliseconds(integer_of(*parts[2])) - coarse_error);
  }

  // Returns the stock of every item and pool, or nothing unless every row is as new as the
  // snapshot.
  [[nodiscard]] std::optional<Balances> balances() {
    if (version_ != latest_version_) return std::nullopt;
    std::vector<const Entry*> entries;
    items_.for_each([&](const Entry& entry) {
      if (entry.number > 0 && find(entry.id) == &entry) entries.push_back(&entry);
    });
    std::ranges::sort(entries, {}, &Entry::number);
    Balances all{snapshot_};
    for (const Entry* entry : entries) {
      all.items.push_back({entry->id, available_of(entry), entry->state.reserved});
    }
    return all;
  }

 private:
  static constexpr std::uint64_t never = std::numeric_limits<std::uint64_t>::max();
  static constexpr Duration renew_ahead = std::chrono::milliseconds(45);
  // Relaxed is enough where an old value can at worst send a buyer to Redis, and where the value is
  // read after an acquire load of the lease.
  static constexpr std::memory_order relaxed = std::memory_order_relaxed;

  struct ItemState {
    std::atomic<std::int64_t> available{0};
    std::atomic<std::uint64_t> empty_since{never};  // The winners' log's size when it ran out.
    std::atomic<bool> known{false};  // False from when Redis lost data until the row is read again.
    AtomicHours hours;
    std::int64_t reserved = 0;
  };
  using Entry = Catalogue<ItemState>::Entry;

  static std::int64_t available_of(const Entry* entry) noexcept {
    return entry ? entry->state.available.load(relaxed) : 0;
  }
  static std::uint64_t empty_since_of(const Entry* entry) noexcept {
    return entry ? entry->state.empty_since.load(relaxed) : never;
  }

  const Entry* find(std::string_view id) const noexcept {
    const Entry* entry = items_.find(id);
    return entry && entry->state.known.load(std::memory_order_acquire) ? entry : nullptr;
  }

  // Returns whether the item had already run out when the lease was granted.
  // Acquire, here and in is_leased(): the filter and the rows are at least as new as the lease.
  bool was_empty_when_leased(std::uint64_t empty_since) const noexcept {
    return empty_since <= leased_at_.load(std::memory_order_acquire);
  }

  // Returns whether a lease is running and `applies()` to this refusal. Calls `renew()` if not, or
  // if the lease is about to end.
  bool is_leased(const auto& renew, const auto& applies) const {
    const Duration left = lease_end_.load(std::memory_order_acquire) - now();
    const bool leased = left > Duration::zero() && applies();
    if (!leased || left < renew_ahead) renew();
    return leased;
  }

  bool may_have_won(const Purchase& purchase) const noexcept {
    return winners_.may_contain(owner_of(sale_, purchase.buyer));
  }

  // Returns the refusal that the hours give at this time, if any. An item's own hours rank above
  // its stock. The sale's hours rank below, so they count only if the cart is `in_stock`.
  std::optional<Reply> refusal_by_hours(std::span<const Line> lines, bool in_stock,
                                        WallTime time) const {
    for (const Line& line : lines) {
      if (auto refused = outside_hours_of(line.item, time)) return refused;
    }
    if (!in_stock) return std::nullopt;
    const auto [opens_at, closes_at] = hours_.load();
    return check_hours(
        {.opens_at = opens_at, .closes_at = closes_at, .paused = paused_.load(relaxed)}, time);
  }

  // Does the rest of screen(), for carts and for a sale that is not open. It is kept out of line,
  // so that a loser in a sale of one item does not pay for its large stack frame.
  ABSL_ATTRIBUTE_NOINLINE std::optional<Reply> screen_cart_and_hours(const Purchase& purchase,
                                                                     const auto& renew) const {
    if (purchase.lines.empty() && sale_.terms.has_items()) return std::nullopt;
    std::uint64_t empty_since = never;
    bool has_item_hours = false;
    for (const Line& line : purchase.lines) {
      const Entry* item = find(line.item);
      if (!item || item->is_pool) return std::nullopt;
      empty_since = std::min({empty_since, empty_since_of(item), empty_since_of(item->pool)});
      has_item_hours = has_item_hours || item->state.hours.load() != Hours();
    }
    const auto hours_refusal_at = [&](WallTime time) {
      return refusal_by_hours(has_item_hours ? purchase.lines : std::span<const Line>(),
                              empty_since == never, time);
    };
    const auto by_hours =
        has_item_hours || empty_since == never ? hours_refusal_at(clock_.wall()) : std::nullopt;
    if (empty_since == never && !by_hours) return std::nullopt;
    // The filter has all winners only if the same refusal applied when the lease was granted.
    const bool leased = is_leased(renew, [&] {
      if (!by_hours) return was_empty_when_leased(empty_since);
      const auto then = hours_refusal_at(leased_wall_.load());
      return then && then->outcome == by_hours->outcome;
    });
    // Before a sale has opened and has any order, there are no winners, so no lease is needed.
    const bool is_early =
        by_hours && by_hours->retry_after > Duration::zero() && !has_orders_.load(relaxed);
    if (leased ? may_have_won(purchase) : !is_early) return std::nullopt;
    if (by_hours && !by_hours->item.empty()) return by_hours;
    const auto refused = purchase.lines.empty() ? refusal_of(purchase) : refusal_of(purchase.lines);
    return refused ? refused : by_hours;
  }

  // These three overloads return the refusal, if any, for a buyer who has no order yet. Each line's
  // item must be in the catalogue.
  std::optional<Reply> refusal_of(std::span<const Want> cart) const noexcept {
    if (const auto missing = shortfall(cart, cap_.load(relaxed), 0)) return refusal(*missing);
    return std::nullopt;
  }

  std::optional<Reply> refusal_of(const Purchase& plain) const noexcept {
    const Want want{.units = plain.quantity, .available = available_of(&unnamed_)};
    return refusal_of({&want, 1});
  }

  std::optional<Reply> refusal_of(std::span<const Line> lines) const {
    absl::InlinedVector<Want, 16> cart;
    for (const Line& line : lines) {
      const Entry& item = *items_.find(line.item);
      cart.push_back({item.id, line.quantity, available_of(&item), item.max_per_buyer, 0,
                      item.pool ? item.pool->id : std::string_view(), available_of(item.pool)});
    }
    return refusal_of(std::span<const Want>(cart));
  }

  const SaleRecord& sale_;
  const SaleClock clock_;
  Catalogue<ItemState> items_;
  const Entry& unnamed_;

  std::atomic<Duration> lease_end_{};
  // The size of the winners' log when the lease was granted.
  std::atomic<std::uint64_t> leased_at_{0};
  std::atomic<WallTime> leased_wall_{};  // The sale's time when the lease was asked for.
  std::atomic<bool> selling_{false};
  std::atomic<bool> holds_remain_{false};
  std::atomic<bool> has_orders_{false};
  std::atomic<bool> paused_{false};
  std::atomic<std::int64_t> cap_{Settings().max_per_buyer};
  AtomicHours hours_;
  std::atomic<std::int64_t> available_{0};
  WinnerFilter winners_;

  Snapshot snapshot_;
  std::uint64_t version_ = 0;         // Every row that changed up to this version is known here.
  std::uint64_t latest_version_ = 0;  // The latest version that Redis has reported.
  std::uint64_t log_read_ = 0;        // How many bytes of the winners' log are in the filter.
};

}  // namespace seckill::detail::redis
