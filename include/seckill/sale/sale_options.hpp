#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "seckill/broker/broker.hpp"
#include "seckill/core/clock.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/core/workers.hpp"
#include "seckill/guard/blocklist.hpp"
#include "seckill/limit/any_limiter.hpp"
#include "seckill/order/detail/checks.hpp"
#include "seckill/order/sale_record.hpp"
#include "seckill/reconcile/stock_source.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill {

// Set SaleOptions::journal to this to sell without a journal. Orders that were accepted but not yet
// stored are then lost if the process dies.
inline constexpr struct NoJournal {
} no_journal;

// The value of SaleOptions::journal: a path, or `no_journal`. By default it is neither.
struct JournalChoice {
  JournalChoice() = default;
  JournalChoice(NoJournal /*tag*/) : declined(true) {}
  template <std::convertible_to<std::filesystem::path> Path>
  JournalChoice(Path file) : path(std::move(file)) {}

  std::filesystem::path path{};
  bool declined = false;
};

// Describes a sale, and how this instance runs it. See Sale::open.
struct SaleOptions {
  // The sale's name in its store, of 1 to 255 bytes.
  std::string id{};
  // The units for sale, in a sale of one unnamed item. For several items, set `items` instead.
  std::int64_t stock = 0;
  // The file that keeps accepted orders until they are stored, so that they survive a crash. It is
  // required unless `reservations` is set.
  JournalChoice journal{};
  // The most units that one buyer may have in queued, placed and paid orders, across all items.
  std::int64_t max_per_buyer = 1;
  // The most accepted orders that may wait to be stored. Beyond that, buy() returns `busy`.
  std::size_t max_backlog = 65'536;
  // The sale's hours. By default it is open from the start, and never closes.
  std::optional<WallTime> opens_at{};
  std::optional<WallTime> closes_at{};
  // Rate limits for the whole sale and for each buyer. A purchase takes one token from each, unless
  // it was refused earlier, for example as sold out.
  GlobalLimiter limiter{};
  BuyerLimiter buyer_limiter{};
  // The guards. buy() returns `blocked` for a buyer on the list, and for a purchase for which
  // `is_risky` returns true. It consults neither for a purchase that is already known to fail.
  // `is_risky` runs on the caller's thread, so with buy_async() it must never block.
  std::shared_ptr<const Blocklist> blocklist{};
  std::function<bool(const Purchase&)> is_risky{};
  // The threads that do the background work. By default, the sales of one store share four threads.
  std::shared_ptr<Workers> workers{};
  // The most new orders a second that this instance writes.
  std::optional<std::int64_t> max_write_rate{};
  // How long a placed order may stay unpaid. By default it never expires, or with
  // Deduct::on_payment, after 15 minutes.
  std::optional<Duration> pay_within{};
  // Whether an order takes its stock when it is accepted, or only when it is paid.
  Deduct deduct = Deduct::on_order;
  // With Deduct::on_payment, the most unpaid orders at once. Beyond that, buy() returns `busy`. The
  // default is twice the unsold stock, and at least 1,000.
  std::optional<std::int64_t> max_unpaid{};
  // Is called on a worker thread for each failure of the background work. It must not throw, and
  // must not destroy the sale.
  std::function<void(const absl::Status&)> on_error{};
  // The source of time. Tests pass a ManualClock.
  Clock clock{};
  // Where purchases are decided and accepted orders wait to be stored, in place of this process's
  // memory and a journal. Replicas share a sale by setting this to RedisReservations.
  std::shared_ptr<Reservations> reservations{};
  // If set, accepted orders are sent to this broker, and an OrderConsumer stores them.
  std::shared_ptr<Broker> broker{};
  // With a broker, how long to wait before sending an order again that is still not stored. The
  // wait doubles each time, up to 64 times this value.
  Duration resend_after = std::chrono::seconds(5);
  // The items for sale, and the pools of stock that they share. Use these in place of `stock`.
  std::vector<Item> items{};
  std::vector<Pool> pools{};
  // Opens the sale even though it was not shut down and its queued orders may be elsewhere, in
  // another journal or in Redis. Those orders are abandoned.
  bool take_over = false;
  // The least time that an order's units stay held after begin_payment(), and after an outage. The
  // default is five minutes or `pay_within`, whichever is less.
  std::optional<Duration> payment_grace{};
  // The most orders on the waiting list. It needs `pay_within`. By default there is no list.
  std::optional<std::int64_t> max_waiting{};

