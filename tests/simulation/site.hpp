#pragma once

// One sale, its store and up to two selling processes: what can befall them, and what each must
// know by then.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "seckill/sale/sale.hpp"
#include "seckill/testing/faulty_store.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "simulation/shared_filter.hpp"
#include "simulation/shop.hpp"
#include "simulation/unruly_broker.hpp"
#include "simulation/unruly_store.hpp"
#include "simulation/witness.hpp"

namespace seckill::test {

class Site {
 public:
  Site(std::uint64_t seed, const std::filesystem::path& folder)
      : dice_(seed), crowded_(seed % 2 == 1) {
    detail::Entropy::source.seed(seed);
    story.broken.clear();
    clock_.set(std::chrono::years(1));
    witness_.stray_claims = shared();
    for (Process& process : processes_) {
      if (keeper_ != Keeper::Kind::journal) break;
      process.journal = folder / std::to_string(&process - processes_.data());
      std::filesystem::remove(process.journal);
    }
    open(processes_[0], false);
    shop_.admins.emplace(dice_, *store_, row());
  }

  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  ~Site() {
    for (Process& process : processes_) kill(process);
  }

 protected:
  using Sight = Fairness::Sight;

  // How far the store's history is known to have come.
  struct Sighting {
    std::uint64_t cursor = 0;
    std::uint64_t rollbacks = 0;
    std::optional<std::uint64_t> lost_at{};  // The cursor of the first restore that undid it.
  };

  struct Process {
    std::filesystem::path journal;
    ManualClock clock;  // The machine's, which may be hours off.
    std::shared_ptr<Workers> workers = std::make_shared<Workers>(0);
    std::unique_ptr<Sale> sale;
    Audience audience;
    bool busy = false;
    std::uint64_t level_at = 0;  // The epoch at which its filter last had all of the feed.
    Sighting seen;               // When it last caught up. Its journal remembers this.
    Sighting wrote;              // Its last commit.
  };

  struct Restore {
    std::uint64_t cursor = 0;
    bool undid_halt = false;
  };

  struct Backup {
    MemoryStore store;
    Witness::History history;
    std::optional<Restore> written_after{};  // The last restore, if commits followed it.
  };

  const Accounts& accounts() const { return witness_.accounts(); }
  SaleRecord row() const { return must(truth_->read(options_.id, {})).sale; }
  bool shared() const { return keeper_ == Keeper::Kind::shared; }
  bool owns(const Process& process) const { return shared() || &process == owner_; }
  bool well() const { return fault_ == StoreFault::none && !hiccups_; }

  void open(Process& process, bool take_over) {
    SaleOptions options = options_;
    options.journal = process.journal.empty() ? JournalChoice(no_journal) : process.journal;
    options.max_backlog = dice_.pick<std::size_t>(1, 8);
    options.workers = process.workers;
    process.clock.set(clock_.now() + std::chrono::hours(dice_.pick(-3, 3)));
    options.clock = detail::ClockAccess::as_machine(process.clock);
    options.broker = broker_;
    options.resend_after = std::chrono::milliseconds(10);
    if (!accounts().on_order) options.max_unpaid = dice_.pick(1, 8);
    if (shared()) options.reservations = filter_.connect();
    options.take_over = take_over;
    const bool guarded =
        !process.journal.empty() && owner_ != nullptr && owner_ != &process && !take_over;
    if (!shared() && !guarded && &process != processes_.data()) witness_.excuse_failures();

    const std::uint64_t meddled = meddled_;
    const Settings before = accounts().settings;
    absl::StatusOr<std::unique_ptr<Sale>> sale;
    within(process, [&] { sale = Sale::open(store_, std::move(options)); });
    tell("  open", take_over, sale.status());
    const bool calm = meddled == meddled_;
    // Opening may store a halt, or a pause that was made while the store was down.
    Settings after = accounts().settings;
    after.paused = after.paused && before.paused;
    after.halted = before.halted;
    after.rollbacks = before.rollbacks;
    promise(!calm || after == before, "reopening changes nothing");
    if (calm && guarded) reach("another journal is refused");
    promise(!calm || !guarded || !sale.ok(), "a journal is not abandoned by accident");
    promise(sale.ok() || !well() || !calm || (!take_over && fails_with(sale, "take_over")),
            "a sale reopens once its store is well");
    // One that failed may have deposed the owner all the same. After a restore, two owners are
    // ranked by their clocks, which may have stepped back.
    const bool contested = rivals_ && (!calm || (backup_ && other(process).sale));
    if (!guarded || !calm) owner_ = sale.ok() && !contested ? &process : nullptr;
    if (!sale.ok()) return;
    process.sale = *std::move(sale);
    if (calm) caught_up(process);
    if (calm && !shared()) witness_.restarted(clock_.wall());
  }

