#pragma once

// Opens the sale. Only engine.cpp sees the engine, the stores and Redis, which are slow to compile.

#include <memory>
#include <string_view>

#include <seckill/openssl/waiting_room.hpp>
#include <seckill/sale/sale_interface.hpp>
#include <seckill/sale/sale_options.hpp>

namespace shop {

// Moves the sale's reservations and its waiting room to Redis, where instances share them.
absl::Status share(std::string_view redis_url, seckill::SaleOptions& sale,
                   seckill::WaitingRoomOptions& room);

absl::StatusOr<std::unique_ptr<seckill::Sale>> open_sale(std::string_view db,
                                                         const seckill::SaleOptions& options);

}  // namespace shop
