#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include "seckill/core/detail/catching.hpp"
#include "seckill/core/detail/enum_name.hpp"
#include "seckill/core/detail/waiting.hpp"
#include "seckill/guard/detail/local_room.hpp"
#include "seckill/limit/decision.hpp"
#include "seckill/openssl/check.hpp"
#include "seckill/openssl/detail/room_tickets.hpp"

namespace seckill {

struct WaitingRoomOptions {
  std::string sale{};  // The sale's id. A ticket is valid only for this sale.
  // As in PurchaseTokenOptions. The two may share their keys.
  std::vector<std::string> keys{};
  std::int64_t admit = 0;  // The most visitors that are admitted in any span of `per`.
  Duration per = std::chrono::seconds(1);  // The length of that span.
  // The longest wait between visits. A visitor who comes late delays only themselves.
  Duration ask_every = std::chrono::seconds(5);
  // How long a silent visitor can come back to their place, and how long an admission lasts.
  Duration ttl = std::chrono::minutes(10);
  // Set this to a RedisRoom to share the room with other instances. By default the room's state is
  // in this object.
  std::shared_ptr<detail::RoomState> shared{};

  [[nodiscard]] absl::Status validate() const {
    if (sale.empty()) return detail::invalid_option("sale", "must not be empty");
    SECKILL_TRY(detail::check_signing(keys, ttl));
    if (per < std::chrono::seconds(1) || per > ttl) {
      return detail::invalid_option("per", "must be from a second to 'ttl'");
    }
    if (ask_every < std::chrono::milliseconds(100) || ask_every > ttl / 4) {
      return detail::invalid_option("ask_every", "must be from 100 ms to a quarter of 'ttl'");
    }
    if (admit < 1 || admit > 10'000'000 / (ttl / per)) {
      return detail::invalid_option("admit", "must be positive, and let in at most 10^7 in 'ttl'");
    }
    return absl::OkStatus();
  }
};

// One request from a visitor.
struct Visit {
  std::string_view buyer{};
  std::string_view ticket{};           // From the buyer's last Turn. Empty to join.
  std::optional<WallTime> opens_at{};  // Nobody is admitted before this time.
  bool sold_out = false;  // While it is true nobody is let in, and all keep their places.
};

// `early` means that the sale has not opened yet. Only `admitted` lets a visitor go on to buy.
enum class Standing : std::uint8_t { early, waiting, admitted, sold_out };

constexpr std::string_view to_string(Standing standing) noexcept {
  return detail::enum_name(standing, {"early", "waiting", "admitted", "sold_out"});
}

// Where a visitor stands after a visit.
struct Turn {
  Standing standing = Standing::waiting;
  std::string ticket{};  // URL-safe text for the next visit. It may be empty once admitted.
  // The visitor's place in the queue, where 1 is next. It never rises from one visit to the next,
  // and far back it is an estimate. It is zero before opening, and once admitted.
  std::int64_t place = 0;
  Duration retry_after{};  // When to visit again. Zero once admitted.
  // `forged` or `expired` if the visit's ticket was refused. The visitor then joined as a newcomer.
  Check check = Check::valid;
};

// Lets one sale's visitors in at a set rate: first those who came before opening, in random order,
// and then the others in order of arrival. A place is kept in a signed ticket, so memory follows
// the rate, not the crowd.
//
// This class checks and issues the tickets, with detail/room_tickets.hpp. The queue itself is a
// RoomState, which guard/detail/room_state.hpp explains.
//
// Invariant: nobody takes an admission that is needed by someone ahead, who visits when told to.
//            A buyer takes one admission in `ttl`, however many visits and tickets they have.
// Threads:   any thread may call any method.
class WaitingRoom {
 public:
  using Done = absl::AnyInvocable<void(absl::StatusOr<Turn>) &&>;

  // Returns InvalidArgument for an invalid option, or Internal if OpenSSL has no HMAC-SHA256.
  static absl::StatusOr<WaitingRoom> create(const WaitingRoomOptions& options, Clock clock = {}) {
    SECKILL_TRY(options.validate());
    auto signer = detail::Signer::create("room1", options.keys);
    SECKILL_TRY(signer);
    return WaitingRoom(*std::move(signer), options, clock);
  }

  // Joins the room, or asks again with a ticket, and returns where the visitor stands. A shared
  // room blocks for one round trip, and returns Redis's error if that fails. The ticket then stays
  // valid. Returns InvalidArgument unless the buyer's id has 1 to 255 bytes.
  absl::StatusOr<Turn> visit(const Visit& visitor) const {
    if (state_->in_callback()) {
      return detail::error(absl::StatusCode::kFailedPrecondition,
                           "a Redis callback must not block on a waiting room");
    }
    return detail::wait_for<absl::StatusOr<Turn>>([&](auto done) { visit_async(visitor, done); });
  }

