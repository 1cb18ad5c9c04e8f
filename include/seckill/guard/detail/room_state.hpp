#pragma once

// The interface to a waiting room's state. LocalRoom implements it in this process, and RedisRoom
// in Redis. Each visitor has a rank, and lower ranks go first. The state has three parts, none of
// which grows with the crowd:
//
// - The visitors admitted in the last `ttl`. They are the sliding window that keeps the rate, and
//   they make a second visit free.
// - The front: the best-ranked visitors who come when they are told to. The n-th of them may have
//   the n-th next admission and no earlier one, so asking often gains nothing. A visitor who is
//   late drops out until they return, so nobody waits long for them.
// - Bookings. A slow visitor, such as a hidden browser tab, would always find every admission
//   taken. So if their turn comes before their next visit, at their last pace, they leave the
//   front, and an admission is kept free for the moment of that visit.
//
// The room is crowded while there may be visitors that the front does not know: after it has turned
// someone away, or has lost everybody at once. A newcomer to the end of the front may then have got
// there only by asking first. Their position is confirmed once all others have had time to ask.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string_view>

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include "seckill/core/clock.hpp"

namespace seckill::detail {

// Ranks that are drawn by lot lie below this, and late arrivals count up from it. Lua's doubles
// hold both kinds exactly.
inline constexpr std::int64_t first_late_rank = std::int64_t{1} << 48U;

// A room's options, and the times and sizes that follow from them.
struct RoomRules {
  static constexpr Duration shortest_retry = std::chrono::milliseconds(20);
  // Near their turn, a visitor is waited for this long. A booking lasts as long, and starts
  // `booking_lead` before the visit that it expects.
  static constexpr Duration leeway = std::chrono::milliseconds(500);
  static constexpr Duration booking_lead = std::chrono::milliseconds(100);
  // A visitor who misses their booking may use another's, if they come within this time.
  static constexpr Duration missed_booking_life = std::chrono::minutes(1);
  // An admission is checked against this many of the next bookings.
  static constexpr std::int64_t bookings_checked = 32;

  std::int64_t admit = 0;
  Duration per{};
  Duration ask_every{};
  Duration ttl{};
  // Places within the front are exact. Beyond this many, an estimate from the lots is close enough.
  std::int64_t least_front = 1000;

  // Returns the longest time that the front keeps a silent visitor.
  Duration patience() const noexcept { return 2 * ask_every; }

  // Returns the most visitors in the front. It is long enough for a newcomer to be confirmed well
  // before their turn.
  std::int64_t front_size() const noexcept {
    return std::max<std::int64_t>(least_front, admit * (2 + 2 * patience() / per));
  }

  // Returns when to come back, for a visitor whose turn is `wait` away. For a long wait, that is
  // halfway. A visitor who does not come is then dropped before the turn, in time for the others to
  // move up.
  Duration retry_after(Duration wait) const noexcept {
    return std::clamp(wait > std::chrono::seconds(2) ? wait / 2 : wait, shortest_retry, ask_every);
  }

  // Returns how long the front keeps a visitor who was told to come back after `told`.
  Duration kept_for(Duration told) const noexcept {
    return std::min(patience(), told + told / 2 + leeway);
  }
};

// One visit, as WaitingRoom passes it to the state.
struct RoomCall {
  RoomRules rules{};
  std::int64_t rank = 0;  // A late arrival passes first_late_rank, and gets the next number.
  bool joins = false;     // The visitor has no valid ticket.
  bool sold_out = false;
  Duration until_open{};
  Duration since_last_visit{};  // Zero for a visitor who joins.
};

// What the state returns for one visit.
struct RoomAnswer {
  bool admitted = false;   // If so, the other fields are zero.
  std::int64_t rank = 0;   // The best rank that the buyer is known to hold.
  std::int64_t ahead = 0;  // How many in the front are ahead of the buyer.
  bool confirmed = false;  // Whether the front knows all who are ahead.
  Duration retry_after{};
  std::int64_t served_rank = 0;  // The highest rank that has been admitted in its turn.
  std::int64_t lots = 0;         // How many joined before opening.

  bool operator==(const RoomAnswer&) const = default;

  // Returns the place to show. It is never above `previous`, unless that is zero for "none".
  std::int64_t place(std::int64_t previous) const noexcept {
    // Lots are spread evenly, so a rank shows about how many joined ahead of it.
    const auto joined_before = [&](std::int64_t other) {
      if (other >= first_late_rank) return lots + other - first_late_rank;
      const double share = static_cast<double>(other) / static_cast<double>(first_late_rank);
      return static_cast<std::int64_t>(share * static_cast<double>(lots));
    };
    std::int64_t place = ahead + 1;
    if (!confirmed) {
      place = std::max(place, joined_before(rank) - joined_before(served_rank));
      // Among so few lots the spread is too uneven to improve on the previous place.
      if (rank < first_late_rank && place < 200 && previous > 0) return previous;
    }
    return previous > 0 ? std::min(place, previous) : place;
  }
};

// Threads: any thread may call any method.
class RoomState {
 public:
  using Done = absl::AnyInvocable<void(const absl::StatusOr<RoomAnswer>&) &&>;

  virtual ~RoomState() = default;

  // Returns whether this thread delivers the server's replies, and so must not wait for one.
  virtual bool in_callback() const noexcept { return false; }

  // Serves one visit as one atomic step, and passes the result to `done`. It never blocks. A
  // state in this process calls `done` before it returns.
  virtual void call(std::string_view buyer, const RoomCall& asked, Done done) = 0;
};

}  // namespace seckill::detail
