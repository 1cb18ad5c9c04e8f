#pragma once

// The benchmark harness. Each bench/<family>_bench.cpp declares rows of the table:
//
//   template <class Counter>
//   void take(Round& round) {
//     Counter stock(round.operations());  // set-up is not timed
//     const auto taken = round.run([&](std::size_t /*index*/) { return stock.try_take(1); });
//     round.check(taken == round.operations() && stock.available() == 0, "every unit was taken");
//   }
//
//   const Family stock([](Table& table) {
//     table.row("stock/take", {.operations = 2'000'000, .threads = {{1}, {2}, {8}}})
//         .ours("StockCounter", take<StockCounter>)
//         .peer("CAS loop", take<CasLoop>)
//         .reference("fetch_sub, which can go negative", take<FetchSub>)
//   #ifdef SECKILL_BENCH_FOLLY  // or SECKILL_BENCH_TBB
//         .peer("folly", take<Folly>);
//   #else
//         .missing("folly");
//   #endif
//   });
//
// Rounds of all contenders run in one shuffled sequence, and the table shows medians. A ratio is
// the best peer's time over ours, so higher is better. Aim at rounds of 20 to 100 ms.
//
// Work with several figures, or too long to repeat, is a Study; see study.hpp.
//
// `bench/run` runs every family, and `bench/run stock` builds and runs stock_bench.cpp alone:
//
//   cmake -S . -B DIR -GNinja -DCMAKE_BUILD_TYPE=Release -DSECKILL_BENCH=ON
//   cmake --build DIR --target stock_bench
//   DIR/bench/stock_bench --filter=take --threads=2 --rounds=3  # --help lists the flags

#include <cstddef>
#include <deque>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "round.hpp"
#include "study.hpp"

namespace seckill::bench {

struct Threads {
  std::size_t count = 1;
};

struct Work {
  std::size_t operations = 0;  // per round, over all threads; --quick runs a fiftieth of them
  std::vector<Threads> threads{{1}, {2}, {8}};
};

enum class Role : unsigned char { ours, peer, reference, missing };

struct Contender {
  using Play = std::function<void(Round&)>;

  std::string name;
  Role role;
  Play play;
};

// One piece of work, and everyone who does it.
struct Row {
  Row& ours(std::string who, Contender::Play play) {
    return add({std::move(who), Role::ours, std::move(play)});
  }
  Row& peer(std::string who, Contender::Play play) {
    return add({std::move(who), Role::peer, std::move(play)});
  }
  // Shown, but never the best peer: it promises less, or does other work.
  Row& reference(std::string who, Contender::Play play) {
    return add({std::move(who), Role::reference, std::move(play)});
  }
  // A peer that is not installed.
  Row& missing(std::string who) { return add({std::move(who), Role::missing, nullptr}); }

  Row& add(Contender contender);

  std::string name;
  Work work;
  std::vector<Contender> contenders{};
};

struct Table {
  Row& row(std::string name, Work work);

  std::deque<Row> rows;  // a deque, so that the references handed out stay valid
  std::vector<Study> studies{};
};

// Define one at namespace scope to add a file's rows to the table.
struct Family {
  explicit Family(void (*declare)(Table&));
};

// The rows of every Family in the program.
const Table& declared_rows();

}  // namespace seckill::bench
