#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include "seckill/order/detail/admit.hpp"
#include "seckill/sale/stats.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail {

// Reports the state of the background work to the user, through on_error and Stats.
//
// Threads: any thread may call post() and stats(). Only the engine's rounds call the other methods.
class Reporter {
 public:
  explicit Reporter(std::function<void(const absl::Status&)> on_error)
      : on_error_(std::move(on_error)) {}

  // Keeps an error for the next round to report. Returns false, and drops the error, if it repeats
  // the previous one or too many are waiting. Never blocks.
  bool post(const absl::Status& trouble) {
    constexpr std::size_t most = 1000;
    const std::lock_guard lock(mutex_);
    if (posted_.size() >= most || (!posted_.empty() && posted_.back() == trouble)) return false;
    posted_.push_back(trouble);
    return true;
  }

  [[nodiscard]] Stats stats() const {
    const std::lock_guard lock(mutex_);
    Stats stats = stats_;
    for (const absl::Status* cause : {&halted_, &stopped_}) stats.last_error.Update(*cause);
    return stats;
  }

  // Reports that this instance has stopped selling for good, unless `why` is OK.
  void stopped(const absl::Status& why) {
    if (why.ok()) return;
    set(stopped_, why);
    report(why);
  }

  void observe(const SaleRecord& sale) {
    {
      const std::lock_guard lock(mutex_);
      stats_.orders = sale.orders;
      stats_.refunds_due = sale.refunds_due;
    }
    if (!sale.settings.halted) {
      set(halted_, absl::OkStatus());
    } else if (std::exchange(rollbacks_, sale.settings.rollbacks) != sale.settings.rollbacks) {
      set(halted_, error(absl::StatusCode::kDataLoss, "sale '", sale.id,
                         "' has stopped selling: ", store_went_back));
      report(halted_);
    }
  }

  void note_round(const absl::Status& round, const absl::StatusOr<Update>& written, Duration took,
                  std::size_t changes_waiting) {
    std::unique_lock lock(mutex_);
    std::vector<absl::Status> errors = std::exchange(posted_, {});
    if (written.ok() && !written->changes.empty()) {
      ++stats_.store_writes;
      stats_.commit_latency.add(took);
    }
    stats_.store_errors += round.ok() ? 0U : 1U;
    stats_.last_error = round;
    for (const absl::Status& trouble : errors) stats_.last_error.Update(trouble);
    if (written.ok()) {
      for (const Veto& veto : written->vetoes) {
        errors.push_back(veto.reason);
        last_veto_ = veto.reason;
        if (veto.deferred) stats_.last_error.Update(veto.reason);
      }
    }
    // A delayed change is not retried in every round, but its error stays on show until it is
    // stored.
    stats_.changes_waiting = changes_waiting;
    if (changes_waiting == 0) last_veto_ = absl::OkStatus();
    stats_.last_error.Update(last_veto_);
    lock.unlock();
    if (!absl::IsNotFound(round)) report(round);  // NotFound is reported only once, by stopped().
    for (const absl::Status& trouble : errors) report(trouble);
  }

 private:
  void set(absl::Status& field, const absl::Status& value) {
    const std::lock_guard lock(mutex_);
    field = value;
  }

  void report(const absl::Status& status) const {
    if (on_error_ && !status.ok()) on_error_(status);
  }

  const std::function<void(const absl::Status&)> on_error_;
  std::uint64_t rollbacks_ = 0;

  mutable std::mutex mutex_;
  std::vector<absl::Status> posted_;
  Stats stats_;
  absl::Status stopped_;
  absl::Status halted_;
  absl::Status last_veto_;
};

}  // namespace seckill::detail
