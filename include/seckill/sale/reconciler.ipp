#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/core/detail/status.hpp"
#include "seckill/sale/detail/auditor.hpp"
#include "seckill/sale/detail/follower.hpp"
#include "seckill/sale/reconciler.hpp"
#include "seckill/store/detail/sale_rules.hpp"

namespace seckill {

SECKILL_INLINE absl::StatusOr<Reconciler::Progress> Reconciler::catch_up() {
  auto progress = align();
  // A surplus remains after a rebuild if someone has edited rows by hand, but also if the store
  // lost commits while it was being read. So believe a surplus only when a second pass finds the
  // same one.
  for (std::int64_t suspected = 0; progress.ok() && progress->rebuilt;) {
    const std::int64_t surplus = progress->surplus();
    if (surplus == 0 || surplus == std::exchange(suspected, surplus)) {
      // The audit will report the surplus. More rebuilds would only keep buyers out.
      accepted_surplus_.store(surplus);
      break;
    }
    const std::uint64_t applied = progress->applied;
    progress = align();
    SECKILL_TRY(progress);
    progress->applied += applied;
    progress->rebuilt = true;
  }
  return progress;
}

SECKILL_INLINE absl::StatusOr<Reconciler::Progress> Reconciler::catch_up(const Update& committed) {
  if (committed.changes.empty()) return catch_up();
  const Marks ours = marks();
  const Change& first = committed.changes.front();
  const bool next =
      ours.size() == 1 &&
      detail::FeedCursor{ours[0].cursor, ours[0].digest}.is_followed_by(first, committed.sale);
  if (!next) {
    remember(committed.sale);
    // Commits continue even while the reservations cannot be read. Check their marks here, or the
    // list of marks would keep growing.
    if (ours.size() > 1) {
      const Marks all = marks();
      auto row = detail::read_sale(*store_, options_.sale, committed.sale.uid);
      SECKILL_TRY(row);
      SECKILL_TRY(check_marks(row->sale, all, {}));
    }
    return catch_up();
  }
  pass(committed.sale, ours);
  const auto snapshot = mirror_->snapshot();
  SECKILL_TRY(snapshot);
  Progress progress{committed.sale, *snapshot, committed.changes.size()};
  detail::Follower follower(*store_, *mirror_, progress.sale, progress.reservations);
  if (snapshot->place.ready() && !snapshot->settings.halted &&
      follower.cursor().is_followed_by(first, committed.sale)) {
    SECKILL_TRY(follower.apply(committed.changes));
    if (progress.level() && !drifted(progress)) return progress;
  }
  return catch_up();
}

SECKILL_INLINE absl::Status Reconciler::check_row(const SaleRecord& sale) const {
  Marks known = marks();
  known.push_back(Mark::of(mirror_->last_snapshot()));
  for (const Mark& mark : known) {
    const bool lost =
        sale.sequence < mark.cursor || (sale.sequence == mark.cursor && sale.digest != mark.digest);
    if (lost && sale.settings.rollbacks <= mark.rollbacks) {
      return detail::error(absl::StatusCode::kUnavailable, detail::store_went_back);
    }
  }
  return absl::OkStatus();
}

SECKILL_INLINE absl::Status Reconciler::impose(bool Settings::* stop) {
  for (;;) {
    auto now = mirror_->snapshot();
    if (!now.ok() || now->place.generation == 0 || now->settings.*stop) return now.status();
    now->settings.*stop = true;
    const auto after = mirror_->apply({now->place, now->place, now->settings});
    if (!after.ok() || after->place == now->place) return after.status();
  }
}

SECKILL_INLINE absl::StatusOr<Audit> Reconciler::audit(const absl::Status& last_write) const {
  const auto balances = mirror_->balances();
  SECKILL_TRY(balances);
  const Snapshot& snapshot = balances->snapshot;
  const auto tally = store_->tally(options_.sale);
  SECKILL_TRY(tally);
  const SaleRecord& sale = tally->sale;
  SECKILL_TRY(detail::check_exists(sale, snapshot.uid));
  if (!snapshot.place.ready()) {
    return detail::error(absl::StatusCode::kUnavailable, "the reservations of sale '", sale.id,
                         "' are waiting to be rebuilt");
  }

  detail::FeedCursor cursor{snapshot.place.cursor, snapshot.place.digest};
  const auto intact = cursor.is_in_history(*store_, sale);
  SECKILL_TRY(intact);
  detail::Auditor auditor(*tally);
  while (*intact && cursor.sequence < sale.sequence) {
    const auto changes = cursor.next_page(*store_, sale, sale.sequence);
    SECKILL_TRY(changes);
    for (const Change& change : *changes) auditor.undo(change);
    cursor = detail::FeedCursor::after(changes->back());
  }
  auditor.use_balances(*balances);
  Audit audit = std::move(auditor).finish();

  if (!*intact) audit.diagnosis = Diagnosis::lost_orders;
  if (!audit.balanced()) return audit;
  if (snapshot.oldest) {
    const Duration idle = clock_.wall() - std::max(*snapshot.oldest, sale.changed_at);
    const bool stalled = audit.unapplied == 0 && idle >= options_.stall_after;
    audit.diagnosis = stalled || !last_write.ok() ? Diagnosis::store_failing : Diagnosis::backlog;
  } else if (audit.unapplied > 0) {
    audit.diagnosis = Diagnosis::backlog;
  }
  return audit;
}

SECKILL_INLINE Reconciler::Marks Reconciler::marks() const {
  const std::lock_guard lock(mutex_);
  return marks_;
}

SECKILL_INLINE void Reconciler::pass(const SaleRecord& sale, const Marks& from) {
  const std::lock_guard lock(mutex_);
  if (marks_ == from) marks_ = {Mark::of(sale)};
}

SECKILL_INLINE void Reconciler::remember(const SaleRecord& written) {
  const std::lock_guard lock(mutex_);
  marks_.push_back(Mark::of(written));
}

SECKILL_INLINE absl::StatusOr<bool> Reconciler::check_history(SaleRecord& sale, const Mark& mark) {
  auto intact = detail::FeedCursor{mark.cursor, mark.digest}.is_in_history(*store_, sale);
  if (intact.value_or(true) || sale.settings.rollbacks > mark.rollbacks) return intact;
  impose(&Settings::halted).IgnoreError();
  auto halted = detail::run_transaction(*store_, sale, clock_, [&](detail::SaleTransaction& txn) {
    detail::rules::halt(txn, mark.rollbacks);
    return absl::OkStatus();
  });
  SECKILL_TRY(halted);
  sale = std::move(halted->sale);
  return false;
}

SECKILL_INLINE absl::Status Reconciler::check_marks(SaleRecord& sale, const Marks& ours,
                                                    const Mark& done) {
  for (const Mark& mark : ours) {
    if (mark != done) SECKILL_TRY(check_history(sale, mark));
  }
  pass(sale, ours);
  return absl::OkStatus();
}

SECKILL_INLINE absl::StatusOr<Reconciler::Progress> Reconciler::align() {
  // Read the store's row last. A cursor that is beyond that row then proves that commits were lost.
  const Marks ours = marks();
  const auto snapshot = mirror_->snapshot();
  SECKILL_TRY(snapshot);
  auto row = detail::read_sale(*store_, options_.sale, snapshot->uid);
  SECKILL_TRY(row);
  Progress progress{.sale = std::move(row->sale), .reservations = *snapshot};

  Mark theirs = Mark::of(*snapshot);
  // The reservations wait for a change that the store does not have. Somebody has seen that change,
  // so it counts as a lost commit.
  if (const std::uint64_t awaited = snapshot->place.ready_at;
      awaited != Place::loading && awaited > progress.sale.sequence) {
    theirs.cursor = awaited;
  }
  const auto usable = check_history(progress.sale, theirs);
  SECKILL_TRY(usable);
  SECKILL_TRY(check_marks(progress.sale, ours, theirs));
  if (*usable) SECKILL_TRY(follow(progress));
  if (!*usable || drifted(progress)) SECKILL_TRY(rebuild(progress));
  // If the reservations were halted but the halt was never stored, no change in the feed will lift
  // it. Copy the stored settings instead.
  const Settings& stored = progress.sale.settings;
  if (progress.level() && progress.reservations.settings.halted != stored.halted) {
    SECKILL_TRY(mirror_->apply({progress.reservations.place, progress.reservations.place, stored}));
  }
  return progress;
}

SECKILL_INLINE absl::Status Reconciler::follow(Progress& progress) {
  const std::uint64_t before = progress.reservations.place.cursor;
  absl::Status status =
      detail::Follower(*store_, *mirror_, progress.sale, progress.reservations).run();
  progress.applied += std::max(progress.reservations.place.cursor, before) - before;
  return status;
}

SECKILL_INLINE bool Reconciler::drifted(const Progress& progress) const {
  const std::int64_t surplus = progress.surplus();
  return progress.reservations.place.generation == 0 ||
         (surplus != 0 && surplus != accepted_surplus_.load());
}

SECKILL_INLINE absl::Status Reconciler::rebuild(Progress& progress) {
  const auto fresh = mirror_->reset(progress.reservations.place.generation, progress.sale);
  SECKILL_TRY(fresh);
  progress.reservations = *fresh;
  progress.rebuilt = true;
  return follow(progress);
}

}  // namespace seckill
