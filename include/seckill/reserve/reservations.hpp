#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/status.hpp"
#include "seckill/order/purchase.hpp"
#include "seckill/order/sale_record.hpp"

namespace seckill {

namespace detail {
inline constexpr std::string_view rebuilding = "the reservations are being rebuilt";
}  // namespace detail

// The state of a Reservations at one instant.
struct Snapshot {
  std::int64_t uid = 0;        // Of the sale that it was built for.
  std::uint64_t epoch = 0;     // Changes with each reset. Zero: there is nothing, so reset it.
  std::uint64_t cursor = 0;    // The last change applied.
  std::uint64_t digest = 0;    // Of the changes applied.
  bool ready = false;          // False from a reset until the feed has been replayed.
  std::int64_t available = 0;  // Below zero if the store gave out units that this had reserved.
  std::int64_t queued = 0;     // Units in pending orders.
  std::size_t backlog = 0;     // Pending orders.
  std::optional<WallTime> oldest{};  // When the oldest of them was accepted.
  std::uint64_t accepted = 0;        // Accepted orders are numbered from 1; this is the latest.
  std::uint64_t settled = 0;         // All up to this number are stored.
};

// What a Reservations knows of one order.
struct Reservation {
  Order order{};         // State, quantity, sequence and deadline; all of it while pending.
  bool pending = false;  // It has yet to reach the store.
};

// The filter in front of the store: it picks winners, and holds their orders until the store's
// feed shows them. It is never the truth, and can be rebuilt from that feed at any time.
//
// Invariant: available + units held by pending orders = what the store had available at `cursor`.
// Threads:   after attach(), any thread may call any method. One object serves one sale.
class Reservations {
 public:
  using Completion = absl::AnyInvocable<void(Reply) &&>;

  struct Binding {
    SaleRecord sale{};
    std::size_t max_backlog = 65'536;
    std::int64_t max_unpaid = 1000;       // Applies with Deduct::on_payment.
    std::optional<WallTime> closes_at{};  // From then on, shared ones answer `closed`.
    Clock clock{};
    std::function<void()> on_pending{};  // Called when there is news for a writer. Must not block.
  };

  virtual ~Reservations() = default;

  // Call once, first. It never resets a live sale. May block.
  virtual absl::Status attach(Binding binding) = 0;

  // Whether several processes can sell through it at once. If not, a sale has a single owner.
  [[nodiscard]] virtual bool shared() const noexcept = 0;

  // The refusal that this process can give from memory (a repeat, sold out, paused), if any.
  // Purchases here and below must have no defect().
  [[nodiscard]] virtual std::optional<Reply> screen(const Purchase& purchase) noexcept = 0;

  // Checks for a repeat and the buyer's cap, deducts, and records a pending order: all or nothing.
  // The first may block. The second never does; it calls `done` once, on any thread.
  virtual Reply reserve(const Purchase& purchase) = 0;
  virtual void reserve(const Purchase& purchase, Completion done) = 0;

  // All the rest may block, except last_snapshot().

  // Reserves stock again for an order that the store has as `expired` at `order.sequence`, even
  // while paused or past max_unpaid. It becomes pending with that state and sequence, until any
  // later change of it is applied. Answers `queued`; `duplicate` if it is pending, or is not known
  // at that sequence; or a refusal.
  virtual Outcome retake(const Order& order) = 0;

  // Up to `limit` pending orders, oldest first. Each comes again until apply() has seen it.
  virtual absl::StatusOr<std::vector<Order>> pending(std::size_t limit) = 0;

  // Applies the changes that follow `cursor`, unless `epoch` or `cursor` is out of date. Either way
  // it returns the state afterwards.
  virtual absl::StatusOr<Snapshot> apply(std::uint64_t epoch, std::uint64_t cursor,
                                         std::span<const Change> changes) = 0;

  // One result per order; state `none` for an unknown one. Unavailable unless it is ready.
  virtual absl::StatusOr<std::vector<Reservation>> find(std::span<const OrderRef> orders) = 0;

  virtual absl::StatusOr<Snapshot> snapshot() = 0;
  // The latest that this process knows, without I/O.
  [[nodiscard]] virtual Snapshot last_snapshot() = 0;

  // Unless `epoch` is out of date, forgets all but the queued orders and goes back to cursor 0.
  // Buyers hear `unavailable` until the cursor reaches `sale.sequence`.
  virtual absl::StatusOr<Snapshot> reset(std::uint64_t epoch, const SaleRecord& sale) = 0;

  // While paused, new purchases hear `not_open`.
  virtual absl::Status set_paused(bool paused) = 0;

  // Once this returns, this object accepts no order and calls no on_pending: buyers hear
  // `unavailable` with `reason`, which is static text. Pending orders can still be drained.
  virtual void close(std::string_view reason) = 0;

  // After close(), deletes whatever it keeps outside this process.
  virtual absl::Status erase() = 0;

 protected:
  static absl::Status already_attached(const Binding& binding) {
    return detail::error(absl::StatusCode::kFailedPrecondition,
                         "these reservations already serve sale '", binding.sale.id, "'");
  }
};

}  // namespace seckill
