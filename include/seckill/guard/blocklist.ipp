#pragma once

#include <cstddef>
#include <functional>
#include <iterator>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "seckill/core/detail/read_mostly_mutex.hpp"
#include "seckill/core/detail/secret_hash.hpp"
#include "seckill/guard/blocklist.hpp"

namespace seckill {

struct Blocklist::State {
  using Ids = absl::flat_hash_set<std::string, detail::SecretHash, std::equal_to<>>;

  detail::ReadMostlyMutex mutex;
  Ids ids;
};

SECKILL_INLINE Blocklist::Blocklist() : state_(std::make_unique<State>()) {}
SECKILL_INLINE Blocklist::~Blocklist() = default;

SECKILL_INLINE bool Blocklist::contains(std::string_view id) const {
  const auto lock = state_->mutex.read();
  return state_->ids.contains(id);
}

SECKILL_INLINE bool Blocklist::add(std::string_view id) {
  const std::lock_guard lock(state_->mutex);
  return state_->ids.emplace(id).second;
}

SECKILL_INLINE bool Blocklist::remove(std::string_view id) {
  const std::lock_guard lock(state_->mutex);
  return state_->ids.erase(id) > 0;
}

SECKILL_INLINE std::size_t Blocklist::size() const {
  const auto lock = state_->mutex.read();
  return state_->ids.size();
}

SECKILL_INLINE void Blocklist::replace_with(std::vector<std::string> ids) {
  State::Ids next(std::make_move_iterator(ids.begin()), std::make_move_iterator(ids.end()));
  const std::lock_guard lock(state_->mutex);
  state_->ids.swap(next);
}

}  // namespace seckill
