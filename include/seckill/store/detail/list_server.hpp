#pragma once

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
#include "seckill/store/detail/waiting_rules.hpp"

namespace seckill::detail::rules {

// An index of the waiting list, which lets ListServer skip entries without reading them. It maps
// each cart to the numbers of the entries that want it. After a restore, two numbers may be equal.
struct WaitingIndex {
  using Carts = std::map<Units, std::multiset<std::uint64_t>>;

  Carts carts{};
  // The index has every entry up to number `through`, provided that the sale's count of rollbacks
  // is still `rollbacks`.
  std::uint64_t through = 0;
  std::uint64_t rollbacks = 0;
};

// Gives available stock to the entries of the waiting list, within one transaction. Units that the
// transaction itself has freed can be given at once, since no buyer can have seen them. Any other
// units must first be claimed from the reservations, where a queued order may hold them.
//
// The list is served even before `opens_at`. Otherwise buyers could take the stock at the moment of
// opening, before any transaction had served the list.
//
// Invariant: unless the sale's row says `waiting_may_fit`, no entry fits the stored stock and caps.
class ListServer {
 public:
  using ClaimAll = absl::FunctionRef<absl::StatusOr<std::vector<bool>>(const std::vector<Claim>&)>;

  // `claim_all` makes several claims at once. Without it, no buyer is assumed to have a queued
  // order.
  ListServer(SaleTransaction& txn, MakeClaim make_claim, const WaitingIndex& waiting_index,
             std::optional<ClaimAll> claim_all = std::nullopt)
      : txn_(txn),
        make_claim_(make_claim),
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

    // Return the units that were set aside to the stock, and offer them again. Usually they end up
    // set aside again, and then the feed shows no change.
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

  // Returns whether another transaction, run at once, could serve or fail more entries.
  [[nodiscard]] bool more() const noexcept { return more_; }

 private:
  static constexpr std::size_t first_page = 16;
  static constexpr std::size_t largest_page = 4096;

  // How many units of one item or pool the list has claimed and given out in this transaction.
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

  // Returns why the entry can no longer be served, or an empty string if it can.
  std::string why_unservable(const Order& entry) {
    if (txn_.now() >= txn_.sale().settings.closes_at) return "closed";
    const auto shut = find_shut_item(txn_, cart_of(entry));
    return shut ? describe(txn_, *shut) : "";
  }

