#pragma once

// What every caller of a simulated sale needs: an order to name, an admin to go through, and a
// callback for the answer. Answers come during a later round, and go to the witness.

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "seckill/sale/sale.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "simulation/admins.hpp"
#include "simulation/witness.hpp"

namespace seckill::test {

class Caller {
 public:
  Caller(Dice& dice, Witness& witness, const ManualClock& clock)
      : dice_(dice), witness_(witness), clock_(clock) {}

  std::string any_buyer() { return std::to_string(dice_.pick(0, 5)); }

  std::optional<Admins> admins;
  // Cleared while answers may be about commits that a restore has just undone, or are from a
  // process that is dying.
  bool listening = true;
  int kills = 0;  // An admin's request outlives a process, and the orders in its memory do not.

 protected:
  friend class Provider;

  using Request = detail::SaleRequest;
  using Kind = Request::Kind;

  const Accounts& accounts() const { return witness_.accounts(); }
  WallTime now() const { return clock_.wall(); }
  bool by_admin() { return admins && dice_.one_in(4); }

  template <class Result = absl::Status>
  void ask(const Request& request, const auto& done) {
    admins->ask(request, [done](const detail::CallResult& result) {
      done(detail::from_call_result<Result>(result));
    });
  }

  Identity any_name() { return {any_buyer(), dice_.among(std::array{"", "k", "l"})}; }

  Identity likely_name(OrderState best = OrderState::expired) {
    const std::vector<Order>& joiners = witness_.fairness().asked;
    if (!joiners.empty() && dice_.one_in(4)) return identity_of(dice_.among(joiners));
    if (witness_.accepted().empty() || dice_.one_in(6)) return any_name();
    Identity name = identity_of(dice_.among(witness_.accepted()));
    for (int tries = dice_.pick<int>(0, 4); tries > 0 && accounts().order(name).state != best;
         --tries) {
      name = identity_of(dice_.among(witness_.accepted()));
    }
    return name;
  }

  const std::string& id_of(const Sale& sale, const Identity& name) {
    std::string& id = ids_[name];
    if (id.empty()) witness_.introduce(id = sale.order_id({name.first, name.second}), name);
    return id;
  }

  OrderRef ref(const Sale& sale, const Identity& name) {
    return dice_.one_in(2) ? OrderRef{name.first, name.second} : OrderRef{.id = id_of(sale, name)};
  }

  std::function<void(const absl::Status&)> answer(std::string call, Identity name,
                                                  std::function<void()> check) {
    tell("  call", call, name.first, name.second);
    return [=, this](const absl::Status& status) {
      tell("  answer", call, name.first, name.second, status);
      if (status.ok() && listening) check();
    };
  }

  template <class T>
  std::function<void(const absl::StatusOr<T>&)> answer(std::string call, Identity name,
                                                       std::function<void(T)> check) {
    return [this, check, told = answer(std::move(call), std::move(name), [] {})](
               const absl::StatusOr<T>& result) {
      told(result.status());
      if (result.ok() && listening) check(*result);
    };
  }

  Dice& dice_;
  Witness& witness_;

 private:
  const ManualClock& clock_;
  std::map<Identity, std::string> ids_;
};

}  // namespace seckill::test
