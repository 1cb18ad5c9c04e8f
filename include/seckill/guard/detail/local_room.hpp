#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <iterator>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/secret_hash.hpp"
#include "seckill/guard/detail/room_state.hpp"
#include "seckill/guard/detail/timetable.hpp"

namespace seckill::detail {

// A waiting room's state in this process. RedisRoom's script takes the same steps.
class LocalRoom final : public RoomState {
 public:
  explicit LocalRoom(Clock clock) : clock_(clock) {}

  void call(std::string_view buyer, const RoomCall& asked, Done done) override {
    std::move(done)(serve(buyer, asked));
  }

 private:
  struct Waiter {
    std::string buyer;
    std::int64_t rank;
    Duration confirmed_at;
  };

  struct Admission {
    std::string buyer;
    Duration at;
  };

  RoomAnswer serve(std::string_view buyer, const RoomCall& asked) {
    const std::lock_guard hold(mutex_);
    const RoomRules& rules = asked.rules;
    const Duration now = clock_.now();
    forget(rules, now);
    if (asked.until_open > Duration::zero()) served_rank_ = 0;  // The sale may be opening again.
    if (inside_.contains(buyer)) return {.admitted = true};

    // A visitor who returns from outside the front is slow, or has only now got near their turn.
    const bool returns = !asked.joins && !waiters_.contains(buyer);
    const bool had_booking = bookings_.erase(buyer);
    RoomAnswer answer{.rank = rank_of(buyer, asked), .retry_after = rules.ask_every};
    answer.ahead = position(answer.rank, buyer) - front_.begin();
    answer.served_rank = served_rank_;
    answer.lots = lots_;
    if (answer.ahead >= rules.front_size()) {
      crowded_until_ = now + rules.patience();
      return answer;
    }
    const Duration confirmed_at = enter_front(buyer, answer.rank, rules, now);
    answer.confirmed = confirmed_at <= now;
    if (!asked.sold_out) {
      const Duration round =
          std::max(until_free(answer.ahead % rules.admit, rules, now), asked.until_open);
      Duration wait = std::max(round + answer.ahead / rules.admit * rules.per, confirmed_at - now);
      if (wait <= Duration::zero() && !had_booking)
        wait = wait_for_bookings(answer.ahead, rules, now);
      if (wait <= Duration::zero()) {
        if (!returns) served_rank_ = std::max(served_rank_, answer.rank);
        return admit(buyer, now);
      }
      answer.retry_after = rules.retry_after(wait);
      if (returns && answer.confirmed && should_book(asked, wait)) {
        drop(buyer);
        bookings_.set(buyer, now + asked.since_last_visit - RoomRules::booking_lead);
        return answer;
      }
    }
    deadlines_.set(buyer, now + rules.kept_for(answer.retry_after));
    return answer;
  }

  // Removes the silent visitors, missed bookings and admissions whose time has passed.
  void forget(const RoomRules& rules, Duration now) {
    std::int64_t dropped = 0;
    for (; deadlines_.any_by(now); ++dropped) drop(deadlines_.earliest());
    // A whole queue that falls silent was probably cut off, and will come back.
    if (dropped > rules.admit && front_.empty()) crowded_until_ = now + rules.patience();
    while (bookings_.any_by(now - RoomRules::missed_booking_life)) {
      bookings_.erase(bookings_.earliest());
    }
    while (!admitted_.empty() && admitted_.front().at <= now - rules.ttl) {
      inside_.erase(admitted_.front().buyer);
      admitted_.pop_front();
    }
  }

  // Returns the visitor's rank, and gives a late arrival the next number. A buyer with several
  // tickets stands in the front once, at the best of their ranks.
  std::int64_t rank_of(std::string_view buyer, const RoomCall& asked) {
    if (const auto known = waiters_.find(buyer); known != waiters_.end()) {
      if (asked.joins || known->second->rank <= asked.rank) return known->second->rank;
      drop(buyer);
    }
    if (asked.joins && asked.rank == first_late_rank) return next_rank_++;
    if (asked.joins) ++lots_;
    // After a restart, the tickets that come back show how far the numbers had got.
    next_rank_ = std::max(next_rank_, asked.rank + 1);
    return asked.rank;
  }

