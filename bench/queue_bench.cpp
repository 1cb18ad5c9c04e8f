// Producers push 32-byte items through a queue of 4,096 to one consumer. Whoever finds it full or
// empty yields and retries, except in the rows that block.

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <utility>

#ifdef SECKILL_BENCH_FOLLY
#include <folly/MPMCQueue.h>
#endif
#ifdef SECKILL_BENCH_TBB
#include <tbb/concurrent_queue.h>
#endif

#include "growth.hpp"
#include "harness.hpp"
#include "seckill/queue/bounded_mpsc_queue.hpp"
#include "seckill/queue/peak_shaver.hpp"

namespace seckill::bench {
namespace {

using namespace std::chrono_literals;

struct Job {
  std::size_t id = 0;
  std::array<std::uint64_t, 3> payload{};
};

constexpr std::size_t queue_capacity = 4096;
constexpr std::size_t batch_size = 256;

// Each contender has producer(), which makes a thread's push, and pop(), which fills a batch.

template <class TryPush>
auto retrying(TryPush try_push) {
  return [try_push = std::move(try_push)](const Job& job) mutable {
    while (!try_push(job)) std::this_thread::yield();
  };
}

template <class TryPop>
std::size_t pop_singly(std::span<Job> batch, TryPop try_pop) {
  std::size_t count = 0;
  while (count < batch.size() && try_pop(batch[count])) ++count;
  return count;
}

struct OurQueue {
  auto producer() {
    return retrying([this](const Job& job) { return queue.try_push(job) == Push::pushed; });
  }
  std::size_t pop(std::span<Job> batch) { return queue.pop_batch(batch.begin(), batch.size()); }

  BoundedMpscQueue<Job> queue{queue_capacity};
};

struct OurBlockingQueue {
  auto producer() {
    return [this](const Job& job) { (void)queue.push(job, Duration::max()); };
  }
  std::size_t pop(std::span<Job> batch) {
    return queue.pop_batch(batch.begin(), batch.size(), Duration::max());
  }

  BoundedMpscQueue<Job> queue{queue_capacity};
};

struct MutexQueue {
  auto producer() {
    return [this](const Job& job) {
      std::unique_lock lock(mutex);
      has_room.wait(lock, [&] { return jobs.size() < queue_capacity; });
      jobs.push_back(job);
      lock.unlock();
      has_jobs.notify_one();
    };
  }
  std::size_t pop(std::span<Job> batch) {
    std::unique_lock lock(mutex);
    has_jobs.wait(lock, [&] { return !jobs.empty(); });
    const std::size_t count = std::min(batch.size(), jobs.size());
    const auto end = jobs.begin() + static_cast<std::ptrdiff_t>(count);
    std::copy(jobs.begin(), end, batch.begin());
    jobs.erase(jobs.begin(), end);
    lock.unlock();
    has_room.notify_all();
    return count;
  }

