#pragma once

// The rules of the waiting list, which is a sale's orders in the state `waiting`, by number.
//
// Invariant: unless the row says `waiting_may_fit`, no entry fits the stock and the caps as they
//            are stored.
//
// `opens_at` does not hold the list up. If it did, buyers could take the stock at that moment,
// before any transaction had served the list.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/store/detail/order_rules.hpp"

namespace seckill::detail::rules {

// The numbers of the entries, by the cart that they wait for. After a restore, two may be equal.
struct WaitingIndex {
  using Carts = std::map<Units, std::multiset<std::uint64_t>>;

  Carts carts{};
  // No entry up to this number is missing, in the history that has had so many rollbacks.
  std::uint64_t through = 0;
  std::uint64_t rollbacks = 0;
};

// Returns whether the entry's buyer is on the list already for one of its items. One place for each
// item keeps a buyer with a high cap from filling the list.
inline bool already_waits(SaleTransaction& txn, const Order& entry) {
  const Units wanted = cart_of(entry);
  return std::ranges::any_of(txn.orders_near(entry.ref()), [&](const Order* other) {
    return other->state == OrderState::waiting && other->buyer == entry.buyer &&
           std::ranges::any_of(cart_of(*other),
                               [&](const auto& line) { return wanted.contains(line.first); });
  });
}

// Returns when the first of the entry's items closes.
inline WallTime first_closing(SaleTransaction& txn, const Order& entry) {
  WallTime first = WallTime::max();
  for (const OrderLine& line : entry.lines) {
    if (const ItemRecord* item = txn.item_or_pool(line.item))
      first = std::min(first, Hours::of(*item).closes_at);
  }
  return first;
}

// For a purchase that the reservations found sold out. A full list leaves it at that.
inline absl::StatusOr<Reply> join_list(SaleTransaction& txn, const Order& entry,
                                       const Reply& sold_out) {
  SaleRecord& sale = txn.sale();
  if (const Order* known = txn.find(entry.ref())) {
    return repeat_of(state_at(known->state, known->deadline, txn.now()),
                     known->tombstone || fingerprint(*known) == fingerprint(entry));
  }
  if (check_hours(sale.settings, txn.now()) || txn.find_shut_item(cart_of(entry)) != nullptr ||
      sale.count(OrderState::waiting) >= sale.settings.max_waiting) {
    return sold_out;
  }
  if (txn.orders_near(entry.ref()).size() >= max_orders_per_buyer || already_waits(txn, entry) ||
      txn.find_shortfall(entry, OrderState::waiting, sale.settings.max_per_buyer)) {
    return Reply{.outcome = Outcome::quota_exceeded};
  }
  const bool fits = !txn.find_shortfall(entry, OrderState::placed, sale.settings.max_per_buyer);
  Order next = moved(entry, OrderState::waiting);
  next.created_at = txn.now();
  if (const Veto* veto = txn.write(nullptr, std::move(next))) {
    if (veto->deferred) return outcome(veto);
    return Reply{.outcome = Outcome::blocked};
  }
  sale.waiting_may_fit = sale.waiting_may_fit || fits;
  sale.list_closes_at =
      std::min(sale.list_closes_at.value_or(WallTime::max()), first_closing(txn, entry));
  return Reply{.outcome = Outcome::waiting, .state = OrderState::waiting};
}

// Returns when the sale, or an item that somebody waits for, next closes.
inline WallTime next_dismissal(const SaleRecord& sale) {
  return std::min(sale.settings.closes_at, sale.list_closes_at.value_or(WallTime::max()));
}

// When the list next needs a transaction of its own.
inline WallTime list_due_at(const SaleRecord& sale) {
  const Settings& settings = sale.settings;
  if (settings.halted) return WallTime::max();
  if (sale.count(OrderState::waiting) == 0)
    return sale.set_aside.empty() ? WallTime::max() : WallTime::min();
  if (sale.waiting_may_fit && !settings.paused) return WallTime::min();
  return next_dismissal(sale);
}

// Gives one transaction's stock to the list. What the transaction has freed is the list's for the
// taking, since no buyer can have seen it. Anything more is reserved first.
class ListServer {
 public:
  using ClaimAll = absl::FunctionRef<absl::StatusOr<std::vector<bool>>(const std::vector<Claim>&)>;