  // Fails about one page of the entries that can no longer be served, and records in the sale's row
  // when the next entry's item closes.
  void dismiss() {
    std::size_t failed = 0;
    WallTime next = WallTime::max();
    const auto review = [&](std::span<const Order* const> entries) {
      txn_.load_items();
      for (const Order* listed : entries) {
        const Order* entry =
            listed->sequence > txn_.start_sequence() ? txn_.find(listed->ref()) : listed;
        if (entry == nullptr || entry->state != OrderState::waiting) continue;
        std::string reason = why_unservable(*entry);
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

  // Offers the stock to the entries in order. The first few usually take it all, so pages start
  // small.
  void go_down_the_list() {
    std::uint64_t after = 0;
    for (std::size_t limit = first_page; txn_.sale().available > 0;
         limit = std::min(4 * limit, largest_page)) {
      // Checking a cart in the index costs about as much as reading an entry, so the index is used
      // only if it is no larger than the page.
      if (const std::size_t carts = waiting_index_.carts.size(); carts <= limit) {
        const std::uint64_t from = std::exchange(after, skip_out_of_stock(after));
        if (after - from > limit) limit = std::max(first_page, carts);
      }
      const std::vector<const Order*> entries = page(after, limit);
      offer(entries);
      if (entries.size() < limit) break;
      after = entries.back()->number;
    }
    offer(txn_.joined());
  }

  // Returns `after`, moved past the next entries whose carts are out of stock. It uses the index,
  // and so need not read them.
  std::uint64_t skip_out_of_stock(std::uint64_t after) {
    std::uint64_t last = waiting_index_.through;
    if (last <= after || waiting_index_.rollbacks != txn_.sale().settings.rollbacks) return after;
    std::vector<std::string_view> ids;
    for (const auto& [cart, numbers] : waiting_index_.carts) {
      for (const auto& [id, units] : cart) ids.emplace_back(id);
    }
    txn_.load_items_named(std::move(ids));
    for (const auto& [cart, numbers] : waiting_index_.carts) {
      const auto next = numbers.upper_bound(after);
      if (next != numbers.end() && in_stock(txn_, with_pools(txn_, cart)))
        last = std::min(last, *next - 1);
    }
    return last;
  }

  void offer(std::span<const Order* const> entries) {
    txn_.load_items();
    std::vector<std::pair<OrderRef, Units>> candidates;
    std::vector<std::uint32_t> tags;
    Units demand;
    for (const Order* entry : entries) {
      Units needs = with_pools(txn_, cart_of(*entry));
      if (entry->state != OrderState::waiting || !in_stock(txn_, needs)) continue;
      for (const auto& [id, units] : needs) demand[id] += units;
      candidates.emplace_back(entry->ref(), std::move(needs));
      tags.push_back(txn_.tag(entry->ref()));
    }
    txn_.load_buyers(std::move(tags));
    // Claim the quotas of the entries that will probably be served together, in one round trip.
    std::vector<const Order*> likely;
    Units planned;
    for (const auto& [name, needs] : candidates) {
      const auto fits = [&](const auto& need) {
        return planned[need.first] + need.second <= unsold(txn_, need.first);
      };
      const Order* entry = txn_.find(name);
      if (!entry || !std::ranges::all_of(needs, fits)) continue;
      for (const auto& [id, units] : needs) planned[id] += units;
      likely.push_back(entry);
    }
    claim_quotas(likely);
    for (const auto& [name, needs] : candidates) {
      if (const Order* entry = txn_.find(name)) offer(*entry, needs, demand);
    }
  }

  // Returns whether the reservations would judge this buyer's quota by facts that this transaction
  // has outdated: it has ended one of the buyer's orders, or raised the cap.
  bool quota_has_grown(const std::string& buyer) const {
    return txn_.has_freed_quota_of(buyer) || txn_.sale().settings.max_per_buyer > first_cap_;
  }

  // Asks the reservations whether each entry fits its buyer's caps, and records that in
  // `has_quota_`. The store cannot tell, since a buyer's queued orders count towards the caps too.
  // An entry is served without a claim if the reservations cannot be reached, or if its quota has
  // just grown.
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
    if (claims.empty() || !claim_all_) return;
    const auto granted = (*claim_all_)(claims);
    for (std::size_t i = 0; granted.ok() && i < numbers.size(); ++i)
      has_quota_[numbers[i]] = (*granted)[i];
  }

  void offer(const Order& entry, const Units& needs, Units& demand) {
    SaleRecord& sale = txn_.sale();
    if (entry.state != OrderState::waiting) return;
    if (find_shut_item(txn_, needs)) {
      sale.waiting_may_fit = true;  // dismiss() will fail this entry later.
      return;
    }
    if (entry.quantity > sale.settings.max_per_buyer) {
      // The cap was lowered after the buyer joined, so the entry would wait for ever.
      if (fail(txn_, &entry, entry, "quota_exceeded") != nullptr) sale.waiting_may_fit = true;
      return;
    }
    if (find_shortfall(txn_, entry, OrderState::placed, sale.settings.max_per_buyer)) {
      // An order that the hook has delayed counts towards the caps, but may never be stored, so
      // this entry may fit later.
      for (const Order* other : txn_.orders_with_same_tag(entry.ref())) {
        if (other->state == OrderState::queued) sale.waiting_may_fit = true;
      }
      return;
    }
    const Veto* veto = txn_.find_veto(entry.ref(), OrderState::placed, ChangeKind::order);
    if (is_rejection(veto)) {
      more_ = more_ || (shop_may_lack_units_ && sale.sequence > txn_.start_sequence());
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
      // Queued orders hold the units or the quota. Those orders may yet fail, or this transaction
      // may have failed some, so the entry must be tried again.
      sale.waiting_may_fit = true;
      more_ = more_ || sale.sequence > txn_.start_sequence();
      return;
    }
    for (const auto& [id, units] : needs) demand[id] -= units;
    veto ? set_aside(needs) : give_hold(entry, needs);
  }

  void give_hold(const Order& entry, const Units& needs) {
    record_moved_stock();  // This comes first, or the feed would show more units held than exist.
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

  // Makes sure that the list has `units` of an item or pool to give, and returns whether it has. To
  // save round trips, it first tries to claim the `demand` of the whole page. The demand includes
  // vetoed entries, so that a second attempt at the transaction repeats the claim that it holds
  // already.
  bool obtain(const std::string& id, std::int64_t units, std::int64_t demand) {
    Supply& supply = supplies_[id];
    const std::int64_t spare = txn_.freed(id) + supply.claimed - supply.given;
    if (units <= spare) return true;
    for (const std::int64_t wanted : {std::min(demand, unsold(txn_, id)) - spare, units - spare}) {
      if (wanted >= supply.refused) continue;
      const std::string name = concat("list:", txn_.start_sequence(), ":", supply.claimed);
      const auto granted = claim_stock(txn_, make_claim_, name, id, wanted);
      if (granted.value_or(false)) {
        supply.claimed += wanted;
        return true;
      }
      supply.refused = wanted;
      more_ = more_ || absl::IsAborted(granted.status());
    }
    return false;
  }

  SaleTransaction& txn_;
  MakeClaim make_claim_;
  const WaitingIndex& waiting_index_;
  std::optional<ClaimAll> claim_all_;
  const std::int64_t first_cap_;  // The sale's max_per_buyer before this transaction's commands.
  std::map<std::uint64_t, bool> has_quota_;  // Keyed by the entry's number.
  std::map<std::string, Supply> supplies_;
  Units unrecorded_;  // Changes of stock that the feed does not show yet.
  std::size_t delayed_ = 0;
  bool shop_may_lack_units_ = false;
  bool more_ = false;
};

}  // namespace seckill::detail::rules
