#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <new>
#include <string_view>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "seckill/core/detail/keyed_hash.hpp"
#include "seckill/core/detail/spin_lock.hpp"
#include "seckill/order/sale_clock.hpp"
#include "seckill/reserve/detail/arena.hpp"
#include "seckill/reserve/detail/backlog.hpp"
#include "seckill/reserve/detail/inventory.hpp"

namespace seckill::detail {

// What is remembered of one order: enough to reply to a repeat, and to give back its units. The
// text of its key follows it in memory.
struct KnownOrder {
  std::uint64_t fingerprint = 0;
  WallTime deadline = WallTime::max();
  Backlog::Position position{};  // Its place in the backlog, while it is queued.
  std::int64_t units = 0;
  Basket::Part* parts = nullptr;
  std::uint8_t part_count = 0;
  std::uint8_t key_size = 0;
  OrderState state = OrderState::none;  // It goes back to `none` if its journal record is lost.
  bool tombstone = false;

  std::string_view key() const noexcept {
    return {reinterpret_cast<const char*>(this + 1), key_size};
  }
  Basket basket() const noexcept { return {units, {parts, part_count}}; }

  // Links the order and its entry in the backlog to each other.
  void queue_at(Backlog::Position at, KnownBuyer& buyer) noexcept {
    position = at;
    at->buyer = &buyer;
    at->order = this;
  }

  OrderState state_now(const SaleClock& clock) const noexcept {
    return deadline == WallTime::max() ? state : state_at(state, deadline, clock.wall());
  }
};

// A buyer who has an order or a claim. Most buyers have one order, so the first is embedded. That
// order's key follows in memory, and then the buyer's id.
struct KnownBuyer {
  std::int64_t live_units = 0;  // Includes the units of the buyer's claims.
  std::uint32_t orders = 0;     // How many orders the buyer has, in any state.
  std::uint16_t bars = 0;       // How many claims of the kind `buyer` bar this buyer from buying.
  std::uint8_t id_size = 0;
  KnownOrder first;

  std::string_view id() const noexcept { return {first.key().data() + first.key_size, id_size}; }
};

// One shard of a sale's buyers, with their orders. No operation's cost depends on how many orders a
// buyer has, and no buyer or order ever moves in memory. It is not thread-safe. Each `hash`
// argument is the buyer's hash, which buyers must not be able to guess.
class BuyerShard {
 public:
  // The result of looking a buyer up, which reports what they own. `buyer` is null if they are
  // unknown.
  struct Owner {
    const BuyerShard* shard = nullptr;
    KnownBuyer* buyer = nullptr;

    bool barred() const noexcept { return buyer != nullptr && buyer->bars > 0; }
    std::int64_t units() const noexcept { return buyer ? buyer->live_units : 0; }
    std::int64_t units(const StockItem& item) const noexcept {
      if (!buyer) return 0;
      const auto found = shard->capped_units_.find(std::pair(buyer, &item));
      return found == shard->capped_units_.end() ? 0 : found->second;
    }

    // Returns the buyer's order with this key, or null.
    const KnownOrder* order(std::string_view key) const noexcept {
      const KnownOrder* order = buyer ? shard->find(*buyer, key) : nullptr;
      return order && order->state != OrderState::none ? order : nullptr;
    }
  };

  explicit BuyerShard(std::uint64_t secret) : later_orders_(0, NameHash{secret}) {}

  // Swaps member by member, since g++ 12 warns wrongly about move-assigning an Abseil table.
  void swap(BuyerShard& other) noexcept {
    std::swap(arena_, other.arena_);
    buyers_.swap(other.buyers_);
    later_orders_.swap(other.later_orders_);
    capped_units_.swap(other.capped_units_);
  }

  Owner find(std::uint64_t hash, std::string_view id) const noexcept {
    const auto found = buyers_.find(Probe{hash, id});
    return {this, found == buyers_.end() ? nullptr : found->buyer};
  }

  // Allocates and touches memory now, so that a rush of buyers causes no page faults.
  void prepare(std::size_t buyers, std::size_t bytes_each) {
    reserve(buyers_, buyers);
    arena_.reserve(buyers * Arena::words_for(bytes_each));
  }

  void prefetch(std::uint64_t hash) const noexcept { buyers_.prefetch(Probe{hash, {}}); }

  // Allocates all that one add() and one update() need, so that those cannot throw. `buyer` is null
  // for a new buyer.
  void make_room(const KnownBuyer* buyer, OrderRef name, const Basket& basket) {
    arena_.reserve(Arena::words_for(sizeof(KnownBuyer) + name.buyer.size() + name.key.size()) +
                   Arena::words_for(basket.parts.size_bytes()));
    if (!buyer) {
      reserve(buyers_, 1);
    } else if (buyer->first.key() != name.key) {
      reserve(later_orders_, 1);
    }
    reserve(capped_units_, basket.parts.size());
  }

  // Returns the order with this name, creating it if need be. If `buyer` is null, it creates the
  // buyer too, and sets `buyer`.
  KnownOrder& add(std::uint64_t hash, KnownBuyer*& buyer, OrderRef name) noexcept {
    if (!buyer) {
      buyer = make<KnownBuyer>(name.key, name.buyer);
      buyer->id_size = static_cast<std::uint8_t>(name.buyer.size());
      buyer->first.key_size = static_cast<std::uint8_t>(name.key.size());
      buyers_.insert(Cell{hash, buyer});
      return buyer->first;
    }
    if (KnownOrder* known = find(*buyer, name.key)) return *known;
    auto* order = make<KnownOrder>(name.key, {});
    order->key_size = static_cast<std::uint8_t>(name.key.size());
    later_orders_.emplace(Name{buyer, order->key()}, order);
    return *order;
  }

