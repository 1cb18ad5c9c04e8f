#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/adapters/redis/redis_options.hpp"
#include "seckill/core/detail/compilation.hpp"

namespace seckill {

namespace detail::redis {
class Client;
}  // namespace detail::redis

// The connections to one deployment of Redis or Valkey: a single server, a cluster, or a master
// that sentinels watch. Any number of sales, limiters and rooms may share a client. It has a
// connection and a thread for each server in use, and one more of each on which sales are notified
// of work.
//
// A blocking call that finds a connection idle makes its round trip itself. Callbacks that wait for
// Redis run on the client's threads. They must be quick, and must not destroy the client.
class RedisClient {
 public:
  // Connects, and blocks until a server has replied. Returns InvalidArgument for a bad URL or
  // option, Unauthenticated for a wrong login, and Unavailable if no server replies. The URL has
  // one of these forms, and only a cluster or sentinels may have several hosts:
  //
  //   redis[s]://[[user]:password@]host[:port][,host…][/database]
  //   redis[s]+sentinel://[[user]:password@]host[,host…]/master[/database]
  static absl::StatusOr<std::shared_ptr<RedisClient>> connect(std::string_view url,
                                                              const RedisOptions& options = {});

  // Returns the options that connect() was given.
  [[nodiscard]] const RedisOptions& options() const noexcept;

  // Returns the object that calls the servers. It is for the library's own use.
  [[nodiscard]] const std::shared_ptr<detail::redis::Client>& internals() const noexcept {
    return client_;
  }

 private:
  explicit RedisClient(std::shared_ptr<detail::redis::Client> client)
      : client_(std::move(client)) {}

  std::shared_ptr<detail::redis::Client> client_;
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/adapters/redis/redis_client.ipp"
#endif
