#pragma once

#include <cstddef>

#include <absl/status/statusor.h>

#include "seckill/broker/message.hpp"
#include "seckill/core/detail/compilation.hpp"
#include "seckill/store/change_feed.hpp"

namespace seckill {

// Publishes the next changes of `feed` as ChangeMessages, and returns how many. Blocks. If the feed
// or the broker fails, it returns that error, and the next call publishes the same changes again.
absl::StatusOr<std::size_t> publish_changes(ChangeFeed& feed, Broker& broker);

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/broker/relay.ipp"
#endif