  // Like visit(), but never blocks, and copies what it needs. It calls `done` once: before it
  // returns, or in a shared room on any thread. Whatever `done` throws is discarded.
  void visit_async(const Visit& visitor, Done done) const {
    const WallTime now = clock_.wall();
    const WallTime opens_at = visitor.opens_at.value_or(WallTime::min());
    PendingVisit pending{tickets_, std::string(visitor.buyer), now};
    detail::RoomCall& call = pending.call;
    call.rules = rules_;
    call.until_open = detail::time_until(opens_at.time_since_epoch(), now.time_since_epoch());
    call.sold_out = visitor.sold_out;

    const auto held = tickets_->open(visitor.ticket, visitor.buyer);
    // A ticket expires no later than the admission that it won, so it cannot win a second one.
    if (held && std::max(held->issued_at, opens_at) > now - rules_.ttl) {
      call.rank = held->rank;
      call.since_last_visit =
          std::clamp<Duration>(now - held->issued_at, Duration::zero(), rules_.ttl);
      pending.turn.ticket = visitor.ticket;
      pending.previous_place = held->place;
    } else {
      if (!visitor.ticket.empty()) pending.turn.check = held ? Check::expired : Check::forged;
      const auto lot = tickets_->lot(visitor.buyer);
      if (!lot.ok()) {
        deliver(std::move(done), lot.status());
        return;
      }
      call.joins = true;
      call.rank = now < opens_at ? *lot : detail::first_late_rank;
    }
    const detail::RoomCall asked = call;
    state_->call(visitor.buyer, asked,
                 [pending = std::move(pending), done = std::move(done)](
                     const absl::StatusOr<detail::RoomAnswer>& answer) mutable {
                   deliver(std::move(done), std::move(pending).finish(answer));
                 });
  }

 private:
  // Calls `done` and discards what it throws, because this thread may have other visitors' replies
  // from Redis to deliver.
  static void deliver(Done done, absl::StatusOr<Turn> turn) {
    detail::discarding_exceptions([&] { std::move(done)(std::move(turn)); });
  }

  // What is needed to turn the state's answer into a Turn. It may outlive the room.
  struct PendingVisit {
    std::shared_ptr<const detail::RoomTickets> tickets;
    std::string buyer;
    WallTime now;
    detail::RoomCall call{};
    Turn turn{};
    std::int64_t previous_place = 0;

    absl::StatusOr<Turn> finish(const absl::StatusOr<detail::RoomAnswer>& answer) && {
      const bool early = call.until_open > Duration::zero();
      if (!call.sold_out) SECKILL_TRY(answer);
      if (answer.ok() && !answer->admitted) {
        turn.place = early ? 0 : answer->place(previous_place);
        auto ticket = tickets->issue({answer->rank, now, turn.place}, buyer);
        SECKILL_TRY(ticket);
        turn.ticket = *std::move(ticket);
      }
      if (call.sold_out) {
        turn.standing = Standing::sold_out;
        turn.retry_after = call.rules.ask_every;
      } else if (answer->admitted) {
        turn.standing = Standing::admitted;
      } else {
        turn.standing = early ? Standing::early : Standing::waiting;
        turn.retry_after = retry_after(*answer);
      }
      return std::move(turn);
    }

    Duration retry_after(const detail::RoomAnswer& answer) const {
      const Duration longest = call.rules.ask_every;
      // Early visitors stay away, and come back spread out, in time to be confirmed by the opening.
      const Duration lead = call.rules.patience() + Duration(answer.rank) % longest;
      if (call.until_open > lead + longest) return call.until_open - lead;
      return answer.retry_after;
    }
  };

  WaitingRoom(detail::Signer signer, const WaitingRoomOptions& options, Clock clock)
      : tickets_(std::make_shared<const detail::RoomTickets>(options.sale, std::move(signer))),
        state_(options.shared ? options.shared : std::make_shared<detail::LocalRoom>(clock)),
        rules_{options.admit, options.per, options.ask_every, options.ttl},
        clock_(clock) {}

  std::shared_ptr<const detail::RoomTickets> tickets_;
  std::shared_ptr<detail::RoomState> state_;
  detail::RoomRules rules_;
  Clock clock_;
};

}  // namespace seckill
