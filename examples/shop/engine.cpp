#include "engine.hpp"

#include <seckill/sale/sale.hpp>

#include "open_store.hpp"
#include "reserve_in_redis.hpp"

namespace shop {

absl::Status share(std::string_view redis_url, seckill::SaleOptions& sale,
                   [[maybe_unused]] seckill::WaitingRoomOptions& room) {
  SECKILL_TRY(example::reserve_in_redis(redis_url, sale));
#ifdef SECKILL_EXAMPLE_REDIS
  const auto client = seckill::RedisClient::connect(redis_url);
  SECKILL_TRY(client);
  const auto shared = seckill::RedisRoom::create(*client, sale.id);
  SECKILL_TRY(shared);
  room.shared = *shared;
#endif
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<seckill::Sale>> open_sale(std::string_view db,
                                                         const seckill::SaleOptions& options) {
  const auto store = example::open_store(db);
  SECKILL_TRY(store);
  return seckill::Sale::open(*store, options);
}

}  // namespace shop
