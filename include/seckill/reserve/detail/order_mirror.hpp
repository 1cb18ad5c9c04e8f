#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "seckill/order/detail/order_id.hpp"
#include "seckill/reserve/detail/local_sale.hpp"

namespace seckill::detail {

// Keeps a LocalSale's buyers and stock in step with the store and the journal, and holds its
// claims.
//
// It uses standard containers, which unlike Abseil's stay valid when memory runs out.
//
// Threads: one at a time, while any number of buyers use the LocalSale. If a method throws, call
//          forget().
class OrderMirror {
 public:
  explicit OrderMirror(LocalSale& sale) : sale_(sale), checkout_(sale.checkout) {}

  // Goes back to generation 0, keeping only the queued orders and what the journal remembers.
  void forget() {
    restart(0);
    const Journal::Checkpoint& last = sale_.journal.checkpoint();
    commit({.cursor = last.cursor, .digest = last.digest},
           {.paused = sale_.journal.paused(), .rollbacks = last.rollbacks});
  }

  // reset(), apply(), pending(), queued() and the calls for claims do what reservations.hpp says of
  // the methods with those names.
  void reset(const SaleRecord& row) {
    const std::size_t rush = expected_rush(row);
    std::size_t orders = rush;
    for (const std::int64_t count : row.orders) orders += static_cast<std::size_t>(count);
    sale_.winners.reserve(orders);
    restart(orders);
    if (rush > 0) checkout_.prepare(rush, sizeof(Journal::Head) + usual_bytes());
    checkout_.stage(ItemRecord{.stock = row.stock});
    commit({.generation = ++resets_, .cursor = row.sequence, .digest = row.digest}, row.settings);
  }

  void apply(const News& news) {
    for (const ItemRecord* item : news.items) checkout_.stage(*item);
    if (!awaited_items_.empty()) count_awaited(news.items);
    for (std::size_t i = 0; i < news.orders.size(); ++i) {
      if (i + look_ahead < news.orders.size()) prefetch(*news.orders[i + look_ahead]);
      edit(*news.orders[i], [&](KnownOrder& known) {
        if (known.state == OrderState::queued) checkout_.stage_removal(known.position);
        return true;
      });
    }
    commit(news.to, news.settings.value_or(checkout_.settings()));
  }

  // Returns the oldest queued orders. Any whose journal record is damaged is dropped from the
  // queue.
  std::vector<Order> pending(std::size_t limit) {
    std::vector<Order> orders;
    for (bool dropped = true; dropped && orders.empty();) {
      const std::vector<Backlog::Position> positions = checkout_.oldest(limit);
      orders.reserve(positions.size());
      for (const auto position : positions) {
        if (std::optional<Order> order = sale_.journal.read(position->slot)) {
          orders.push_back(*std::move(order));
        } else {
          drop(position);
        }
      }
      dropped = orders.size() < positions.size();
      if (dropped) commit(checkout_.place(), checkout_.settings());
    }
    return orders;
  }

  std::vector<Order> queued(std::span<const OrderRef> refs) {
    std::vector<Order> orders;
    std::unordered_set<std::uint64_t> tickets;
    const auto found = [&](Backlog::Position position, const auto& wanted) {
      std::optional<Order> order = sale_.journal.read(position->slot);
      if (order && wanted(*order) && tickets.insert(position->ticket).second) {
        orders.push_back(*std::move(order));
      }
    };
    std::unordered_map<std::uint64_t, std::vector<OrderId>> ids;  // By tag.
    for (const OrderRef& ref : refs) {
      if (!ref.id.empty()) {
        const OrderId id = OrderId::of(sale_.binding.sale, ref);
        ids[id.tag].push_back(id);
      } else if (const std::optional<Backlog::Position> position = find_queued(ref)) {
        found(*position, [](const Order&) { return true; });
      }
    }
    // An index by id would slow down every purchase, so scan the backlog once for all the ids.
    for (const auto position : checkout_.oldest(ids.empty() ? 0 : all)) {
      const auto tagged = ids.find(position->buyer_hash >> 32U);
      if (tagged == ids.end()) continue;
      found(position, [&](const Order& order) {
        return std::ranges::count(tagged->second, OrderId::of(sale_.binding.sale, order.ref())) > 0;
      });
    }
    return orders;
  }

