// What is particular to Windows: the journal's system calls, and threads under the primitives.
// Without Catch2, which would double the time to compile.

// A program may include this first, with all of its macros. MinGW leaves out two that MSVC has.
#include <windows.h>

#include <cstddef>
#define min(a, b) not this one
#define max(a, b) not this one
#include "seckill/seckill.hpp"
#undef min
#undef max

#include <atomic>
#include <filesystem>
#include <iostream>
#include <source_location>
#include <stdexcept>
#include <string>
#include <thread>

#include "seckill/adapters/sql/detail/open.hpp"
#include "seckill/adapters/sqlite/detail/connection.hpp"
#include "seckill/testing/faulty_store.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/status.hpp"
#include "support/threads.hpp"

namespace seckill::test {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

constexpr int stock = 500;
constexpr DWORD killed = 9;
const fs::path folder = "scratch";
const fs::path journal = folder / u8"\u79d2\u6740.journal";  // Not in Wine's code page.

void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) throw std::runtime_error("failed at line " + std::to_string(where.line()));
}

std::shared_ptr<OrderStore> database() {
  return must(detail::sql::open_store(
      detail::sqlite::dialect,
      [] { return detail::sqlite::Connection::open("scratch/shop.db", 5s); }, {}));
}

absl::StatusOr<std::unique_ptr<Sale>> open(std::shared_ptr<OrderStore> store,
                                           JournalChoice choice = journal) {
  return Sale::open(std::move(store), {.id = "s",
                                       .stock = stock,
                                       .journal = std::move(choice),
                                       .on_error = [](const absl::Status&) {}});
}

// How many of 1,000 tries succeed, from four threads.
int successes(const auto& attempt) {
  std::atomic<int> count{0};
  race(4, [&](int first) {
    for (int i = first; i < 1000; i += 4) count += attempt(i) ? 1 : 0;
  });
  return count;
}

// The payloads make the journal grow several times.
int winners(Sale& sale) {
  const std::string payload(1000, 'p');
  return successes([&](int buyer) {
    return sale.buy({.buyer = std::to_string(buyer), .payload = payload}).outcome ==
           Outcome::queued;
  });
}

std::int64_t placed(Sale& sale) {
  must(sale.drain(60s));
  const Audit audit = must(sale.audit());
  expect(audit.diagnosis == Diagnosis::settled);
  return audit.placed;
}

// Runs this program again, and returns its exit code.
DWORD run_child(const std::string& role) {
  std::string command = "windows_test.exe " + role;
  STARTUPINFOA start{};
  start.cb = sizeof start;
  PROCESS_INFORMATION child{};
  expect(::CreateProcessA(nullptr, command.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr,
                          &start, &child) != 0);
  DWORD code = 0;
  ::WaitForSingleObject(child.hProcess, INFINITE);
  ::GetExitCodeProcess(child.hProcess, &code);
  ::CloseHandle(child.hThread);
  ::CloseHandle(child.hProcess);
  return code;
}

void sell_until_killed() {
  const auto store = std::make_shared<FaultyStore>(database());
  const auto sale = must(open(store));
  store->set(StoreFault::refuse_writes);
  expect(winners(*sale) == stock);
  ::TerminateProcess(::GetCurrentProcess(), killed);
}

void orders_outlive_a_kill() {
  expect(run_child("seller") == killed);
  const auto store = database();
  expect(must(store->tally("s")).placed == 0);
  const auto sale = must(open(store));
  expect(placed(*sale) == stock);
  expect(winners(*sale) == 0);
}

void an_open_journal_is_locked() {
  const auto sale = must(open(database()));
  expect(fails_with(open(database()), "\u79d2\u6740.journal' is locked"));
  expect(run_child("rival") == 0);
  must(sale->shutdown(60s));
  must(open(database()));
}

void erasing_frees_the_name_at_once() {
  auto sale = must(open(database()));
  must(sale->erase(60s));
  expect(winners(*must(open(database()))) == stock);
  sale.reset();
  expect(!fs::exists(fs::path(journal) += ".deleted"));
}

void a_file_is_grown_flushed_and_watched() {
  constexpr std::size_t granule = detail::MappedFile::granule_bytes;
  detail::MappedFile file;
  expect(fails_with(detail::MappedFile().open(folder / "missing/file"), "cannot be opened"));
  must(file.open(folder / "file"));
  *must(file.extend(granule)) = 'a';
  *must(file.extend(granule)) = 'b';
  must(file.flush(1, 2 * granule));
  std::string bytes(granule + 1, '?');
  must(file.read(granule, bytes));
  expect(bytes == 'b' + std::string(granule, '\0'));
  expect(fs::file_size(folder / "file") == 2 * granule && file.check());
  fs::rename(folder / "file", folder / "moved");
  expect(!file.check());
}

void a_sale_needs_no_journal() {
  const auto sale = must(open(std::make_shared<MemoryStore>(), no_journal));
  expect(winners(*sale) == stock && placed(*sale) == stock);
}

void primitives_count_exactly() {
  ManualClock clock;
  StockCounter counter(300);
  TokenBucket bucket({.tokens = 1, .per = 1s, .burst = 200}, clock);
  Keyed<std::string, SlidingWindow> users({.limit = 3, .per = 1s}, {.max_keys = 100'000}, clock);
  IdempotencySet<std::uint64_t> seen({.capacity = 100'000, .ttl = 1h});
  BoundedMpscQueue<int> queue(100);
  expect(successes([&](int) { return counter.try_take(); }) == 300);
  expect(successes([&](int) { return bucket.try_acquire(); }) == 200);
  expect(successes([&](int i) { return users.try_acquire(std::to_string(i % 7)); }) == 21);
  expect(successes([&](int i) {
           return seen.insert(static_cast<std::uint64_t>(i / 4)) == Insert::inserted;
         }) == 250);
  const std::jthread consumer([&] {
    for (int left = 1000; left > 0;) left -= queue.pop(1s) ? 1 : 0;
  });
  expect(successes([&](int i) { return queue.push(i, 60s) == Push::pushed; }) == 1000);
}

void run(const std::string& role) {
  if (role == "seller") return sell_until_killed();
  if (role == "rival") return expect(fails_with(open(database()), "is locked"));
  for (void (*test)() :
       {orders_outlive_a_kill, an_open_journal_is_locked, erasing_frees_the_name_at_once,
        a_file_is_grown_flushed_and_watched, a_sale_needs_no_journal, primitives_count_exactly}) {
    fs::remove_all(folder);
    fs::create_directory(folder);
    test();
  }
  std::cout << "All tests passed\n";
}

}  // namespace
}  // namespace seckill::test

int main(int argc, char** argv) try {
  seckill::test::run(argc > 1 ? argv[1] : "");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
