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

// Runs the user's hook for the changes of one transaction, and turns its failures into vetoes.
// It is also the connection that the hook sees, so it knows the database's troubles from the hook's
// own, whatever the hook makes of them.
class HookRunner final : private SqlConnection {
 public:
  HookRunner(const SqlHook& hook, Session& db) : hook_(hook), db_(db) {}

  [[nodiscard]] std::span<const Veto> vetoes() const noexcept { return vetoes_; }

  // Call it before anything is written.
  absl::Status begin() { return db_.execute("SAVEPOINT seckill_batch"); }

  // False if all since begin() is undone, and must be decided again. The first call hopes that
  // nothing fails. Later ones find every failure, at the price of a savepoint per change.
  absl::StatusOr<bool> accepts(const Update& update) {
    const auto accepted = std::exchange(hopeful_, false) ? accepts_all(update) : try_each(update);
    SECKILL_TRY(trouble_);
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
  using Key = std::tuple<std::string, std::string, OrderState, ChangeKind, std::string>;

  static Key key_of(const Change& change) {
    return {change.order.buyer, change.order.key, change.order.state, change.kind,
            std::string(change.request_key())};
  }

  static bool concerns_hook(const Change& change) {
    return change.kind == ChangeKind::order || change.kind == ChangeKind::units_returned ||
           change.kind == ChangeKind::payment || change.kind == ChangeKind::cart_changed;
  }

  // Any other error is about the hook itself, and must not cost a winner their order.
  static bool is_rejection(const absl::Status& status) {
    return absl::IsFailedPrecondition(status) || absl::IsInvalidArgument(status) ||
           absl::IsAlreadyExists(status) || absl::IsNotFound(status) || absl::IsOutOfRange(status);
  }

  absl::Status query(std::string_view sql, std::span<const SqlValue> params,
                     OnRow on_row) override {
    SECKILL_TRY(trouble_);
    SECKILL_TRY(rollback_);  // What follows would commit by itself.
    absl::Status status = db_.query(sql, params, on_row);
    const bool general = absl::IsUnavailable(status) || absl::IsAborted(status) ||
                         absl::IsResourceExhausted(status) || absl::IsDataLoss(status);
    if (general || !db_.usable()) trouble_ = status;
    if (!status.ok() && db_.rolled_back()) rollback_ = status;
    return status;
  }

  [[nodiscard]] std::int64_t changed_rows() const override { return db_.changed_rows(); }
  [[nodiscard]] bool usable() const override { return db_.usable(); }

  // No savepoint contains a rollback of the whole transaction. So the change that caused one is
  // vetoed at once, and if it stands nonetheless, the hook does not see it again.
  absl::Status offer(const SaleRecord& sale, const Change& change) {
    if (!ruinous_.empty() && ruinous_.contains(key_of(change))) return absl::OkStatus();
    absl::Status status = catching("the hook", [&] { return hook_(*this, sale, change); });
    if (rollback_.ok()) return status.ok() ? db_.check_deferred() : status;
    status.Update(rollback_);
    ruinous_.insert(key_of(change));
    veto(change, status);
    return status;
  }

  absl::StatusOr<bool> accepts_all(const Update& update) {
    for (const Change& change : update.changes) {
      if (concerns_hook(change) && !offer(update.sale, change).ok()) return false;
    }
    // On PostgreSQL this fails if the hook has hidden an error.
    return execute("RELEASE SAVEPOINT seckill_batch").ok();
  }

  // False if there is a new veto.
  absl::StatusOr<bool> try_each(const Update& update) {
    const std::size_t before = vetoes_.size();
    // An order's later changes follow from the one that was vetoed, so they will be decided anew.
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
  bool hopeful_ = true;
  absl::Status trouble_;   // An outage, a deadlock or a timeout. It fails the transaction.
  absl::Status rollback_;  // The error that ended the transaction, as RAISE(ROLLBACK) does.
  std::vector<Veto> vetoes_;
  absl::flat_hash_set<Key> vetoed_;
  absl::flat_hash_set<Key> ruinous_;
};

}  // namespace seckill::detail::sql