  void advance(Duration by) {
    clock_.advance(by);
    for (Process& process : processes_) process.clock.advance(by);
  }

  Process& other(const Process& process) {
    return processes_.at(&process == processes_.data() ? 1 : 0);
  }

  // Nothing more reaches the store, and the journal stays as it is.
  void kill(Process& process) {
    if (!process.sale) return;
    tell("  kill");
    const bool listening = std::exchange(shop_.listening, false);
    faulty_->set(StoreFault::down);
    process.sale->shutdown(Duration::zero()).IgnoreError();
    process.sale.reset();
    process.audience = {};
    faulty_->set(fault_);
    shop_.listening = listening;
    ++shop_.kills;
    witness_.excuse_kept_notices();
    if (keeper_ == Keeper::Kind::memory) witness_.excuse_queued();
    if (process.journal.empty() || !owns(process)) process.seen = {};
    process.wrote = {};
    process.level_at = 0;
  }

  void step(Process& process) {
    const std::uint64_t errors = process.sale->stats().store_errors;
    const std::uint64_t meddled = meddled_;
    tell("  step", &process - processes_.data());
    const bool level = std::exchange(process.level_at, 0) == epoch_;
    if (restoring_ && dice_.one_in(24)) {
      back_up();
      failing_over_ = true;
    }
    const bool sees_all = level && owns(process) && !witness_.stray_claims;
    witness_.fairness().sight = sees_all ? Sight::all : Sight::dropped;
    within(process, [&] { process.workers->step(); });
    witness_.fairness().sight = Sight::freed;
    failing_over_ = false;
    check_offer(process);
    tell("  stepped", process.sale->stats().last_error);
    const Stats stats = process.sale->stats();
    const bool failed =
        stats.store_errors != errors && !fails_with(stats.last_error, UnrulyBroker::outage);
    if (meddled != meddled_ || failed) return;
    caught_up(process);
    check_audience(process);
    promise(owner_ == nullptr || owns(process) ||
                Shop::buy_one(*process.sale, "late", accounts().shelves.begin()->first) ==
                    Outcome::unavailable,
            "an older owner fails closed");
  }

  // A failover or a flush. Orders that the store lacks may be lost, and their units sold again.
  void roll_back_filter(Process& /*process*/) {
    if (!shared() || !stale_) return;
    const std::size_t lost = dice_.one_in(4) ? filter_.writes() : dice_.pick<std::size_t>(1, 12);
    tell("  roll back the filter by", lost, "of", filter_.writes());
    filter_.roll_back(filter_.writes() - std::min(lost, filter_.writes()));
    witness_.excuse_failures();
    witness_.excuse_queued();
    ++epoch_;
  }

  void back_up_or_restore(Process& /*process*/) {
    if (!restoring_ || !shop_.admins) return;
    !backup_ || dice_.one_in(3) ? back_up() : restore();
  }

  void back_up() {
    tell("  back up at", accounts().cursor);
    backup_.emplace(*truth_, witness_.history());
    if (last_restore_ && accounts().cursor > last_restore_->cursor)
      backup_->written_after = last_restore_;
  }

