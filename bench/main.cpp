// Plays the declared rows under Google Benchmark, which shuffles the rounds and takes medians.

#include <algorithm>
#include <array>
#include <fstream>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/flags/usage.h>
#include <absl/strings/match.h>
#include <benchmark/benchmark.h>
#include <unistd.h>

#include "harness.hpp"
#include "report.hpp"

ABSL_FLAG(std::vector<std::string>, filter, {}, "run the rows whose name contains one of these");
ABSL_FLAG(std::size_t, threads, 0, "run only this thread count");
ABSL_FLAG(int, rounds, 5, "timed rounds per contender");
ABSL_FLAG(bool, quick, false, "one short round each: checks the work, but measures nothing useful");
ABSL_FLAG(std::string, json, "", "save the results to this file");
ABSL_FLAG(std::string, markdown, "", "save the summary to this file, as Markdown tables");
ABSL_FLAG(std::string, svg, "", "draw the ratios in this file");

namespace seckill::bench {
namespace {

bool selected(const std::string& name) {
  const auto filter = absl::GetFlag(FLAGS_filter);
  const auto matches = [&](const std::string& part) { return absl::StrContains(name, part); };
  return filter.empty() || std::ranges::any_of(filter, matches);
}

std::vector<Result> selected_results() {
  const std::size_t only_threads = absl::GetFlag(FLAGS_threads);
  std::vector<Result> results;
  for (const Row& row : declared_rows().rows) {
    if (!selected(row.name)) continue;
    for (const Threads& threads : row.work.threads) {
      if (only_threads != 0 && threads.count != only_threads) continue;
      results.push_back({&row, threads});
      for (const Contender& contender : row.contenders) {
        results.back().scores.push_back({&contender});
      }
    }
  }
  return results;
}

// Plays one round. Its time is per operation.
Measurement play(const Result& result, Score& score, bool sampled) {
  const std::size_t operations =
      result.row->work.operations / (absl::GetFlag(FLAGS_quick) ? 50 : 1);
  if (::isatty(STDERR_FILENO) != 0) std::cerr << result.row->name << "\033[K\r";
  Round round(operations, result.threads.count, sampled);
  score.contender->play(round);
  Measurement outcome = round.measurement();
  outcome.seconds /= static_cast<double>(round.operations());
  if (!outcome.failure.empty()) score.failure = outcome.failure;
  return outcome;
}

// Registers scores with Google Benchmark, and fills them in from its reports.
class Scorer : public benchmark::BenchmarkReporter {
 public:
  void enter(const Result& result, Score& score) {
    const std::string name = std::to_string(scores_.size());
    scores_[name] = &score;
    const auto round = [&result, &score](benchmark::State& state) {
      while (state.KeepRunning()) {
        const Measurement outcome = play(result, score, /*sampled=*/false);
        state.SetIterationTime(outcome.seconds);
        if (outcome.bytes_per_key) state.counters["bytes"] = *outcome.bytes_per_key;
      }
    };
    benchmark::RegisterBenchmark(name.c_str(), round)
        ->Iterations(1)
        ->UseManualTime()
        ->Repetitions(absl::GetFlag(FLAGS_quick) ? 1 : absl::GetFlag(FLAGS_rounds));
  }

  bool ReportContext(const Context& context) override {
    std::cout << context.cpu_info.num_cpus << " cores, compiler " << __VERSION__ << "\n\n";
    return true;
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.repetitions > 1 && run.aggregate_name != "median") continue;
      Score& score = *scores_.at(run.run_name.function_name);
      score.ns_per_op = run.GetAdjustedRealTime();
      if (run.counters.contains("bytes")) score.bytes_per_key = run.counters.at("bytes").value;
    }
  }

 private:
  std::map<std::string, Score*> scores_;
};

// Returns whether every round's check held.
bool measure(std::vector<Result>& results) {
  std::string program = "bench";
  std::string shuffle = "--benchmark_enable_random_interleaving=true";
  std::array arguments{program.data(), shuffle.data()};
  int count = arguments.size();
  benchmark::Initialize(&count, arguments.data());

  Scorer scorer;
  for (Result& result : results) {
    for (Score& score : result.scores) {
      if (score.contender->role == Role::missing) continue;
      // The sampled round goes first, so that it also warms up the timed ones.
      score.p999_ns = play(result, score, /*sampled=*/true).p999_ns;
      scorer.enter(result, score);
    }
  }
  benchmark::RunSpecifiedBenchmarks(&scorer);
  if (::isatty(STDERR_FILENO) != 0) std::cerr << "\033[K";
  return std::ranges::all_of(results, [](const Result& result) {
    return std::ranges::all_of(result.scores, &std::string::empty, &Score::failure);
  });
}

// Shows each study as it ends, since some take minutes. They have no thread count to select.
std::vector<Findings> conduct_selected_studies() {
  std::vector<Findings> studies;
  for (const Study& study : declared_rows().studies) {
    if (!selected(study.name) || absl::GetFlag(FLAGS_threads) != 0) continue;
    studies.push_back(conduct(study, absl::GetFlag(FLAGS_rounds), absl::GetFlag(FLAGS_quick)));
    std::cout << as_text(studies.back()) << std::flush;
  }
  return studies;
}

bool save(const std::string& path, const std::string& text) {
  if (path.empty() || std::ofstream(path) << text << std::flush) return true;
  std::cerr << "cannot write " << path << "\n";
  return false;
}

}  // namespace
}  // namespace seckill::bench

int main(int argc, char** argv) {
  namespace bench = seckill::bench;
  absl::SetProgramUsageMessage("measures seckill beside its peers");
  if (absl::ParseCommandLine(argc, argv).size() > 1 || absl::GetFlag(FLAGS_rounds) < 1) {
    std::cerr << "expected only flags, and --rounds of at least 1; see --help\n";
    return 2;
  }
  auto results = bench::selected_results();
  bool checked = true;
  if (!results.empty()) {
    checked = bench::measure(results);
    std::cout << bench::as_text(results) << "\n";
  }
  const auto studies = bench::conduct_selected_studies();
  if (results.empty() && studies.empty()) {
    std::cerr << "no row matches --filter and --threads\n";
    return 2;
  }
  checked = checked && std::ranges::all_of(studies, &std::string::empty, &bench::Findings::failure);
  const bool saved_json = bench::save(absl::GetFlag(FLAGS_json), bench::as_json(results, studies));
  const bool saved_svg = bench::save(absl::GetFlag(FLAGS_svg), bench::as_svg(results));
  const bool saved_markdown = bench::save(
      absl::GetFlag(FLAGS_markdown), bench::as_markdown(results) + bench::as_markdown(studies));
  return checked && saved_json && saved_markdown && saved_svg ? 0 : 1;
}
