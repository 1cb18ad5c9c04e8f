#pragma once

// One sale, its store and up to two selling processes, driven step by step from a seed.

#include <array>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "seckill/sale/sale.hpp"
#include "seckill/testing.hpp"
#include "simulation/shared_filter.hpp"
#include "simulation/witness.hpp"

namespace seckill::test {

class World {
 public:
  World(std::uint64_t seed, const std::filesystem::path& folder) : random_(seed) {
    for (Process& process : processes_) {
      process.journal = folder / std::to_string(&process - processes_.data());
      std::filesystem::remove(process.journal);
    }
    open(processes_[0]);
  }

  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World() {
    for (Process& process : processes_) kill(process);
  }

  void run() {
    for (int step = 0; step < 160; ++step) {
      act(processes_.at(rivals_ || shared_ ? pick<std::size_t>(0, 1) : 0));
      check();
    }
    heal();
  }

 private:
  struct Process {
    std::filesystem::path journal;
    std::shared_ptr<Workers> workers = std::make_shared<Workers>(0);
    std::unique_ptr<Sale> sale;
  };

  // Not a standard distribution, so that a seed means the same with every standard library.
  template <class T = std::int64_t>
  T pick(std::type_identity_t<T> least, std::type_identity_t<T> most) {
    return least + static_cast<T>(random_() % static_cast<std::uint64_t>(most - least + 1));
  }

  // Each of the three ways to deduct.
  Terms pick_terms() {
    const std::int64_t mode = pick(0, 2);
    return {.stock = pick(1, 12),
            .max_per_buyer = pick(1, 3),
            .deduct = mode == 2 ? Deduct::on_payment : Deduct::on_order,
            .pay_within = std::chrono::seconds(mode == 0 ? 0 : 10)};
  }

  bool expiring() const { return terms_.pay_within > Duration::zero(); }

  void act(Process& process) {
    const std::int64_t die = pick(0, 99);
    if (!process.sale) {
      if (die < 20) open(process);
    } else if (die < 30) {
      buy(*process.sale);
    } else if (die < 52) {
      command(*process.sale);
    } else if (die < 58) {
      clock_.advance(std::chrono::seconds(pick(-2, 12)));
    } else if (die < 78) {
      step(process);
    } else if (die < 90) {
      fault_ = die < 85 ? StoreFault::none : static_cast<StoreFault>(pick(1, 4));
      store_->set(fault_);
    } else if (die < 95) {
      redeliver();
    } else if (shared_ && die > 96) {
      roll_back();
    } else {
      kill(process);
      if (die == 99) tear(process.journal);
      open(process);
    }
  }

  void open(Process& process) {
    auto sale = Sale::open(
        store_, {.id = id_,
                 .stock = terms_.stock,
                 .journal = shared_ ? std::filesystem::path() : process.journal,
                 .max_per_buyer = terms_.max_per_buyer,
                 .max_backlog = pick<std::size_t>(1, 8),
                 .workers = process.workers,
                 .pay_within = expiring() ? std::optional(terms_.pay_within) : std::nullopt,
                 .deduct = terms_.deduct,
                 .max_unpaid =
                     terms_.deduct == Deduct::on_payment ? std::optional(pick(1, 8)) : std::nullopt,
                 .clock = clock_,
                 .reservations = shared_ ? filter_.connect() : nullptr});
    promise(sale.ok() || fault_ != StoreFault::none, "a sale reopens once its store is well");
    if (&process != processes_.data() && !shared_) witness_.excuse_failures();
    if (!sale.ok()) return;
    process.sale = *std::move(sale);
    owner_ = &process;
  }

  // Nothing more reaches the store, and the journal stays as it is.
  void kill(Process& process) {
    if (!process.sale) return;
    store_->set(StoreFault::down);
    process.sale->shutdown(Duration::zero()).IgnoreError();
    process.sale.reset();
    store_->set(fault_);
  }

  // A failover or a flush. Orders that the store lacks may be lost, and their units sold again.
  void roll_back() {
    const std::size_t lost = pick(0, 3) == 0 ? filter_.writes() : pick<std::size_t>(1, 12);
    filter_.roll_back(filter_.writes() - std::min(lost, filter_.writes()));
    witness_.excuse_failures();
    for (const Order& order : witness_.accepted()) witness_.excuse_loss({order.buyer, order.key});
  }

  // Damages a slot, as a power cut might. That order, and no other, may be lost.
  void tear(const std::filesystem::path& path) {
    const auto slot = pick<Journal::Slot>(0, 2);
    {
      const auto journal = must(Journal::open(path, id_));
      must(journal->bind(must(truth_->read(id_, {})).sale, 1));
      const auto record = journal->read(slot);
      if (!record) return;
      witness_.excuse_loss(Identity(record->purchase.buyer, record->purchase.key));
    }
    std::fstream file(path, std::ios::binary | std::ios::in | std::ios::out);
    file.seekp(4096 + 128 * std::int64_t{slot} + pick(0, 42)).write("torn!!", 6);
    torn_ = true;
  }

