#pragma once

// The queues that queue_bench.cpp compares, behind one interface.

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <iterator>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#ifdef SECKILL_BENCH_ATOMIC_QUEUE
#include <atomic_queue/atomic_queue.h>
#endif
#ifdef SECKILL_BENCH_FOLLY
#include <folly/MPMCQueue.h>
#include <folly/concurrency/DynamicBoundedQueue.h>
#endif
#ifdef SECKILL_BENCH_TBB
#include <tbb/concurrent_queue.h>
#endif

#include "seckill/queue/bounded_mpsc_queue.hpp"

namespace seckill::bench {

struct Job {
  std::size_t id = 0;
  std::array<std::uint64_t, 3> payload{};
};

inline constexpr std::size_t queue_capacity = 4096;

// Each has producer(), which makes a thread's push of some jobs, and pop(), which fills a batch.

// try_push(jobs) returns how many it took.
auto retrying(auto try_push) {
  return [try_push = std::move(try_push)](std::span<const Job> jobs) mutable {
    while (!(jobs = jobs.subspan(try_push(jobs))).empty()) std::this_thread::yield();
  };
}

auto singly(auto push) {
  return [push](std::span<const Job> jobs) {
    for (const Job& job : jobs) {
      while (!push(job)) std::this_thread::yield();
    }
  };
}

std::size_t pop_singly(std::span<Job> batch, auto try_pop) {
  std::size_t count = 0;
  while (count < batch.size() && try_pop(batch[count])) ++count;
  return count;
}

struct OurQueue {
  auto producer() {
    return singly([this](const Job& job) { return queue.try_push(job) == Push::pushed; });
  }
  std::size_t pop(std::span<Job> batch) { return queue.pop_batch(batch.begin(), batch.size()); }

  BoundedMpscQueue<Job> queue{queue_capacity};
};

struct OurBatchQueue : OurQueue {
  auto producer() {
    return retrying([this](std::span<const Job> jobs) { return queue.try_push_batch(jobs); });
  }
};

// With the timeouts of the manual's example.
struct OurBlockingQueue {
  auto producer() {
    return singly([this](const Job& job) {
      return queue.push(job, std::chrono::seconds(1)) == Push::pushed;
    });
  }
  std::size_t pop(std::span<Job> batch) {
    return queue.pop_batch(batch.begin(), batch.size(), std::chrono::milliseconds(10));
  }

  BoundedMpscQueue<Job> queue{queue_capacity};
};

template <bool Blocks>
struct MutexQueue {
  auto producer() {
    return retrying([this](std::span<const Job> more) {
      std::unique_lock lock(mutex);
      if (Blocks) has_room.wait(lock, [&] { return jobs.size() < queue_capacity; });
      const std::size_t count = std::min(more.size(), queue_capacity - jobs.size());
      for (const Job& job : more.first(count)) jobs.push_back(job);
      lock.unlock();
      if (Blocks) has_jobs.notify_one();
      return count;
    });
  }
  std::size_t pop(std::span<Job> batch) {
    std::unique_lock lock(mutex);
    if (Blocks) has_jobs.wait(lock, [&] { return !jobs.empty(); });
    const std::size_t count = std::min(batch.size(), jobs.size());
    for (Job& job : batch.first(count)) {
      job = jobs.front();
      jobs.pop_front();
    }
    lock.unlock();
    if (Blocks) has_room.notify_all();
    return count;
  }

  std::mutex mutex;
  std::condition_variable has_room;
  std::condition_variable has_jobs;
  std::deque<Job> jobs;
};

// With tokens and bulk calls. `Bounded` adds the one shared counter that makes its capacity exact.
template <bool Bounded>
struct MoodycamelQueue {
  auto producer() {
    return retrying([this, own = moodycamel::ProducerToken(queue)](std::span<const Job> jobs) {
      std::size_t count = jobs.size();
      if constexpr (Bounded) {
        std::size_t held = size.load(std::memory_order_relaxed);
        do {
          count = std::min(jobs.size(), queue_capacity - held);
          if (count == 0) return count;
        } while (!size.compare_exchange_weak(held, held + count, std::memory_order_acquire));
      }
      const bool stored =
          count == 1 ? queue.enqueue(own, jobs[0]) : queue.enqueue_bulk(own, jobs.begin(), count);
      return stored ? count : 0;
    });
  }
  std::size_t pop(std::span<Job> batch) {
    const std::size_t count = queue.try_dequeue_bulk(token, batch.begin(), batch.size());
    if (Bounded && count != 0) size.fetch_sub(count, std::memory_order_release);
    return count;
  }

  alignas(detail::cache_line_bytes) std::atomic<std::size_t> size{0};
  alignas(detail::cache_line_bytes) moodycamel::ConcurrentQueue<Job> queue{queue_capacity};
  moodycamel::ConsumerToken token{queue};
};

// A queue with these two calls, one item at a time.
template <class Queue>
struct Polled {
  auto producer() {
    return singly([this](const Job& job) { return queue.try_push(job); });
  }
  std::size_t pop(std::span<Job> batch) {
    return pop_singly(batch, [this](Job& job) { return queue.try_pop(job); });
  }

  Queue queue;
};

#ifdef SECKILL_BENCH_FOLLY
struct FollyRing {
  bool try_push(const Job& job) { return ring.write(job); }
  bool try_pop(Job& job) { return ring.read(job); }
  folly::MPMCQueue<Job> ring{queue_capacity};
};

// Its bound is approximate.
struct FollyDynamic {
  bool try_push(const Job& job) { return queue.try_enqueue(job); }
  bool try_pop(Job& job) { return queue.try_dequeue(job); }
  folly::DMPSCQueue<Job, false> queue{queue_capacity};
};

struct FollyBlockingQueue {
  auto producer() {
    return singly([this](const Job& job) {
      queue.blockingWrite(job);
      return true;
    });
  }
  std::size_t pop(std::span<Job> batch) {
    queue.blockingRead(batch.front());
    return 1 + pop_singly(batch.subspan(1), [this](Job& job) { return queue.read(job); });
  }

  folly::MPMCQueue<Job> queue{queue_capacity};
};
#endif

#ifdef SECKILL_BENCH_ATOMIC_QUEUE
using AtomicRing = atomic_queue::AtomicQueue2<Job, queue_capacity>;
#endif

#ifdef SECKILL_BENCH_TBB
struct TbbQueue : tbb::concurrent_bounded_queue<Job> {
  TbbQueue() { set_capacity(queue_capacity); }
};
#endif

}  // namespace seckill::bench
