#pragma once

// The steps of Sale::open that concern the store. They are ordered so that a refused open neither
// creates a sale nor disturbs its present owner.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "seckill/core/detail/random.hpp"
#include "seckill/sale/detail/version1.hpp"
#include "seckill/sale/sale_options.hpp"
#include "seckill/store/detail/sale_rules.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail {

// Checks the pools and items of `options`, and returns them as a new sale stores them.
inline absl::StatusOr<std::vector<ItemRecord>> catalogue_of(const SaleOptions& options) {
  std::vector<ItemRecord> records;
  records.reserve(options.pools.size() + options.items.size());
  for (const Pool& pool : options.pools) records.push_back(record_of(pool));
  for (const Item& item : options.items) records.push_back(record_of(item));
  std::unordered_map<std::string_view, bool> is_pool(records.size());
  std::int64_t stock = 0;
  for (ItemRecord& record : records) {
    SECKILL_TRY(check(record));
    const auto pool = is_pool.find(record.pool);
    if (!record.pool.empty() && (pool == is_pool.end() || !pool->second)) {
      return invalid_option("pools",
                            concat("has no '", record.pool, "' for item '", record.id, "'"));
    }
    if (!is_pool.emplace(record.id, record.is_pool).second) {
      return invalid_option("items", concat("and 'pools' have the id '", record.id, "' twice"));
    }
    stock += record.is_pool ? 0 : record.stock;
    if (stock > max_units) return invalid_option("items", "must have at most 10^12 units in all");
    record.number = is_pool.size();
  }
  return records;
}

// Returns the row of a new sale, which no instance has opened yet.
inline SaleRecord new_sale(const SaleOptions& options) {
  const Terms terms = options.terms();
  std::int64_t stock = options.stock;
  for (const Item& item : options.items) stock += item.stock;
  return {
      .id = options.id,
      .uid = static_cast<std::int64_t>(random_id()),
      .terms = terms,
      .stock = stock,
      .available = stock,
      .changed_at = options.clock.wall(),
      .settings = rules::amended({terms.max_per_buyer, terms.pay_within}, options.amendable()),
      .secret = random_id(),
      .items = options.pools.size() + options.items.size(),
      .first_options = options.amendable(),
      // Nothing is queued before an instance has opened it, so until then an admin may act alone.
      .keeper = {Keeper::Kind::memory},
      .opened_without_hook = true};
}

inline constexpr std::string_view reopening_advice =
    "; reopening changes nothing, so open the sale with Sale::resume and then call ";

inline std::string describe_option(std::int64_t number) { return concat(number); }
inline std::string describe_option(Deduct deduct) { return std::string(to_string(deduct)); }

inline std::string describe_option(Duration span) {
  if (span == Duration::zero()) return "none";
  const bool whole = span % std::chrono::seconds(1) == Duration::zero();
  return whole ? concat(span / std::chrono::seconds(1), " s") : concat(span.count(), " ns");
}

// Returns the time in ISO 8601, such as 2030-06-18T02:00:00Z.
inline std::string describe_option(WallTime time) {
  if (time == WallTime::min() || time == WallTime::max()) return "none";
  const auto midnight = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(midnight);
  const std::chrono::hh_mm_ss clock(time - midnight);
  const auto digits = [](auto number, std::size_t width = 2) {
    const std::string text = concat(number);
    return std::string(width - text.size(), '0') + text;
  };
  const auto nanoseconds = clock.subseconds().count();
  return concat(int{date.year()}, "-", digits(unsigned{date.month()}), "-",
                digits(unsigned{date.day()}), "T", digits(clock.hours().count()), ":",
                digits(clock.minutes().count()), ":", digits(clock.seconds().count()),
                nanoseconds == 0 ? "" : "." + digits(nanoseconds, 9), "Z");
}

