#pragma once

#include <memory>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/adapters/redis/detail/client.hpp"
#include "seckill/adapters/redis/redis_client.hpp"

namespace seckill {

SECKILL_INLINE absl::StatusOr<std::shared_ptr<RedisClient>> RedisClient::connect(
    std::string_view url, const RedisOptions& options) {
  using detail::redis::Client;
  SECKILL_TRY(options.validate());
  auto address = detail::redis::Address::parse(url);
  SECKILL_TRY(address);
  if (address->access.tls) SECKILL_TRY(detail::redis::check_tls_support());
  // A forked child leaks the client, since destroying it would wait for threads that it lacks.
  const auto destroy = [](Client* client) {
    if (!client->router().in_child()) delete client;
  };
  std::shared_ptr<Client> client(new Client(*std::move(address), options), destroy);
  SECKILL_TRY(client->router().discover());
  return std::shared_ptr<RedisClient>(new RedisClient(std::move(client)));
}

SECKILL_INLINE const RedisOptions& RedisClient::options() const noexcept {
  return client_->options();
}

}  // namespace seckill