  void restore() {
    tell("  restore to", backup_->history.accounts.cursor);
    const std::uint64_t halts = accounts().settings.rollbacks;
    witness_.go_back(backup_->history);
    last_restore_ = {accounts().cursor, accounts().settings.rollbacks < halts};
    if (backup_->written_after) reach(scenario::second_restore);
    if (backup_->written_after && backup_->written_after->undid_halt)
      reach(scenario::halt_restored_away);
    if (running_ && shared() && filter_.rebuilding()) reach(scenario::restore_in_rebuild);
    faulty_->replace(truth_ = std::make_shared<MemoryStore>(backup_->store));
    for (Process& process : processes_) {
      for (Sighting* known : {&process.seen, &process.wrote}) {
        if (!known->lost_at && known->cursor > accounts().cursor)
          known->lost_at = accounts().cursor;
      }
    }
    if (rivals_) owner_ = nullptr;
    shop_.listening = false;
    if (shop_.admins) shop_.admins->stop_listening();
    advance(std::chrono::milliseconds(1));
    ++epoch_;
    ++meddled_;
  }

  SaleOptions pick_options() {
    const std::int64_t mode = dice_.pick(0, 2);
    SaleOptions options{.id = "sale",
                        .max_per_buyer = dice_.pick(1, 5),
                        .deduct = mode == 2 ? Deduct::on_payment : Deduct::on_order,
                        .clock = clock_,
                        .payment_grace = std::chrono::seconds(6)};
    if (mode != 0 || crowded_) options.pay_within = std::chrono::seconds(10);
    if (crowded_ && mode != 2) options.max_waiting = dice_.pick(1, 8);
    if (dice_.one_in(2)) {
      options.stock = dice_.pick(1, crowded_ ? 6 : 12);
      return options;
    }
    if (dice_.one_in(2)) options.pools = {{"pool", dice_.pick(2, 8)}};
    const std::string pool = options.pools.empty() ? "" : "pool";
    options.items = {{"a", dice_.pick(1, 6), pool, dice_.pick(1, 3)},
                     {"b", dice_.pick(1, 6), pool},
                     {"c", dice_.pick(0, 6)}};
    return options;
  }

  // Runs `work`, in the course of which the process calls its servers and others may act.
  void within(Process& process, const auto& work) {
    Process* const outer = std::exchange(running_, &process);
    const std::shared_ptr<MemoryStore> before = truth_;
    process.busy = true;
    work();
    if (std::exchange(halt_imposed_, false) && !accounts().settings.halted)
      reach(scenario::halt_not_stored);
    // It may have told the filter of a lost commit after the other had caught up with the restore.
    if (truth_ != before) ++epoch_;
    if (truth_ != before && shared() && filter_.cursor() > accounts().cursor)
      reach(scenario::lost_commit_shared);
    process.busy = false;
    running_ = outer;
  }

  absl::Status meanwhile() {
    const bool locked = store_->locked;
    if (!running_) return absl::OkStatus();
    if (racing_ && dice_.one_in(16)) {
      Process& other = dice_.among(processes_);
      ++meddled_;
      witness_.fairness().sight = std::min(witness_.fairness().sight, Sight::dropped);
      if (!other.sale) {
        if (!locked && dice_.one_in(8)) back_up_or_restore(other);
      } else if (locked || other.busy) {
        shop_.buy(*other.sale, false);
      } else {
        reach("a round runs inside another");
        dice_.one_in(8) ? roll_back_filter(other) : step(other);
      }
    }
    return hiccups_ && dice_.one_in(8) ? absl::UnavailableError("a hiccup") : absl::OkStatus();
  }

  // Once others have written to a restored store, its row alone may not show the loss.
  void writing(const Update& update) {
    Admins::check(store_->row_before, update.sale, clock_.wall());
    promise(
        update.sale.holds_last_until <= std::max(store_->row_before.holds_last_until,
                                                 clock_.wall() + options_.payment_grace.value()),
        "an outage costs no more than the grace");
    for (const Change& change : update.changes) {
      promise(change.order.changed_at == clock_.wall(), "changes go by the store's clock");
    }
    // A replica that does not reach the store for half a minute is taken for dead, though it sells.
    if (shared() && update.sale.sellers.empty() && (processes_[0].sale || processes_[1].sale)) {
      if (std::ranges::any_of(store_->row_before.sellers,
                              [](auto& seller) { return seller.doubted_at.has_value(); }))
        witness_.excuse_failures();
    }
    if (!running_ || running_->seen.lost_at != accounts().cursor ||
        accounts().settings.rollbacks > running_->seen.rollbacks) {
      return;
    }
    promise(std::ranges::all_of(update.changes, &Change::settings),
            "an instance that can tell of a restore writes nothing but the halt");
  }

