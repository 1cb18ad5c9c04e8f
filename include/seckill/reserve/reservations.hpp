#pragma once

// The filter in front of the store: it picks winners, and holds their orders until the store's feed
// shows them. It is never the truth, and can be rebuilt from the store at any time.
//
// It has three roles, and each part of a sale sees only the one that it needs.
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

// The role that buyers meet.
//
// A purchase has no defect(). It has lines if the sale has items: sorted, each item once, and with
// their sum as its `quantity`.
class Admission {
 public:
  using Completion = absl::AnyInvocable<void(Reply) &&>;

  // The refusal that this process can give from memory, if any. Never blocks.
  [[nodiscard]] virtual std::optional<Reply> screen(const Purchase& purchase) noexcept = 0;

  // Deducts and records a queued order, or refuses and changes nothing. Refusals rank: unavailable,
  // an unknown item, a repeat, an item's hours, the caps, the stock, the sale's hours, a pause,
  // busy. The second form never blocks; it calls `done` once, on any thread.
  virtual Reply reserve(const Purchase& purchase) = 0;
  virtual void reserve(const Purchase& purchase, Completion done) = 0;

  // Of an order that is named by buyer and key, with a lapsed hold as `expired`. Unavailable unless
  // it is ready and not closed.
  virtual absl::StatusOr<OrderState> state(OrderRef order) = 0;

  // What this process last knew to be on sale of a pool, or of an item within its pool. Zero for an
  // unknown one. Never blocks.
  [[nodiscard]] virtual std::int64_t available(std::string_view item) = 0;

 protected:
  ~Admission() = default;
};

// The store cannot see queued orders. So before a transaction takes something that a queued buyer
// may have been promised, it claims that from the reservations.
enum class ClaimKind : std::uint8_t {
  order,  // The units of a cart, within its buyer's caps: for a late payment or a renewed hold.
  stock,  // Units of one item or pool alone: for a removal, or for the waiting list.
  buyer,  // Where the buyer would win, they get `busy`: while their entry joins the waiting list.
  hold,   // Nothing is taken. It tells replicas not to end the hold whose order id is its name.
  quota,  // A share of a buyer's caps, and no stock: for an entry that is served, or a new cart.
};

struct Claim {
  std::string name{};
  std::string buyer{};  // If set, the units count towards this buyer's caps.
  // The sum of the lines that name items. A quota's may be less, when a cart gives up some items
  // for others: its quantity counts towards the sale's cap, and its lines towards the items'.
  std::int64_t quantity = 0;
  std::vector<OrderLine> lines{};  // Empty for the unnamed item.
  ClaimKind kind = ClaimKind::order;
};

struct HeldClaim {
  std::string name{};
  ClaimKind kind = ClaimKind::order;

  bool operator==(const HeldClaim&) const = default;
};

// The role that the committer meets.
class Outbox {
 public:
  // Up to `limit` queued orders, oldest first. Each comes again until apply() has seen it. Shared
  // reservations deal them out among the instances.
  virtual absl::StatusOr<std::vector<Order>> pending(std::size_t limit) = 0;

  // Those of these orders that are queued, on any instance. Each is named by buyer and key, or by
  // an id of this sale. Unavailable unless it is ready and not closed.
  virtual absl::StatusOr<std::vector<Order>> queued(std::span<const OrderRef> orders) = 0;

  // Whether each is granted, by the stock and the caps alone. One whose name is held already is
  // granted again, at no cost. A claim ends with release() or a reset, and in shared reservations
  // also 30 s after it was last asked for. Unavailable unless it is ready and not closed.
  virtual absl::StatusOr<std::vector<bool>> claim(std::span<const Claim> claims) = 0;
  virtual absl::Status release(std::span<const std::string> names) = 0;

  // Returns the claims that any instance holds.
  virtual absl::StatusOr<std::vector<HeldClaim>> claims() = 0;

 protected:
  ~Outbox() = default;
};

// How much of the store a Mirror has taken in.
struct Place {
  static constexpr std::uint64_t loading = std::uint64_t{1} << 52U;

  std::uint64_t generation = 0;  // Changes with each reset. Zero: there is nothing, so reset it.
  // The last change applied. At generation 0, the last that a journal remembers, or else zero.
  std::uint64_t cursor = 0;
  std::uint64_t digest = 0;
  // Since the reset: the numbers of the last item and the last order loaded.
  std::uint64_t items = 0;
  std::uint64_t orders = 0;
  std::uint64_t ready_at = loading;  // Buyers hear `unavailable` until the cursor is here.

