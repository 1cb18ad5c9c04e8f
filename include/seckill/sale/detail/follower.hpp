#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "seckill/reserve/reservations.hpp"
#include "seckill/store/detail/feed_cursor.hpp"
#include "seckill/store/detail/sale_transaction.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail {

// Brings a Mirror, the reservations' copy of the stored state, up to date. After a reset it first
// loads the store's items and orders, and then it applies the feed. Each step is a compare-and-swap
// on the mirror's position, so if another follower gets ahead, this one continues from there.
class Follower {
 public:
  Follower(OrderStore& store, Mirror& mirror, const SaleRecord& sale, Snapshot& now)
      : store_(store), mirror_(mirror), sale_(sale), now_(now) {}

  // Runs until the mirror is ready and has every change up to the sale's row, or needs a reset.
  absl::Status run() {
    const Place& place = now_.place;
    while (place.generation != 0) {
      if (place.ready_at == Place::loading) {
        SECKILL_TRY(place.items < sale_.items && place.orders == 0 ? load_items() : load_orders());
        continue;
      }
      const std::uint64_t last = std::max(sale_.sequence, place.ready_at);
      if (place.cursor >= last) break;
      const auto changes = cursor().next_page(store_, sale_, last);
      SECKILL_TRY(changes);
      SECKILL_TRY(apply(*changes));
    }
    return absl::OkStatus();
  }

  [[nodiscard]] FeedCursor cursor() const noexcept {
    return {now_.place.cursor, now_.place.digest};
  }

  absl::Status apply(std::span<const Change> changes) {
    const bool has_list = sale_.settings.max_waiting > 0 || sale_.count(OrderState::waiting) > 0 ||
                          std::ranges::count(changes, OrderState::waiting, &Change::previous) > 0;
    return apply_news(changes, [&](News& news, const Change& change) {
      // A later change of the same transaction may give these units to the waiting list, so keep
      // buyers out until all the changes are applied.
      if (has_list && may_free_units(change)) {
        news.to.ready_at = std::max(news.to.ready_at, sale_.sequence);
      }
      if (change.has_order()) news.orders.push_back(&change.order);
      if (const Adjustment* adjustment = change.adjustment())
        news.items.push_back(&adjustment->item);
      if (const Settings* settings = change.settings()) news.settings = *settings;
      news.to.cursor = change.order.sequence;
      news.to.digest = change.digest;
    });
  }

 private:
  static constexpr std::size_t page_size = 16'384;

  static bool may_free_units(const Change& change) noexcept {
    return change.adjustment() != nullptr || change.kind == ChangeKind::units_returned ||
           change.old_cart() != nullptr ||
           (is_live(change.previous) && !is_live(change.order.state)) ||
           (change.has_order() && drops_out(change.previous, change.order.state));
  }

  absl::Status load_items() {
    const auto after = static_cast<std::int64_t>(now_.place.items);
    const auto page =
        store_.read(sale_.id, {.list = Query::List::items, .after = after, .limit = page_size});
    SECKILL_TRY(page);
    if (page->items.empty()) {
      return error(absl::StatusCode::kDataLoss, "sale '", sale_.id, "' has no item after ", after);
    }
    return apply_news(std::span(page->items), [](News& news, const ItemRecord& item) {
      news.items.push_back(&item);
      news.to.items = item.number;
    });
  }

  // Loads one page of orders. The pages are read at different times, so an order that has changed
  // since the reset is left for the feed to deliver, and buyers are kept out until it has.
  absl::Status load_orders() {
    const Place start = now_.place;
    const auto page = store_.read(sale_.id, {.list = Query::List::orders,
                                             .after = static_cast<std::int64_t>(start.orders),
                                             .until = static_cast<std::int64_t>(start.cursor),
                                             .limit = page_size});
    SECKILL_TRY(page);
    Place end = start;
    std::uint64_t newest = std::max(page->sale.sequence, start.cursor);
    for (const Order& order : page->orders) {
      newest = std::max(newest, order.sequence);
      end.orders = order.number;
    }
    SECKILL_TRY(apply_news(std::span(page->orders), [&](News& news, const Order& order) {
      if (order.sequence <= start.cursor) news.orders.push_back(&order);
      news.to.orders = order.number;
    }));
    if (page->orders.size() == page_size) return absl::OkStatus();
    News last{.from = end, .to = end};
    last.to.ready_at = newest;
    return apply_news(last);
  }

  // Applies `rows` to the mirror in slices. `add` puts one row into a slice. It stops early if
  // another follower has moved the mirror.
  template <class Row>
  absl::Status apply_news(std::span<const Row> rows, const auto& add) {
    News news{.to = now_.place};
    while (!rows.empty() && now_.place == news.to) {
      news = {.from = now_.place, .to = now_.place};
      const std::size_t count = std::min(rows.size(), News::max_rows);
      news.orders.reserve(count);
      for (const Row& row : rows.first(count)) add(news, row);
      rows = rows.subspan(count);
      SECKILL_TRY(apply_news(news));
    }
    return absl::OkStatus();
  }

  absl::Status apply_news(const News& news) {
    const auto after = mirror_.apply(news);
    SECKILL_TRY(after);
    now_ = *after;
    return absl::OkStatus();
  }

  OrderStore& store_;
  Mirror& mirror_;
  const SaleRecord& sale_;
  Snapshot& now_;
};

}  // namespace seckill::detail
