#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "seckill/core/detail/fork.hpp"

namespace seckill::detail {

// Returns the object that everybody who passes an equal `key` shares. If there is none, it calls
// make(), which returns a std::shared_ptr<T>. The object is destroyed with its last user. Each
// place that calls this function has keys of its own, because each lambda has its own type.
//
// The objects own threads, which a forked child does not inherit. So a child never gets an object
// that its parent made.
template <class T, class Key>
std::shared_ptr<T> shared_by(const Key& key, const auto& make) {
  struct Entry {
    std::weak_ptr<T> object;
    ProcessMark process;
  };
  static std::mutex mutex;
  static auto& all = *new std::map<Key, Entry>;  // Never destroyed, so it is usable during exit.
  const std::lock_guard lock(mutex);
  std::erase_if(all, [](const auto& entry) {
    return entry.second.object.expired() || entry.second.process.in_child();
  });
  std::weak_ptr<T>& known = all[key].object;
  std::shared_ptr<T> object = known.lock();
  if (!object) known = object = make();
  return object;
}

}  // namespace seckill::detail
