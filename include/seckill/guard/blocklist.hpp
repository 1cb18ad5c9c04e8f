#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/core/detail/compilation.hpp"

namespace seckill {

// A set of ids to refuse, compared byte for byte. It can be changed while it is in use.
//
// The other public classes of guard/ are independent of this one: CircuitBreaker and
// ConcurrencyLimit. guard/detail/ has the state behind WaitingRoom, which is in openssl/.
//
// Threads:  any thread may call any method, and sees every change that has returned.
// Progress: contains() takes a spin lock of the thread's own and allocates nothing. A change
//           briefly stops all readers.
class Blocklist {
 public:
  Blocklist();
  Blocklist(const Blocklist&) = delete;
  Blocklist& operator=(const Blocklist&) = delete;
  ~Blocklist();

  // Returns whether the id is on the list.
  [[nodiscard]] bool contains(std::string_view id) const;

  // These add or remove one id, and return whether the list changed.
  bool add(std::string_view id);
  bool remove(std::string_view id);

  // Replaces the whole list with a range of strings, at one instant. Readers wait for the swap, but
  // not while the new list is built.
  template <class Range>
  void replace(const Range& ids) {
    std::vector<std::string> copies;
    // NOLINTNEXTLINE(performance-inefficient-vector-operation): the range may have no size.
    for (const auto& id : ids) copies.emplace_back(std::string_view(id));
    replace_with(std::move(copies));
  }

  // Returns the number of ids on the list.
  [[nodiscard]] std::size_t size() const;

 private:
  struct State;

  void replace_with(std::vector<std::string> ids);

  std::unique_ptr<State> state_;
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/guard/blocklist.ipp"
#endif
