#pragma once

// The rules of changing a running sale: its stock, items and settings, and halting or erasing it.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <string_view>

#include "seckill/order/detail/checks.hpp"
#include "seckill/store/detail/order_rules.hpp"

namespace seckill::detail::rules {

inline absl::Status no_such_item(const SaleRecord& sale, std::string_view id) {
  constexpr auto code = absl::StatusCode::kInvalidArgument;
  if (id.empty()) return error(code, "sale '", sale.id, "' has items; name one, or a pool");
  return error(code, "sale '", sale.id, "' has no item or pool '", id, "'");
}

inline absl::Status check_room_for(SaleTransaction& txn, const ItemRecord& item,
                                   std::int64_t units) {
  if (units <= max_units - (item.is_pool ? item.stock : txn.sale().stock)) return absl::OkStatus();
  return error(absl::StatusCode::kInvalidArgument, "cannot add ", units,
               " units: a sale has at most 10^12");
}

// Adds `units`, or removes them if they are negative. Units that orders hold cannot be removed.
inline absl::Status adjust_stock(SaleTransaction& txn, std::int64_t units, std::string_view key,
                                 std::string_view id, MakeClaim make_claim) {
  if (const Adjustment* earlier = txn.adjustment(key)) {
    if (earlier->units == units && earlier->item.id == id) return absl::OkStatus();
    return error(absl::StatusCode::kAlreadyExists, "key '", key, "' has already ",
                 earlier->units > 0 ? "added " : "removed ", std::abs(earlier->units), " units",
                 earlier->item.id.empty() ? "" : concat(" of '", earlier->item.id, "'"));
  }
  const ItemRecord* item = txn.item_or_pool(id);
  if (!item) return no_such_item(txn.sale(), id);
  SECKILL_TRY(check_room_for(txn, *item, units));
  if (units > 0) {
    txn.adjust(id, units, key);
    return absl::OkStatus();
  }
  // Units that are withheld go first, since those are the ones that the shop lacks.
  const std::int64_t lacking = std::min(-units, item->withheld);
  const std::int64_t on_sale = -units - lacking;
  const bool enough = on_sale <= item->available;
  absl::StatusOr<bool> granted = enough;
  if (enough && on_sale > 0)
    granted = claim_stock(txn, make_claim, concat(key.size(), ":", key), id, on_sale);
  SECKILL_TRY(granted);
  if (!*granted) {
    return error(absl::StatusCode::kFailedPrecondition, "cannot remove ", -units, " units: ",
                 enough ? "queued orders hold some of them"
                        : concat("only ", item->available + item->withheld, " are unsold"));
  }
  if (lacking > 0) txn.withhold(id, -lacking);
  txn.note_claimed(id, on_sale);
  txn.adjust(id, units, key);
  return absl::OkStatus();
}

inline absl::Status add_item(SaleTransaction& txn, const Item& item) {
  SaleRecord& sale = txn.sale();
  const auto refuse = [&](absl::StatusCode code, const auto&... why) {
    return error(code, "cannot add item '", item.id, "': ", why...);
  };
  if (!sale.terms.has_items()) {
    return refuse(absl::StatusCode::kFailedPrecondition, "sale '", sale.id,
                  "' was created with 'stock', not with 'items'");
  }
  if (const ItemRecord* known = txn.item_or_pool(item.id)) {
    if (created_as(*known, record_of(item))) return absl::OkStatus();
    return refuse(absl::StatusCode::kAlreadyExists, "the sale has another of that id");
  }
  const ItemRecord* pool = txn.item_or_pool(item.pool);
  if (!item.pool.empty() && (!pool || !pool->is_pool)) {
    return refuse(absl::StatusCode::kInvalidArgument, "the sale has no pool '", item.pool, "'");
  }
  if (sale.items >= max_items) {
    return refuse(absl::StatusCode::kInvalidArgument, "a sale has at most 250,000");
  }
  ItemRecord record = record_of(item);
  SECKILL_TRY(check_room_for(txn, record, item.stock));
  record.number = ++sale.items;
  record.stock = record.available = 0;
  txn.keep(std::move(record));
  txn.adjust(item.id, item.stock, {}, ChangeKind::item_added);
  return absl::OkStatus();
}

inline Settings amended(Settings settings, const Amendment& amendment) {
  settings.max_per_buyer = amendment.max_per_buyer.value_or(settings.max_per_buyer);
  settings.pay_within = amendment.pay_within.value_or(settings.pay_within);
  settings.opens_at = amendment.opens_at.value_or(settings.opens_at);
  settings.closes_at = amendment.closes_at.value_or(settings.closes_at);
  settings.max_waiting = amendment.max_waiting.value_or(settings.max_waiting);
  settings.paused = amendment.paused.value_or(settings.paused);
  return settings;
}

inline absl::Status amend_item(SaleTransaction& txn, const Amendment& amendment) {
  const ItemRecord* item = txn.item_or_pool(amendment.item);
  if (!item || item->is_pool) {
    return error(absl::StatusCode::kInvalidArgument, "sale '", txn.sale().id, "' has no item '",
                 amendment.item, "'");
  }
  ItemRecord next = *item;
  if (amendment.opens_at) next.opens_at = amendment.opens_at;
  if (amendment.closes_at) next.closes_at = amendment.closes_at;
  SECKILL_TRY(check(next));
  if (next != *item) txn.set_hours(next);
  return absl::OkStatus();
}

inline absl::Status amend(SaleTransaction& txn, const Amendment& amendment) {
  if (!amendment.item.empty()) return amend_item(txn, amendment);
  SaleRecord& sale = txn.sale();
  const Settings next = amended(sale.settings, amendment);
  SECKILL_TRY(check(Amendment{.opens_at = next.opens_at, .closes_at = next.closes_at}));
  if (amendment.max_waiting) SECKILL_TRY(check_waiting(sale.terms.deduct, next));
  if (next.max_per_buyer < sale.settings.max_per_buyer) {
    sale.highest_cap = std::max(sale.highest_cap, sale.settings.max_per_buyer);
    sale.cap_since = sale.sequence + 1;
  }
  // A resume is written even if the row is not paused, since the reservations may have been paused
  // while the store was down.
  if (next != sale.settings || amendment.paused == false) txn.write(next);
  return absl::OkStatus();
}

// Halts the sale because its store has lost commits. `known` is how many rollbacks the caller knew
// of before it found this one. If the row has more, another instance has halted the sale already.
inline void halt(SaleTransaction& txn, std::uint64_t known) {
  Settings next = txn.sale().settings;
  if (next.rollbacks > known) return;
  next.halted = true;
  next.rollbacks = known + 1;
  txn.write(next);
}

inline void accept_rollback(SaleTransaction& txn) {
  Settings next = txn.sale().settings;
  if (std::exchange(next.halted, false)) txn.write(next);
}

// Returns an error while money is owed or may be on its way, or while buyers wait.
inline absl::Status check_finished(SaleTransaction& txn) {
  const SaleRecord& sale = txn.sale();
  const auto refuse = [&](const auto&... why) {
    return error(absl::StatusCode::kFailedPrecondition, "sale '", sale.id,
                 "' is not finished: ", why...);
  };
  if (sale.refunds_due > 0) return refuse("it owes ", sale.refunds_due, " refunds");
  if (sale.count(OrderState::waiting) > 0)
    return refuse("buyers are on its waiting list; close it first");
  const auto holds = txn.list(
      {.list = Query::List::holds, .after = std::numeric_limits<std::int64_t>::min(), .limit = 1});
  if (txn.first_deadline_given() != WallTime::max() || (!holds.empty() && holds[0]->deadline)) {
    return refuse("it has holds that may yet be paid, which end only while the sale is open");
  }
  const std::int64_t unpaid = sale.count(OrderState::placed) + sale.count(OrderState::expired) +
                              sale.count(OrderState::cancelled);
  if (unpaid == 0 || txn.now() >= sale.payments_until) return absl::OkStatus();
  return refuse("payments may be on their way for another ",
                std::chrono::ceil<std::chrono::seconds>(sale.payments_until - txn.now()).count(),
                " s");
}

// Erases a finished sale. It must be the last rule of its transaction. While instances are selling,
// this takes two transactions: the first pauses the sale and returns Aborted, and a later one
// erases it. The caller sets `nothing_queued` once the reservations have seen the pause and have no
// queued order.
inline absl::Status erase(SaleTransaction& txn, bool nothing_queued) {
  SECKILL_TRY(check_finished(txn));
  SaleRecord& sale = txn.sale();
  if (!sale.sellers.empty() && !sale.settings.paused) {
    if (sale.sellers.size() > 1 && txn.now() < sale.settings.closes_at) {
      return error(absl::StatusCode::kFailedPrecondition, "other replicas may be selling sale '",
                   sale.id, "'; pause it first");
    }
    SECKILL_TRY(amend(txn, {.paused = true}));
  }
  if (sale.sequence != txn.start_sequence() || !nothing_queued) {
    return error(absl::StatusCode::kAborted, "sale '", sale.id,
                 "' is still storing orders; try again");
  }
  sale = {.id = sale.id, .uid = sale.uid, .changed_at = txn.now(), .erased = true};
  return absl::OkStatus();
}

}  // namespace seckill::detail::rules