  bool claim(const Claim& claim) {
    if (claims_.contains(claim.name)) return true;
    ClaimRecord held{.kind = claim.kind, .units = claim.quantity, .capped = !claim.buyer.empty()};
    const bool has_cart = claim.kind != ClaimKind::buyer && claim.kind != ClaimKind::pin;
    const bool may_name_pools = claim.kind == ClaimKind::stock;
    Basket::Parts parts;
    if (has_cart && !checkout_.inventory().look_up(claim.lines, parts, may_name_pools))
      return false;
    held.parts.assign(parts.begin(), parts.end());
    held.hash = sale_.hash(claim.buyer);
    const KnownBuyers::Locked shard(sale_.buyers, held.hash);

    BuyerShard::Owner owner =
        held.capped ? shard->find(held.hash, claim.buyer) : BuyerShard::Owner{};
    if (held.capped) shard->make_room(owner.buyer, {claim.buyer}, held.basket());
    if (has_cart && !checkout_.claim(held.basket(), owner, held.takes_stock())) return false;
    // Count the claim towards the buyer's caps, or they could buy more while its transaction
    // commits.
    if (held.capped) {
      if (!owner.buyer) {
        sale_.winners.add(held.hash);
        shard->add(held.hash, owner.buyer, {claim.buyer});
      }
      held.buyer = owner.buyer;
      held.count(shard, +1);
    }
    return claims_.emplace(claim.name, std::move(held)).second;
  }

  void release(const std::string& name) {
    const auto node = claims_.extract(name);
    if (!node) return;
    const ClaimRecord& held = node.mapped();
    if (held.buyer) held.count({sale_.buyers, held.hash}, -1);
    if (held.takes_stock()) checkout_.release(held.basket());
  }

  std::vector<HeldClaim> claims() const {
    std::vector<HeldClaim> listed;
    listed.reserve(claims_.size());
    for (const auto& [name, held] : claims_) listed.push_back({name, held.kind});
    return listed;
  }

  // Returns one string for each damaged record found since the last call: its buyer's id, or an
  // empty string if that is unknown.
  std::vector<std::string> take_losses() noexcept { return std::exchange(losses_, {}); }

 private:
  static constexpr std::size_t all = std::numeric_limits<std::size_t>::max();
  static constexpr std::size_t look_ahead = 8;

  struct ClaimRecord {
    ClaimKind kind = ClaimKind::order;
    std::int64_t units = 0;
    std::vector<Basket::Part> parts{};
    bool capped = false;
    std::uint64_t hash = 0;
    KnownBuyer* buyer = nullptr;

    Basket basket() const noexcept { return {units, parts, kind == ClaimKind::stock, capped}; }
    bool takes_stock() const noexcept {
      return kind == ClaimKind::order || kind == ClaimKind::stock;
    }

    void count(const KnownBuyers::Locked& shard, int sign) const noexcept {
      shard->count(*buyer, basket(), sign);
      if (kind == ClaimKind::buyer) buyer->bars = static_cast<std::uint16_t>(buyer->bars + sign);
    }
  };

  // Returns how many orders to allocate memory for in advance. It is zero for a small sale, since a
  // process may have thousands of those.
  std::size_t expected_rush(const SaleRecord& row) const {
    constexpr std::int64_t few = 4096;
    const Reservations::Binding& binding = sale_.binding;
    const bool on_order = row.terms.deduct == Deduct::on_order;
    const std::int64_t most = on_order ? row.available : binding.unpaid_limit(row.available);
    if (most <= few || binding.clock.wall() >= row.settings.closes_at) return 0;
    return std::min(binding.max_backlog, static_cast<std::size_t>(most));
  }

  // Returns the expected size of an order's text: a UUID, and in a sale of items a few lines.
  std::size_t usual_bytes() const noexcept {
    return sale_.binding.sale.terms.has_items() ? 96 : 40;
  }

  // Forgets everything, makes room for this many orders, and counts the queued orders again.
  void restart(std::size_t orders) {
    checkout_.restart();
    claims_.clear();
    awaited_items_.clear();
    sale_.buyers.reset(sale_.binding.sale.secret, orders, sizeof(KnownBuyer) + usual_bytes());
    for (const auto position : checkout_.oldest(all)) {
      const std::optional<Order> order = sale_.journal.read(position->slot);
      if (!order) losses_.emplace_back();
      // After a power cut, a wiped record can reappear alongside a newer record of the same order.
      if (!order || !count_queued(*order, position)) checkout_.stage_removal(position);
    }
  }

