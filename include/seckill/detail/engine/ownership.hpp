#pragma once

#include <atomic>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <utility>

#include "seckill/detail/base/status.hpp"
#include "seckill/reconcile/reconciler.hpp"

namespace seckill::detail {

// This instance's right to sell.
//
// Opening starts a new epoch in the sale's row, which tells every older owner to stop. Replicas
// that share their reservations share an epoch too: theirs are even, and a sole owner's are odd.
// Threads: any thread may call any method.
class Ownership {
 public:
  Ownership(OrderStore& store, Reservations& reservations, std::string sale)
      : store_(store), reservations_(reservations), sale_(std::move(sale)) {}

  // Blocks.
  absl::Status take() {
    // Random, so that a store restored from a backup does not hand out the same epoch twice.
    std::random_device entropy;
    const std::uint64_t step =
        2 * std::uniform_int_distribution<std::uint64_t>(1, 1U << 30U)(entropy);
    const bool shared = reservations_.shared();
    Update update;
    SECKILL_TRY(store_.transact(sale_, {}, [&](SaleView view) -> const Update& {
      update.sale = std::move(view.sale);
      std::uint64_t& epoch = update.sale.epoch;
      if (!shared || epoch % 2 == 1) epoch += step - epoch % 2 + (shared ? 0 : 1);
      return update;
    }));
    epoch_.store(update.sale.epoch);
    return absl::OkStatus();
  }

  [[nodiscard]] bool holds(const SaleRecord& sale) const noexcept {
    return reservations_.shared() ? sale.epoch % 2 == 0 : sale.epoch == epoch_.load();
  }

  // Stops selling. After this, a new owner is no news.
  void give_up(std::string_view reason) {
    given_up_.store(true);
    reservations_.close(reason);
  }

  // Stops selling if it must, and says so the first time.
  absl::Status check(const absl::StatusOr<Reconciler::Progress>& progress) {
    if (given_up_.load()) return absl::OkStatus();
    if (const std::string_view reason = objection(progress); !reason.empty()) {
      give_up(reason);
      return error(absl::StatusCode::kAborted, "sale '", sale_, "' has stopped selling: ", reason);
    }
    // The store went back to before we opened. If this fails, the next check tries again.
    if (progress.ok() && !holds(progress->sale)) take().IgnoreError();
    return absl::OkStatus();
  }

  // Deletes the sale, unless it has passed to another owner or its id to another sale. Blocks.
  absl::Status erase() {
    const auto view = store_.read(sale_, {});
    if (!absl::IsNotFound(view.status())) {
      SECKILL_TRY(view);
      if (!holds(view->sale) || view->sale.uid != reservations_.last_snapshot().uid) {
        return error(absl::StatusCode::kFailedPrecondition, "sale '", sale_,
                     "' now belongs to another instance");
      }
      SECKILL_TRY(store_.erase(sale_));
    }
    SECKILL_TRY(reservations_.erase());
    erased_.store(true);
    return absl::OkStatus();
  }

  [[nodiscard]] bool erased() const noexcept { return erased_.load(); }

 private:
  std::string_view objection(const absl::StatusOr<Reconciler::Progress>& progress) const {
    if (absl::IsNotFound(progress.status())) return "the store no longer has this sale";
    if (!progress.ok()) return {};
    if (!holds(progress->sale) && progress->sale.epoch > epoch_.load()) {
      return "another instance has opened this sale; replicas must share it through Redis";
    }
    // Each buyer would be queued, fail, and free the same unit for the next.
    if (progress->surplus() > 0) return "the sale's row has less stock than its orders leave";
    return {};
  }

  OrderStore& store_;
  Reservations& reservations_;
  const std::string sale_;
  std::atomic<std::uint64_t> epoch_{0};
  std::atomic<bool> given_up_{false};
  std::atomic<bool> erased_{false};
};

}  // namespace seckill::detail
