// Producers push 32-byte items through a queue of 4,096 to one consumer. Whoever finds it full or
// empty yields and retries, except in the rows that block.

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <type_traits>

#include "growth.hpp"
#include "harness.hpp"
#include "queues.hpp"
#include "seckill/queue/bounded_mpsc_queue.hpp"
#include "seckill/queue/peak_shaver.hpp"

namespace seckill::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t batch_size = 256;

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

template <class Queue, std::size_t Batch = 1>
void transfer(Round& round) {
  const auto queue = std::make_unique<Queue>();
  Delivery delivery;
  const auto producer = [&](std::size_t /*thread*/) {
    return [push = queue->producer()](std::size_t index) mutable {
      std::array<Job, Batch> jobs;
      for (std::size_t i = 0; i < Batch; ++i) jobs[i].id = index + i;
      push(jobs);
      return true;
    };
  };
  const auto consumer = [&] {
    std::array<Job, batch_size> batch;
    while (delivery.count < round.operations()) {
      const std::size_t count = queue->pop(batch);
      if (count == 0) std::this_thread::yield();
      delivery.add(std::span(batch).first(count));
    }
  };
  round.run_each(producer, {.batch = Batch, .consumer = consumer});
  delivery.check(round);
}

// A consumer that keeps up: one thread pushes an item and pops it.
template <class Queue>
void push_and_pop(Round& round) {
  const auto queue = std::make_unique<Queue>();
  const std::size_t arrived = round.run_each([&](std::size_t /*thread*/) {
    return [&queue = *queue, push = queue->producer()](std::size_t index) mutable {
      push(std::array{Job{.id = index}});
      std::array<Job, 1> batch;
      return queue.pop(batch) == 1 && batch[0].id == index;
    };
  });
  round.check(arrived == round.operations(), "each item came straight back");
}

void refuse(Round& round) {
  BoundedMpscQueue<Job> queue(1);
  keep(queue.try_push({}));
  const auto refused = round.run([&](std::size_t) { return queue.try_push({}) == Push::full; });
  round.check(refused == round.operations(), "every push was refused");
}

void build_and_close(Round& round) {
  const std::size_t done = round.run([](std::size_t /*index*/) {
    BoundedMpscQueue<Job> queue(queue_capacity);
    queue.close();
    return queue.done();
  });
  round.check(done == round.operations(), "every queue was done");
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

// Adds the peers that never sleep. play(queue) gives the round of a std::type_identity<Queue>.
Row& add_polled_peers(Row& row, auto play) {
  row.peer("concurrentqueue + counter", play(std::type_identity<MoodycamelQueue<true>>()))
      .peer("std::mutex + deque", play(std::type_identity<MutexQueue<false>>()));
#ifdef SECKILL_BENCH_FOLLY
  row.peer("folly::MPMCQueue", play(std::type_identity<Polled<FollyRing>>()))
      .peer("folly::DMPSCQueue", play(std::type_identity<Polled<FollyDynamic>>()));
#else
  row.missing("folly");
#endif
#ifdef SECKILL_BENCH_ATOMIC_QUEUE
  row.peer("atomic_queue", play(std::type_identity<Polled<AtomicRing>>()));
#else
  row.missing("atomic_queue");
#endif
  return row;
}

const Family queue_rows([](Table& table) {
  const auto one_by_one = [](auto queue) { return transfer<typename decltype(queue)::type>; };
  Row& polling = add_polled_peers(table.row("queue/transfer", {1'000'000}), one_by_one)
                     .ours("BoundedMpscQueue", transfer<OurQueue>)
                     .reference("concurrentqueue, unbounded", transfer<MoodycamelQueue<false>>);
  [[maybe_unused]] Row& blocking =
      add_polled_peers(table.row("queue/transfer with timeouts", {1'000'000, {{1}, {2}, {8}}}),
                       one_by_one)
          .ours("BoundedMpscQueue", transfer<OurBlockingQueue>)
          .peer("std::mutex + deque, blocking", transfer<MutexQueue<true>>);
  add_polled_peers(table.row("queue/transfer, batches of 64", {1'000'000, {{1}, {2}}}),
                   [](auto queue) { return transfer<typename decltype(queue)::type, 64>; })
      .ours("try_push_batch", transfer<OurBatchQueue, 64>);
  add_polled_peers(table.row("queue/push one, pop one", {1'000'000, {{1}}}), [](auto queue) {
    return push_and_pop<typename decltype(queue)::type>;
  }).ours("BoundedMpscQueue", push_and_pop<OurQueue>);
  table.row("queue/refuse", {10'000'000, {{2}}}).ours("BoundedMpscQueue", refuse);
  table.row("queue/build and close", {10'000, {{1}}}).ours("BoundedMpscQueue", build_and_close);
  table.row("queue/peak shaver", {.operations = 500'000})
      .ours("PeakShaver", shave)
      .peer("std::mutex + deque + bucket", transfer<Paced<MutexQueue<true>>>);
  add_growth_rows(table, "queue backlog", {million, {{1}}}, "BoundedMpscQueue", with_backlog);
#ifdef SECKILL_BENCH_FOLLY
  blocking.peer("folly::MPMCQueue, blocking", transfer<FollyBlockingQueue>);
#endif
#ifdef SECKILL_BENCH_TBB
  polling.peer("tbb::concurrent_bounded_queue", transfer<Polled<TbbQueue>>);
#else
  polling.missing("tbb::concurrent_bounded_queue");
#endif
});

}  // namespace
}  // namespace seckill::bench
