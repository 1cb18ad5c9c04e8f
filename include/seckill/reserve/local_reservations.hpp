#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "seckill/core/detail/fork.hpp"
#include "seckill/core/detail/shared_by.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/core/workers.hpp"
#include "seckill/reserve/detail/order_mirror.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill {

// Reservations in this process's memory. Queued orders are kept in a journal, a memory-mapped file,
// so that they survive the process. docs/reference/journal.md says what survives which failure.
//
// In detail/, local_sale.hpp decides a purchase, using known_buyers.hpp for repeats and caps, and
// checkout.hpp for the stock (inventory.hpp) and the queue (backlog.hpp and journal.hpp).
// order_mirror.hpp applies the store's changes to all of those. In these files a winner is a buyer
// whose purchase is accepted, and a loser is one whose purchase is refused.
//
// Progress: a loser without an earlier order usually takes no lock, and allocates nothing. A winner
//           takes spin locks, and makes no system call unless a thread must be woken or the journal
//           must grow.
// Locks: mirror_mutex_ is taken before those of the LocalSale. None is held during on_error.
class LocalReservations final : public Reservations {
 public:
  // Keeps the journal in memory, so queued orders are lost when the process ends.
  LocalReservations() = default;

  // Flushes any orders that are still queued to disk.
  ~LocalReservations() override {
    if (process_.in_child()) {
      std::ignore =
          flusher_.release();  // A forked child lacks the thread that this would wait for.
    } else if (last_snapshot().backlog > 0) {
      unless_exhausted([&] { return flush(sale_.checkout.unflushed()); }).IgnoreError();
    }
  }

  // Returns reservations with a journal at `path`, which it creates if need be and locks. It writes
  // nothing to the file yet. Returns FailedPrecondition if the file is locked or is not a journal
  // of this sale, and DataLoss if its header is damaged.
  static absl::StatusOr<std::shared_ptr<LocalReservations>> open(const std::filesystem::path& path,
                                                                 std::string_view sale_id) {
    return unless_exhausted([&]() -> absl::StatusOr<std::shared_ptr<LocalReservations>> {
      auto reservations = std::make_shared<LocalReservations>();
      SECKILL_TRY(reservations->sale_.journal.open(path, sale_id));
      return reservations;
    });
  }

  // Returns FailedPrecondition if the journal belongs to a sale with another uid. Pass nullopt for
  // a sale that is about to be created.
  absl::Status check_store(std::optional<std::int64_t> uid) const {
    return sale_.journal.check_store(uid);
  }

  [[nodiscard]] Keeper keeper() const override { return sale_.journal.keeper(); }

  absl::Status attach(Binding binding) override {
    if (std::exchange(attached_, true)) return already_attached(sale_.binding);
    sale_.binding = std::move(binding);
    return unless_exhausted([&] { return recover(); });
  }

  [[nodiscard]] std::optional<Reply> screen(const Purchase& purchase) noexcept override {
    return sale_.screen(purchase);
  }

  Reply reserve(const Purchase& purchase) override {
    detail::Checkout::Receipt receipt;
    const absl::Status memory = unless_exhausted([&] {
      sale_.reserve(purchase, receipt);
      return absl::OkStatus();
    });
    if (receipt.reply.outcome == Outcome::queued && flusher_ && !process_.in_child())
      flusher_->task.wake();
    if (!memory.ok() || !receipt.fault.ok()) [[unlikely]] {
      report(memory.ok() ? receipt.fault : memory);
    }
    return receipt.reply;
  }

  void reserve(const Purchase& purchase, Completion done) override {
    std::move(done)(reserve(purchase));
  }

  absl::StatusOr<OrderState> state(OrderRef order) override {
    const std::uint64_t hash = sale_.hash(order.buyer);
    const detail::LocalSale::Shard shard(sale_.buyers, hash);
    SECKILL_TRY(ready());
    const detail::KnownOrder* known = sale_.find(shard, hash, order.buyer).order(order.key);
    return known ? known->state_now(sale_.binding.clock) : OrderState::none;
  }