  void buy(Sale& sale) {
    const Order order{.buyer = std::to_string(pick(0, 7)),
                      .key = std::to_string(pick(0, 1)),
                      .quantity = pick(0, 4) == 0 ? 2 : 1,
                      .payload = std::string(pick(0, 7) == 0 ? 200 : 1, 'p')};
    const std::int64_t before = sale.stats().available;
    const Reply reply = sale.buy({order.buyer, order.key, order.quantity, order.payload});
    witness_.heard(order, reply);
    const bool takes = reply.outcome == Outcome::queued && terms_.deduct == Deduct::on_order;
    const std::int64_t taken = takes ? order.quantity : 0;
    promise(sale.stats().available == before - taken, "only a winner takes stock");
    promise(reply.outcome != Outcome::sold_out || before < order.quantity, "no false sold_out");
  }

  // Answers come during a later step, and are checked once the feed has been read.
  void command(Sale& sale) {
    const Identity identity{std::to_string(pick(0, 7)), std::to_string(pick(0, 1))};
    const OrderRef order{identity.first, identity.second};
    const std::string id = std::to_string(pick(1, 3));
    const auto ignore = [](const auto&) {};
    const std::int64_t die = pick(0, 9);
    if (die < 4) {
      witness_.sent_money(identity);
      const bool owed = witness_.owes(identity);
      sale.confirm_payment_async(order, id, [=, this](const absl::StatusOr<Payment>& told) {
        if (!told.ok()) return;
        answers_.emplace_back([=, this] {
          promise(*told != Payment::no_such_order || !owed || !witness_.owes(identity),
                  "a queued order can be paid for");
          witness_.heard(identity, id, *told);
        });
      });
    } else if (die < 7) {
      sale.begin_payment_async(order, ignore);
    } else if (die == 7) {
      sale.cancel_async(order, ignore);
    } else if (die == 8) {
      sale.refund_async(order, ignore);
    } else {
      sale.add_stock_async(2, id, [=, this](const absl::Status& status) {
        if (status.ok()) answers_.emplace_back([=, this] { witness_.heard_restock(id); });
      });
    }
  }

  void step(Process& process) {
    process.workers->step();
    if (shared_ || &process == owner_ || fault_ != StoreFault::none) return;
    promise(process.sale->buy({.buyer = "late"}).outcome == Outcome::unavailable,
            "an older owner fails closed");
  }

  void redeliver() {
    const std::vector<Order>& accepted = witness_.accepted();
    if (accepted.empty()) return;
    // Nothing could deliver an order that was torn, but this might.
    if (torn_) witness_.excuse_failures();
    const Order& order = accepted[pick<std::size_t>(0, accepted.size() - 1)];
    place_orders(*store_, must(truth_->read(id_, {})).sale, {&order, 1}, clock_).IgnoreError();
  }

  void check() {
    witness_.inspect(*truth_, id_);
    for (const auto& answer : std::exchange(answers_, {})) answer();
    if (fault_ == StoreFault::down) return;
    for (const Process& process : processes_) {
      if (!process.sale) continue;
      const auto audit = process.sale->audit();
      promise(audit.ok() ? audit->balanced() : shared_ && fails_with(audit, "rebuilt"),
              "the audit balances");
    }
  }

  // Faults stop. Every journal is drained, and what is left must sell.
  void heal() {
    store_->set(fault_ = StoreFault::none);
    if (shared_ && !owner_->sale) open(*owner_);
    for (Process& process : processes_) {
      if (!process.sale && std::filesystem::exists(process.journal)) open(process);
      if (process.sale) must(process.sale->drain(std::chrono::minutes(1)));
    }
    // An open that lost its reply may have deposed the owner.
    Process& last = *owner_;
    kill(last);
    open(last);
    clock_.advance(std::chrono::hours(1));
    must(last.sale->drain(std::chrono::minutes(1)));
    check();
    witness_.expect_all_answered();
    for (const auto& [identity, order] : witness_.stored()) {
      promise(must(last.sale->order_state(order.ref())) == order.state, "buyers read the truth");
      promise(order.state != OrderState::placed || !expiring(), "every unpaid hold ends");
    }
    for (std::int64_t left = witness_.unsold(); left >= 0; --left) {
      const std::string buyer = "new " + std::to_string(left);
      const Outcome outcome = last.sale->buy({.buyer = buyer}).outcome;
      promise(outcome == (left > 0 ? Outcome::queued : Outcome::sold_out), "no unit is stranded");
      promise(left == 0 || must(last.sale->confirm_payment({buyer}, "1")) == Payment::paid,
              "every unit can be paid for");
    }
  }

  std::mt19937_64 random_;
  const std::string id_ = "sale";
  const Terms terms_ = pick_terms();
  const bool rivals_ = pick(0, 2) == 0;
  const bool shared_ = pick(0, 3) == 0;
  ManualClock clock_;
  SharedFilter filter_;
  const std::shared_ptr<OrderStore> truth_ = std::make_shared<MemoryStore>();
  const std::shared_ptr<FaultyStore> store_ = std::make_shared<FaultyStore>(truth_);
  StoreFault fault_ = StoreFault::none;
  bool torn_ = false;
  Witness witness_{terms_};
  std::vector<std::function<void()>> answers_;
  std::array<Process, 2> processes_;
  Process* owner_ = nullptr;
};

}  // namespace seckill::test
