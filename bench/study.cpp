#include "study.hpp"

#include <stdexcept>

#include "round.hpp"

namespace seckill::bench {

Findings conduct(const Study& study, int rounds, bool quick) {
  const bool once = quick || study.runs == Runs::once;
  std::vector<Trial> trials(once ? 1 : static_cast<std::size_t>(rounds), Trial{quick});
  for (Trial& trial : trials) {
    try {
      study.play(trial);
    } catch (const std::exception& error) {
      return {study.name, trial.figures, error.what()};
    }
  }
  Findings findings{study.name, trials.front().figures};
  for (std::size_t index = 0; index < findings.figures.size(); ++index) {
    std::vector<double> values;
    values.reserve(trials.size());
    for (const Trial& trial : trials) values.push_back(trial.figures.at(index).value);
    findings.figures[index].value = quantile(values, 0.5);
  }
  return findings;
}

void require(bool holds, const char* claim) {
  if (!holds) throw std::runtime_error(std::string("not true: ") + claim);
}

}  // namespace seckill::bench
