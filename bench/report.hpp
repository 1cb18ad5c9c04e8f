#pragma once

// The results of a run, and the ways to show them.

#include <optional>
#include <string>
#include <vector>

#include "harness.hpp"

namespace seckill::bench {

// One contender's medians.
struct Score {
  const Contender* contender;
  std::optional<double> ns_per_op{};
  std::optional<double> p999_ns{};
  std::optional<double> bytes_per_key{};
  std::string failure{};
};

// One row at one thread count.
struct Result {
  // Null if nobody in that role finished.
  const Score* fastest(Role role) const;
  // The best peer's time over ours.
  std::optional<double> ratio() const;

  const Row* row;
  Threads threads;
  std::vector<Score> scores{};
};

// Three significant digits, and never an exponent.
std::string figure(std::optional<double> value, const char* unit = "");

std::string as_text(const std::vector<Result>& results);
std::string as_text(const Findings& study);
std::string as_json(const std::vector<Result>& results, const std::vector<Findings>& studies);
// The summary, with the rows that we play alone in a second table.
std::string as_markdown(const std::vector<Result>& results);
std::string as_markdown(const std::vector<Findings>& studies);
std::string as_svg(const std::vector<Result>& results);

}  // namespace seckill::bench
