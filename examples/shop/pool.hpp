#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include <seckill/guard/concurrency_limit.hpp>

#include "responses.hpp"

namespace shop {

// Threads for calls that may block, which keeps them off the event loop.
class Pool {
 public:
  Pool(std::size_t threads, std::int64_t max_jobs) : limit_({max_jobs}), threads_(threads) {}

  // Calls `job(respond)` on a thread. With `max_jobs` under way, answers 503 at once instead.
  template <class Job>
  void run(Respond respond, Job job) {
    auto permit = limit_.try_enter();
    if (!permit) {
      std::move(respond)(unavailable());
      return;
    }
    boost::asio::post(threads_, [permit = std::move(permit), respond = std::move(respond),
                                 job = std::move(job)]() mutable { job(std::move(respond)); });
  }

 private:
  seckill::ConcurrencyLimit limit_;
  boost::asio::thread_pool threads_;
};

}  // namespace shop
