#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include <absl/functional/any_invocable.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/compilation.hpp"
#include "seckill/gate/gate_options.hpp"
#include "seckill/gate/gate_stats.hpp"
#include "seckill/gate/stock_backend.hpp"
#include "seckill/order/purchase.hpp"
#include "seckill/reconcile/stock_reconciler.hpp"

namespace seckill {

namespace detail::gate {
class Gate;
}

// A flash sale of one item, in front of a shop's own tables. Losers and repeats are answered from
// memory. Winners go to the backend in batches, and are answered after the commit.
//
//   buy → repeat? → sold out? → backlog full? → limiters → take units → queue → backend → answer
//
// detail/gate.hpp does the work. It keeps the waiting winners in detail/backlog.hpp, recognises
// repeats with detail/known_orders.hpp, and counts stock with a StockReconciler. stock_backend.hpp
// is the interface to the shop's tables.
//
// Any number of processes may each have a gate for the same item, and other code may sell it too.
// Each gate admits up to the backend's count, and the backend decides. A gate knows only the orders
// that passed through it, so `sold_out` does not say that the buyer has no order from elsewhere.
//
// Invariant: `stored` and `duplicate` are returned only for a committed order.
// Threads:   any thread may call any method. A forked child must open a gate of its own.
class StockGate {
 public:
  // Reads the backend's count, and starts selling it. Blocks. Returns InvalidArgument for a bad
  // option, or the backend's error.
  static absl::StatusOr<std::unique_ptr<StockGate>> open(std::shared_ptr<StockBackend> backend,
                                                         StockGateOptions options = {});

  // Shuts down, and waits for a call of the backend or of a limiter that is still running.
  ~StockGate();

  // Returns a refusal at once, and blocks a winner until the commit or the options' `timeout`. In
  // the callback of a gate or a sale, where that wait might never end, a winner gets `invalid`
  // instead.
  [[nodiscard]] Bought buy(const Purchase& purchase);

  // Never blocks. Calls `done(Bought)` once: before returning if the answer is known at once, and
  // otherwise on a background thread. `done` must be quick, and must not destroy the gate or retry
  // a refusal without a pause. An exception from it goes to the caller or to `on_error`, and harms
  // no other purchase. The purchase's text need not outlive this call.
  template <std::invocable<Bought> Done>
  void buy_async(const Purchase& purchase, Done done) {
    if (const std::optional<Bought> answer = answer_from_memory(purchase)) {
      std::move(done)(*answer);
    } else {
      submit(purchase, std::move(done));
    }
  }

  // Returns why this purchase is `invalid`, as static text, or an empty string if it is not.
  [[nodiscard]] std::string_view defect(const Purchase& purchase) const noexcept;

  // Returns the units on sale, as far as this gate knows. Does no I/O.
  [[nodiscard]] std::int64_t available() const noexcept;

  // Reads the backend's count now, as after a restock, and returns what was corrected, or the
  // backend's error. Blocks.
  absl::StatusOr<Drift> reconcile();

  // Returns the gate's counters, and whether its backend is up. Does no I/O.
  [[nodiscard]] StockGateStats stats() const;

  // Answers new purchases with `busy`, and blocks until every winner has been answered. If that
  // takes longer than `timeout`, answers them with `busy` or `in_doubt` and returns
  // DeadlineExceeded. Returns FailedPrecondition in a callback of a gate or a sale. May be called
  // again.
  absl::Status shutdown(Duration timeout);

 private:
  explicit StockGate(std::unique_ptr<detail::gate::Gate> gate);

  std::optional<Bought> answer_from_memory(const Purchase& purchase);
  void submit(const Purchase& purchase, absl::AnyInvocable<void(Bought) &&> done);

  std::unique_ptr<detail::gate::Gate> gate_;
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/gate/stock_gate.ipp"
#endif
