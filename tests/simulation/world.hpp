#pragma once

// Drives a Site step by step from a seed. A new call or event is one more row in act().

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "simulation/site.hpp"
#include "support/temp_dir.hpp"

namespace seckill::test {

class World : Site {
 public:
  World(std::uint64_t seed, const std::filesystem::path& folder) : Site(seed, folder) {}

  // Returns the digest of the feed. Any promise that broke is in `story`.
  std::uint64_t run() {
    for (int step = 0; step < 160 && story.broken.empty(); ++step) {
      advance(std::chrono::milliseconds(1));
      act(processes_.at(rivals_ ? dice_.pick<std::size_t>(0, 1) : 0));
      shop_.listening = true;
    }
    if (story.broken.empty()) heal();
    return row().digest;
  }

 private:
  void act(Process& process) {
    static const std::array<std::pair<int, std::function<void(Shop&, Sale&)>>, 11> calls{{
        {7, &Shop::change_order},
        {6, &Shop::begin_payment},
        {10, [](Shop& shop, Sale& sale) { shop.provider.pay(sale); }},
        {8, [](Shop& shop, Sale& sale) { shop.provider.deliver_notice(sale); }},
        {2, &Shop::cancel},
        {5, &Shop::refund},
        {2, [](Shop& shop, Sale& sale) { shop.provider.send_refunds(sale); }},
        {4, &Shop::change_stock},
        {1, &Shop::add_item},
        {3, &Shop::amend},
        {2, &Shop::accept_rollback},
    }};
    static constexpr std::array<std::pair<int, void (World::*)(Process&)>, 19> events{{
        {28, &World::buy},
        {10, &World::tend_admin},
        {8, &World::consume},
        {26, &World::step},
        {8, &World::pass_time},
        {9, &World::set_faults},
        {3, &World::object},
        {3, &World::redeliver},
        {3, &World::audit},
        {1, &World::pause},
        {3, &World::restart},
        {2, &World::roll_back_filter},
        {3, &World::back_up_or_restore},
        // Only in a crowded sale:
        {26, &World::join},
        {3, &World::change_list},
        {5, &World::watch},
        {6, &World::step},
        {4, &World::object},
        {8, &World::buy_while_waiting},
    }};
    tell("process", &process - processes_.data());
    if (!process.sale) {
      if (dice_.one_in(4)) open(process, dice_.one_in(2));
      tend_admin(process);
      return;
    }
    int die = dice_.pick<int>(0, crowded_ ? 208 : 156);
    if (const auto call = thrown(calls, die)) {
      call(shop_, *process.sale);
    } else {
      (this->*thrown(events, die))(process);
    }
  }

  // The row that `die` falls on. Or else null, and the rows' weights are taken from `die`.
  template <class Action, std::size_t Size>
  static Action thrown(const std::array<std::pair<int, Action>, Size>& rows, int& die) {
    for (const auto& [weight, action] : rows) {
      if (die < weight) return action;
      die -= weight;
    }
    return nullptr;
  }

  void restart(Process& process) {
    if (dice_.one_in(3) && process.sale->shutdown(Duration::zero()).ok()) {
      tell("  shut down");
      if (witness_.sole_filter()) witness_.expect_all_answered();
      process.seen = {};  // Its file is free, and learns no more.
      if (owner_ == &process) owner_ = nullptr;
      shop_.provider.deliver_notice(*process.sale);  // An admin may now act alone.
    }
    kill(process);
    if (!process.journal.empty() && dice_.one_in(5)) tear(process.journal);
    if (!dice_.one_in(4)) open(process, dice_.one_in(4));
  }

  // Damages a queued order, as a power cut might. That one, and no other, may be lost.
  void tear(const std::filesystem::path& path) {
    if (witness_.accepted().empty()) return;
    const Identity order = identity_of(witness_.accepted().back());
    const std::string bytes = read_file(path);
    const std::string mark = Shop::payload_of(order);
    std::fstream file(path, std::ios::binary | std::ios::in | std::ios::out);
    for (auto at = bytes.find(mark); at != std::string::npos; at = bytes.find(mark, at + 1)) {
      file.seekp(static_cast<std::streamoff>(at)).put('!');
      if (!witness_.queued(order)) continue;
      tell("  tear", mark);
      reach("torn");
      witness_.excuse_loss(order);
    }
  }

