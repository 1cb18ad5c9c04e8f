#pragma once

// Runs the user's hook for the changes of one transaction.

#include <algorithm>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/detail/base/status.hpp"
#include "seckill/order/sale_record.hpp"
#include "seckill/store/sql_connection.hpp"
#include "seckill/store/sql_options.hpp"

namespace seckill::detail {

// The hook objects to this order. Any other error is about the database or the hook itself, and
// must not cost a winner their order.
inline bool is_rejection(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) || absl::IsInvalidArgument(status) ||
         absl::IsAlreadyExists(status) || absl::IsNotFound(status) || absl::IsOutOfRange(status);
}

// Restocks, and retakes that came to nothing, change no order.
inline bool concerns_hook(const Change& change) {
  return !change.is_restock() &&
         (change.previous != OrderState::expired || change.order.state != OrderState::expired);
}

// False at the first rejection, after which the transaction must be rolled back some way.
inline absl::StatusOr<bool> hook_accepts_all(const SqlHook& hook, SqlConnection& db,
                                             const Update& update) {
  for (const Change& change : update.changes) {
    if (!concerns_hook(change)) continue;
    const absl::Status status = hook(db, update.sale, change);
    if (is_rejection(status)) return false;
    SECKILL_TRY(status);
  }
  return true;
}

// Finds every rejection in one pass, at the price of a savepoint per change. False if it added to
// `vetoes`. A refusal cannot itself be refused, so rejecting one only undoes the hook's work.
inline absl::StatusOr<bool> hook_accepts_each(const SqlHook& hook, SqlConnection& db,
                                              const Update& update, std::vector<Veto>& vetoes) {
  const std::size_t before = vetoes.size();
  for (const Change& change : update.changes) {
    if (!concerns_hook(change)) continue;
    SECKILL_TRY(db.execute("SAVEPOINT seckill_change"));
    const absl::Status status = hook(db, update.sale, change);
    if (!is_rejection(status)) SECKILL_TRY(status);
    if (!status.ok()) SECKILL_TRY(db.execute("ROLLBACK TO SAVEPOINT seckill_change"));
    SECKILL_TRY(db.execute("RELEASE SAVEPOINT seckill_change"));

    const Order& order = change.order;
    const auto known = [&](const Veto& veto) { return veto.forbids(order, order.state); };
    if (status.ok() || order.state == OrderState::failed || std::ranges::any_of(vetoes, known))
      continue;
    vetoes.push_back(
        {order.buyer, order.key, order.state,
         error(absl::StatusCode::kFailedPrecondition, "the hook rejected '", to_string(order.state),
               "' for buyer '", order.buyer, "': ", std::string(status.message()))});
  }
  return vetoes.size() == before;
}

}  // namespace seckill::detail
