#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "seckill/store/order_store.hpp"

namespace seckill {

// An OrderStore that lasts as long as the object: for tests, and for sales that need no record.
class MemoryStore final : public OrderStore {
 public:
  absl::StatusOr<SaleRecord> create(const SaleRecord& sale) override {
    const std::lock_guard lock(mutex_);
    return books_.try_emplace(sale.id, Book{.sale = sale}).first->second.sale;
  }

  absl::Status transact(std::string_view sale, Buyers buyers, Decide decide) override {
    const std::lock_guard lock(mutex_);
    Book* book = find(sale);
    if (!book) return no_such_sale(sale);
    const Update& update = decide(book->view(buyers));
    if (update.sale.available < 0 || update.sale.available > update.sale.stock) {
      return detail::error(absl::StatusCode::kFailedPrecondition, "sale '", sale, "' cannot have ",
                           update.sale.available, " units available");
    }
    book->sale = update.sale;
    for (const Change& change : update.changes) book->write(change);
    return absl::OkStatus();
  }

  absl::StatusOr<SaleView> read(std::string_view sale, Buyers buyers) override {
    const std::lock_guard lock(mutex_);
    const Book* book = find(sale);
    if (!book) return no_such_sale(sale);
    return book->view(buyers);
  }

  absl::StatusOr<std::vector<Order>> due(std::string_view sale, WallTime now,
                                         std::size_t limit) override {
    const std::lock_guard lock(mutex_);
    std::vector<Order> orders;
    if (const Book* book = find(sale)) {
      for (const auto& [deadline, index] : book->deadlines) {
        if (deadline > now || orders.size() == limit) break;
        orders.push_back(book->feed[index].order);
      }
    }
    return orders;
  }

  absl::StatusOr<std::vector<Change>> changes(std::string_view sale, std::uint64_t after,
                                              std::size_t limit) override {
    const std::lock_guard lock(mutex_);
    std::vector<Change> page;
    if (const Book* book = find(sale)) {
      for (std::size_t i = after; i < book->feed.size() && page.size() < limit; ++i) {
        page.push_back(book->feed[i]);
      }
    }
    return page;
  }

  absl::StatusOr<Tally> tally(std::string_view sale) override {
    const std::lock_guard lock(mutex_);
    const Book* book = find(sale);
    if (!book) return no_such_sale(sale);
    Tally tally{.sale = book->sale};
    for (const auto& [buyer, indexes] : book->latest) {
      for (const std::size_t index : indexes) {
        const Order& order = book->feed[index].order;
        if (order.state == OrderState::placed) tally.placed += order.quantity;
        if (order.state == OrderState::paid) tally.paid += order.quantity;
      }
    }
    return tally;
  }

  absl::Status erase(std::string_view sale) override {
    const std::lock_guard lock(mutex_);
    books_.erase(std::string(sale));
    return absl::OkStatus();
  }

 private:
  // An order is its latest entry in the feed, so the other members only hold indexes into that.
  struct Book {
    SaleRecord sale{};
    std::deque<Change> feed{};
    std::unordered_map<std::string, std::vector<std::size_t>> latest{};  // By buyer.
    std::set<std::pair<WallTime, std::size_t>> deadlines{};

    SaleView view(Buyers buyers) const {
      SaleView view{.sale = sale};
      for (const std::string_view buyer : buyers) {
        const auto found = latest.find(std::string(buyer));
        if (found == latest.end()) continue;
        for (const std::size_t index : found->second) view.orders.push_back(feed[index].order);
      }
      return view;
    }

    void write(const Change& change) {
      const Order& order = change.order;
      std::vector<std::size_t>& indexes = latest[order.buyer];
      std::erase_if(indexes, [&](std::size_t index) {
        const Order& old = feed[index].order;
        if (old.key == order.key && old.deadline) deadlines.erase({*old.deadline, index});
        return old.key == order.key;
      });
      indexes.push_back(feed.size());
      if (order.deadline) deadlines.emplace(*order.deadline, feed.size());
      feed.push_back(change);
    }
  };

  Book* find(std::string_view sale) {
    const auto found = books_.find(sale);
    return found == books_.end() ? nullptr : &found->second;
  }

  std::mutex mutex_;
  std::map<std::string, Book, std::less<>> books_;
};

}  // namespace seckill
