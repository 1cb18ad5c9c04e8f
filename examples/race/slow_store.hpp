#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <utility>

#include <seckill/store/forwarding_store.hpp>

namespace race {

// Counts write transactions, and holds the sale's row a little longer in each.
class SlowStore final : public seckill::ForwardingStore {
 public:
  SlowStore(std::shared_ptr<seckill::OrderStore> inner, seckill::Duration delay)
      : ForwardingStore(std::move(inner)), delay_(delay) {}

  absl::Status transact(std::string_view sale, Decide decide) override {
    ++writes_;
    return inner().transact(sale, [&](const seckill::Transaction& transaction) {
      std::this_thread::sleep_for(delay_);
      return decide(transaction);
    });
  }

  // Since the last call.
  std::int64_t take_writes() { return writes_.exchange(0); }

 private:
  seckill::Duration delay_;
  std::atomic<std::int64_t> writes_ = 0;
};

}  // namespace race