  // Gives the order a new state and basket, and corrects what its buyer is counted as owning.
  void update(KnownBuyer& buyer, KnownOrder& order, OrderState state,
              const Basket& basket) noexcept {
    if (is_live(order.state)) count(buyer, order.basket(), -1);
    if (is_live(state)) count(buyer, basket, +1);
    if (order.state == OrderState::none) ++buyer.orders;
    if (state == OrderState::none) --buyer.orders;
    if (basket.parts.size() > order.part_count) {
      order.parts = static_cast<Basket::Part*>(arena_.allocate(basket.parts.size_bytes()));
    }
    std::uninitialized_copy_n(basket.parts.begin(), basket.parts.size(), order.parts);
    order.part_count = static_cast<std::uint8_t>(basket.parts.size());
    order.units = basket.units;
    order.state = state;
  }

  // Adds the basket to what counts towards the buyer's caps or, with a sign of -1, takes it away.
  void count(KnownBuyer& buyer, const Basket& basket, std::int64_t sign) noexcept {
    buyer.live_units += sign * basket.units;
    for (const auto& [item, units] : basket.parts) {
      if (item->max_per_buyer != no_cap) capped_units_[{&buyer, item}] += sign * units;
    }
  }

 private:
  // A cell keeps the hash, so that the table can grow without reading any buyer.
  struct Cell {
    std::uint64_t hash;
    KnownBuyer* buyer;

    std::string_view id() const noexcept { return buyer->id(); }
  };

  struct Probe {
    std::uint64_t hash;
    std::string_view text;

    std::string_view id() const noexcept { return text; }
  };

  // Serves as both the hash function and the equality, for cells and probes.
  struct ByBuyer {
    using is_transparent = void;

    std::size_t operator()(const auto& one) const noexcept {
      // Without this, g++ takes Abseil's prefetch() for a function with no effect, and drops it.
      std::atomic_signal_fence(std::memory_order_acquire);
      return one.hash;
    }
    bool operator()(const auto& a, const auto& b) const noexcept {
      return a.hash == b.hash && a.id() == b.id();
    }
  };

  using Name = std::pair<const KnownBuyer*, std::string_view>;

  struct NameHash {
    std::uint64_t secret;

    std::size_t operator()(const Name& name) const noexcept {
      return keyed_hash(name.second, secret ^ reinterpret_cast<std::uintptr_t>(name.first));
    }
  };

  // Makes room for `more` elements by building a new table, since an Abseil table that fails to
  // grow in place cannot even be destroyed.
  template <class Table>
  static void reserve(Table& table, std::size_t more) {
    const std::size_t capacity = (table.size() + more) * 8 / 7 + 2;
    if (more == 0 || capacity <= table.capacity()) return;
    Table larger(capacity, table.hash_function());
    larger.insert(table.begin(), table.end());
    table.swap(larger);
  }

  KnownOrder* find(KnownBuyer& buyer, std::string_view key) const noexcept {
    if (buyer.first.key() == key) return &buyer.first;
    const auto found = later_orders_.find(Name{&buyer, key});
    return found == later_orders_.end() ? nullptr : found->second;
  }

  // Constructs a T in the arena, with the two texts copied directly after it.
  template <class T>
  T* make(std::string_view text, std::string_view more) noexcept {
    auto* start = static_cast<char*>(arena_.allocate(sizeof(T) + text.size() + more.size()));
    more.copy(start + sizeof(T) + text.copy(start + sizeof(T), text.size()), more.size());
    return new (start) T;
  }

  Arena arena_;
  absl::flat_hash_set<Cell, ByBuyer, ByBuyer> buyers_;
  absl::flat_hash_map<Name, KnownOrder*, NameHash> later_orders_;
  absl::flat_hash_map<std::pair<const KnownBuyer*, const StockItem*>, std::int64_t> capped_units_;
};

// Every buyer who has an order, in shards that each have a lock.
class KnownBuyers {
 public:
  static constexpr std::size_t shard_count = 32;

  // Holds the lock of one buyer's shard.
  class Locked {
   public:
    Locked(KnownBuyers& buyers, std::uint64_t hash) noexcept
        : Locked(buyers.shards_[(hash >> 48U) % shard_count]) {}

    BuyerShard* operator->() const noexcept { return shard_; }

   private:
    explicit Locked(auto& guarded) noexcept : lock_(guarded.lock), shard_(&guarded.shard) {}

    std::lock_guard<SpinLock> lock_;
    BuyerShard* shard_;
  };

  // Forgets every buyer, and allocates room for about `buyers` new ones.
  void reset(std::uint64_t secret, std::size_t buyers, std::size_t bytes_each) {
    for (Guarded& guarded : shards_) {
      BuyerShard fresh(secret);
      fresh.prepare((buyers + buyers / 16) / shard_count, bytes_each);
      const std::lock_guard lock(guarded.lock);
      guarded.shard.swap(fresh);
    }
  }

  // Returns once everyone who held a shard's lock has let go of it.
  void wait_for_holders() noexcept {
    for (Guarded& guarded : shards_) const std::lock_guard lock(guarded.lock);
  }

 private:
  struct alignas(cache_line_bytes) Guarded {
    SpinLock lock;
    BuyerShard shard{0};
  };

  std::array<Guarded, shard_count> shards_;
};

}  // namespace seckill::detail
