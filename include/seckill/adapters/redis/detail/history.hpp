#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "seckill/adapters/redis/detail/script_reply.hpp"

namespace seckill::detail::redis {

// Lets a sale survive Redis losing data, as it may in a failover or a restart. It remembers how far
// this instance has seen Redis get, so that the script can tell when Redis has gone back. It also
// keeps the orders that this instance accepted, so that they can then be sent again.
//
// Invariant: an order is kept until Redis says that it is stored, having lost nothing since it took
//            the order.
// Threads:   the owner serialises all calls.
class History {
 public:
  enum class Verdict : std::uint8_t {
    current,    // The reply continues from the last one.
    data_lost,  // Redis no longer has all that this instance saw.
    stale,      // A newer reply has already been taken in.
  };

  // The era rises each time that Redis is found to have lost data. Each call notes the era in which
  // it was composed.
  [[nodiscard]] std::uint64_t era() const noexcept { return era_; }
  [[nodiscard]] bool must_resend() const noexcept { return must_resend_; }

  // Appends how far this instance has seen Redis get, for the script's header; see lua/state.hpp.
  void put_in(std::string& header) const {
    const auto caller_state =
        static_cast<std::uint8_t>((unstored_.empty() ? 0 : 1) + (must_resend_ ? 1 : 0));
    put(header, caller_state, count(seen_.generation), count(seen_.cursor), count(log_size_),
        mark_);
  }

  // Takes in a reply to a call that was composed in the era `asked_in`. `won` has the bodies of the
  // orders that the call queued. If Redis has nothing (generation 0), the last cursor seen is put
  // into the reply, so that the engine can notice if the store has gone back too.
  Verdict observe(ScriptReply& answer, std::uint64_t asked_in, std::string won) {
    Snapshot& now = answer.snapshot;
    const Verdict verdict = judge(answer, asked_in);
    if (verdict == Verdict::data_lost) {
      ++era_;
      resent_up_to_ = 0;
      must_resend_ = !unstored_.empty();
    }
    if (!won.empty()) {
      unstored_.push_back({now.accepted, now.place.cursor, std::move(won)});
      // This reply may be from a master that has since been replaced, so its orders may be lost.
      if (verdict == Verdict::stale) must_resend_ = true;
    }
    if (verdict == Verdict::stale) return verdict;
    if (now.place.generation == 0) {
      now.place.cursor = seen_.cursor;
      now.place.digest = seen_.digest;
      now.settings.rollbacks = rollbacks_;
      return verdict;
    }
    if (now.place.generation != seen_.generation || now.place.cursor >= seen_.cursor) {
      seen_ = now.place;
      rollbacks_ = now.settings.rollbacks;
    }
    log_size_ = answer.log_size;
    mark_ = answer.mark;
    while (!must_resend_ && !unstored_.empty() && unstored_.front().ticket <= now.settled)
      unstored_.pop_front();
    return verdict;
  }

  // All the orders that are kept here, in a form that recovery.hpp can send to Redis again.
  struct LostOrders {
    std::uint64_t era = 0;
    std::size_t entries = 0;
    std::vector<Order> orders{};
  };

  [[nodiscard]] LostOrders lost_orders() const {
    LostOrders lost{era_, unstored_.size()};
    for (const Entry& entry : unstored_) {
      for (std::string_view bodies = entry.bodies; !bodies.empty();) {
        lost.orders.push_back(read_body(take_body(bodies), entry.sequence));
      }
    }
    return lost;
  }

  // Notes that all of `lost` has been sent again, and is in entries with tickets up to `accepted`.
  void note_resent(const LostOrders& lost, std::uint64_t accepted) {
    if (!must_resend_ || lost.era != era_ || lost.entries != unstored_.size()) return;
    for (Entry& entry : unstored_) entry.ticket = accepted;
    resent_up_to_ = accepted;
    must_resend_ = false;
  }

  // Orders are normally dropped once `settled` passes them. But one order that the store keeps
  // putting off holds `settled` back, and then all later orders pile up here. So if far more is
  // kept than is queued, this returns the tickets to ask Redis about, in order.
  [[nodiscard]] std::vector<std::uint64_t> tickets_to_check(std::size_t backlog) const {
    std::vector<std::uint64_t> tickets;
    const auto first = std::ranges::upper_bound(unstored_, resent_up_to_, {}, &Entry::ticket);
    if (must_resend_ || std::cmp_less(unstored_.end() - first, 2 * backlog + 256)) return tickets;
    for (auto entry = first; entry != unstored_.end(); ++entry) tickets.push_back(entry->ticket);
    return tickets;
  }

  // Drops the orders of entries that Redis, in that era, reported as stored.
  void drop(const std::vector<std::uint64_t>& tickets, std::uint64_t era) {
    if (must_resend_ || era != era_) return;
    std::erase_if(unstored_, [&](const Entry& entry) {
      return std::ranges::binary_search(tickets, entry.ticket);
    });
  }

 private:
  // The winners of one call.
  struct Entry {
    std::uint64_t ticket;    // The id of their entry in the stream.
    std::uint64_t sequence;  // The store's latest change when they were accepted.
    std::string bodies;
  };

  Verdict judge(const ScriptReply& answer, std::uint64_t asked_in) const noexcept {
    // Calls that were in flight together all report the same loss, which must count only once.
    const bool is_old_news =
        asked_in != era_ && answer.snapshot.place.generation == seen_.generation;
    if (!answer.continuous && !is_old_news) return Verdict::data_lost;
    const bool is_older =
        answer.snapshot.place.generation != seen_.generation || answer.log_size < log_size_;
    return is_older ? Verdict::stale : Verdict::current;
  }

  Place seen_;  // The furthest place that any reply of the latest generation has shown.
  std::uint64_t rollbacks_ = 0;
  std::uint64_t log_size_ = 0;
  std::uint64_t mark_ = 0;
  std::uint64_t era_ = 0;
  std::deque<Entry> unstored_;
  std::uint64_t resent_up_to_ = 0;  // Resent orders may be in any entry up to this ticket.
  bool must_resend_ = false;
};

}  // namespace seckill::detail::redis
