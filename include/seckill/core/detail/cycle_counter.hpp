#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstring>

namespace seckill::detail {

// What CounterClock reads: steady() is the steady clock, ticks() is the processor's cycle counter,
// and trusted() returns whether that counter is fit for keeping time on this host.
struct CycleCounter {
  static std::chrono::nanoseconds steady() noexcept {
    return std::chrono::steady_clock::now().time_since_epoch();
  }

  // Neither instruction waits for earlier ones, which can only make a reading a little old.
#if defined(__linux__) && defined(__x86_64__)
  static std::uint64_t ticks() noexcept {
    std::uint64_t low = 0;
    std::uint64_t high = 0;
    __asm__ __volatile__("rdtsc" : "=a"(low), "=d"(high));
    return high << 32U | low;
  }
  static bool trusted() noexcept { return kernel_keeps_time_by("tsc\n"); }
#elif defined(__linux__) && defined(__aarch64__)
  static std::uint64_t ticks() noexcept {
    std::uint64_t count = 0;
    __asm__ __volatile__("mrs %0, cntvct_el0" : "=r"(count));
    return count;
  }
  static bool trusted() noexcept { return kernel_keeps_time_by("arch_sys_counter\n"); }
#else
  static std::uint64_t ticks() noexcept { return 0; }
  static bool trusted() noexcept { return false; }
#endif

#ifdef __linux__
 private:
  // Linux keeps time by the counter only if it runs at one speed, and in step on all cores.
  static bool kernel_keeps_time_by(const char* counter) noexcept {
    static const bool it_does = [counter] {
      std::FILE* file =
          std::fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "re");
      if (!file) return false;
      std::array<char, 32> name{};
      const bool read = std::fgets(name.data(), name.size(), file) != nullptr;
      std::fclose(file);
      return read && std::strcmp(name.data(), counter) == 0;
    }();
    return it_does;
  }
#endif
};

}  // namespace seckill::detail
