#pragma once

// Checks the items and settings that users pass in options and calls.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "seckill/core/detail/options.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/order/item.hpp"
#include "seckill/order/sale_record.hpp"

namespace seckill::detail {

inline ItemRecord record_of(const Item& item) {
  return {item.id,       0,          false, item.pool,     item.max_per_buyer, item.stock,
          item.stock,    item.stock, 0,     item.opens_at, item.closes_at,     item.opens_at,
          item.closes_at};
}

inline ItemRecord record_of(const Pool& pool) {
  return {pool.id, 0, true, {}, no_cap, pool.stock, pool.stock, pool.stock};
}

// Returns whether `given` describes the stored item. Each of its hours may be left out, or be the
// one that the item was created with, or the one in force.
inline bool created_as(const ItemRecord& stored, const ItemRecord& given) {
  const auto agrees = [](const auto& time, const auto& first, const auto& now) {
    return !time || time == first || time == now;
  };
  return stored.is_pool == given.is_pool && stored.pool == given.pool &&
         stored.max_per_buyer == given.max_per_buyer &&
         stored.initial_stock == given.initial_stock &&
         agrees(given.opens_at, stored.first_opens_at, stored.opens_at) &&
         agrees(given.closes_at, stored.first_closes_at, stored.closes_at);
}

inline absl::Status check(const ItemRecord& item) {
  const auto refuse = [&](std::string_view why) {
    return error(absl::StatusCode::kInvalidArgument, item.is_pool ? "pool '" : "item '",
                 std::string_view(item.id).substr(0, max_id_bytes), "' ", why);
  };
  if (!is_id(item.id)) return refuse("must have an id of 1 to 255 bytes");
  if (item.stock < 0 || item.stock > max_units) return refuse("must have a stock from 0 to 10^12");
  if (item.max_per_buyer < 1) return refuse("must have a positive max_per_buyer");
  if (item.opens_at && item.closes_at && *item.closes_at <= *item.opens_at)
    return refuse("must close later than it opens");
  return absl::OkStatus();
}

inline absl::Status check_span(const char* option, std::optional<Duration> span) {
  if (!span || (*span > Duration::zero() && *span <= std::chrono::years(10)))
    return absl::OkStatus();
  return invalid_option(option, "must be positive and at most ten years, or left unset");
}

inline absl::Status check(const Amendment& terms) {
  if (!terms.item.empty() &&
      (terms.max_per_buyer || terms.pay_within || terms.max_waiting || terms.paused)) {
    return invalid_option("item", "can be used only with 'opens_at' and 'closes_at'");
  }
  if (terms.max_per_buyer.value_or(1) < 1)
    return invalid_option("max_per_buyer", "must be positive");
  if (terms.opens_at && terms.closes_at && *terms.closes_at <= *terms.opens_at) {
    return invalid_option("closes_at", "must be later than 'opens_at'");
  }
  if (const std::int64_t most = terms.max_waiting.value_or(0); most < 0 || most > 100'000) {
    return invalid_option("max_waiting", "must be from 0 to 100,000");
  }
  return check_span("pay_within", terms.pay_within);
}

// A waiting list hands out holds. Without a deadline, a buyer who has left would keep the units.
inline absl::Status check_waiting(Deduct deduct, const Settings& settings) {
  const bool has_holds = deduct == Deduct::on_order && settings.pay_within > Duration::zero();
  if (settings.max_waiting == 0 || has_holds) return absl::OkStatus();
  return invalid_option("max_waiting",
                        "needs 'pay_within' and Deduct::on_order, since the list hands out holds");
}

inline absl::Status check_write_rate(std::optional<std::int64_t> rate) {
  if (!rate || (*rate >= 1 && *rate <= max_units)) return absl::OkStatus();
  return invalid_option("max_write_rate", "must be from 1 to 10^12, or left unset");
}

}  // namespace seckill::detail
