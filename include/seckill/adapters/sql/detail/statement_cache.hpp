#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/core/detail/status.hpp"

namespace seckill::detail {

// A connection's prepared statements, by their text.
template <class Statement>
class StatementCache {
 public:
  // Returns the statement for `sql`, which is valid until the next call. If it is not cached, this
  // calls `prepare`, which returns a StatusOr<Statement>.
  absl::StatusOr<Statement*> get(std::string_view sql, const auto& prepare) {
    if (const auto found = cache_.find(sql); found != cache_.end()) return &found->second;
    // The store needs a few dozen. Only a hook that builds new SQL each time fills the cache.
    if (cache_.size() == capacity) cache_.clear();
    absl::StatusOr<Statement> prepared = prepare();
    SECKILL_TRY(prepared);
    return &cache_.emplace(sql, *std::move(prepared)).first->second;
  }

 private:
  static constexpr std::size_t capacity = 256;
  std::map<std::string, Statement, std::less<>> cache_;
};

}  // namespace seckill::detail