  // Without `claim_all`, it takes it that no buyer has a queued order.
  ListServer(SaleTransaction& txn, Reserve reserve, const WaitingIndex& waiting_index,
             std::optional<ClaimAll> claim_all = std::nullopt)
      : txn_(txn),
        reserve_(reserve),
        waiting_index_(waiting_index),
        claim_all_(std::move(claim_all)),
        first_cap_(txn.sale().settings.max_per_buyer) {}

  // Gives a hold to each entry that fits, in order. An entry fails instead once the sale has
  // closed, or one of its items is outside its hours.
  //
  // If the hook delays an entry's hold, its units are set aside, so that nobody else can take them.
  // If the hook rejects the hold, the entry fails, unless `shop_may_lack_units`: the units may then
  // be at fault, and would fail every entry in turn, so it keeps its place for a later transaction.
  void serve(bool shop_may_lack_units = false) {
    shop_may_lack_units_ = shop_may_lack_units;
    SaleRecord& sale = txn_.sale();
    if (sale.settings.halted) return;
    const bool anyone_waits = sale.count(OrderState::waiting) > 0;
    if (anyone_waits && txn_.now() >= next_dismissal(sale)) dismiss();
    if (sale.count(OrderState::waiting) > 0 && (!sale.waiting_may_fit || sale.settings.paused))
      return;

    // What was set aside is offered again. Usually it is set aside again, and the feed shows
    // nothing.
    for (const OrderLine& line : std::exchange(sale.set_aside, {}))
      move_stock(line.item, line.quantity);
    delayed_ = 0;
    const bool serves = sale.count(OrderState::waiting) > 0 && txn_.now() < sale.settings.closes_at;
    sale.waiting_may_fit = sale.count(OrderState::waiting) > 0 && !serves;
    if (serves) go_down_the_list();
    record_moved_stock();
  }

  // Returns how many entries have their units set aside, and wait for the hook.
  [[nodiscard]] std::size_t delayed() const noexcept { return delayed_; }

  // Whether another transaction could get further at once.
  [[nodiscard]] bool more() const noexcept { return more_; }

 private:
  static constexpr std::size_t first_page = 16;
  static constexpr std::size_t largest_page = 4096;

  struct Supply {
    std::int64_t claimed = 0;
    std::int64_t given = 0;
    std::int64_t refused = std::numeric_limits<std::int64_t>::max();  // The smallest claim refused.
  };

  std::vector<const Order*> page(std::uint64_t after, std::size_t limit) {
    return txn_.list(
        {.list = Query::List::waiting, .after = static_cast<std::int64_t>(after), .limit = limit});
  }

  void move_stock(const std::string& id, std::int64_t units) {
    txn_.adjust_unrecorded(id, units);
    unrecorded_[id] += units;
  }

  void record_moved_stock() {
    for (const auto& [id, units] : std::exchange(unrecorded_, {})) {
      if (units == 0) continue;
      txn_.adjust_unrecorded(id, -units);
      txn_.adjust(id, units, {}, ChangeKind::set_aside);
    }
  }

  // Returns why the entry can no longer be served, or nothing if it can.
  std::string why_shut(const Order& entry) {
    if (txn_.now() >= txn_.sale().settings.closes_at) return "closed";
    const ItemRecord* item = txn_.find_shut_item(cart_of(entry));
    if (!item) return "";
    return concat(to_string(Hours::of(*item).refusal({}, {}, txn_.now()).outcome), ": ", item->id);
  }

  // Fails about a page of the entries that can no longer be served, and finds when the next will.
  void dismiss() {
    std::size_t failed = 0;
    WallTime next = WallTime::max();
    const auto review = [&](std::span<const Order* const> entries) {
      txn_.load_items();
      for (const Order* listed : entries) {
        const Order* entry =
            listed->sequence > txn_.opened_at() ? txn_.find(listed->ref()) : listed;
        if (entry == nullptr || entry->state != OrderState::waiting) continue;
        std::string reason = why_shut(*entry);
        if (reason.empty()) {
          next = std::min(next, first_closing(txn_, *entry));
        } else if (fail(txn_, entry, *entry, std::move(reason)) == nullptr) {
          ++failed;
        } else {
          next = WallTime::min();
        }
      }
    };
    std::uint64_t after = 0;
    while (failed < largest_page) {
      const std::vector<const Order*> entries = page(after, largest_page);
      review(entries);
      if (entries.size() < largest_page) break;
      after = entries.back()->number;
    }
    review(txn_.joined());
    more_ = more_ || failed >= largest_page;
    txn_.sale().list_closes_at = failed >= largest_page ? WallTime::min() : next;
  }

