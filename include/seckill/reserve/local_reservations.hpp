#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/detail/base/secret_hash.hpp"
#include "seckill/detail/base/status.hpp"
#include "seckill/detail/local/buyer_table.hpp"
#include "seckill/detail/local/journal.hpp"
#include "seckill/detail/local/till.hpp"
#include "seckill/detail/local/winner_filter.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill {

// Reservations in this process's memory, with a Journal as their outbox.
//
// Progress: a loser reads two words, takes no lock and allocates nothing. A winner takes two spin
//           locks, and makes no system call unless a writer must be woken.
// Locks:    feed_, then one buyer's shard, then the till's.
class LocalReservations final : public Reservations {
 public:
  explicit LocalReservations(std::unique_ptr<Journal> journal = Journal::in_memory())
      : journal_(std::move(journal)) {}

  absl::Status attach(Binding binding) override {
    if (till_) return already_attached(binding_);
    SECKILL_TRY(journal_->bind(binding.sale, binding.max_backlog));
    binding_ = std::move(binding);
    winners_ = detail::WinnerFilter(most_pending(binding_.sale.stock));
    till_.emplace(*journal_, binding_);
    till_->adopt_slots();
    return absl::OkStatus();
  }

  [[nodiscard]] bool shared() const noexcept override { return false; }

  [[nodiscard]] std::optional<Reply> screen(const Purchase& purchase) noexcept override {
    // The stock first, then the filter. A buyer whose other click took the last unit is in it.
    const Level level = till_->level();
    const std::uint64_t hash = hash_(purchase.buyer);
    if (winners_.may_contain(hash)) [[unlikely]] {
      Shard& shard = buyers_.shard(hash);
      const std::lock_guard lock(shard.lock);
      return refusal(purchase, shard.find(hash, purchase.buyer), till_->level());
    }
    return refusal(purchase, nullptr, level);
  }

  Reply reserve(const Purchase& purchase) override {
    const std::uint64_t hash = hash_(purchase.buyer);
    Shard& shard = buyers_.shard(hash);
    const std::lock_guard lock(shard.lock);
    detail::KnownOrders* orders =
        winners_.may_contain(hash) ? shard.find(hash, purchase.buyer) : nullptr;
    if (const auto refused = refusal(purchase, orders, till_->level())) return *refused;

    // Whatever can throw comes before the stock is taken.
    const bool is_new = orders == nullptr;
    if (is_new) orders = &shard.prepare(hash, purchase.buyer);
    detail::KnownOrder& known = (*orders)[purchase.key];
    const Journal::Record record{.purchase = purchase, .created_at = binding_.clock.wall()};
    const Reply reply = till_->take(record, known.slot, [&] { winners_.add(hash); });
    if (reply.outcome != Outcome::queued) {
      orders->drop_last();
      return reply;
    }
    remember(known, purchase);
    if (is_new) shard.commit(hash);
    // Under the lock, so that close() can wait for it.
    if (binding_.on_pending) binding_.on_pending();
    return reply;
  }

  void reserve(const Purchase& purchase, Completion done) override {
    std::move(done)(reserve(purchase));
  }

  Outcome retake(const Order& order) override {
    const std::uint64_t hash = hash_(order.buyer);
    Shard& shard = buyers_.shard(hash);
    const std::lock_guard lock(shard.lock);
    if (!till_->level().selling()) return Outcome::unavailable;
    detail::KnownOrders* orders = shard.find(hash, order.buyer);
    detail::KnownOrder* known = orders ? orders->find(order.key) : nullptr;
    if (!known || known->pending() || known->sequence != order.sequence) return Outcome::duplicate;
    if (order.quantity > terms().max_per_buyer - orders->live_units())
      return Outcome::quota_exceeded;
    return till_
        ->take({.purchase = {order.buyer, order.key, order.quantity},
                .created_at = binding_.clock.wall(),
                .sequence = order.sequence},
               known->slot, [] {})
        .outcome;
  }

  absl::StatusOr<std::vector<Order>> pending(std::size_t limit) override {
    const std::lock_guard lock(feed_);  // Keeps the slots from being freed meanwhile.
    const std::vector<Journal::Slot> slots = till_->oldest(limit);
    std::vector<Order> orders;
    orders.reserve(slots.size());
    for (const Journal::Slot slot : slots) {
      absl::StatusOr<Order> order = order_in(slot);
      SECKILL_TRY(order);
      orders.push_back(*std::move(order));
    }
    return orders;
  }

