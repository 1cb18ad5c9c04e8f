#pragma once

// The interface of the reservations, the fast layer in front of the store. The reservations decide
// which purchases are accepted, and queue those orders until the store's change feed shows them as
// stored. They are a cache, and not the truth: all but the queue can be rebuilt from the store at
// any time. A reservation is not the same as an unpaid order's hold, which the store keeps.
//
// The interface has three parts, so that each part of a sale sees only what it needs. Admission
// decides purchases, Outbox hands queued orders to the engine, and Mirror takes in what was stored.
//
// local_reservations.hpp implements it in this process, and adapters/redis in Redis.
//
// Invariant: for the sale and for each item and pool, available + units held by queued orders and
//            claims = what the store had available at the cursor.
// Threads:   after attach(), any thread may call any method. One object serves one sale. Every
//            method may block, unless it says otherwise.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/core/detail/waiting.hpp"
#include "seckill/order/item.hpp"
#include "seckill/order/purchase.hpp"
#include "seckill/order/sale_clock.hpp"
#include "seckill/order/sale_record.hpp"

namespace seckill {

// The part of the reservations that decides purchases.
//
// Callers pass only purchases without a defect(). In a sale of items a purchase has lines, which
// are sorted, name each item once, and add up to its `quantity`.
class Admission {
 public:
  using Completion = absl::AnyInvocable<void(Reply) &&>;

  // Returns a refusal if this process's memory shows that the purchase would be refused, and
  // otherwise nullopt. Never blocks.
  [[nodiscard]] virtual std::optional<Reply> screen(const Purchase& purchase) noexcept = 0;

  // Takes the units and queues an order, or refuses and changes nothing. If several refusals apply,
  // the first of these is returned: unavailable, an unknown item, a repeat, an item's hours, the
  // caps, the stock, the sale's hours, a pause, busy. The second form never blocks, and calls
  // `done` once, on any thread.
  virtual Reply reserve(const Purchase& purchase) = 0;
  virtual void reserve(const Purchase& purchase, Completion done) = 0;

  // Returns the state of an order that is named by buyer and key. An order past its deadline is
  // `expired`. Returns Unavailable while the reservations are loading, and after close().
  virtual absl::StatusOr<OrderState> state(OrderRef order) = 0;

  // Returns how many units of an item or pool this process last knew to be on sale, or zero for an
  // unknown id. An item's figure is limited by its pool's. Never blocks.
  [[nodiscard]] virtual std::int64_t available(std::string_view item) = 0;

 protected:
  ~Admission() = default;
};

// The store cannot see queued orders. So before a transaction takes something that a queued buyer
// may have been promised, it claims that from the reservations.
enum class ClaimKind : std::uint8_t {
  order,  // The units of a cart, and their share of its buyer's caps.
  stock,  // Units of one item or pool, for no buyer in particular.
  buyer,  // Makes the buyer's purchases return `busy`, while they are joining the waiting list.
  pin,    // Takes nothing. It stops all replicas from expiring the order whose id is its name.
  quota,  // A share of a buyer's caps, without any units.
};

// A request to keep units or quota from buyers until it is released. Its name identifies it.
struct Claim {
  std::string name{};
  std::string buyer{};  // If set, the units count towards this buyer's caps.
  // The sum of the lines that name items. In a `quota` claim it may be less, if a cart gives up
  // some items for others. The quantity then counts towards the sale's cap, and the lines towards
  // the items' caps.
  std::int64_t quantity = 0;
  std::vector<OrderLine> lines{};  // Empty in a sale without items.
  ClaimKind kind = ClaimKind::order;
};

// A claim that was granted, and has not been released.
struct HeldClaim {
  std::string name{};
  ClaimKind kind = ClaimKind::order;

  bool operator==(const HeldClaim&) const = default;
};

// The part of the reservations that a transaction uses: the queue of accepted orders, and claims.
class Outbox {
 public:
  // Returns up to `limit` queued orders, oldest first. An order is returned again and again until
  // Mirror::apply() reports it as stored. Shared reservations divide the orders among the
  // instances.
  virtual absl::StatusOr<std::vector<Order>> pending(std::size_t limit) = 0;

  // Returns those of `orders` that are queued, on any instance. Each is named by buyer and key, or
  // by an id of this sale. Returns Unavailable while the reservations are loading, and after
  // close().
  virtual absl::StatusOr<std::vector<Order>> queued(std::span<const OrderRef> orders) = 0;

  // Makes the claims, and returns whether each is granted. Only the stock and the caps decide that,
  // and not the hours or a pause. A claim whose name is held already is granted again, and takes
  // nothing more. Returns Unavailable while the reservations are loading, and after close().
  //
  // A claim ends with release() or a reset. In shared reservations it also ends 30 seconds after it
  // was last made.
  virtual absl::StatusOr<std::vector<bool>> claim(std::span<const Claim> claims) = 0;

  // Ends the claims with these names. An unknown name is no error.
  virtual absl::Status release(std::span<const std::string> names) = 0;

  // Returns the claims that any instance holds.
  virtual absl::StatusOr<std::vector<HeldClaim>> claims() = 0;

 protected:
  ~Outbox() = default;
};

// A Mirror's position: how much of the store it has taken in.
struct Place {
  static constexpr std::uint64_t loading = std::uint64_t{1} << 52U;

  // Changes with each reset. Zero means that the mirror is empty, and needs a reset.
  std::uint64_t generation = 0;
  // The sequence number and digest of the last change that was applied. At generation 0, they are
  // the last that a journal remembers, or else zero.
  std::uint64_t cursor = 0;
  std::uint64_t digest = 0;
  // The numbers of the last item and of the last order that were loaded since the reset.
  std::uint64_t items = 0;
  std::uint64_t orders = 0;
  // Purchases return `unavailable` until the cursor reaches this. It is `loading` until all rows
  // are loaded.
  std::uint64_t ready_at = loading;

