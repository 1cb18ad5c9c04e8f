#pragma once

// A sale in which every buyer watches their order.

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "buyers.hpp"

namespace seckill::bench {

// 100,000 watchers. With Redis they are on another replica, with connections of its own. The first
// 3,000 buyers come one a millisecond, and the rest in a flood.
inline void watched_sale(Trial& trial, Site& site) {
  using namespace std::chrono_literals;
  const std::vector<std::string> buyers = buyer_ids(trial.scaled<std::size_t>(100'000));
  const auto paced = trial.scaled<std::size_t>(3000);
  const auto seller = site.open("sale", buyers.size());
  site.disconnect();
  const auto replica = site.has_redis() ? site.open("sale", buyers.size()) : nullptr;
  Sale& watched = replica ? *replica : *seller;

  const Stopwatch clock;
  std::vector<double> heard_at(buyers.size());
  std::atomic<std::size_t> greeted = 0;
  std::atomic<std::size_t> placed = 0;
  std::vector<Watch> watches(buyers.size());
  const double memory_before = resident_bytes();
  const Stopwatch starting;
  for (std::size_t index = 0; index < buyers.size(); ++index) {
    watches[index] = must(watched.watch({buyers[index]}, [&, index](const Order& order) {
      heard_at[index] = clock.ms();
      ++(order.state == OrderState::placed ? placed : greeted);
    }));
  }
  poll(1ms, [&] { return greeted == buyers.size(); });
  trial.record("until 100,000 watchers have their first answers, ms", starting.ms());
  trial.record("bytes a watcher",
               (resident_bytes() - memory_before) / static_cast<double>(buyers.size()));

  std::vector<double> waits(paced);
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t index = 0; index < paced; ++index) {
    std::this_thread::sleep_until(start + index * 1ms);
    waits[index] = -clock.ms();
    win(*seller, buyers[index]);
  }
  poll(1ms, [&] { return placed == paced; });
  for (std::size_t index = 0; index < paced; ++index) waits[index] += heard_at[index];
  record_latency(trial, "buy to hearing of placed", waits);

  const Stopwatch flooding;
  flood(site, *seller, Ids(buyers).subspan(paced));
  poll(1ms, [&] { return placed == buyers.size(); });
  trial.record("orders heard of a second, in the flood",
               per_second(buyers.size() - paced, flooding));
}

}  // namespace seckill::bench
