#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/core/detail/enum_name.hpp"
#include "seckill/order/purchase.hpp"
#include "seckill/reconcile/stock_source.hpp"

namespace seckill {

// How a purchase through a StockGate ended. A backend returns only the first four.
enum class Bought : std::uint8_t {
  stored,     // The order is committed.
  duplicate,  // An order with this buyer and key was committed earlier.
  sold_out,   // Fewer units are on sale than were asked for.
  rejected,   // The backend refused this order, for example because it breaks a constraint.
  throttled,  // A limiter refused the purchase.
  busy,       // Nothing was taken, because the backend is down or behind. Try again later.
  in_doubt,   // The order may have been committed, or may be soon. Repeat the purchase to find out.
  invalid,    // The gate can never accept this purchase. StockGate::defect says why.
};

inline constexpr std::size_t bought_count = static_cast<std::size_t>(Bought::invalid) + 1;

constexpr std::string_view to_string(Bought answer) noexcept {
  return detail::enum_name(answer, {"stored", "duplicate", "sold_out", "rejected", "throttled",
                                    "busy", "in_doubt", "invalid"});
}

// A shop's own stock and orders, as a StockGate uses them. The SQL adapters each have a ready
// backend, and check_stock_backend tests one that you write.
//
// Threads: gates that share a backend, or that run in other processes, call it at the same time.
class StockBackend : public StockSource {
 public:
  // Stores a batch of purchases, and returns after the commit with one answer for each, in order.
  // Each purchase has exactly one line, which holds the gate's item and the purchase's quantity.
  // Its answer is the first of these that applies:
  //
  //   duplicate  An order for this item, buyer and key exists, even if no stock is left.
  //   sold_out   Fewer units are left than the purchase asks for.
  //   rejected   The shop refuses this order. The others in the batch are not affected.
  //   stored     The order was written and its units were deducted, in the same transaction.
  //
  // An error or an exception means that each purchase may or may not have been stored. The gate
  // cannot interrupt this call, so give your client library a timeout.
  [[nodiscard]] virtual absl::StatusOr<std::vector<Bought>> store(
      std::span<const Purchase> purchases) = 0;
};

}  // namespace seckill
