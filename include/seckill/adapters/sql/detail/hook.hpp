#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <absl/status/statusor.h>

#include "seckill/adapters/sql/detail/session.hpp"
#include "seckill/adapters/sql/sql_connection.hpp"
#include "seckill/adapters/sql/sql_options.hpp"
#include "seckill/core/detail/catching.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail::sql {

// Runs the user's hook for the changes of one transaction, and turns each of its failures into a
// Veto, which the sale's rules then respect. This class is also the connection that the hook is
// given. So it sees for itself when the database fails, even if the hook hides that error.
class HookRunner final : private SqlConnection {
 public:
  HookRunner(const SqlHook& hook, Session& db) : hook_(hook), db_(db) {}

  [[nodiscard]] std::span<const Veto> vetoes() const noexcept { return vetoes_; }

  // Sets the savepoint to which accepts() rolls back. Call it before anything is written.
  absl::Status begin() { return db_.execute("SAVEPOINT seckill_batch"); }

  // Runs the hook for the update's changes, and returns true if the update may commit. If it
  // returns false, all writes since begin() have been undone, and the caller must decide again.
  //
  // The first call assumes that nothing fails, and stops at the first failure. Later calls find
  // every failure, which costs a savepoint for each change.
  absl::StatusOr<bool> accepts(const Update& update) {
    const auto accepted = std::exchange(first_try_, false) ? accepts_all(update) : try_each(update);
    SECKILL_TRY(outage_);
    if (!std::exchange(rollback_, absl::OkStatus()).ok()) {
      SECKILL_TRY(db_.begin(Access::write));
      SECKILL_TRY(begin());
      return false;
    }
    SECKILL_TRY(accepted);
    if (!*accepted) SECKILL_TRY(db_.execute("ROLLBACK TO SAVEPOINT seckill_batch"));
    return *accepted;
  }

 private:
  // Identifies a change across the attempts at one transaction.
  using Key = std::tuple<std::string, std::string, OrderState, ChangeKind, std::string>;

  static Key key_of(const Change& change) {
    return {change.order.buyer, change.order.key, change.order.state, change.kind,
            std::string(change.request_key())};
  }

  static bool concerns_hook(const Change& change) {
    return change.kind == ChangeKind::order || change.kind == ChangeKind::units_returned ||
           change.kind == ChangeKind::payment || change.kind == ChangeKind::cart_changed;
  }

  // Returns whether the hook refuses the change itself. Any other error means that the hook is
  // broken, which must not cost a buyer their order.
  static bool is_rejection(const absl::Status& status) {
    return absl::IsFailedPrecondition(status) || absl::IsInvalidArgument(status) ||
           absl::IsAlreadyExists(status) || absl::IsNotFound(status) || absl::IsOutOfRange(status);
  }

  absl::Status query(std::string_view sql, std::span<const SqlValue> params,
                     OnRow on_row) override {
    SECKILL_TRY(outage_);
    SECKILL_TRY(rollback_);  // With the transaction gone, a statement would commit by itself.
    absl::Status status = db_.query(sql, params, on_row);
    const bool is_outage = absl::IsUnavailable(status) || absl::IsAborted(status) ||
                           absl::IsResourceExhausted(status) || absl::IsDataLoss(status);
    if (is_outage || !db_.usable()) outage_ = status;
    if (!status.ok() && db_.rolled_back()) rollback_ = status;
    return status;
  }

  [[nodiscard]] std::int64_t changed_rows() const override { return db_.changed_rows(); }
  [[nodiscard]] bool usable() const override { return db_.usable(); }

  // Calls the hook for one change. If the hook rolls back the whole transaction, no savepoint can
  // undo that. So the change is vetoed at once, and if the rules keep it, it skips the hook next
  // time.
  absl::Status offer(const SaleRecord& sale, const Change& change) {
    if (!ended_transaction_.empty() && ended_transaction_.contains(key_of(change)))
      return absl::OkStatus();
    absl::Status status = catching("the hook", [&] { return hook_(*this, sale, change); });
    if (rollback_.ok()) return status.ok() ? db_.check_deferred() : status;
    status.Update(rollback_);
    ended_transaction_.insert(key_of(change));
    veto(change, status);
    return status;
  }

  // Calls the hook for each change without savepoints. Returns false at the first failure.
  absl::StatusOr<bool> accepts_all(const Update& update) {
    for (const Change& change : update.changes) {
      if (concerns_hook(change) && !offer(update.sale, change).ok()) return false;
    }
    // On PostgreSQL this fails if the hook has hidden an error.
    return execute("RELEASE SAVEPOINT seckill_batch").ok();
  }

  // Calls the hook for each change under a savepoint of its own. Returns false if it adds a veto.
  absl::StatusOr<bool> try_each(const Update& update) {
    const std::size_t before = vetoes_.size();
    // The orders that have had a change vetoed. Their later changes depended on it, and are
    // skipped.
    absl::flat_hash_set<std::pair<std::string_view, std::string_view>> stopped;
    for (const Change& change : update.changes) {
      const std::pair<std::string_view, std::string_view> order{change.order.buyer,
                                                                change.order.key};
      if (!concerns_hook(change) || stopped.contains(order)) continue;
      SECKILL_TRY(execute("SAVEPOINT seckill_change"));
      absl::Status status = offer(update.sale, change);
      if (status.ok()) status = execute("RELEASE SAVEPOINT seckill_change");
      if (status.ok()) continue;
      SECKILL_TRY(execute("ROLLBACK TO SAVEPOINT seckill_change"));
      SECKILL_TRY(execute("RELEASE SAVEPOINT seckill_change"));
      if (!vetoed_.contains(key_of(change))) stopped.insert(order);
      veto(change, status);
    }
    return vetoes_.size() == before;
  }

  void veto(const Change& change, const absl::Status& cause) {
    const Order& order = change.order;
    if (!vetoed_.insert(key_of(change)).second) return;
    const bool rejected = is_rejection(cause);
    const std::string_view what =
        change.kind == ChangeKind::order ? to_string(order.state) : to_string(change.kind);
    vetoes_.push_back(
        {order.buyer, order.key, order.state, change.kind, !rejected,
         error(rejected ? absl::StatusCode::kFailedPrecondition : absl::StatusCode::kUnavailable,
               rejected ? "the hook rejected '" : "the hook failed on '", what, "' for buyer '",
               order.buyer, "': ", std::string(cause.message())),
         std::string(change.request_key())});
  }

  const SqlHook& hook_;
  Session& db_;
  bool first_try_ = true;
  absl::Status outage_;    // An outage, a deadlock or a timeout. It fails the transaction.
  absl::Status rollback_;  // The error that ended the transaction, as RAISE(ROLLBACK) does.
  std::vector<Veto> vetoes_;
  absl::flat_hash_set<Key> vetoed_;             // The changes that have an entry in vetoes_.
  absl::flat_hash_set<Key> ended_transaction_;  // The changes whose hook rolled everything back.
};

}  // namespace seckill::detail::sql