  // Adds the buyer to the front, unless they are in it. Returns when their position is confirmed.
  Duration enter_front(std::string_view buyer, std::int64_t rank, const RoomRules& rules,
                       Duration now) {
    if (const auto known = waiters_.find(buyer); known != waiters_.end()) {
      return known->second->confirmed_at;
    }
    const auto behind = position(rank, buyer);
    Duration confirmed_at = now < crowded_until_ ? now + rules.patience() : now;
    if (behind != front_.end()) confirmed_at = (*behind)->confirmed_at;
    auto waiter = std::make_unique<Waiter>(Waiter{std::string(buyer), rank, confirmed_at});
    Waiter* const added = waiter.get();
    waiters_.emplace(added->buyer, std::move(waiter));
    front_.insert(behind, added);
    if (std::ssize(front_) > rules.front_size()) {
      drop(front_.back()->buyer);
      crowded_until_ = now + rules.patience();
    }
    return confirmed_at;
  }

  // Returns the wait until the window has room for one more admission after `others`.
  Duration until_free(std::int64_t others, const RoomRules& rules, Duration now) const {
    const std::int64_t leaving = std::ssize(admitted_) - rules.admit + others;
    if (leaving < 0) return Duration::zero();
    return admitted_.begin()[leaving].at + rules.per - now;
  }

  // Returns zero if the bookings can still be met after this visitor and the `ahead` before them.
  // Otherwise it returns the wait until the first booking that could not.
  Duration wait_for_bookings(std::int64_t ahead, const RoomRules& rules, Duration now) const {
    const Timetable::Entries& all = bookings_.entries();
    auto booking = all.lower_bound({now - RoomRules::leeway, {}});
    for (std::int64_t others = ahead + 1; others <= ahead + RoomRules::bookings_checked; ++others) {
      if (booking == all.end() || booking->first >= now + rules.per) break;
      const Duration starts_in = std::max(booking++->first - now, Duration::zero());
      if (others >= rules.admit || until_free(others, rules, now) > starts_in) {
        return std::max(starts_in, RoomRules::shortest_retry);
      }
    }
    return Duration::zero();
  }

  // Returns whether the visitor's turn will come before their next visit, so that they need a
  // booking. Counting the earlier bookings as visitors ahead keeps their number within what the
  // rate serves.
  bool should_book(const RoomCall& asked, Duration wait) const {
    const Duration booked = std::ssize(bookings_.entries()) / asked.rules.admit * asked.rules.per;
    return asked.until_open == Duration::zero() && wait + booked < asked.since_last_visit;
  }

  RoomAnswer admit(std::string_view buyer, Duration now) {
    drop(buyer);
    inside_.insert(admitted_.emplace_back(Admission{std::string(buyer), now}).buyer);
    return {.admitted = true};
  }

  std::deque<Waiter*>::iterator position(std::int64_t rank, std::string_view buyer) {
    return std::ranges::partition_point(front_, [&](const Waiter* other) {
      return std::tie(other->rank, other->buyer) < std::tie(rank, buyer);
    });
  }

  // Removes a buyer who is in the front.
  void drop(std::string_view buyer) {
    const auto node = waiters_.extract(buyer);
    const Waiter& waiter = *node.mapped();
    front_.erase(position(waiter.rank, waiter.buyer));
    deadlines_.erase(waiter.buyer);
  }

  const Clock clock_;
  std::mutex mutex_;  // Guards the rest.

  // The front, by buyer.
  std::unordered_map<std::string_view, std::unique_ptr<Waiter>, SecretHash> waiters_;
  std::deque<Waiter*> front_;  // The front, by rank and then by buyer.
  Timetable deadlines_;        // When each waiter is dropped, unless they visit again.
  Timetable bookings_;         // When each booking starts.
  Duration crowded_until_ = Duration::min();

  std::deque<Admission> admitted_;  // Oldest first. It owns the names in `inside_`.
  std::unordered_set<std::string_view, SecretHash> inside_;

  std::int64_t lots_ = 0;
  std::int64_t served_rank_ = 0;
  std::int64_t next_rank_ = first_late_rank;
};

}  // namespace seckill::detail
