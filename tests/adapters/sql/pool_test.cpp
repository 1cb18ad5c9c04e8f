#include "seckill/adapters/sql/detail/pool.hpp"

#include <atomic>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "adapters/sql/databases.hpp"

namespace seckill::test {
namespace {

using detail::sql::Pool;
using detail::sql::Session;

Pool pool_of_one() {
  return {[] { return sqlite().dial(sqlite().url({.database = "pooled"}), 60s); }, 1, 60s};
}

TEST_CASE("the pool serves a waiting worker before callers that have waited longer") {
  Pool pool = pool_of_one();
  std::string served;  // Only the thread that has the connection writes to it.
  const auto use_pool = [&](char name) {
    pool.run([&](Session&) {
          served += name;
          return absl::OkStatus();
        })
        .IgnoreError();
  };
  Workers workers(0);
  detail::Task task(workers, [&] {
    use_pool('W');
    return detail::Rest{};
  });
  task.start();

  std::vector<std::jthread> threads;
  const auto start_waiting = [&](const auto& body) {
    threads.emplace_back(body);
    while (pool.waiting() < threads.size()) std::this_thread::yield();
  };
  must(pool.run([&](Session&) {
    for (int i = 0; i < 4; ++i) start_waiting([&] { use_pool('c'); });
    start_waiting([&] { workers.step(); });
    return absl::OkStatus();
  }));
  use_pool('c');  // Nor can a caller that arrives just as the connection is returned go first.
  threads.clear();
  CHECK(served == "Wccccc");
}

TEST_CASE("work that throws does not cost the pool a connection") {
  // If this case fails, a thread waits in the pool for ever, and so needs the pool to stay.
  static Pool& pool = *new Pool(pool_of_one());
  static std::atomic<bool> served = false;
  CHECK_THROWS(pool.run([](Session&) -> absl::Status { throw std::runtime_error("no memory"); }));
  std::thread next([] {
    pool.run([](Session& db) { return db.execute("SELECT 1"); }).IgnoreError();
    served = true;
  });
  while (!served && pool.waiting() == 0) std::this_thread::yield();
  if (served) {
    next.join();
  } else {
    next.detach();
    FAIL("the next caller waits for a connection that nobody has");
  }
}

}  // namespace
}  // namespace seckill::test
