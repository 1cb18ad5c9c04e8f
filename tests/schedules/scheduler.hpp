#pragma once

// Runs a small scenario under every schedule within a bound. A schedule decides, before each atomic
// operation, which thread goes on, and at each load, which of the values that release and acquire
// allow it returns. Threads are fibers, so a schedule always replays.
//
// Not modelled:
//   - Plain memory. Code between two atomic operations is one step, and its data races are left to
//     ThreadSanitizer in the other suites. A relaxed atomic can stand in for a plain variable.
//   - Whatever bypasses detail::Atomic: concurrentqueue's insides, ManualClock, mutexes and
//     condition variables. A scenario must not sleep, so lost wake-ups are out of reach.
//   - The weakest behaviour that C++ allows. Stores to one atomic are ordered as they ran, no load
//     sees a store that has yet to run, and a seq_cst load or a failed compare-and-swap sees the
//     latest. There are no fences and no spurious failures.
//   - An atomic that is created, during a race, where another one was.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <source_location>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "schedules/choices.hpp"
#include "schedules/fiber.hpp"
#include "schedules/memory.hpp"

namespace seckill::test {

struct Search {
  int preemptions = 3;        // Switches away from a thread that could have gone on.
  int stale_reads = 2;        // Loads that miss the latest store.
  std::string_view replay{};  // From a failure under the same bounds: runs that schedule alone.
};

struct Report {
  std::size_t schedules = 0;
  std::string failure{};  // Of the first schedule that failed: why, and how to replay it.
};

class Scheduler {
 public:
  using Body = std::function<void()>;

  explicit Scheduler(const Search& search) : search_(search), choices_(search.replay) {
    current = this;
  }
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler() { current = nullptr; }

  static inline Scheduler* current = nullptr;

  // The scheduler, if the caller is one of its threads.
  static Scheduler* racing() { return current && current->running_ ? current : nullptr; }

  Report explore(const Body& scenario) {
    Report report;
    do {
      ++report.schedules;
      try {
        scenario();
      } catch (const std::runtime_error& error) {
        report.failure = std::string(error.what()) + "\nreplay with {.replay = \"" +
                         choices_.to_string() + "\"}";
      }
    } while (report.failure.empty() && search_.replay.empty() && choices_.advance());
    return report;
  }

  void interleave(std::span<const Body> bodies) {
    run_ = {.bodies = bodies, .left = search_};
    for (std::size_t thread = 0; thread < bodies.size(); ++thread) {
      run_.states[thread] = State::ready;
      fibers_[thread].reset([] { current->run_body(); });
    }
    while (count(State::done) < max_threads) {
      if (run_.steps > max_steps) throw std::runtime_error("deadlock or livelock");
      // A waiter may have judged by an old value, so it gets another look.
      if (count(State::ready) == 0) change(State::waiting, State::ready);
      running_ = ready_thread(choices_.choose(count(State::ready)));
      change(State::preempted, State::ready);
      fibers_[*running_].resume();
      running_.reset();
    }
  }

  // The rest is for the running thread. `latest` is what the atomic at `at` holds now.

  std::size_t thread() const { return *running_; }

  // Comes before each atomic operation.
  void step() {
    if (++run_.steps > max_steps) {
      suspend(State::ready);
    } else if (run_.left.preemptions > 0 && count(State::ready) > 1 && choices_.choose(2) == 1) {
      --run_.left.preemptions;
      suspend(State::preempted);
    }
  }

  // Stands aside until another thread changes something.
  void yield() {
    ++run_.steps;
    suspend(State::waiting);
  }

  std::uint64_t load(const void* at, std::uint64_t latest, std::memory_order order) {
    Memory::History& stores = run_.memory.history(at, latest);
    std::size_t age = 0;
    if (run_.left.stale_reads > 0 && order != std::memory_order_seq_cst) {
      age = choices_.choose(run_.memory.readable(thread(), stores));
      if (age > 0) --run_.left.stale_reads;
    }
    return run_.memory.read(thread(), stores[stores.size() - 1 - age], order);
  }

  void store(const void* at, std::uint64_t latest, std::uint64_t next, std::memory_order order) {
    write(run_.memory.history(at, latest), {.value = next}, order);
  }

  // A read-modify-write. Without `next`, it is a compare-and-swap that failed.
  void modify(const void* at, std::uint64_t latest, std::optional<std::uint64_t> next,
              std::memory_order order) {
    Memory::History& stores = run_.memory.history(at, latest);
    run_.memory.read(thread(), stores.back(), order);
    if (next) write(stores, {.value = *next, .released = stores.back().released}, order);
  }

 private:
  // Far more than any scenario needs to finish.
  static constexpr int max_steps = 10'000;

  enum class State : std::uint8_t { done, ready, preempted, waiting };

  struct Run {
    std::span<const Body> bodies{};
    Search left{};
    std::array<State, max_threads> states{};
    Memory memory{};
    int steps = 0;
  };

  void run_body() noexcept {
    run_.bodies[thread()]();
    run_.states[thread()] = State::done;
  }

  void suspend(State state) {
    run_.states[thread()] = state;
    fibers_[thread()].suspend();
  }

  void write(Memory::History& stores, const Memory::Store& store, std::memory_order order) {
    if (store.value != stores.back().value) change(State::waiting, State::ready);
    run_.memory.write(thread(), stores, store, order);
  }

  std::size_t count(State state) const {
    return static_cast<std::size_t>(std::ranges::count(run_.states, state));
  }

  void change(State from, State to) { std::ranges::replace(run_.states, from, to); }

  std::size_t ready_thread(std::size_t skip) const {
    for (std::size_t thread = 0;; ++thread) {
      if (run_.states[thread] == State::ready && skip-- == 0) return thread;
    }
  }

  Search search_;
  Choices choices_;
  std::array<Fiber, max_threads> fibers_;
  std::optional<std::size_t> running_;
  Run run_;
};

// A scenario builds its objects, calls interleave(), and then says what it expects.
inline Report explore(const Scheduler::Body& scenario, const Search& search = {}) {
  return Scheduler(search).explore(scenario);
}

// Runs each body as a thread, and joins them. They must not throw, so they must not call expect().
template <class... Bodies>
  requires(sizeof...(Bodies) <= max_threads)
void interleave(const Bodies&... bodies) {
  Scheduler::current->interleave(std::array{Scheduler::Body(std::cref(bodies))...});
}

inline void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  throw std::runtime_error(std::string(where.file_name()) + ":" + std::to_string(where.line()) +
                           ": expectation failed");
}

}  // namespace seckill::test
