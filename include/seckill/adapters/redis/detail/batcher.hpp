#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "seckill/adapters/redis/detail/client.hpp"
#include "seckill/adapters/redis/detail/queue_bound.hpp"

namespace seckill::detail::redis {

inline absl::Status too_many_waiting() {
  return absl::ResourceExhaustedError("seckill: more calls are waiting than Redis can serve soon");
}

// How a request enters a Batcher.
struct Arrival {
  std::size_t slot = 0;
  std::size_t caller = 0;  // A hash of whoever asks, or zero if callers cannot be told apart.
  bool awaited = false;    // The caller's thread will block until the reply comes.
  bool essential = false;  // It may use the full-length queue in a flood, as if it were awaited.
};

// The way to Redis for everything that a crowd can ask for: purchases, limiters and waiting rooms.
//
// A request that arrives while a batch for its slot is waiting to be sent joins that batch. So
// batches grow with the load, and a lone request is not delayed. A QueueBound refuses the requests
// that would wait too long.
//
// `Batch` derives from Call, and holds the requests and their callbacks. It has `full()`, and the
// constant `load_of_each`, which is the time that Redis needs for one request, in purchases.
//
// Threads:  any thread may call any method.
// Lifetime: create it with make_shared. Its batches keep it alive, but never the client.
template <class Batch>
class Batcher : public std::enable_shared_from_this<Batcher<Batch>> {
 public:
  explicit Batcher(Client& client) : client_(client), bound_(client.options().timeout) {}

  // Calls `fill(batch)` to put the request in a batch. If none is open, it first makes one from
  // `arguments`. Returns false, and does neither, if the request would wait too long or close() has
  // been called. Blocks only if the request is awaited.
  [[nodiscard]] bool add(const Arrival& arrival, const auto& fill, auto&&... arguments) {
    const Duration now = Clock().now();
    std::unique_lock lock(mutex_);
    if (closed_) return false;
    const std::size_t ahead = bound_.total();
    const auto kind = bound_.enter(Batch::load_of_each, static_cast<std::uint32_t>(arrival.caller),
                                   arrival.essential || arrival.awaited, now);
    if (!kind) return false;
    std::unique_ptr<Counted> fresh;
    Counted*& open = open_[arrival.slot];
    // An awaited batch may finish on its submitter's thread, where other callbacks must not run.
    if (open == nullptr || (open->awaited && !arrival.awaited)) {
      fresh = std::make_unique<Counted>(*this, arrival, ahead, now, arguments...);
      open = fresh.get();
    }
    fill(static_cast<Batch&>(*open));
    open->by_kind[*kind] += Batch::load_of_each;
    const std::size_t load = open->load += Batch::load_of_each;
    if (open->full() || load >= split_at_) open_.erase(arrival.slot);
    lock.unlock();
    if (fresh) client_.router().submit(std::move(fresh));
    return true;
  }

  // Returns whether the waiting requests, not counting repeats, would fill this many places. If so,
  // the caller is about to refuse a request, which counts as a flood.
  [[nodiscard]] bool would_fill(std::int64_t places) {
    const std::lock_guard lock(mutex_);
    if (std::cmp_less(bound_.waiting(QueueBound::first), places)) return false;
    bound_.note_flood(QueueBound::first, Clock::coarse().now());
    return true;
  }

  // Takes no more requests, and blocks until all have had their replies. In a callback it cannot
  // wait, and returns at once.
  void close() {
    std::unique_lock lock(mutex_);
    closed_ = true;
    if (!client_.in_callback()) emptied_.wait(lock, [this] { return bound_.total() == 0; });
  }

 private:
  // A batch that counts against the bound for as long as it lives.
  class Counted final : public Batch {
   public:
    Counted(Batcher& owner, const Arrival& arrival, std::size_t ahead, Duration now,
            auto&... arguments)
        : Batch(arguments...), owner_(owner.shared_from_this()), ahead_(ahead), opened_at_(now) {
      this->slot = arrival.slot;
      this->awaited = arrival.awaited;
    }
    Counted(const Counted&) = delete;
    Counted& operator=(const Counted&) = delete;

    ~Counted() override {
      const std::lock_guard lock(owner_->mutex_);
      owner_->bound_.leave(by_kind, ahead_, opened_at_, Clock().now());
      if (owner_->bound_.total() == 0) owner_->emptied_.notify_all();
    }

    void compose(Words& out) override {
      seal();
      Batch::compose(out);
    }

    std::optional<Duration> finish(Result result) override {
      seal();  // A batch that fails may never have been composed.
      return Batch::finish(std::move(result));
    }

    QueueBound::Load by_kind{};

   private:
    // Lets no more requests join this batch.
    void seal() {
      const std::lock_guard lock(owner_->mutex_);
      const auto open = owner_->open_.find(this->slot);
      if (open != owner_->open_.end() && open->second == this) owner_->open_.erase(open);
      const std::size_t waiting = owner_->bound_.total();
      owner_->split_at_ = waiting >= 3 * Call::large_load ? (waiting + 1) / 2 : SIZE_MAX;
    }

    const std::shared_ptr<Batcher> owner_;
    const std::size_t ahead_;
    const Duration opened_at_;
  };

  Client& client_;

  std::mutex mutex_;  // Guards the rest, and the contents of the open batches.
  std::condition_variable emptied_;
  QueueBound bound_;
  std::map<std::size_t, Counted*> open_;  // For each slot, the batch that requests may join.
  // Under load, a batch stops growing at half of all that waits. Redis then works on one half while
  // the replies to the other are delivered.
  std::size_t split_at_ = SIZE_MAX;
  bool closed_ = false;
};

}  // namespace seckill::detail::redis
