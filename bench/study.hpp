#pragma once

// Work that yields several figures in their own units, such as a whole sale, where a row yields
// one time per operation.

#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace seckill::bench {

struct Figure {
  std::string name;  // with its unit
  double value = 0;
};

// One run of a study.
struct Trial {
  // --quick does a fiftieth of the work.
  template <class Amount>
  Amount scaled(Amount amount) const {
    return quick ? amount / 50 : amount;
  }

  void record(std::string name, double value) { figures.push_back({std::move(name), value}); }

  bool quick = false;
  std::vector<Figure> figures{};
};

enum class Runs : bool { once, each_round };

struct Study {
  std::string name;
  Runs runs;
  // Records the same figures each time, and throws if the work went wrong.
  std::function<void(Trial&)> play;
};

// A study's medians.
struct Findings {
  std::string name;
  std::vector<Figure> figures{};
  std::string failure{};
};

Findings conduct(const Study& study, int rounds, bool quick);

// Fails the study, and so the whole run, unless `holds`.
void require(bool holds, const char* claim);

}  // namespace seckill::bench
