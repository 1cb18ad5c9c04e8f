#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/adapters/redis/redis_client.hpp"
#include "seckill/core/detail/compilation.hpp"
#include "seckill/guard/detail/room_state.hpp"

namespace seckill {

namespace detail::redis {
class Client;
class RoomVisit;
struct Script;
template <class Batch>
class Batcher;
}  // namespace detail::redis

// A waiting room's state in Redis, for WaitingRoomOptions::shared. All instances that use the same
// name form one room, on the server's clock. A visit is one round trip. The keys expire once the
// room has had no visit for its `ttl`. A visit that would wait long for Redis fails at once, with
// ResourceExhausted.
class RedisRoom final : public detail::RoomState {
 public:
  // Blocks while it checks the server and loads the room's script, and returns the server's error
  // if that fails. Tests may give a `clock` in place of the server's.
  static absl::StatusOr<std::shared_ptr<RedisRoom>> create(std::shared_ptr<RedisClient> client,
                                                           std::string_view name,
                                                           std::optional<Clock> clock = {});

  // The rest is for the library's own use.

  SECKILL_INLINE bool in_callback() const noexcept override;

  SECKILL_INLINE void call(std::string_view buyer, const detail::RoomCall& asked,
                           Done done) override;

 private:
  RedisRoom(std::shared_ptr<RedisClient> client, std::string_view name, std::optional<Clock> clock);

  const std::shared_ptr<detail::redis::Client> client_;
  const std::string tag_;
  const std::size_t slot_;
  const std::optional<Clock> clock_;
  std::shared_ptr<const detail::redis::Script> script_;
  const std::shared_ptr<detail::redis::Batcher<detail::redis::RoomVisit>> visits_;
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/adapters/redis/redis_room.ipp"
#endif