  bool level(const Process& process) const { return owns(process) && process.level_at == epoch_; }

  void buy(Process& process) { shop_.buy(*process.sale, level(process)); }
  void join(Process& process) { shop_.join(*process.sale, level(process)); }

  // A buyer on the list buys something else, and then the stock that they wait for arrives.
  void buy_while_waiting(Process& process) {
    step(process);
    const std::vector<const Order*> entries = accounts().waiting();
    if (entries.empty()) return;
    const Order entry = *dice_.among(entries);
    shop_.buy_what_is_left(entry.buyer, *process.sale, level(process));
    shop_.restock_for(entry, *process.sale);
    step(process);
  }

  void change_list(Process& process) {
    dice_.one_in(3) ? shop_.resize_list(*process.sale) : shop_.leave(*process.sale);
  }

  void watch(Process& process) {
    dice_.one_in(6) ? process.audience.end_oldest() : shop_.watch(*process.sale, process.audience);
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is a row in act().
  void pause(Process& process) {
    const absl::Status status = process.sale->pause();
    tell("  pause", status);
    process.level_at = 0;
  }

  void pass_time(Process& /*process*/) {
    advance(std::chrono::seconds(dice_.pick(-2, 12)));
    tell("  time", clock_.now() / std::chrono::seconds(1));
  }

  void tend_admin(Process& /*process*/) { shop_.admins->tend_one(); }

  void set_faults(Process& /*process*/) {
    const std::int64_t die = dice_.pick(-8, 6);
    faulty_->set(fault_ = static_cast<StoreFault>(die < 1 || die > 4 ? 0 : die));
    hiccups_ = die > 4;
    if (broker_) broker_->down = dice_.one_in(3);
    witness_.pins_may_fail = hiccups_ && shared();
    tell("  fault", die);
  }

  void object(Process& /*process*/) {
    using enum OrderState;
    stop_objecting();
    if (!hooked_ || dice_.one_in(3)) return;
    const std::vector<const Order*> entries = accounts().waiting();
    const std::string buyer = entries.empty() ? shop_.any_buyer() : dice_.among(entries)->buyer;
    witness_.excuse_failures_of(buyer);
    witness_.fairness().disliked = buyer;
    for (int count = dice_.pick<int>(1, 2); count > 0; --count) {
      store_->objections.push_back(
          {buyer,
           dice_.among(std::array{placed, placed, paid, paid, cancelled, expired, failed,
                                  refund_due, waiting, none}),
           dice_.one_in(2)});
      tell("  object", buyer, to_string(store_->objections.back().state),
           store_->objections.back().deferred);
    }
  }

  void stop_objecting() {
    store_->objections.clear();
    witness_.fairness().disliked.clear();
  }

  // As a broker's consumer does, at any time. Its clock may be wrong.
  void redeliver(Process& /*process*/) {
    if (witness_.accepted().empty()) return;
    const Order order =
        dice_.one_in(2) ? witness_.accepted().back() : dice_.among(witness_.accepted());
    deliver(order);
  }

  void consume(Process& /*process*/) {
    if (!broker_ || broker_->orders.empty()) return;
    reach("the broker delivers");
    std::swap(dice_.among(broker_->orders), broker_->orders.back());
    deliver(broker_->orders.back());
    broker_->orders.pop_back();
  }

  void deliver(const Order& order) {
    if (!accounts().orders.contains(identity_of(order)) && !witness_.still_queued(order)) {
      witness_.excuse_failures();
    }
    tell("  redeliver", order.buyer, order.key);
    ManualClock its_own;
    its_own.set(clock_.now() + std::chrono::hours(dice_.pick(-3, 3)));
    detail::place_orders(*store_, row(), {&order, 1}, detail::ClockAccess::as_machine(its_own))
        .IgnoreError();
  }

  // A restore can take away an item that a queued order names. The books are then off until the
  // store has failed that order, which it cannot do while the broker is down.
  bool has_sold_lost_item() const {
    return broker_ && std::ranges::any_of(witness_.accepted(), [&](const Order& order) {
             return std::ranges::any_of(order.lines, [&](const OrderLine& line) {
               return !accounts().shelves.contains(line.item);
             });
           });
  }

  void audit(Process& process) {
    const auto audit = process.sale->audit();
    if (!audit.ok()) return;
    tell("  audit", to_string(audit->diagnosis), audit->missing);
    // Between rounds, only a payment that has yet to be stored may keep units from buyers.
    promise(audit->claimed == 0 || shared() || !level(process) ||
                process.sale->stats().changes_waiting > 0,
            "a round gives back what it claimed");
    if (accounts().settings.halted) {
      promise(audit->diagnosis == Diagnosis::lost_orders, "the audit tells of a halt");
    } else if (!backup_ || (process.level_at == epoch_ && !has_sold_lost_item())) {
      promise(audit->balanced(), "the audit balances");
    }
  }

  // A few rounds must do, once nothing fails.
  void settle() {
    for (int round = 0; round < 8; ++round) {
      while (broker_ && !broker_->orders.empty()) consume(processes_[0]);
      if (broker_) advance(std::chrono::seconds(1));  // What the broker has lost is sent again.
      bool settled = true;
      for (Process& process : processes_) {
        if (process.sale) settled = process.sale->drain(Duration::zero()).ok() && settled;
      }
      if (accounts().settings.halted) {
        must(detail::run_transaction(*store_, row(), clock_, [](detail::SaleTransaction& txn) {
          detail::rules::accept_rollback(txn);
          return absl::OkStatus();
        }));
      } else if (settled) {
        return;
      }
    }
    promise(false, "the sale catches up once faults stop");
  }

  // Faults stop. Every journal is drained, every debt is paid, and what is left must sell.
  void heal() {
    tell("heal");
    faulty_->set(fault_ = StoreFault::none);
    hiccups_ = racing_ = false;
    stop_objecting();
    if (broker_) broker_->down = false;
    shop_.admins->give_up_all();
    shop_.admins.reset();
    for (Process& process : processes_) {
      if (!process.sale && (shared() || std::filesystem::exists(process.journal)))
        open(process, true);
    }
    settle();
    witness_.expect_all_answered();

    Process& last = owner_ && owner_->sale && !dice_.one_in(4) ? *owner_ : processes_[0];
    kill(other(last));
    if (&last != owner_ || !last.sale) {
      kill(last);
      open(last, true);
    }
    if (!last.sale) return;
    Sale& sale = *last.sale;
    if (shared()) filter_.let_claims_lapse();
    settle();
    witness_.fairness().expect_settled(clock_.wall());
    must(sale.amend(Shop::open_for_good));
    for (const Item& item : options_.items) {
      must(
          sale.amend({.opens_at = WallTime::min(), .closes_at = WallTime::max(), .item = item.id}));
    }
    // Each hold that ends may give the next entry one.
    std::size_t waited = 0;
    for (int pass = 0; pass < 3 || accounts().waiting().size() < waited; ++pass) {
      waited = accounts().waiting().size();
      advance(std::chrono::minutes(2));
      shop_.provider.send_refunds(sale);
      shop_.provider.deliver_all_notices(sale);
      settle();
      witness_.fairness().expect_settled(clock_.wall());
    }
    check_audience(last);
    witness_.money().expect_settled(witness_.bank);
    if (!backup_) Money::expect_exact_amounts(witness_.bank, accounts());
    promise(must(sale.audit()).diagnosis == Diagnosis::settled, "the audit settles");
    for (const auto& [identity, order] : accounts().orders) {
      promise(must(sale.order_state(order.ref())) == order.state, "buyers read the truth");
      promise(!order.deadline, "every unpaid hold ends");
    }
    shop_.sell_out(sale);
  }

  const bool hooked_ = dice_.one_in(3);
};

}  // namespace seckill::test
