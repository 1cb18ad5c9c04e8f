#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/base/attributes.h>
#include <absl/status/status.h>

#include "seckill/core/detail/spin_lock.hpp"
#include "seckill/reserve/detail/backlog.hpp"
#include "seckill/reserve/detail/inventory.hpp"
#include "seckill/reserve/detail/journal.hpp"
#include "seckill/reserve/detail/selling_status.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill::detail {

// The stock, the backlog and the settings, which change together under one lock.
//
// A purchase is checked, recorded and given its units in one short critical section, so nothing is
// ever rolled back, and snapshot() and close() see each order whole or not at all. Most refusals
// need no lock, since they only read the atomics that this class publishes.
//
// Threads: the methods from bind() on apply the store's changes, and only one thread at a time may
//          call them. Any thread may call the others.
class Checkout {
 public:
  using View = SellingStatus::View;

  // The result of a purchase.
  struct Receipt {
    Reply reply{.outcome = Outcome::busy};
    Backlog::Position position{};  // The new order's place in the backlog.
    absl::Status fault{};  // An error of the journal, to be reported once the locks are released.
  };

  // The range of the journal to write to disk, if any, and whether to call next_flush() again
  // later.
  struct Flush {
    std::optional<Journal::Range> range{};
    std::uint64_t accepted = 0;
    bool again = false;
  };

  Checkout(Journal& journal, const Reservations::Binding& binding)
      : journal_(journal), binding_(binding) {}

  const SellingStatus& status() const noexcept { return status_; }
  const Inventory& inventory() const noexcept { return inventory_; }

  // Returns the cap or stock that refuses a new order, if any. It takes no lock. Here and below,
  // `owner` is a BuyerShard::Owner, which reports what the buyer has already.
  ABSL_ATTRIBUTE_ALWAYS_INLINE std::optional<Shortfall> shortfall(
      const Basket& basket, const auto& owner) const noexcept {
    return inventory_.shortfall(basket, status_.max_per_buyer(), owner);
  }

  // Returns the refusal for the first item that is outside its own hours. It takes no lock, and
  // calls `now()` only for an item that has hours.
  std::optional<Reply> outside_item_hours(const Basket& basket, const auto& now) const noexcept {
    for (const auto& [item, units] : basket.parts) {
      const Hours hours = item->state.hours.load();
      if (hours == Hours()) continue;
      const WallTime time = now();
      if (!hours.contain(time)) return hours.refusal(item->id, status_.hours(), time);
    }
    return std::nullopt;
  }

  // Returns the refusal for a new order, if any: first for an item's hours, then for the caps and
  // the stock, and last for the sale's hours, a pause or a full backlog. It takes no lock.
  ABSL_ATTRIBUTE_ALWAYS_INLINE std::optional<Reply> refusal(View view, const Basket& basket,
                                                            const auto& owner,
                                                            const auto& now) const noexcept {
    if (auto shut = outside_item_hours(basket, now)) return shut;
    if (const auto missing = shortfall(basket, owner)) return view.refusal(*missing);
    return status_.obstacle(view, now);
  }

  // Accepts the purchase, or refuses and changes nothing. Once the purchase has passed every check,
  // `before_taking` is called before any stock is taken, and may throw.
  Reply take(const Purchase& purchase, std::uint64_t hash, const Basket& basket, const auto& owner,
             WallTime now, const auto& before_taking, Receipt& receipt) {
    Journal::Head head = journal_format::head_of(purchase, 0, now);
    const std::lock_guard lock(lock_);
    const View view = status_.view();
    if (!view.selling()) return status_.unavailable(view);
    if (const auto refused = refusal(view, basket, owner, [&] { return now; })) return *refused;
    if (owner.barred()) return {.outcome = Outcome::busy};
    if (!journal_.has_room(head) && !make_room(receipt)) return {.outcome = Outcome::busy};
    backlog_.reserve(1);
    before_taking();

    head.ticket = backlog_.accepted() + 1;
    head.sequence = place_.cursor;
    receipt.position = backlog_.push(journal_.append(head, purchase), head, hash);
    ++counts_.unpaid;
    counts_.queued_units += basket.units;
    publish();  // Publish first, so that a buyer who finds the units gone also sees `holds_remain`.
    if (terms().deduct == Deduct::on_order) inventory_.reserve(basket, +1);
    return {.outcome = Outcome::queued, .state = OrderState::queued};
  }

