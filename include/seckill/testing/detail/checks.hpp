#pragma once

// What the conformance kits share. Each kit has a public NAME_conformance.hpp, which lists its
// checks. The checks are in detail/NAME_checks.hpp, and most of them drive the object under test
// through the class in detail/NAME_probe.hpp.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "seckill/core/detail/random.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/order/item.hpp"
#include "seckill/order/order.hpp"

namespace seckill::detail::conformance {

// A time that neither a double nor a clock coarser than nanoseconds can hold exactly.
inline constexpr WallTime start{Duration(1'800'000'000'123'456'789)};

// Returns OK if the condition holds, and otherwise an error whose message is the broken rule.
absl::Status expect(bool holds, const auto&... rule) {
  return holds ? absl::OkStatus() : absl::InternalError(concat(rule...));
}

// Adds a line with the check's name to `failures`, unless `status` is OK.
inline void note(std::vector<std::string>& failures, std::string_view check,
                 const absl::Status& status) {
  if (!status.ok()) failures.push_back(concat(check, ": ", std::string(status.message())));
}

// Calls work(0) to work(count - 1), each on a thread of its own, and returns their statuses.
std::vector<absl::Status> on_threads(std::size_t count, const auto& work) {
  std::vector<absl::Status> results(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (std::size_t i = 0; i < count; ++i) threads.emplace_back([&, i] { results[i] = work(i); });
  for (std::thread& thread : threads) thread.join();
  return results;
}

inline std::string unused_id() { return concat("seckill-check-", random_id()); }

// Returns a placed order of these lines, or of two units if there are no lines.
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
