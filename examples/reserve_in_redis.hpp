#pragma once

// What a --redis flag does. The build defines SECKILL_EXAMPLE_REDIS where it finds hiredis.

#include <string_view>
#include <utility>

#include <seckill/sale/sale_options.hpp>
#ifdef SECKILL_EXAMPLE_REDIS
#include <seckill/redis.hpp>
#endif

namespace example {

// Gives the sale reservations at `url` in place of its journal.
inline absl::Status reserve_in_redis([[maybe_unused]] std::string_view url,
                                     [[maybe_unused]] seckill::SaleOptions& sale) {
#ifdef SECKILL_EXAMPLE_REDIS
  auto reservations = seckill::RedisReservations::connect(url);
  SECKILL_TRY(reservations);
  sale.journal = {};
  sale.reservations = *std::move(reservations);
  return absl::OkStatus();
#else
  return absl::UnimplementedError("--redis needs a build with hiredis (on Debian, libhiredis-dev)");
#endif
}

}  // namespace example