  absl::StatusOr<Snapshot> apply(std::uint64_t epoch, std::uint64_t cursor,
                                 std::span<const Change> changes) override {
    const std::lock_guard lock(feed_);
    if (epoch == 0 || epoch != epoch_ || cursor != cursor_) return describe();
    for (const Change& change : changes) {
      if (change.is_restock()) {
        // With too few slots buyers hear `busy` sooner. A full disk must not stop the feed.
        make_room(stock_ + change.order.quantity).IgnoreError();
        stock_ += change.order.quantity;
        till_->restock(change.order.quantity);
      } else {
        settle(change.order);
      }
      ++cursor_;
      digest_ = change.added_to(digest_);
    }
    return advance();
  }

  absl::StatusOr<std::vector<Reservation>> find(std::span<const OrderRef> orders) override {
    std::vector<Reservation> found;
    for (const OrderRef ref : orders) {
      const std::uint64_t hash = hash_(ref.buyer);
      Shard& shard = buyers_.shard(hash);
      const std::lock_guard lock(shard.lock);
      detail::KnownOrders* mine = shard.find(hash, ref.buyer);
      absl::StatusOr<Reservation> one = reservation(mine ? mine->find(ref.key) : nullptr);
      SECKILL_TRY(one);
      found.push_back(*std::move(one));
    }
    return found;
  }

  absl::StatusOr<Snapshot> snapshot() override { return last_snapshot(); }

  [[nodiscard]] Snapshot last_snapshot() override {
    const std::lock_guard lock(feed_);
    return describe();
  }

  absl::StatusOr<Snapshot> reset(std::uint64_t epoch, const SaleRecord& sale) override {
    const std::lock_guard lock(feed_);
    if (epoch != epoch_) return describe();
    if (const absl::Status grown = make_room(sale.stock); journal_->slots() == 0)
      SECKILL_TRY(grown);
    const std::vector<Journal::Slot> slots = till_->restart();
    buyers_.clear();
    for (const Journal::Slot slot : slots) recover(slot);
    ++epoch_;
    cursor_ = digest_ = 0;
    ready_at_ = sale.sequence;
    stock_ = sale.terms.stock;
    return advance();
  }

  absl::Status set_paused(bool paused) override {
    till_->set_paused(paused);
    return absl::OkStatus();
  }

  void close(std::string_view reason) override {
    till_->close(reason);
    buyers_.wait_for_holders();
    const std::lock_guard lock(feed_);
    if (till_->finished()) journal_->release();
  }

  absl::Status erase() override { return journal_->remove(); }

 private:
  using Level = detail::Till::Level;
  using Shard = detail::BuyerTable::Shard;

  const Terms& terms() const noexcept { return binding_.sale.terms; }

  // `orders` are the buyer's, if any, and their lock is held.
  std::optional<Reply> refusal(const Purchase& purchase, detail::KnownOrders* orders,
                               Level level) noexcept {
    if (!level.selling()) [[unlikely]] {
      return till_->unavailable();
    }
    if (orders) {
      if (auto reply = orders->refusal(purchase, terms().max_per_buyer, binding_.clock))
        return reply;
    } else if (purchase.quantity > terms().max_per_buyer) {
      return Reply{.outcome = Outcome::quota_exceeded};
    }
    if (level.units() < purchase.quantity) return level.sold_out();
    if (till_->paused()) return Reply{.outcome = Outcome::not_open};
    if (till_->full()) return Reply{.outcome = Outcome::busy};
    return std::nullopt;
  }

  static void remember(detail::KnownOrder& known, const Purchase& purchase) noexcept {
    known.quantity = purchase.quantity;
    known.fingerprint = detail::stable_hash(purchase.payload);
    known.state = OrderState::queued;
  }