  // Returns whether a claim fits the buyer's caps. If `takes_stock` is true, it must fit the stock
  // too, and its units are then taken off sale.
  bool claim(const Basket& basket, const auto& owner, bool takes_stock) noexcept {
    const std::lock_guard lock(lock_);
    // This is zero unless change_order() swaps some items for others. The basket's parts then add
    // up to more than its units, by the number that the buyer gives up.
    std::int64_t given_up = 0;
    if (!takes_stock && !basket.parts.empty()) {
      for (const auto& [item, units] : basket.parts) given_up += units;
      given_up -= basket.units;
    }
    const std::int64_t cap =
        basket.capped ? std::min(settings_.max_per_buyer, no_cap - given_up) + given_up : no_cap;
    const std::optional<Shortfall> missing = inventory_.shortfall(basket, cap, owner);
    // A cap is reported before the stock, so sold_out means that the caps fit.
    if (!takes_stock) return !missing || missing->outcome == Outcome::sold_out;
    if (missing) return false;
    count_claim(basket, +1);
    return true;
  }

  // Puts the units of a claim back on sale.
  void release(const Basket& basket) noexcept {
    const std::lock_guard lock(lock_);
    count_claim(basket, -1);
  }

  // Stops selling for good. Returns false if the sale was closed already.
  bool close(std::string_view reason) noexcept {
    const std::lock_guard lock(lock_);
    return status_.close(reason);
  }

  Snapshot snapshot() noexcept {
    const std::lock_guard lock(lock_);
    return describe();
  }

  // Returns what to flush. A flush is needed only if the store is lagging, which is when an order
  // that the previous call saw is still queued.
  Flush next_flush() noexcept {
    const std::lock_guard lock(lock_);
    Flush flush{.accepted = backlog_.accepted()};
    const std::uint64_t seen = std::exchange(seen_by_flusher_, flush.accepted);
    if (backlog_.settled() < seen) flush.range = journal_.take_unflushed();
    if (backlog_.size() == 0) journal_.take_unflushed();
    flush.again = flush.accepted != seen;
    return flush;
  }

  // Returns the range of the journal that has not been flushed, and counts it as flushed.
  Journal::Range unflushed() noexcept {
    const std::lock_guard lock(lock_);
    return journal_.take_unflushed();
  }

  // The methods from here on apply the store's changes. A change is first "staged", which hides it
  // from buyers and needs no lock. commit() then publishes all staged changes at once.

  // Queues the orders that were found in the journal. Call it once the binding is filled in.
  void bind(const Journal::Recovery& found) {
    inventory_.sell_items(terms().has_items());
    backlog_.reserve(found.records.size());
    for (const auto& [slot, head] : found.records) backlog_.push(slot, head, 0);
  }

  const Place& place() const noexcept { return place_; }
  const Settings& settings() const noexcept { return settings_; }

  // Stops selling, and forgets everything but the backlog. The caller must then stage each queued
  // order again.
  void restart() noexcept {
    const std::lock_guard lock(lock_);
    status_.set(SellingStatus::loading, true);
    place_ = {.cursor = place_.cursor, .digest = place_.digest};
    inventory_.clear();
    counts_ = staged_ = {};
    claimed_units_ = 0;
    leaving_.clear();
  }

  // Allocates room for this many orders. Call it while not selling. If the disk is too small, the
  // error is reported later, when a purchase needs the room.
  void prepare(std::size_t orders, std::size_t bytes_each) {
    backlog_.reserve(orders);
    if (!released_) journal_.prepare(orders * bytes_each).IgnoreError();
  }

  // Returns the oldest queued orders. Each call also lets purchases try a full disk again.
  std::vector<Backlog::Position> oldest(std::size_t limit) {
    std::unique_lock lock(lock_);
    out_of_room_ = false;
    publish();
    const Backlog::Front front = backlog_.oldest(limit);
    lock.unlock();
    return front.list();
  }

  void stage(const ItemRecord& item) { inventory_.stage(item); }

  // Stages that an order in this state starts to count or, with a sign of -1, stops counting.
  void stage(OrderState state, const Basket& basket, std::int64_t sign) {
    const bool queued = state == OrderState::queued;
    if (is_unpaid(state)) staged_.unpaid += sign;
    if (queued) staged_.queued_units += sign * basket.units;
    if (terms().holds_stock(state)) inventory_.stage(basket, queued, sign);
  }

