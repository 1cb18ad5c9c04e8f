#pragma once

// A store with a clock, a hook that objects, calls that fail one by one, and gaps in which others
// act.

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "seckill/store/forwarding_store.hpp"
#include "simulation/story.hpp"

namespace seckill::test {

class UnrulyStore final : public ForwardingStore {
 public:
  // The hook refuses to let this buyer's orders enter this state. `none` is for ledger entries.
  struct Objection {
    std::string buyer{};
    OrderState state = OrderState::none;
    bool deferred = false;
  };

  struct Hooks {
    std::function<absl::Status()> meanwhile;  // An error fails the call.
    std::function<void(const Update&)> writing;
    std::function<absl::Status(const absl::Status&)> written;  // Gives what the caller hears.
  };

  UnrulyStore(std::shared_ptr<OrderStore> inner, Clock clock, Hooks hooks)
      : ForwardingStore(std::move(inner)), clock_(clock), hooks_(std::move(hooks)) {}

  absl::Status transact(std::string_view sale, Decide decide) override {
    SECKILL_TRY(hooks_.meanwhile());
    locked = true;
    const absl::Status status = inner().transact(
        sale, [&](const Transaction& transaction) { return with_hook(transaction, decide); });
    locked = false;
    return hooks_.written(status);
  }

  absl::StatusOr<SaleView> read(std::string_view sale, const Query& query) override {
    return slowly([&] { return inner().read(sale, query); });
  }

  absl::StatusOr<std::vector<Change>> changes(std::string_view sale, std::uint64_t after,
                                              std::size_t limit) override {
    return slowly([&] { return inner().changes(sale, after, limit); });
  }

  absl::StatusOr<std::vector<SaleStamp>> sales(const SaleQuery& query) override {
    auto stamps = inner().sales(query);
    SECKILL_TRY(stamps);
    for (SaleStamp& stamp : *stamps) stamp.now = clock_.wall();
    return stamps;
  }

  std::vector<Objection> objections;
  bool locked = false;
  SaleRecord row_before;  // Of the transaction that is being written.

 private:
  template <class Read>
  std::invoke_result_t<Read> slowly(const Read& read) const {
    SECKILL_TRY(hooks_.meanwhile());
    auto result = read();
    SECKILL_TRY(hooks_.meanwhile());
    return result;
  }

  absl::StatusOr<const Update*> with_hook(const Transaction& transaction, Decide decide) {
    const auto load = [&](const Query& query) -> absl::StatusOr<Rows> {
      SECKILL_TRY(hooks_.meanwhile());
      return transaction.load(query);
    };
    for (std::vector<Veto> vetoes;;) {
      auto update = decide({transaction.sale, load, vetoes, clock_.wall(), true});
      SECKILL_TRY(update);
      SECKILL_TRY(hooks_.meanwhile());
      if (std::ranges::any_of((*update)->changes,
                              [&](const Change& change) { return object(change, vetoes); })) {
        continue;
      }
      row_before = transaction.sale;
      hooks_.writing(**update);
      return update;
    }
  }

  // Whether it has added a veto.
  bool object(const Change& change, std::vector<Veto>& vetoes) const {
    const Order& order = change.order;
    if (change.kind == ChangeKind::hold_extended || change.kind == ChangeKind::payment_begun ||
        order.buyer.empty())
      return false;
    const auto objection = std::ranges::find_if(objections, [&](const Objection& one) {
      return one.buyer == order.buyer && one.state == order.state;
    });
    if (objection == objections.end()) return false;
    if (std::ranges::none_of(vetoes, [&](const Veto& veto) {
          return veto.concerns(order.ref(), order.state, change.kind);
        })) {
      reach(objection->deferred ? "deferred" : "rejected");
      vetoes.push_back({order.buyer, order.key, order.state, change.kind, objection->deferred,
                        objection->deferred ? absl::NotFoundError("the hook has no table")
                                            : absl::FailedPreconditionError("the hook says no")});
      return true;
    }
    promise(order.state == OrderState::failed && !objection->deferred,
            "a change waits for its hook");
    return false;
  }

  Clock clock_;
  Hooks hooks_;
};

}  // namespace seckill::test
