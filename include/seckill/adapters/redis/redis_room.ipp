#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/hash/hash.h>
#include <absl/status/statusor.h>

#include "seckill/adapters/redis/detail/batcher.hpp"
#include "seckill/adapters/redis/detail/limit_rules.hpp"
#include "seckill/adapters/redis/detail/lua/room.hpp"
#include "seckill/adapters/redis/redis_room.hpp"
#include "seckill/core/detail/percent.hpp"

namespace seckill::detail::redis {

// Returns the keys and the arguments of one visit, in the order in which room_script reads them.
inline std::vector<std::string> room_arguments(std::string_view tag, std::optional<Clock> clock,
                                               std::string_view buyer, const RoomCall& asked) {
  std::vector<std::string> words{"6"};
  for (const std::string_view part : {"counts", "front", "heard", "ready", "admitted", "booked"}) {
    words.push_back(concat("seckill:room1:{", tag, "}:", part));
  }
  words.insert(words.end(), {clock ? concat(in_microseconds(clock->now())) : "", std::string(buyer),
                             asked.joins ? "1" : "0", asked.sold_out ? "1" : "0"});
  const RoomRules& rules = asked.rules;
  // Rounded up, or the last instant before opening would count as open.
  const std::int64_t until_open =
      std::chrono::ceil<std::chrono::microseconds>(asked.until_open).count();
  for (const std::int64_t number :
       {asked.rank, until_open, in_microseconds(asked.since_last_visit), first_late_rank,
        rules.admit, in_microseconds(rules.per), in_microseconds(rules.ask_every),
        in_microseconds(rules.patience()), in_microseconds(rules.ttl), rules.front_size(),
        in_microseconds(RoomRules::shortest_retry), in_microseconds(RoomRules::leeway),
        in_microseconds(RoomRules::booking_lead), in_microseconds(RoomRules::missed_booking_life),
        RoomRules::bookings_checked}) {
    words.push_back(concat(number));
  }
  return words;
}

inline absl::StatusOr<RoomAnswer> read_room_answer(const Result& result) {
  SECKILL_TRY(result);
  const auto fields = items_of(**result);
  return RoomAnswer{.admitted = integer_of(*fields[0]) == 1,
                    .rank = integer_of(*fields[1]),
                    .ahead = integer_of(*fields[2]),
                    .confirmed = integer_of(*fields[3]) == 1,
                    .retry_after = std::chrono::microseconds(integer_of(*fields[4])),
                    .served_rank = integer_of(*fields[5]),
                    .lots = integer_of(*fields[6])};
}

// The script serves one visit at a time, so this is a batch of one.
class RoomVisit : public PlainCall {
 public:
  static constexpr std::size_t load_of_each = 16;
  [[nodiscard]] static bool full() noexcept { return true; }
};

}  // namespace seckill::detail::redis

namespace seckill {

SECKILL_INLINE absl::StatusOr<std::shared_ptr<RedisRoom>> RedisRoom::create(
    std::shared_ptr<RedisClient> client, std::string_view name, std::optional<Clock> clock) {
  if (!client) return detail::invalid_option("client", "must not be null");
  if (name.empty()) return detail::invalid_option("name", "must not be empty");
  std::shared_ptr<RedisRoom> room(new RedisRoom(std::move(client), name, clock));
  SECKILL_TRY(room->client_->check_commands(room->tag_, detail::redis::room_commands));
  auto script = room->client_->load(room->slot_, std::string(detail::redis::room_script));
  SECKILL_TRY(script);
  room->script_ = *std::move(script);
  return room;
}

SECKILL_INLINE bool RedisRoom::in_callback() const noexcept { return client_->in_callback(); }

SECKILL_INLINE void RedisRoom::call(std::string_view buyer, const detail::RoomCall& asked,
                                    Done done) {
  const auto fill = [&](detail::redis::RoomVisit& visit) {
    visit.script = script_;
    visit.words = detail::redis::room_arguments(tag_, clock_, buyer, asked);
    visit.done = [tell = std::move(done)](const detail::redis::Result& result) mutable {
      std::move(tell)(detail::redis::read_room_answer(result));
    };
  };
  if (!visits_->add({slot_, absl::HashOf(buyer)}, fill)) {
    std::move(done)(detail::redis::too_many_waiting());
  }
}

SECKILL_INLINE RedisRoom::RedisRoom(std::shared_ptr<RedisClient> client, std::string_view name,
                                    std::optional<Clock> clock)
    : client_(client->internals()),
      tag_(detail::percent_encoded(name)),
      slot_(detail::redis::slot_of(tag_)),
      clock_(clock),
      visits_(std::make_shared<detail::redis::Batcher<detail::redis::RoomVisit>>(*client_)) {}

}  // namespace seckill