  [[nodiscard]] bool ready() const noexcept { return generation != 0 && cursor >= ready_at; }
  bool operator==(const Place&) const = default;
};

// The state of a Reservations at one instant.
struct Snapshot {
  std::int64_t uid = 0;  // Of the sale that it was built for.
  Place place{};
  Settings settings{};         // At generation 0, a journal remembers `rollbacks` and `paused`.
  std::int64_t available = 0;  // Over all items. Below zero if the store gave out reserved units.
  std::int64_t queued = 0;     // Units in queued orders.
  std::int64_t claimed = 0;    // Units in claims.
  std::size_t backlog = 0;     // Queued orders.
  std::optional<WallTime> oldest{};  // When the oldest of them was accepted.
  std::uint64_t accepted = 0;        // Grows with each acceptance, within a generation.
  std::uint64_t settled = 0;         // All that was accepted up to this is stored.
};

// A snapshot with every item and pool.
struct Balances {
  struct Row {
    std::string item{};
    std::int64_t available = 0;  // Of its own stock, whatever its pool has.
    std::int64_t reserved = 0;   // Held by queued orders and claims.
  };

  Snapshot snapshot{};
  std::vector<Row> items{};  // By number.
};

// Rows as they now stand in the store. Each replaces what was known, so a repeat changes nothing.
struct News {
  static constexpr std::size_t max_rows = 1000;

  Place from{};
  Place to{};  // Of the same generation.
  std::optional<Settings> settings{};
  std::vector<const ItemRecord*> items{};  // Their `stock` counts, and their `available` does not.
  std::vector<const Order*> orders{};  // One that was queued is so no longer. One may come twice.
};

// The role that the reconciler meets.
class Mirror {
 public:
  virtual absl::StatusOr<Snapshot> snapshot() = 0;
  virtual absl::StatusOr<Balances> balances() = 0;

  // The latest that this process knows. Never blocks.
  [[nodiscard]] virtual Snapshot last_snapshot() = 0;

  // Unless `generation` is out of date, forgets all but the queued orders, and starts loading at
  // the sequence, digest and settings of `sale`. The unnamed item gets its stock. A queued order's
  // items count once they are loaded. Either way, like apply(), it returns the state afterwards.
  virtual absl::StatusOr<Snapshot> reset(std::uint64_t generation, const SaleRecord& sale) = 0;

  // Takes in the settings, the items and then the orders, if it stands at `news.from`.
  virtual absl::StatusOr<Snapshot> apply(const News& news) = 0;

 protected:
  ~Mirror() = default;
};

class Reservations : public Admission, public Outbox, public Mirror {
 public:
  struct Binding {
    SaleRecord sale{};
    std::size_t max_backlog = 65'536;
    std::int64_t max_unpaid = 1000;  // Applies with Deduct::on_payment.
    SaleClock clock{};
    // Neither blocks. The first is called when there may be work: an order was queued or another
    // instance applied news, or the reservations are lost or behind. Nobody polls an idle sale.
    std::function<void()> on_work{};
    std::function<void(const absl::Status&)> on_error{};  // For what no call can return.
    bool max_unpaid_follows_stock = false;

    // Returns how many orders may be unpaid at once, while `available` units are unsold.
    [[nodiscard]] std::int64_t unpaid_limit(std::int64_t available) const noexcept {
      return max_unpaid_follows_stock ? std::max(max_unpaid, 2 * available) : max_unpaid;
    }
  };

  virtual ~Reservations() = default;

  // Unless it is `shared`, a sale has a single owner. Never blocks, and works before attach().
  [[nodiscard]] virtual Keeper keeper() const = 0;

  // Whether this thread is delivering a server's replies. The sale refuses blocking calls on such a
  // thread, because they could wait for a reply that only this thread can deliver. Never blocks.
  [[nodiscard]] virtual bool in_callback() const noexcept {
    return detail::IoThreadMark().on_this_thread();
  }

  // Call once. It never resets a live sale.
  virtual absl::Status attach(Binding binding) = 0;

  // Once this returns, this object accepts no order and calls no callback: buyers hear
  // `unavailable` with `reason`, which is static text. Queued orders can still be drained.
  virtual void close(std::string_view reason) = 0;

  // After close(), deletes whatever it keeps outside this process.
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
