#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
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
  // Returns the statement for `sql`. If it is not cached, this calls `prepare`, which returns a
  // StatusOr<Statement>.
  //
  // The callback that receives a statement's rows may run other statements, or the same one again.
  // So a statement lives for as long as the caller holds it, and is never given to two callers.
  absl::StatusOr<std::shared_ptr<Statement>> get(std::string_view sql, const auto& prepare) {
    const auto found = cache_.find(sql);
    if (found != cache_.end() && found->second.use_count() == 1) return found->second;
    // The store needs a few dozen. Only a hook that builds new SQL each time fills the cache.
    if (cache_.size() >= capacity) cache_.clear();
    absl::StatusOr<Statement> prepared = prepare();
    SECKILL_TRY(prepared);
    return cache_[std::string(sql)] = std::make_shared<Statement>(*std::move(prepared));
  }

 private:
  static constexpr std::size_t capacity = 256;
  std::map<std::string, std::shared_ptr<Statement>, std::less<>> cache_;
};

}  // namespace seckill::detail