  // An empty `item` returns the total of all items.
  [[nodiscard]] std::int64_t available(std::string_view item) override {
    return sale_.checkout.inventory().available(item);
  }

  absl::StatusOr<std::vector<Order>> pending(std::size_t limit) override {
    stop_if_journal_is_gone();
    return with_mirror<std::vector<Order>>([&] { return mirror_.pending(limit); });
  }

  absl::StatusOr<std::vector<Order>> queued(std::span<const OrderRef> orders) override {
    return with_mirror<std::vector<Order>>([&]() -> absl::StatusOr<std::vector<Order>> {
      SECKILL_TRY(ready());
      return mirror_.queued(orders);
    });
  }

  absl::StatusOr<std::vector<bool>> claim(std::span<const Claim> claims) override {
    return with_mirror<std::vector<bool>>([&]() -> absl::StatusOr<std::vector<bool>> {
      SECKILL_TRY(ready());
      std::vector<bool> granted;
      for (const Claim& claim : claims) granted.push_back(mirror_.claim(claim));
      return granted;
    });
  }

  absl::Status release(std::span<const std::string> names) override {
    const std::lock_guard lock(mirror_mutex_);
    for (const std::string& name : names) mirror_.release(name);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<HeldClaim>> claims() override {
    return with_mirror<std::vector<HeldClaim>>([&] { return mirror_.claims(); });
  }

  absl::StatusOr<Snapshot> snapshot() override { return last_snapshot(); }
  [[nodiscard]] Snapshot last_snapshot() override { return sale_.checkout.snapshot(); }

  absl::StatusOr<Balances> balances() override {
    return with_mirror<Balances>([&] { return sale_.checkout.balances(); });
  }

  absl::StatusOr<Snapshot> reset(std::uint64_t generation, const SaleRecord& sale) override {
    return with_mirror<Snapshot>([&] {
      if (generation == sale_.checkout.place().generation) mirror_.reset(sale);
      return last_snapshot();
    });
  }

  absl::StatusOr<Snapshot> apply(const News& news) override {
    return with_mirror<Snapshot>([&] {
      if (news.from.generation != 0 && news.from == sale_.checkout.place()) mirror_.apply(news);
      return last_snapshot();
    });
  }

  void close(std::string_view reason) override {
    if (process_.in_child()) return;  // The locks may have been held at the fork.
    sale_.checkout.close(reason);
    sale_.buyers.wait_for_holders();
    {
      const std::lock_guard lock(reporting_);
      silenced_ = true;
    }

    const std::lock_guard lock(mirror_mutex_);
    sale_.checkout.release_if_finished();
  }

  absl::Status erase() override { return sale_.journal.file().remove(); }

  absl::Status discard(const SaleRecord& erased) override { return sale_.journal.discard(erased); }

  // Returns the value of Snapshot::accepted up to which every order has been flushed to disk, or
  // was stored first.
  [[nodiscard]] std::uint64_t flushed() const noexcept { return flushed_.load(); }

 private:
  // The background task that flushes the journal, and the thread that it runs on.
  struct Flusher {
    Flusher(std::shared_ptr<Workers> shared, std::function<detail::Rest()> step)
        : thread(std::move(shared)), task(*thread, std::move(step)) {}

    std::shared_ptr<Workers> thread;
    detail::Task task;
  };

  template <class Work>
  static std::invoke_result_t<Work> unless_exhausted(const Work& work) {
    return detail::within_resources("the reservations cannot go on", work);
  }

  absl::Status ready() const {
    const detail::SellingStatus& status = sale_.checkout.status();
    const detail::SellingStatus::View view = status.view();
    if (view.ready()) return absl::OkStatus();
    return detail::error(absl::StatusCode::kUnavailable, status.unavailable(view).reason);
  }

  absl::Status recover() {
    const absl::StatusOr<detail::Journal::Recovery> found = sale_.journal.bind(sale_.binding.sale);
    SECKILL_TRY(found);
    sale_.checkout.bind(*found);
    mirror_.forget();
    if (found->damaged > 0) {
      report(loss(detail::concat("is damaged in ", found->damaged,
                                 " of its records; any queued order there is lost")));
    }
    return sale_.journal.file().on_disk() ? start_flusher() : absl::OkStatus();
  }

  // All the journals of a process share one thread. It is not one of a sale's workers, because
  // those may all be waiting for a store that hangs.
  absl::Status start_flusher() {
    const auto thread = detail::shared_by<Workers>(0, [] { return std::make_shared<Workers>(1); });
    SECKILL_TRY(thread->status());
    flusher_ = std::make_unique<Flusher>(thread, [this] { return flush_if_lagging(); });
    flusher_->task.start();
    return absl::OkStatus();
  }

  // Runs `work` under the lock that serialises all use of the mirror, and reports any damaged
  // records that it met.
  template <class Result>
  absl::StatusOr<Result> with_mirror(const auto& work) {
    std::unique_lock lock(mirror_mutex_);
    bool finished = false;
    absl::StatusOr<Result> result = unless_exhausted([&]() -> absl::StatusOr<Result> {
      if (std::exchange(needs_reload_, false)) mirror_.forget();
      absl::StatusOr<Result> done = work();
      finished = true;
      return done;
    });
    // Work that ran out of memory may be half done, so everything must be loaded again.
    if (!finished) {
      needs_reload_ = true;
      sale_.checkout.restart();
    }
    const std::vector<std::string> losses = mirror_.take_losses();
    lock.unlock();
    for (const std::string& buyer : losses) {
      const std::string whose = buyer.empty() ? "" : detail::concat(" of buyer '", buyer, "'");
      const absl::Status lost = loss("has a damaged record; a queued order" + whose + " is lost");
      if (!report(lost)) result = lost;
    }
    return result;
  }

  absl::Status loss(std::string_view what) const {
    return sale_.journal.file().refusal(what, absl::StatusCode::kDataLoss);
  }

  // Stops selling if the journal was deleted or replaced, since a restart would not find new
  // orders.
  void stop_if_journal_is_gone() {
    if (sale_.journal.intact() || !sale_.checkout.close("the journal was deleted or replaced"))
      return;
    report(loss("was deleted or replaced, so the sale has stopped selling; open it again"));
  }

  // One step of the flusher: flushes the journal if an order has been queued for a whole period.
  detail::Rest flush_if_lagging() {
    constexpr Duration period = std::chrono::milliseconds(15);
    const detail::Checkout::Flush next = sale_.checkout.next_flush();
    if (next.range) {
      report(unless_exhausted([&] {
        stop_if_journal_is_gone();
        SECKILL_TRY(flush(*next.range));
        flushed_.store(next.accepted);
        return absl::OkStatus();
      }));
    }
    return {.at_least = period, .at_most = next.again ? period : Duration::max()};
  }

  absl::Status flush(detail::Journal::Range range) const {
    return sale_.journal.file().flush(range.from, range.to);
  }

  // Passes an error to on_error. Returns false if it could not, because close() has been called.
  bool report(const absl::Status& status) {
    if (status.ok()) return true;
    const std::lock_guard lock(reporting_);
    if (!silenced_ && sale_.binding.on_error) sale_.binding.on_error(status);
    return !silenced_;
  }

  detail::LocalSale sale_;
  bool attached_ = false;
  detail::ProcessMark process_;
  std::atomic<std::uint64_t> flushed_{0};

  std::mutex mirror_mutex_;  // Guards the next two members.
  detail::OrderMirror mirror_{sale_};
  bool needs_reload_ = false;

  std::recursive_mutex reporting_;  // Recursive, since on_error may call close().
  bool silenced_ = false;

  // Null if the journal is in memory. It is the last member, so that it stops first.
  std::unique_ptr<Flusher> flusher_;
};

}  // namespace seckill
