#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "seckill/reserve/local_reservations.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/process.hpp"
#include "support/status.hpp"
#include "support/temp_dir.hpp"

namespace seckill::test {

// LocalReservations on a journal, with the test in place of the engine and the store.
struct LocalShop {
  explicit LocalShop(std::int64_t stock = 100, std::vector<ItemRecord> its_items = {})
      : items(std::move(its_items)) {
    sale.terms.stock = items.empty() ? stock : 0;
    sale.stock = sale.available = stock;
  }

  // As after a kill: the file stays as it is.
  absl::Status try_attach() {
    local.reset();
    auto opened = LocalReservations::open(path, sale.id);
    SECKILL_TRY(opened);
    local = *std::move(opened);
    return local->attach({.sale = sale,
                          .max_backlog = max_backlog,
                          .clock = clock,
                          .on_error = [this](const absl::Status& status) {
                            const std::lock_guard lock(mutex);
                            reported.emplace_back(status.message());
                          }});
  }

  void open() {
    must(try_attach());
    load();
  }

  void load() const {
    const Place start = must(local->reset(local->last_snapshot().place.generation, sale)).place;
    News news{.from = start, .to = start};
    news.to.ready_at = 0;
    for (const ItemRecord& item : items) news.items.push_back(&item);
    must(local->apply(news));
  }

  Reply buy(const Purchase& purchase) const {
    const auto refused = local->screen(purchase);
    return refused ? *refused : local->reserve(purchase);
  }

  // One change for each order.
  void apply(const std::vector<Order>& orders) const {
    const Place place = local->last_snapshot().place;
    News news{.from = place, .to = place};
    news.to.cursor += orders.size();
    news.to.digest = 1000 + news.to.cursor;
    for (const Order& order : orders) news.orders.push_back(&order);
    must(local->apply(news));
  }

  void store(std::size_t count) const {
    std::vector<Order> orders = must(local->pending(count));
    for (Order& order : orders) order.state = OrderState::placed;
    apply(orders);
  }

  std::string queued_buyers() const {
    std::string buyers;
    for (const Order& order : must(local->pending(1000))) buyers += order.buyer + " ";
    return buyers;
  }

  std::vector<std::string> errors() {
    const std::lock_guard lock(mutex);
    return reported;
  }

  // What the Journal of commit 7b35f37 wrote for this sale: the orders of ann (key "k", 2 units,
  // "red"), bob (2,048 bytes of payload) and cyd, a freed slot, and a renewal.
  std::string version_1() const {
    const auto tests = std::filesystem::path(__FILE__).parent_path().parent_path();
    return Process::run({"gzip", "-dc", tests / "fixtures/journal-v1/s.journal.gz"}, dir / "gzip");
  }

  TempDir dir;
  std::filesystem::path path = dir / "journal";
  SaleRecord sale{.id = "s", .uid = 7, .settings = {.max_per_buyer = 2000}, .secret = 99};
  std::vector<ItemRecord> items;
  std::size_t max_backlog = 1000;
  ManualClock clock;
  std::mutex mutex;
  std::vector<std::string> reported;
  std::shared_ptr<LocalReservations> local;  // Last, since it calls back.
};

}  // namespace seckill::test
