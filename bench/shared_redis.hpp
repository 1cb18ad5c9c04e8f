#pragma once

#include <string>

#include "support/redis_servers.hpp"

namespace seckill::bench {

// Starts the first time that it is asked for. It saves nothing.
inline const test::RedisServer& shared_redis() {
  static const test::RedisServer running;
  return running;
}

// One of the numbers that INFO gives.
inline double redis_info(const std::string& field) {
  return static_cast<double>(shared_redis().figure(field + ":"));
}

}  // namespace seckill::bench
