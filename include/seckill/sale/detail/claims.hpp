#pragma once

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "seckill/sale/detail/ownership.hpp"

namespace seckill::detail {

// The claims that this instance holds in the reservations. Before a transaction takes units, as for
// a late payment, it claims them, so that no buyer can be promised them meanwhile. The claims are
// released once the transaction's changes have been applied to the reservations.
//
// Threads: one at a time.
class Claims {
 public:
  // This is limited because each claim may be a round trip to a server, with the sale's row locked.
  static constexpr std::size_t most_per_transaction = 1024;

  Claims(Reservations& reservations, const Ownership& ownership)
      : reservations_(reservations), ownership_(ownership) {}

  [[nodiscard]] bool empty() const noexcept { return names_.empty(); }

  // One commit may take several attempts: if the user's hook vetoes a change, the store rolls the
  // transaction back and it is decided again. Call these at the start of each commit and attempt.
  void begin_commit() noexcept { claims_from_earlier_round_ = !empty(); }
  void begin_attempt() noexcept { attempt_ = {}; }

  // Makes one claim, and returns whether it was granted. Returns Aborted if a refusal might be
  // wrong, or the transaction has made too many claims. The command is then run again in a later
  // round. The command's caller gets Aborted only after Committer::most_rounds such rounds.
  absl::StatusOr<bool> claim(SaleTransaction& txn, const Claim& wanted) {
    if (++attempt_.made > most_per_transaction) return not_yet();
    const auto answers = claim_all(txn, {wanted});
    SECKILL_TRY(answers);
    const bool granted = answers->front();
    // A refusal may be wrong if the reservations were out of date when this transaction began, or
    // if the transaction has since freed units or raised a cap.
    if (!granted && (attempt_.out_of_date || txn.refusal_may_be_stale())) return not_yet();
    return granted;
  }

  // Makes the claims, and returns whether each was granted. If one is refused although the
  // reservations are up to date, it calls release_leftovers() and tries again, once in each
  // attempt.
  absl::StatusOr<std::vector<bool>> claim_all(SaleTransaction& txn,
                                              const std::vector<Claim>& claims) {
    // If no instance is selling, no order is queued that a claim could conflict with.
    if (txn.sale().sellers.empty()) return std::vector(claims.size(), true);
    if (!attempt_.snapshot_taken) {
      SECKILL_TRY(ownership_.check_sees_queue(txn.sale()));
      const auto snapshot = reservations_.snapshot();
      SECKILL_TRY(snapshot);
      attempt_.snapshot_taken = true;
      // The reservations' position in the change feed says which stored changes they know of.
      const bool missing_changes = snapshot->place.cursor != txn.start_sequence();
      attempt_.out_of_date = missing_changes || claims_from_earlier_round_;
    }
    auto granted = make(claims);
    const bool refused = granted.ok() && std::ranges::count(*granted, false) > 0;
    if (!refused || attempt_.out_of_date || std::exchange(attempt_.leftovers_released, true))
      return granted;
    const auto released = release_leftovers();
    SECKILL_TRY(released);
    return *released ? make(claims) : granted;
  }

  // Makes the claims, and returns whether each was granted.
  absl::StatusOr<std::vector<bool>> make(std::vector<Claim> claims) {
    // Put this instance's token in each name, or another instance could release a claim of ours.
    for (Claim& one : claims)
      one.name = concat(ownership_.token(), ":", static_cast<int>(one.kind), ":", one.name);
    auto granted = reservations_.claim(claims);
    for (std::size_t i = 0; i < claims.size(); ++i) {
      if (granted.ok() && !(*granted)[i]) continue;
      attempt_.names.insert(claims[i].name);
      names_.insert(std::move(claims[i].name));
    }
    return granted;
  }

  // Returns the ids of the orders whose holds no replica may end, in sorted order.
  absl::StatusOr<std::vector<std::string>> pinned_orders() {
    auto ids = held_where([](const HeldClaim& held) { return held.kind == ClaimKind::pin; });
    if (ids.ok()) std::ranges::sort(*ids);
    return ids;
  }

  // Adds these claims to the ones that the next release() ends. KeptNotices makes its pins without
  // this class, and passes their names here once it no longer needs them.
  void release_later(const std::vector<std::string>& names) {
    names_.insert(names.begin(), names.end());
  }

  // Releases all claims. Call it only after a commit has succeeded and the feed is applied. A
  // commit whose reply was lost may have taken the units, and until the feed shows that, only the
  // claim keeps buyers from them.
  absl::Status release() {
    if (empty()) return absl::OkStatus();
    SECKILL_TRY(reservations_.release(std::vector(names_.begin(), names_.end())));
    names_.clear();
    return absl::OkStatus();
  }

 private:
  struct Attempt {
    bool snapshot_taken = false;
    // The reservations lack a stored change, or still have our claims from an earlier round.
    bool out_of_date = true;
    bool leftovers_released = false;
    std::size_t made = 0;
    std::set<std::string> names{};  // The claims that this attempt has made.
  };

  absl::StatusOr<std::vector<std::string>> held_where(
      absl::FunctionRef<bool(const HeldClaim&)> wanted) {
    const auto all = reservations_.claims();
    SECKILL_TRY(all);
    std::vector<std::string> names;
    for (const HeldClaim& held : *all) {
      if (wanted(held)) names.push_back(held.name);
    }
    return names;
  }

  // Releases the claims that this attempt has not made, except pins, and returns whether there were
  // any. This transaction holds the lock and the feed is applied, so those claims can only be left
  // over from failed commits, or from an earlier attempt that was rolled back.
  absl::StatusOr<bool> release_leftovers() {
    const auto names = held_where([&](const HeldClaim& held) {
      return held.kind != ClaimKind::pin && !attempt_.names.contains(held.name);
    });
    SECKILL_TRY(names);
    if (!names->empty()) SECKILL_TRY(reservations_.release(*names));
    return !names->empty();
  }

  static absl::Status not_yet() {
    return error(absl::StatusCode::kAborted, "could not reserve the units yet; try again");
  }

  Reservations& reservations_;
  const Ownership& ownership_;
  std::set<std::string> names_;
  bool claims_from_earlier_round_ = false;
  Attempt attempt_;
};

}  // namespace seckill::detail