  // Its finder stops everyone's buyers ahead of the store, which may then refuse the halt.
  void halting() {
    witness_.expect_lost_commits();
    halt_imposed_ = true;
    if (!accounts().settings.halted) ++epoch_;
  }

  absl::Status written(const absl::Status& status) {
    const std::uint64_t before = accounts().cursor;
    witness_.inspect(*truth_);
    const bool changed = accounts().cursor != before;
    if (changed) ++epoch_;
    if (!status.ok() || !running_) return status;
    if (changed && !accounts().settings.halted) {
      if (running_->wrote.lost_at) reach(scenario::commit_after_loss);
      running_->wrote = sighting();
    }
    if (changed) check_offer(*running_);
    if (changed && std::exchange(failing_over_, false)) restore();
    const absl::Status reply = meanwhile();
    if (!reply.ok()) running_->wrote = {};
    return reply;
  }

  void check_offer(const Process& process) const {
    if (process.sale && owns(process)) witness_.check_offer(*process.sale);
  }

  void check_audience(const Process& process) {
    // A read may overtake the feed, and see a commit whose loss nobody is left to notice.
    if (raced_ && witness_.lost_commits()) return;
    // The other may be in the midst of taking over.
    const bool knows_queue = owns(process) && !hiccups_ && !other(process).busy;
    process.audience.expect_informed(*process.sale, accounts(), knows_queue);
  }

  Sighting sighting() const { return {accounts().cursor, accounts().settings.rollbacks}; }

  // Call once a process has caught up, with nobody else acting meanwhile.
  void caught_up(Process& process) {
    for (const Sighting& known : {process.seen, process.wrote}) {
      promise(!known.lost_at || accounts().settings.rollbacks > known.rollbacks,
              "a store that went back halts the sale");
    }
    process.seen = process.wrote = sighting();
    process.level_at = epoch_;
  }

  Dice dice_;
  const bool crowded_;  // Odd seeds have watchers and a waiting list.
  ManualClock clock_;
  const SaleOptions options_ = pick_options();

  // Each run has only some kinds of trouble, so that the others get far.
  const Keeper::Kind keeper_ =
      dice_.among(std::array{Keeper::Kind::journal, Keeper::Kind::memory, Keeper::Kind::shared});
  const bool rivals_ = shared() || dice_.one_in(3);
  const bool restoring_ = dice_.one_in(3);
  const bool stale_ = dice_.one_in(2);
  const bool raced_ = dice_.one_in(2);
  bool racing_ = raced_;
  const std::shared_ptr<UnrulyBroker> broker_ =
      dice_.one_in(4) ? std::make_shared<UnrulyBroker>() : nullptr;

  Witness witness_{options_};
  Shop shop_{dice_, witness_, options_, clock_};
  SharedFilter filter_{clock_, [this] { return meanwhile(); }, [this] { halting(); }};
  std::shared_ptr<MemoryStore> truth_ = std::make_shared<MemoryStore>();
  const std::shared_ptr<FaultyStore> faulty_ = std::make_shared<FaultyStore>(truth_);
  const std::shared_ptr<UnrulyStore> store_ = std::make_shared<UnrulyStore>(
      faulty_, clock_,
      UnrulyStore::Hooks{[this] { return meanwhile(); },
                         [this](const Update& update) { writing(update); },
                         [this](const absl::Status& status) { return written(status); }});
  std::optional<Backup> backup_;
  std::optional<Restore> last_restore_;
  bool halt_imposed_ = false;  // By the process that is running.
  StoreFault fault_ = StoreFault::none;
  bool hiccups_ = false;       // Any call may fail, before or after it takes effect.
  bool failing_over_ = false;  // To a replica that will lack the next commit.

  std::array<Process, 2> processes_;
  Process* owner_ = nullptr;  // Null if it is in doubt, or has shut down.
  Process* running_ = nullptr;
  std::uint64_t epoch_ = 1;    // Counts whatever can leave a filter behind.
  std::uint64_t meddled_ = 0;  // How often one process has acted in the midst of a round.
};

}  // namespace seckill::test