  // Counts an order from the journal. Returns false if an order of that name is counted already.
  bool count_queued(const Order& order, Backlog::Position position) {
    for (const OrderLine& line : order.lines) {
      awaited_items_[line.item].emplace_back(order.buyer, order.key);
    }
    position->buyer_hash = sale_.hash(order.buyer);
    return edit(order, [&](KnownOrder& known) {
      if (known.state != OrderState::none) return false;
      known.position = position;
      return true;
    });
  }

  // Now that these items are loaded, counts the queued orders that name them against their stock.
  void count_awaited(std::span<const ItemRecord* const> items) {
    std::set<std::pair<std::string, std::string>> names;
    for (const ItemRecord* item : items) {
      if (const auto node = awaited_items_.extract(item->id)) {
        names.insert(node.mapped().begin(), node.mapped().end());
      }
    }
    for (const auto& [buyer, key] : names) {
      const std::optional<Backlog::Position> position = find_queued({buyer, key});
      const auto order = position ? sale_.journal.read((*position)->slot) : std::nullopt;
      if (order) edit(*order, [](KnownOrder&) { return true; });
    }
  }

  std::optional<Backlog::Position> find_queued(OrderRef name) {
    const std::uint64_t hash = sale_.hash(name.buyer);
    const KnownBuyers::Locked shard(sale_.buyers, hash);
    const KnownOrder* known = sale_.find(shard, hash, name.buyer).order(name.key);
    if (!known || known->state != OrderState::queued) return std::nullopt;
    return known->position;
  }

  // Prefetches the buyer's entries. In a large sale, each order would otherwise miss the cache
  // twice.
  void prefetch(const Order& order) {
    const std::uint64_t hash = sale_.hash(order.buyer);
    sale_.winners.prefetch(hash);
    KnownBuyers::Locked(sale_.buyers, hash)->prefetch(hash);
  }

  // Replaces what is known of the order, and stages the change of stock. It first calls `accept`
  // with the old value. If `accept` returns false, so does this, and the old value stays.
  bool edit(const Order& order, const auto& accept) {
    Basket::Parts parts;
    for (const OrderLine& line : order.lines) {
      StockItem* item = checkout_.inventory().find_staged(line.item);
      if (item && parts.size() < max_lines) parts.push_back({item, line.quantity - line.returned});
    }
    const Basket basket{order.quantity - order.returned, parts};
    const std::uint64_t hash = sale_.hash(order.buyer);
    const KnownBuyers::Locked shard(sale_.buyers, hash);
    KnownBuyer* buyer = sale_.find(shard, hash, order.buyer).buyer;
    shard->make_room(buyer, order.ref(), basket);
    if (!buyer) sale_.winners.add(hash);
    KnownOrder& known = shard->add(hash, buyer, order.ref());
    if (!accept(known)) return false;
    checkout_.stage(known.state, known.basket(), -1);
    checkout_.stage(order.state, basket, +1);
    shard->update(*buyer, known, order.state, basket);
    known.fingerprint = fingerprint(order);
    known.deadline = order.deadline.value_or(WallTime::max());
    known.tombstone = order.tombstone;
    if (order.state == OrderState::queued) known.queue_at(known.position, *buyer);
    return true;
  }

  // Removes a queued order whose journal record is damaged, and notes the loss.
  void drop(Backlog::Position position) {
    const KnownBuyers::Locked shard(sale_.buyers, position->buyer_hash);
    losses_.emplace_back(position->buyer->id());
    checkout_.stage(OrderState::queued, position->order->basket(), -1);
    checkout_.stage_removal(position);
    shard->update(*position->buyer, *position->order, OrderState::none, {});
  }

  void commit(Place place, Settings settings) noexcept {
    checkout_.commit(place, settings);
    checkout_.release_if_finished();
  }

  LocalSale& sale_;
  Checkout& checkout_;
  std::uint64_t resets_ = 0;
  std::unordered_map<std::string, ClaimRecord> claims_;
  // For each item that is yet to be loaded, the buyers and keys of the queued orders that name it.
  std::unordered_map<std::string, std::vector<std::pair<std::string, std::string>>> awaited_items_;
  std::vector<std::string> losses_;
};

}  // namespace seckill::detail
