#include "schedules/verify.hpp"

#include <array>
#include <cstddef>
#include <iterator>
#include <vector>

#include "seckill/queue/bounded_mpsc_queue.hpp"

namespace seckill::test {
namespace {

// Remembers what went in and what came out.
struct Traffic {
  explicit Traffic(std::size_t capacity) : queue(capacity) {}

  void push(int item) {
    if (queue.try_push(item) == Push::pushed) pushed.push_back(item);
  }
  std::size_t pop() { return queue.pop_batch(std::back_inserter(popped), queue.capacity()); }

  BoundedMpscQueue<int> queue;
  std::vector<int> pushed;
  std::vector<int> popped;
};

// With three slots, the first push leaves a credit in its lane, which the other lane must reclaim.
TEST_CASE("four pushes fill exactly three slots") {
  verify([] {
    Traffic traffic(3);
    interleave([&] { traffic.push(1); },
               [&] {
                 for (const int item : {2, 3, 4}) traffic.push(item);
               });
    expect(traffic.pushed.size() == 3 && traffic.queue.size() == 3 && traffic.pop() == 3);
  });
}

TEST_CASE("a batch takes exactly the slots that a push leaves") {
  verify([] {
    Traffic traffic(4);
    std::size_t fitted = 0;
    interleave([&] { traffic.push(1); },
               [&] { fitted = traffic.queue.try_push_batch(std::array{2, 3, 4, 5, 6}); });
    expect(fitted + traffic.pushed.size() == 4 && traffic.queue.size() == 4 && traffic.pop() == 4);
  });
}

TEST_CASE("a pop frees one slot, once") {
  verify([] {
    Traffic traffic(1);
    traffic.push(1);
    interleave([&] { traffic.pop(); },
               [&] {
                 for (const int item : {2, 3}) traffic.push(item);
               });
    expect(traffic.queue.size() == traffic.pushed.size() - traffic.popped.size());
    traffic.pop();
    expect(traffic.popped == traffic.pushed && traffic.queue.try_push(4) == Push::pushed &&
           traffic.queue.try_push(5) == Push::full);
  });
}

TEST_CASE("once close() returns, every push has landed or is refused") {
  verify([] {
    Traffic traffic(4);
    bool done = false;
    interleave(
        [&] {
          for (const int item : {1, 2}) traffic.push(item);
        },
        [&] {
          traffic.queue.close();
          traffic.pop();
          done = traffic.queue.done();
        });
    expect(done && traffic.popped == traffic.pushed);
  });
}

TEST_CASE("a consumer that stops at done() has every item") {
  const auto scenario = [] {
    Traffic traffic(4);
    interleave([&] { traffic.push(1); }, [&] { traffic.queue.close(); },
               [&] {
                 while (!traffic.queue.done()) {
                   if (traffic.pop() == 0) detail::yield_thread();
                 }
               });
    expect(traffic.popped == traffic.pushed);
  };
  verify(scenario, shallow);
}

}  // namespace
}  // namespace seckill::test