  // The shop's own count of the stock, which your hook deducts from. The sale reads it every
  // second, and whenever the hook rejects an order, and keeps the units that the shop lacks off
  // sale. The source is called with each item's id, or with the sale's id if the sale has no items.
  std::shared_ptr<StockSource> stock_source{};

  // Creates the sale even though one with this id was erased. Without it, that is refused, so that
  // a replica that restarts cannot sell the stock a second time.
  bool reuse_id = false;

  // Returns the terms that a sale created with these options has.
  [[nodiscard]] Terms terms() const {
    // Unpaid orders that never expired would fill max_unpaid for good.
    const std::chrono::minutes usual(deduct == Deduct::on_payment ? 15 : 0);
    return {stock, max_per_buyer, deduct, pay_within.value_or(usual)};
  }

  // Returns the options that become a new sale's settings but are not among its terms.
  [[nodiscard]] Amendment amendable() const {
    return {.opens_at = opens_at, .closes_at = closes_at, .max_waiting = max_waiting};
  }

  // Returns InvalidArgument, naming the option, if any option is wrong. Sale::open calls this, and
  // also checks each item and pool.
  [[nodiscard]] absl::Status validate() const {
    using detail::invalid_option;
    SECKILL_TRY(validate_instance());
    if (items.empty() && (stock < 1 || stock > max_units)) {
      return invalid_option("stock", "must be from 1 to 10^12, unless there are 'items'");
    }
    if (!items.empty() && stock != 0) return invalid_option("stock", "cannot be used with 'items'");
    if (items.empty() && !pools.empty()) return invalid_option("pools", "needs 'items'");
    if (items.size() + pools.size() > max_items) {
      return invalid_option("items", "must be at most 250,000, with the pools");
    }
    if (max_unpaid && deduct != Deduct::on_payment) {
      return invalid_option("max_unpaid", "needs Deduct::on_payment");
    }
    return detail::check(Amendment{max_per_buyer, pay_within, opens_at, closes_at, max_waiting});
  }

  // Checks only the options that describe how this instance runs, which are all that Sale::resume
  // uses. Returns InvalidArgument, naming the option, if one is wrong.
  [[nodiscard]] absl::Status validate_instance() const {
    using detail::invalid_option;
    if (!detail::is_id(id)) return invalid_option("id", "must have 1 to 255 bytes");
    const bool chosen = journal.declined || !journal.path.empty();
    if (!chosen && !reservations) {
      return invalid_option("journal",
                            "needs a path, or no_journal if queued orders may be lost in a crash");
    }
    if (!journal.path.empty() && reservations) {
      return invalid_option("journal", "cannot be used together with 'reservations'");
    }
    SECKILL_TRY(detail::check_span("payment_grace", payment_grace));
    if (max_backlog < 1 || max_backlog > 16'777'216) {
      return invalid_option("max_backlog", "must be from 1 to 16,777,216");
    }
    SECKILL_TRY(detail::check_write_rate(max_write_rate));
    if (max_write_rate && broker) {
      return invalid_option("max_write_rate", "belongs on the consumer when there is a 'broker'");
    }
    if (resend_after <= Duration::zero() || resend_after > std::chrono::hours(24)) {
      return invalid_option("resend_after", "must be positive, and at most a day");
    }
    if (max_unpaid.value_or(1) < 1) return invalid_option("max_unpaid", "must be positive");
    return absl::OkStatus();
  }
};

}  // namespace seckill
