#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "seckill/core/detail/shared_by.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/core/workers.hpp"
#include "seckill/gate/detail/gate.hpp"
#include "seckill/gate/stock_gate.hpp"

namespace seckill {

SECKILL_INLINE absl::StatusOr<std::unique_ptr<StockGate>> StockGate::open(
    std::shared_ptr<StockBackend> backend, StockGateOptions options) {
  if (!backend) return detail::error(absl::StatusCode::kInvalidArgument, "a gate needs a backend");
  SECKILL_TRY(options.validate());
  using Opened = absl::StatusOr<std::unique_ptr<StockGate>>;
  return detail::within_resources("cannot open the gate", [&]() -> Opened {
    if (!options.workers) {
      options.workers =
          detail::shared_by<Workers>(backend.get(), [] { return std::make_shared<Workers>(4); });
    }
    SECKILL_TRY(options.workers->status());
    // Timeouts need a thread that never calls the backend, since the workers may all hang there.
    auto timer = detail::shared_by<Workers>(options.workers.get(), [&] {
      return std::make_shared<Workers>(options.workers->threads() > 0 ? 1 : 0);
    });
    SECKILL_TRY(timer->status());
    auto gate = std::make_unique<detail::gate::Gate>(backend, std::move(options), std::move(timer));
    SECKILL_TRY(gate->start());
    return std::unique_ptr<StockGate>(new StockGate(std::move(gate)));
  });
}

SECKILL_INLINE StockGate::StockGate(std::unique_ptr<detail::gate::Gate> gate)
    : gate_(std::move(gate)) {}

SECKILL_INLINE StockGate::~StockGate() {
  // A forked child has none of the threads that the gate would wait for.
  if (gate_->in_child()) std::ignore = gate_.release();
}

SECKILL_INLINE Bought StockGate::buy(const Purchase& purchase) {
  const std::optional<Bought> answer = gate_->answer_from_memory(purchase);
  return answer ? *answer : gate_->submit_and_wait(purchase);
}

SECKILL_INLINE std::optional<Bought> StockGate::answer_from_memory(const Purchase& purchase) {
  return gate_->answer_from_memory(purchase);
}

SECKILL_INLINE void StockGate::submit(const Purchase& purchase,
                                      absl::AnyInvocable<void(Bought) &&> done) {
  gate_->submit(purchase, std::move(done));
}

SECKILL_INLINE std::string_view StockGate::defect(const Purchase& purchase) const noexcept {
  return gate_->defect(purchase);
}

SECKILL_INLINE std::int64_t StockGate::available() const noexcept { return gate_->available(); }

SECKILL_INLINE absl::StatusOr<Drift> StockGate::reconcile() { return gate_->reconcile(); }

SECKILL_INLINE StockGateStats StockGate::stats() const { return gate_->stats(); }

SECKILL_INLINE absl::Status StockGate::shutdown(Duration timeout) {
  return gate_->shutdown(timeout);
}

}  // namespace seckill