  std::mutex mutex;
  std::condition_variable has_room;
  std::condition_variable has_jobs;
  std::deque<Job> jobs;
};

// With tokens and bulk pops. `Bounded` adds the one shared counter that makes its capacity exact.
template <bool Bounded>
struct MoodycamelQueue {
  auto producer() {
    return retrying([this, own = moodycamel::ProducerToken(queue)](const Job& job) {
      if constexpr (Bounded) {
        std::size_t held = size.load(std::memory_order_relaxed);
        do {
          if (held == queue_capacity) return false;
        } while (!size.compare_exchange_weak(held, held + 1, std::memory_order_acquire));
      }
      return queue.enqueue(own, job);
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

#ifdef SECKILL_BENCH_FOLLY
struct FollyQueue {
  auto producer() {
    return retrying([this](const Job& job) { return queue.write(job); });
  }
  std::size_t pop(std::span<Job> batch) {
    return pop_singly(batch, [this](Job& job) { return queue.read(job); });
  }

  folly::MPMCQueue<Job> queue{queue_capacity};
};

struct FollyBlockingQueue {
  auto producer() {
    return [this](const Job& job) { queue.blockingWrite(job); };
  }
  std::size_t pop(std::span<Job> batch) {
    queue.blockingRead(batch.front());
    return 1 + pop_singly(batch.subspan(1), [this](Job& job) { return queue.read(job); });
  }

  folly::MPMCQueue<Job> queue{queue_capacity};
};
#endif

#ifdef SECKILL_BENCH_TBB
struct TbbQueue {
  TbbQueue() { queue.set_capacity(queue_capacity); }

  auto producer() {
    return retrying([this](const Job& job) { return queue.try_push(job); });
  }
  std::size_t pop(std::span<Job> batch) {
    return pop_singly(batch, [this](Job& job) { return queue.try_pop(job); });
  }

  tbb::concurrent_bounded_queue<Job> queue;
};
#endif

struct Delivery {
  void add(std::span<const Job> jobs) {
    count += jobs.size();
    for (const Job& job : jobs) id_sum += job.id;
  }

  void check(Round& round) const {
    const std::size_t sent = round.operations();
    round.check(count == sent && id_sum == sent * (sent - 1) / 2, "each item arrived once");
  }

  alignas(detail::cache_line_bytes) std::size_t count = 0;
  std::size_t id_sum = 0;
};

template <class Queue>
void transfer(Round& round) {
  Queue queue;
  Delivery delivery;
  const auto producer = [&](std::size_t /*thread*/) {
    return [push = queue.producer()](std::size_t index) mutable {
      push(Job{.id = index});
      return true;
    };
  };
  const auto consumer = [&] {
    std::array<Job, batch_size> batch;
    while (delivery.count < round.operations()) {
      const std::size_t count = queue.pop(batch);
      if (count == 0) std::this_thread::yield();
      delivery.add(std::span(batch).first(count));
    }
  };
  round.run_each(producer, {.consumer = consumer});
  delivery.check(round);
}

// One thread pops an item and pushes it again, so the queue stays full. A "key" is an item.
void with_backlog(Round& round, std::size_t backlog) {
  const auto fill = [backlog](BoundedMpscQueue<Job>& queue) {
    for (std::size_t id = 0; id < backlog; ++id) keep(queue.try_push(Job{.id = id}));
  };
  // A twin is weighed, since a new thread's allocator starts with pages that are already resident.
  const double before = resident_bytes();
  BoundedMpscQueue<Job> twin(backlog);
  fill(twin);
  round.set_bytes_per_key((resident_bytes() - before) / static_cast<double>(backlog));

  BoundedMpscQueue<Job> queue(backlog);
  const std::size_t moved = round.run_each([&](std::size_t /*thread*/) {
    fill(queue);
    return [&queue](std::size_t /*index*/) {
      const std::optional<Job> job = queue.try_pop();
      return job && queue.try_push(*job) == Push::pushed;
    };
  });
  round.check(moved == round.operations() && queue.size() == backlog, "the backlog stood");
}

// The shaver rows cap the rate beyond reach, so that they show what pacing costs.
constexpr TokenBucketOptions unreached_rate{.tokens = 1, .per = 1ns, .burst = 1'000'000};

void shave(Round& round) {
  Delivery delivery;
  std::atomic<bool> complete{false};
  PeakShaver<Job> shaver({.capacity = queue_capacity, .rate = unreached_rate},
                         [&](std::span<Job> batch) {
                           delivery.add(batch);
                           if (delivery.count < round.operations()) return;
                           complete = true;
                           complete.notify_one();
                         });
  const auto push = [&](std::size_t index) {
    return shaver.push(Job{.id = index}, Duration::max()) == Push::pushed;
  };
  round.run(push, {.consumer = [&] { complete.wait(false); }});
  delivery.check(round);
}

// A shaver as one would write it from a blocking queue and a bucket.
template <class Queue>
struct Paced : Queue {
  std::size_t pop(std::span<Job> batch) {
    const std::size_t count = Queue::pop(batch);
    (void)bucket.acquire(static_cast<std::int64_t>(count), Duration::max());
    return count;
  }

  TokenBucket bucket{unreached_rate};
};

const Family queue_rows([](Table& table) {
  Row& polling =
      table.row("queue/transfer", {.operations = 1'000'000, .threads = {{1, 1}, {2, 2}, {8, 2}}})
          .ours("BoundedMpscQueue", transfer<OurQueue>)
          .peer("concurrentqueue + counter", transfer<MoodycamelQueue<true>>)
          .reference("concurrentqueue, unbounded", transfer<MoodycamelQueue<false>>);
  Row& blocking = table.row("queue/transfer blocking", {.operations = 500'000})
                      .ours("BoundedMpscQueue", transfer<OurBlockingQueue>)
                      .peer("std::mutex + deque", transfer<MutexQueue>);
  table.row("queue/peak shaver", {.operations = 500'000})
      .ours("PeakShaver", shave)
      .peer("std::mutex + deque + bucket", transfer<Paced<MutexQueue>>);
  add_growth_rows(table, "queue backlog", {million, {{1}}}, "BoundedMpscQueue", with_backlog);
#ifdef SECKILL_BENCH_FOLLY
  polling.peer("folly::MPMCQueue", transfer<FollyQueue>);
  blocking.peer("folly::MPMCQueue", transfer<FollyBlockingQueue>);
#else
  polling.missing("folly::MPMCQueue");
  blocking.missing("folly::MPMCQueue");
#endif
#ifdef SECKILL_BENCH_TBB
  polling.peer("tbb::concurrent_bounded_queue", transfer<TbbQueue>);
#else
  polling.missing("tbb::concurrent_bounded_queue");
#endif
});

}  // namespace
}  // namespace seckill::bench