  [[nodiscard]] bool ready() const noexcept { return generation != 0 && cursor >= ready_at; }
  bool operator==(const Place&) const = default;
};

// The state of a Reservations at one instant.
struct Snapshot {
  std::int64_t uid = 0;  // The uid of the sale that the reservations were built for.
  Place place{};
  // At generation 0, only `rollbacks` and `paused` may be known, from a journal.
  Settings settings{};
  // Units on sale, of all items. It is negative if the store has given out units that were
  // reserved.
  std::int64_t available = 0;
  std::int64_t queued = 0;           // Units in queued orders.
  std::int64_t claimed = 0;          // Units in claims.
  std::size_t backlog = 0;           // Queued orders.
  std::optional<WallTime> oldest{};  // When the oldest queued order was accepted.
  // A counter that grows with each accepted order, within a generation.
  std::uint64_t accepted = 0;
  std::uint64_t settled = 0;  // Every order up to this value of `accepted` is stored.
};

// A snapshot, with the figures of every item and pool.
struct Balances {
  struct Row {
    std::string item{};
    std::int64_t available = 0;  // The item's own units on sale, whatever its pool has.
    std::int64_t reserved = 0;   // Held by queued orders and claims.
  };

  Snapshot snapshot{};
  std::vector<Row> items{};  // Sorted by ItemRecord::number.
};

// Stored rows for Mirror::apply(), which takes the mirror from one position to another. Each row
// replaces what the mirror knew of it, so applying a row twice changes nothing.
struct News {
  static constexpr std::size_t max_rows = 1000;

  Place from{};
  Place to{};  // It has the same generation as `from`.
  std::optional<Settings> settings{};
  // The mirror takes each item's `stock`, and works out `available` for itself.
  std::vector<const ItemRecord*> items{};
  // A queued order that appears here leaves the queue. An order may appear twice.
  std::vector<const Order*> orders{};
};

// The part of the reservations that the Reconciler keeps up to date with the store.
class Mirror {
 public:
  // Returns the present state. balances() adds the figures of each item and pool.
  virtual absl::StatusOr<Snapshot> snapshot() = 0;
  virtual absl::StatusOr<Balances> balances() = 0;

  // Returns the latest state that this process knows, without any I/O. Never blocks.
  [[nodiscard]] virtual Snapshot last_snapshot() = 0;

  // Starts a rebuild, unless `generation` is no longer the current one. The mirror forgets
  // everything but the queued orders, and starts loading at the sequence number, digest and
  // settings of `sale`. A sale without items gets its stock now. Otherwise, queued orders count
  // against each item once that is loaded. In either case it returns the state afterwards.
  virtual absl::StatusOr<Snapshot> reset(std::uint64_t generation, const SaleRecord& sale) = 0;

  // Applies the settings, the items and then the orders, if the mirror is at `news.from`, and
  // otherwise does nothing. In either case it returns the state afterwards.
  virtual absl::StatusOr<Snapshot> apply(const News& news) = 0;

 protected:
  ~Mirror() = default;
};

// All three parts, with the calls that start and end their service to one sale.
class Reservations : public Admission, public Outbox, public Mirror {
 public:
  // What a sale passes to attach().
  struct Binding {
    SaleRecord sale{};
    std::size_t max_backlog = 65'536;
    std::int64_t max_unpaid = 1000;  // Applies with Deduct::on_payment.
    SaleClock clock{};
    // Neither callback blocks. `on_work` must be called whenever the engine may have work, since
    // nothing polls an idle sale: an order was queued, another instance has applied changes, or the
    // reservations are lost or behind.
    std::function<void()> on_work{};
    // Reports an error that no call can return.
    std::function<void(const absl::Status&)> on_error{};
    bool max_unpaid_follows_stock = false;

    // Returns how many orders may be unpaid at once, while `available` units are unsold.
    [[nodiscard]] std::int64_t unpaid_limit(std::int64_t available) const noexcept {
      return max_unpaid_follows_stock ? std::max(max_unpaid, 2 * available) : max_unpaid;
    }
  };

  virtual ~Reservations() = default;

  // Returns where the queued orders are kept. Unless that is `shared`, only one instance may sell
  // at a time. Never blocks, and works before attach().
  [[nodiscard]] virtual Keeper keeper() const = 0;

  // Returns whether this thread is delivering a server's replies. The sale refuses blocking calls
  // on such a thread, because they could wait for a reply that only this thread can deliver. Never
  // blocks.
  [[nodiscard]] virtual bool in_callback() const noexcept {
    return detail::IoThreadMark().on_this_thread();
  }

  // Connects this object to its sale. Call it once. It must not reset state that other instances
  // are using.
  virtual absl::Status attach(Binding binding) = 0;

  // Once this returns, this object accepts no order and calls no callback. Purchases return
  // `unavailable` with `reason`, which must be static text. Queued orders can still be drained.
  virtual void close(std::string_view reason) = 0;

  // Deletes whatever the reservations keep outside this process. Call it after close().
  virtual absl::Status erase() = 0;

  // Deletes whatever an erased sale has left outside this process, so that its id can be used
  // again. It is called before attach().
  virtual absl::Status discard(const SaleRecord& /*erased*/) { return absl::OkStatus(); }

 protected:
  static absl::Status already_attached(const Binding& binding) {
    return detail::error(absl::StatusCode::kFailedPrecondition,
                         "these reservations already serve sale '", binding.sale.id, "'");
  }
};

}  // namespace seckill
