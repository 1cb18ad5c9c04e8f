#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "seckill/adapters/redis/detail/link.hpp"

namespace seckill::detail::redis {

// Asks each sentinel ten times a second which server is the master. Waiting for a call to fail
// would not do, because a master that has been replaced goes on taking writes for many seconds.
//
// Every failover has a higher epoch than the last, so the client follows the sentinel with the
// highest epoch. It goes back to a lower epoch only while a majority of the sentinels replies. That
// lets an operator set the sentinels up afresh, but ignores a sentinel that is cut off together
// with the old master.
//
// Threads: each sentinel has a thread. `follow` runs on those threads, one call at a time.
class Sentinels {
 public:
  using Follow = std::function<void(const Endpoint& master)>;

  Sentinels(const Address& address, Duration timeout, IoThreadMark mark, Follow follow)
      : name_(address.master_name),
        timeout_(timeout),
        follow_(std::move(follow)),
        opinions_(address.seeds.size(), absl::CancelledError()) {
    for (std::size_t i = 0; i < opinions_.size(); ++i) {
      threads_.emplace_back([this, &address, mark, i] {
        const IoScope scope(mark);
        const Access access = address.sentinel_access();
        watch(Connection(access, address.seeds[i]), opinions_[i]);
      });
    }
  }

  Sentinels(const Sentinels&) = delete;
  Sentinels& operator=(const Sentinels&) = delete;

  ~Sentinels() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
      changed_.notify_all();
    }
    for (std::thread& thread : threads_) thread.join();
  }

  // Blocks until a majority has named a master, or all have been tried. Fails if none named one.
  absl::Status wait_for_master() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] {
      return majority_replies() ||
             std::ranges::none_of(opinions_, absl::IsCancelled,
                                  [](const auto& one) { return one.status(); });
    });
    if (chosen_) return absl::OkStatus();
    // The error of a sentinel that refuses us is more useful than that of one that is down.
    return std::ranges::min(
               opinions_, {},
               [](const auto& opinion) { return absl::IsUnavailable(opinion.status()); })
        .status();
  }

 private:
  struct Opinion {
    std::uint64_t epoch = 0;
    Endpoint master{};
  };

  void watch(Connection sentinel, absl::StatusOr<Opinion>& latest) {
    for (;;) {
      absl::StatusOr<Opinion> opinion = ask_for_opinion(sentinel);
      std::unique_lock lock(mutex_);
      latest = std::move(opinion);
      choose();
      changed_.notify_all();
      if (changed_.wait_for(lock, std::chrono::milliseconds(100), [&] { return stopping_; }))
        return;
    }
  }

  // During a failover, the reply to MASTER has the new epoch but the old address. So the address is
  // asked for separately and afterwards, and an epoch is never paired with an older address.
  absl::StatusOr<Opinion> ask_for_opinion(Connection& sentinel) const {
    constexpr absl::StatusCode refused = absl::StatusCode::kFailedPrecondition;
    const Instant deadline = deadline_after(timeout_);
    SECKILL_TRY(sentinel.open(deadline));
    const Result details = sentinel.ask({"SENTINEL", "MASTER", name_}, deadline, refused);
    SECKILL_TRY(details);
    const Result place =
        sentinel.ask({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", name_}, deadline, refused);
    SECKILL_TRY(place);
    const auto parts = items_of(**place);
    Opinion opinion;
    if (parts.size() != 2 || !read_number(text_of(*parts[1]), opinion.master.port) ||
        !read_number(field_of(**details, "config-epoch"), opinion.epoch)) {
      return sentinel.failure("it names no master", refused);
    }
    opinion.master.host = text_of(*parts[0]);
    return opinion;
  }

  // The caller of the next two methods must hold the mutex.

  [[nodiscard]] bool majority_replies() const {
    const auto replies = [](const auto& opinion) { return opinion.ok(); };
    return std::ranges::count_if(opinions_, replies) > std::ssize(opinions_) / 2;
  }

  void choose() {
    if (majority_replies()) chosen_.reset();
    for (const absl::StatusOr<Opinion>& opinion : opinions_) {
      if (opinion.ok() && (!chosen_ || opinion->epoch > chosen_->epoch)) chosen_ = *opinion;
    }
    if (chosen_) follow_(chosen_->master);
  }

  const std::string name_;
  const Duration timeout_;
  const Follow follow_;

  std::mutex mutex_;  // Guards the next four.
  std::condition_variable changed_;
  std::vector<absl::StatusOr<Opinion>> opinions_;  // Cancelled until a sentinel has been tried.
  std::optional<Opinion> chosen_;
  bool stopping_ = false;

  std::vector<std::thread> threads_;
};

}  // namespace seckill::detail::redis