  // Usually the first few take it all, so pages start small.
  void go_down_the_list() {
    std::uint64_t after = 0;
    for (std::size_t limit = first_page; txn_.sale().available > 0;
         limit = std::min(4 * limit, largest_page)) {
      // Looking at a cart costs about as much as reading an entry.
      if (const std::size_t carts = waiting_index_.carts.size(); carts <= limit) {
        const std::uint64_t from = std::exchange(after, skip_hopeless(after));
        if (after - from > limit) limit = std::max(first_page, carts);
      }
      const std::vector<const Order*> entries = page(after, limit);
      offer(entries);
      if (entries.size() < limit) break;
      after = entries.back()->number;
    }
    offer(txn_.joined());
  }

  // Moves `after` past the entries whose carts are out of stock, without reading them.
  std::uint64_t skip_hopeless(std::uint64_t after) {
    std::uint64_t last = waiting_index_.through;
    if (last <= after || waiting_index_.rollbacks != txn_.sale().settings.rollbacks) return after;
    std::vector<std::string_view> ids;
    for (const auto& [cart, numbers] : waiting_index_.carts) {
      for (const auto& [id, units] : cart) ids.emplace_back(id);
    }
    txn_.load_items_named(std::move(ids));
    for (const auto& [cart, numbers] : waiting_index_.carts) {
      const auto next = numbers.upper_bound(after);
      if (next != numbers.end() && in_stock(txn_.with_pools(cart)))
        last = std::min(last, *next - 1);
    }
    return last;
  }

  void offer(std::span<const Order* const> entries) {
    txn_.load_items();
    std::vector<std::pair<OrderRef, Units>> hopefuls;
    std::vector<std::uint32_t> tags;
    Units demand;
    for (const Order* entry : entries) {
      Units needs = txn_.with_pools(cart_of(*entry));
      if (entry->state != OrderState::waiting || !in_stock(needs)) continue;
      for (const auto& [id, units] : needs) demand[id] += units;
      hopefuls.emplace_back(entry->ref(), std::move(needs));
      tags.push_back(txn_.tag(entry->ref()));
    }
    txn_.load_buyers(std::move(tags));
    // Those who will probably be served share one trip to the reservations.
    std::vector<const Order*> likely;
    Units planned;
    for (const auto& [name, needs] : hopefuls) {
      const auto fits = [&](const auto& need) {
        return planned[need.first] + need.second <= unsold(need.first);
      };
      const Order* entry = txn_.find(name);
      if (!entry || !std::ranges::all_of(needs, fits)) continue;
      for (const auto& [id, units] : needs) planned[id] += units;
      likely.push_back(entry);
    }
    claim_quotas(likely);
    for (const auto& [name, needs] : hopefuls) {
      if (const Order* entry = txn_.find(name)) offer(*entry, needs, demand);
    }
  }

  // Returns whether the reservations would judge this buyer's quota by facts that this transaction
  // has outdated: it has ended one of the buyer's orders, or raised the cap.
  bool quota_has_grown(const std::string& buyer) const {
    return txn_.has_freed_quota_of(buyer) || txn_.sale().settings.max_per_buyer > first_cap_;
  }

  // The store cannot see a buyer's queued orders, which count towards their caps too. An entry is
  // served without a claim if the reservations cannot be asked, or if its quota has just grown.
  void claim_quotas(std::span<const Order* const> entries) {
    std::vector<Claim> claims;
    std::vector<std::uint64_t> numbers;
    for (const Order* entry : entries) {
      if (!has_quota_.try_emplace(entry->number, true).second || quota_has_grown(entry->buyer))
        continue;
      claims.push_back({txn_.sale().order_id(entry->ref()), entry->buyer, entry->quantity,
                        entry->lines, ClaimKind::quota});
      numbers.push_back(entry->number);
    }
    if (claims.empty() || !claim_all_ || txn_.sale().sellers.empty()) return;
    const auto granted = (*claim_all_)(claims);
    for (std::size_t i = 0; granted.ok() && i < numbers.size(); ++i)
      has_quota_[numbers[i]] = (*granted)[i];
  }

