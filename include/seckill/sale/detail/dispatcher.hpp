#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "seckill/broker/detail/relay.hpp"
#include "seckill/limit/detail/pacer.hpp"
#include "seckill/sale/detail/committer.hpp"
#include "seckill/sale/sale_options.hpp"

namespace seckill::detail {

// Takes accepted orders from the reservations' queue, and either adds them to a round's batch or
// sends them to the broker.
//
// Threads: one at a time.
class Dispatcher {
 public:
  Dispatcher(Outbox& reservations, const SaleRecord& sale, const SaleOptions& options)
      : reservations_(reservations),
        sale_(sale),
        clock_(options.clock),
        pacer_(options.max_write_rate, large_batch, 1, options.clock) {
    if (options.broker) relay_.emplace(options.broker, options.resend_after, options.clock);
  }

  // Fills `batch.pending`, or sends the orders to the broker. Returns how long the next orders must
  // wait because of max_write_rate. Blocks.
  absl::StatusOr<Duration> fill(Batch& batch) {
    // A large batch costs less per order, but a payment has to wait for the batch that is under
    // way. So batches stay small for a second after each command.
    const Duration now = clock_.now();
    if (!batch.commands.empty()) small_until_ = now + std::chrono::seconds(1);
    const std::size_t wanted = now < small_until_ ? small_batch : large_batch;
    const std::size_t limit = std::min(pacer_.batch(), relay_ ? relayed_batch : wanted);
    auto pending = reservations_.pending(limit + delayed_.size());
    SECKILL_TRY(pending);
    if (relay_) {
      SECKILL_TRY(relay_->send(sale_, *std::move(pending)));
      return Duration::zero();
    }
    // An order that the hook has delayed slows its whole batch, so it is retried alongside other
    // orders only once a second.
    retrying_ = now >= retry_at_ || pending->size() <= delayed_.size();
    if (!retrying_)
      std::erase_if(*pending, [&](const Order& order) { return delayed_.contains(name(order)); });
    const Duration wait = pacer_.wait_for(std::min(pending->size(), limit));
    if (wait == Duration::zero()) batch.pending = *std::move(pending);
    return wait;
  }

  // Call after a commit, to remember which orders the hook has delayed.
  void note_delayed(const Batch& batch) {
    if (retrying_) {
      delayed_.clear();
      retry_at_ = batch.delayed.empty() ? Duration::min() : clock_.now() + std::chrono::seconds(1);
    }
    for (const Order* order : batch.delayed) delayed_.insert(name(*order));
  }

  [[nodiscard]] std::size_t delayed() const noexcept { return delayed_.size(); }

 private:
  static constexpr std::size_t relayed_batch = 4096;
  static constexpr std::size_t small_batch = 8192;
  static constexpr std::size_t large_batch = 32'768;

  static std::pair<std::string, std::string> name(const Order& order) {
    return {order.buyer, order.key};
  }

  Outbox& reservations_;
  const SaleRecord& sale_;
  const Clock clock_;
  Pacer pacer_;
  std::optional<Relay> relay_;
  std::set<std::pair<std::string, std::string>> delayed_;
  Duration retry_at_ = Duration::min();
  Duration small_until_ = Duration::min();
  bool retrying_ = false;
};

}  // namespace seckill::detail