  // Stages that an order leaves the backlog and the journal.
  void stage_removal(Backlog::Position position) { leaving_.push_back(position); }

  // Makes everything that was staged visible to buyers.
  void commit(const Place& place, const Settings& settings) noexcept {
    // Save the cursor first. Once a record is wiped, only the cursor shows that the store had it.
    if (!released_ && place.generation != 0) {
      journal_.remember(place.cursor, place.digest, settings);
    }
    for (const Backlog::Position position : leaving_) Journal::wipe(position->slot);

    const std::lock_guard lock(lock_);
    for (const Backlog::Position position : leaving_) {
      journal_.free(position->slot);
      backlog_.remove(position);
      out_of_room_ = false;
    }
    leaving_.clear();
    counts_.unpaid += std::exchange(staged_.unpaid, 0);
    counts_.queued_units += std::exchange(staged_.queued_units, 0);
    // Whatever stops buyers comes before the stock moves, and whatever lets them in comes after.
    if (!place.ready()) status_.set(SellingStatus::loading, true);
    inventory_.commit();
    if (place_.generation == 0 || settings != settings_) status_.follow(settings);
    place_ = place;
    settings_ = settings;
    publish();
    status_.set(SellingStatus::loading, !place.ready());
  }

  // Unlocks the journal for its next owner, if the sale is closed here and nothing is queued.
  void release_if_finished() noexcept {
    if (released_ || !status_.view().has(SellingStatus::closed) || snapshot().backlog > 0) return;
    released_ = true;
    journal_.file().unlock();
  }

  Balances balances() {
    const std::vector<const StockItem*> items = inventory_.listed();
    Balances balances;
    for (const StockItem* item : items) balances.items.push_back({.item = item->id});
    const std::lock_guard lock(lock_);
    balances.snapshot = describe();
    for (std::size_t i = 0; i < items.size(); ++i) {
      balances.items[i].available = Inventory::on_sale(items[i]->state);
      balances.items[i].reserved = items[i]->state.reserved;
    }
    return balances;
  }

 private:
  struct Counts {
    std::int64_t unpaid = 0;  // Orders, not units.
    std::int64_t queued_units = 0;
  };

  const Terms& terms() const noexcept { return binding_.sale.terms; }

  // Returns whether the journal has room now. Of a run of failures, only the first is reported.
  bool make_room(Receipt& receipt) {
    absl::Status status = journal_.make_room();
    out_of_room_ = !status.ok();
    if (!std::exchange(fault_reported_, out_of_room_)) receipt.fault = std::move(status);
    publish();
    return !out_of_room_;
  }

  void count_claim(const Basket& basket, std::int64_t sign) noexcept {
    inventory_.reserve(basket, sign);
    claimed_units_ += sign * basket.units;
  }

  // Updates the two flags of the status that depend on the counts and the backlog.
  void publish() noexcept {
    const bool on_order = terms().deduct == Deduct::on_order;
    status_.set(SellingStatus::holds_remain,
                on_order && settings_.pay_within > Duration::zero() && counts_.unpaid > 0);
    status_.set(SellingStatus::full,
                backlog_.size() >= binding_.max_backlog || out_of_room_ ||
                    (!on_order && counts_.unpaid >= binding_.unpaid_limit(inventory_.total())));
  }

  Snapshot describe() const noexcept {
    Snapshot snapshot{.uid = binding_.sale.uid,
                      .place = place_,
                      .settings = settings_,
                      .available = inventory_.total(),
                      .queued = counts_.queued_units,
                      .claimed = claimed_units_};
    backlog_.describe(snapshot);
    return snapshot;
  }

  SellingStatus status_;
  Inventory inventory_;

  alignas(cache_line_bytes) SpinLock lock_;
  bool out_of_room_ = false;
  bool fault_reported_ = false;
  Counts counts_;
  Backlog backlog_;
  Journal& journal_;
  const Reservations::Binding& binding_;
  Place place_;
  Settings settings_;
  std::int64_t claimed_units_ = 0;
  std::uint64_t seen_by_flusher_ = 0;

  // These three belong to the thread that applies changes.
  alignas(cache_line_bytes) Counts staged_;
  std::vector<Backlog::Position> leaving_;
  bool released_ = false;
};

}  // namespace seckill::detail