// Returns FailedPrecondition unless each option is left out, equals what the sale was created with,
// or equals what is in force.
inline absl::Status check_options(const SaleRecord& sale, const SaleOptions& options) {
  const auto check_one = [&]<class T>(std::string_view option, const std::optional<T>& given,
                                      T first, T now, std::string_view remedy = "amend") {
    if (!given || given == first || given == now) return absl::OkStatus();
    return error(absl::StatusCode::kFailedPrecondition, "option '", option, "' is ",
                 describe_option(*given), ", but sale '", sale.id, "' was created with ",
                 describe_option(first), first == now ? "" : " and now has " + describe_option(now),
                 reopening_advice, remedy);
  };
  const Terms& terms = sale.terms;
  const Settings& now = sale.settings;
  SECKILL_TRY(
      check_one("stock", {options.stock}, terms.stock, terms.stock, "add_stock or remove_stock"));
  SECKILL_TRY(
      check_one("deduct", {options.deduct}, terms.deduct, terms.deduct, "erase, or use a new id"));
  SECKILL_TRY(
      check_one("max_per_buyer", {options.max_per_buyer}, terms.max_per_buyer, now.max_per_buyer));
  SECKILL_TRY(check_one("pay_within", options.pay_within, terms.pay_within, now.pay_within));
  if (lacks_stored_hours(sale)) return absl::OkStatus();
  const Settings first = rules::amended({}, sale.first_options);
  SECKILL_TRY(check_one("opens_at", options.opens_at, first.opens_at, now.opens_at));
  SECKILL_TRY(check_one("closes_at", options.closes_at, first.closes_at, now.closes_at));
  return check_one("max_waiting", options.max_waiting, first.max_waiting, now.max_waiting);
}

inline absl::Status check_items(const SaleView& stored, const std::vector<ItemRecord>& wanted) {
  std::unordered_map<std::string_view, const ItemRecord*> by_id(stored.items.size());
  for (const ItemRecord& item : stored.items) by_id.emplace(item.id, &item);
  for (const ItemRecord& item : wanted) {
    const auto found = by_id.find(item.id);
    if (found != by_id.end() && created_as(*found->second, item)) continue;
    return error(
        absl::StatusCode::kFailedPrecondition, "option '", item.is_pool ? "pools" : "items",
        "' has '", item.id, "', but sale '", stored.sale.id, "' ",
        found == by_id.end() ? "has none" : "has it with another stock, pool, cap or hours",
        reopening_advice, "add_item, add_stock, remove_stock or amend");
  }
  return absl::OkStatus();
}

// Returns the sale's row, after checking the options against it. If there is no such sale, it
// creates one, unless `may_create` returns an error.
inline absl::StatusOr<SaleRecord> find_or_create(OrderStore& store, const SaleOptions& options,
                                                 const std::vector<ItemRecord>& items,
                                                 absl::FunctionRef<absl::Status()> may_create) {
  const Query all_items{.list = items.empty() ? Query::List::none : Query::List::items,
                        .limit = max_items};
  auto found = store.read(options.id, all_items);
  const bool erased = found.ok() && found->sale.erased;
  if (erased && !options.reuse_id) {
    return error(absl::StatusCode::kFailedPrecondition, "sale '", options.id,
                 "' was erased; give a new sale a new id, or set 'reuse_id'");
  }
  if (erased || absl::IsNotFound(found.status())) {
    const SaleRecord fresh = new_sale(options);
    SECKILL_TRY(check_waiting(options.deduct, fresh.settings));
    if (absl::Status discarded =
            erased ? options.reservations->discard(found->sale) : absl::OkStatus();
        !discarded.ok()) {
      // Another replica may have created the sale meanwhile, and then the keys are rightly its.
      if (!read_sale(store, options.id).ok()) return discarded;
    }
    SECKILL_TRY(may_create());
    auto created = store.create(fresh, items);
    if (!created.ok() || created->uid == fresh.uid) return created;
    found = store.read(options.id, all_items);
  }
  SECKILL_TRY(found);
  SECKILL_TRY(check_options(found->sale, options));
  SECKILL_TRY(check_items(*found, items));
  return std::move(found->sale);
}

}  // namespace seckill::detail