  void offer(const Order& entry, const Units& needs, Units& demand) {
    SaleRecord& sale = txn_.sale();
    if (entry.state != OrderState::waiting) return;
    if (txn_.find_shut_item(needs)) {
      sale.waiting_may_fit = true;  // dismiss() has yet to fail it.
      return;
    }
    if (entry.quantity > sale.settings.max_per_buyer) {
      // The cap was lowered after the buyer joined, so the entry would wait for ever.
      if (fail(txn_, &entry, entry, "quota_exceeded") != nullptr) sale.waiting_may_fit = true;
      return;
    }
    if (txn_.find_shortfall(entry, OrderState::placed, sale.settings.max_per_buyer)) {
      // An order that the store has put off counts towards the caps, but may never be stored.
      for (const Order* other : txn_.orders_near(entry.ref())) {
        if (other->state == OrderState::queued) sale.waiting_may_fit = true;
      }
      return;
    }
    const Veto* veto = txn_.veto(entry.ref(), OrderState::placed, ChangeKind::order);
    if (veto && !veto->deferred) {
      more_ = more_ || (shop_may_lack_units_ && sale.sequence > txn_.opened_at());
      if (shop_may_lack_units_ ||
          fail(txn_, &entry, entry, std::string(veto->reason.message())) != nullptr)
        sale.waiting_may_fit = true;
      return;
    }
    claim_quotas(std::array{&entry});
    const auto obtained = [&](const auto& need) {
      return obtain(need.first, need.second, demand[need.first]);
    };
    if (!(has_quota_[entry.number] || quota_has_grown(entry.buyer)) ||
        !std::ranges::all_of(needs, obtained)) {
      // Queued orders are in the way. They may yet fail, and this transaction may have failed some.
      sale.waiting_may_fit = true;
      more_ = more_ || sale.sequence > txn_.opened_at();
      return;
    }
    for (const auto& [id, units] : needs) demand[id] -= units;
    veto ? set_aside(needs) : give_hold(entry, needs);
  }

  void give_hold(const Order& entry, const Units& needs) {
    record_moved_stock();  // First, or the feed would show more units held than exist.
    for (const auto& [id, units] : needs) supplies_[id].given += units;
    txn_.write(&entry, with_new_hold(txn_, entry));
  }

  void set_aside(const Units& needs) {
    SaleRecord& sale = txn_.sale();
    for (const auto& [id, units] : needs) {
      move_stock(id, -units);
      auto line = std::ranges::find(sale.set_aside, id, &OrderLine::item);
      if (line == sale.set_aside.end()) line = sale.set_aside.insert(line, {id});
      line->quantity += units;
    }
    sale.waiting_may_fit = true;
    ++delayed_;
  }

  // Whether the list has these units. It asks for the page's whole `demand` first, to save trips.
  // That includes entries that were vetoed, so that deciding again repeats the claim that is held.
  bool obtain(const std::string& id, std::int64_t units, std::int64_t demand) {
    Supply& supply = supplies_[id];
    const std::int64_t spare = txn_.freed(id) + supply.claimed - supply.given;
    if (units <= spare) return true;
    for (const std::int64_t wanted : {std::min(demand, unsold(id)) - spare, units - spare}) {
      if (wanted >= supply.refused) continue;
      const std::string name = concat("list:", txn_.opened_at(), ":", supply.claimed);
      const auto granted =
          reserve_first(txn_, reserve_, removal(name, *txn_.item_or_pool(id), wanted));
      if (granted.value_or(false)) {
        supply.claimed += wanted;
        return true;
      }
      supply.refused = wanted;
      more_ = more_ || absl::IsAborted(granted.status());
    }
    return false;
  }

  bool in_stock(const Units& needs) {
    return std::ranges::all_of(needs,
                               [&](const auto& need) { return need.second <= unsold(need.first); });
  }

  std::int64_t unsold(std::string_view id) {
    const ItemRecord* item = txn_.item_or_pool(id);
    return item ? item->available : 0;
  }

  SaleTransaction& txn_;
  Reserve reserve_;
  const WaitingIndex& waiting_index_;
  std::optional<ClaimAll> claim_all_;
  const std::int64_t first_cap_;  // The sale's max_per_buyer before this transaction's commands.
  std::map<std::uint64_t, bool> has_quota_;  // By the number of the entry.
  std::map<std::string, Supply> supplies_;
  Units unrecorded_;  // Changes of stock that the feed does not show yet.
  std::size_t delayed_ = 0;
  bool shop_may_lack_units_ = false;
  bool more_ = false;
};

}  // namespace seckill::detail::rules
