#pragma once

// What the conformance kits share.

#include <cstdint>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "seckill/core/detail/random.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/order/item.hpp"
#include "seckill/order/sale_record.hpp"

namespace seckill::detail::conformance {

// A time that neither a double nor a clock coarser than nanoseconds can hold exactly.
inline constexpr WallTime start{Duration(1'800'000'000'123'456'789)};

absl::Status expect(bool holds, const auto&... rule) {
  return holds ? absl::OkStatus() : absl::InternalError(concat(rule...));
}

inline void note(std::vector<std::string>& failures, std::string_view check,
                 const absl::Status& status) {
  if (!status.ok()) failures.push_back(concat(check, ": ", std::string(status.message())));
}

// Calls `work` with each of `shares` on a thread of its own, and waits for all.
void race(auto& shares, const auto& work) {
  std::vector<std::thread> threads;
  threads.reserve(shares.size());
  for (auto& share : shares) threads.emplace_back([&work, &share] { work(share); });
  for (std::thread& thread : threads) thread.join();
}

inline std::string unused_id() { return concat("seckill-check-", random_id()); }

inline Order placed(std::string buyer, std::string key = "", std::vector<OrderLine> lines = {}) {
  std::int64_t quantity = lines.empty() ? 2 : 0;
  for (const OrderLine& line : lines) quantity += line.quantity;
  return {.buyer = std::move(buyer),
          .key = std::move(key),
          .quantity = quantity,
          .state = OrderState::placed,
          .lines = std::move(lines)};
}

// Names that a collation, a C string, spliced SQL or a list in text would confuse.
inline std::vector<std::string> look_alikes() {
  using namespace std::string_literals;
  return {"a",    "A",     "a ",     "a\0"s,     "a\0b"s,  "\xff",
          "\xfe", "\\x61", "a';--?", "\xc3\xa1", "%61:1,a"};
}

inline ItemRecord item_of(std::string id, std::uint64_t number, std::int64_t stock,
                          std::string pool = "", std::int64_t cap = no_cap) {
  return {std::move(id), number, false, std::move(pool), cap, stock, stock, stock};
}

inline ItemRecord pool_of(std::string id, std::uint64_t number, std::int64_t stock) {
  return {std::move(id), number, true, "", no_cap, stock, stock, stock};
}

}  // namespace seckill::detail::conformance
