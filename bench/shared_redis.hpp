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
  const std::string info = shared_redis().cli({"INFO"});
  return std::stod(info.substr(info.find(field + ":") + field.size() + 1));
}

}  // namespace seckill::bench