  // Runs `change` on what is known of an order, which it creates if need be.
  void edit(OrderRef ref, const auto& change) {
    const std::uint64_t hash = hash_(ref.buyer);
    Shard& shard = buyers_.shard(hash);
    const std::lock_guard lock(shard.lock);
    detail::KnownOrders* orders = shard.find(hash, ref.buyer);
    if (!orders) {
      winners_.add(hash);
      orders = &shard.prepare(hash, ref.buyer);
      shard.commit(hash);
    }
    change((*orders)[ref.key]);
  }

  void settle(const Order& stored) {
    edit(stored.ref(), [&](detail::KnownOrder& known) {
      till_->settle(known, stored);
      known.quantity = stored.quantity;
      known.fingerprint = detail::stable_hash(stored.payload);
      known.sequence = stored.sequence;
      known.deadline = stored.deadline;
      known.slot = detail::Outbox::no_slot;
      known.state = stored.state;
    });
  }

  void recover(Journal::Slot slot) {
    const std::optional<Journal::Record> record = journal_->read(slot);
    // A retake was promised to nobody, so it is simply dropped.
    if (!record || record->sequence != 0) {
      till_->drop(slot);
      return;
    }
    const Purchase& purchase = record->purchase;
    edit({purchase.buyer, purchase.key}, [&](detail::KnownOrder& known) {
      // After a power cut, a slot that had been freed can come back beside its successor.
      if (known.pending()) {
        till_->drop(slot);
        return;
      }
      known.slot = slot;
      remember(known, purchase);
      till_->recount(purchase.quantity);
    });
  }

  absl::StatusOr<Order> order_in(Journal::Slot slot) const {
    const std::optional<Journal::Record> record = journal_->read(slot);
    if (!record) {
      return detail::error(absl::StatusCode::kDataLoss, "slot ", slot, " of the journal of sale '",
                           binding_.sale.id, "' was overwritten while it held an order");
    }
    return Order{.buyer = std::string(record->purchase.buyer),
                 .key = std::string(record->purchase.key),
                 .quantity = record->purchase.quantity,
                 .payload = std::string(record->purchase.payload),
                 .state = record->sequence == 0 ? OrderState::queued : OrderState::expired,
                 .sequence = record->sequence,
                 .created_at = record->created_at};
  }

  absl::StatusOr<Reservation> reservation(const detail::KnownOrder* known) {
    if (!till_->level().selling()) {
      return detail::error(absl::StatusCode::kUnavailable, till_->unavailable().reason);
    }
    if (!known) return Reservation{};
    if (!known->pending()) {
      return Reservation{.order = {.quantity = known->quantity,
                                   .state = known->state,
                                   .sequence = known->sequence,
                                   .deadline = known->deadline}};
    }
    absl::StatusOr<Order> order = order_in(known->slot);
    SECKILL_TRY(order);
    return Reservation{.order = *std::move(order), .pending = true};
  }

  // Each pending order holds a unit, or else counts against max_unpaid.
  std::int64_t most_pending(std::int64_t stock) const noexcept {
    return terms().deduct == Deduct::on_order ? stock : binding_.max_unpaid;
  }

  // The journal grows with the stock, so that a small sale has a small file.
  absl::Status make_room(std::int64_t stock) {
    if (till_->finished()) return absl::OkStatus();  // The file may have a new owner.
    const auto rush = std::min(binding_.max_backlog, static_cast<std::size_t>(most_pending(stock)));
    SECKILL_TRY(journal_->grow(rush));
    buyers_.reserve(rush);
    till_->adopt_slots();
    return absl::OkStatus();
  }

  Snapshot advance() {
    if (cursor_ >= ready_at_) till_->start();
    if (till_->finished()) journal_->release();
    return describe();
  }

  Snapshot describe() {
    Snapshot snapshot{
        .uid = binding_.sale.uid, .epoch = epoch_, .cursor = cursor_, .digest = digest_};
    till_->describe(snapshot);
    return snapshot;
  }

  std::unique_ptr<Journal> journal_;
  Binding binding_;
  detail::SecretHash hash_;
  detail::WinnerFilter winners_;
  std::optional<detail::Till> till_;
  detail::BuyerTable buyers_;

  std::mutex feed_;  // Guards the rest.
  std::uint64_t epoch_ = 0;
  std::uint64_t cursor_ = 0;
  std::uint64_t digest_ = 0;
  std::uint64_t ready_at_ = 0;
  std::int64_t stock_ = 0;
};

}  // namespace seckill
