#pragma once

// The checks behind check_stock_backend.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "seckill/core/detail/catching.hpp"
#include "seckill/gate/stock_backend.hpp"
#include "seckill/testing/detail/checks.hpp"

namespace seckill::detail::conformance {

// The checks run in the order in which they are declared, and share the item's stock.
class BackendChecks {
 public:
  BackendChecks(StockBackend& backend, std::string_view item, std::int64_t first_buyer)
      : backend_(backend), item_(item), first_buyer_(first_buyer) {}

  absl::Status has_units(std::int64_t expected) {
    const auto count = units();
    SECKILL_TRY(count);
    return expect(*count == expected, "available() returned ", *count, " in place of ", expected);
  }

  absl::Status stores_and_deducts() { return answers({{0, 1, stored}, {1, 2, stored}}); }

  absl::Status finds_repeats() {
    return answers({{1, 2, duplicate}, {2, 1, stored}, {0, 1, duplicate}, {2, 1, duplicate}});
  }

  absl::Status answers_each_by_itself() {
    return answers({{3, 1, stored}, {4, 101, sold_out}, {5, 1, stored}, {4, 1, stored}});
  }

  absl::Status stores_racing_repeats_once() {
    const auto before = units();
    SECKILL_TRY(before);
    const auto sold = sold_in_race(20, 0);
    SECKILL_TRY(sold);
    SECKILL_TRY(expect(*sold == 20, "four threads sent the same 20 purchases, and ", *sold,
                       " were stored"));
    return has_units(*before - 20);
  }

  absl::Status never_oversells() {
    const auto before = units();
    SECKILL_TRY(before);
    const auto sold = sold_in_race(40, 40);
    SECKILL_TRY(sold);
    SECKILL_TRY(expect(*sold == *before, *sold, " purchases were stored for ", *before, " units"));
    return has_units(0);
  }

  absl::Status finds_repeats_when_sold_out() {
    return answers({{6, 1, sold_out}, {0, 1, duplicate}, {6, 1, sold_out}});
  }

 private:
  using enum Bought;

  struct Step {
    std::int64_t buyer = 0;
    std::int64_t quantity = 1;
    Bought expected = stored;
  };

  absl::StatusOr<std::int64_t> units() {
    return catching("available()", [&] { return backend_.available(item_); });
  }

  absl::StatusOr<std::vector<Bought>> store(std::span<const Step> steps) {
    std::vector<std::string> buyers(steps.size());
    std::vector<Line> lines(steps.size());
    std::vector<Purchase> purchases(steps.size());
    for (std::size_t i = 0; i < steps.size(); ++i) {
      buyers[i] = std::to_string(first_buyer_ + steps[i].buyer);
      lines[i] = {item_, steps[i].quantity};
      purchases[i] = {.buyer = buyers[i], .quantity = steps[i].quantity, .lines = {&lines[i], 1}};
    }
    auto given = catching("store()", [&] { return backend_.store(purchases); });
    SECKILL_TRY(given);
    SECKILL_TRY(expect(given->size() == steps.size(), "store() returned ", given->size(),
                       " answers for ", steps.size(), " purchases"));
    return given;
  }

  // Stores one batch, and compares its answers and the units deducted with what is expected.
  absl::Status answers(std::initializer_list<Step> steps) {
    auto left = units();
    SECKILL_TRY(left);
    const auto given = store(steps);
    SECKILL_TRY(given);
    for (std::size_t i = 0; const Step& step : steps) {
      const Bought answer = (*given)[i++];
      SECKILL_TRY(expect(answer == step.expected, "purchase ", i, " of the batch is ",
                         to_string(answer), " in place of ", to_string(step.expected)));
      if (answer == stored) *left -= step.quantity;
    }
    return has_units(*left);
  }

  // Four threads each send `each` purchases, two at a time. One thread's buyers start `stride`
  // after those of the thread before. Returns how many purchases were stored.
  absl::StatusOr<std::int64_t> sold_in_race(std::int64_t each, std::int64_t stride) {
    std::atomic<std::int64_t> sold = 0;
    const auto send = [&](std::size_t thread) {
      const std::int64_t first = each + static_cast<std::int64_t>(thread) * stride;
      for (std::int64_t buyer = first; buyer < first + each; buyer += 2) {
        const auto given = store(std::array{Step{buyer}, Step{buyer + 1}});
        SECKILL_TRY(given);
        sold += std::ranges::count(*given, stored);
      }
      return absl::OkStatus();
    };
    for (const absl::Status& status : on_threads(4, send)) SECKILL_TRY(status);
    return sold.load();
  }

  StockBackend& backend_;
  std::string_view item_;
  std::int64_t first_buyer_;
};

}  // namespace seckill::detail::conformance
