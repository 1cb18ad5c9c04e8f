#include "report.hpp"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

namespace seckill::bench {
namespace {

const char* name_of(Role role) {
  switch (role) {
    case Role::ours:
      return "ours";
    case Role::peer:
      return "peer";
    case Role::reference:
      return "reference";
    case Role::missing:
      break;
  }
  return "missing";
}

std::string details(const std::vector<Result>& results) {
  std::string text;
  for (const Result& result : results) {
    const std::string title =
        absl::StrFormat("%s, threads: %d", result.row->name, result.threads.count);
    absl::StrAppendFormat(&text, "%-58s %9s %9s %6s\n", title, "ns/op", "p99.9 ns", "B/key");
    for (const Score& score : result.scores) {
      absl::StrAppendFormat(&text, "  %-9s %-46s %9s %9s %6s%s\n", name_of(score.contender->role),
                            score.contender->name, figure(score.ns_per_op), figure(score.p999_ns),
                            figure(score.bytes_per_key),
                            score.failure.empty() ? "" : "  FAILED, " + score.failure);
    }
  }
  return text;
}

// Without figures if nobody in that role finished.
Score best_of(const Result& result, Role role) {
  const Score* score = result.fastest(role);
  return score != nullptr ? *score : Score{nullptr};
}

std::string best_peer_name(const Result& result) {
  const Score* best = result.fastest(Role::peer);
  std::string name = best != nullptr ? best->contender->name : "-";
  for (const Contender& contender : result.row->contenders) {
    if (contender.role == Role::missing) name += " (missing: " + contender.name + ")";
  }
  return name;
}

std::string summary(const std::vector<Result>& results) {
  constexpr absl::string_view line = "%-*s %7s %9s %9s %7s %9s %6s  %s\n";
  int width = 4;
  for (const Result& result : results) {
    width = std::max(width, static_cast<int>(result.row->name.size()));
  }
  std::string text = absl::StrFormat(line, width, "work", "threads", "ours ns", "peer ns", "ratio",
                                     "p99.9 ns", "B/key", "best peer");
  for (const Result& result : results) {
    const Score ours = best_of(result, Role::ours);
    absl::StrAppendFormat(&text, line, width, result.row->name,
                          std::to_string(result.threads.count), figure(ours.ns_per_op),
                          figure(best_of(result, Role::peer).ns_per_op),
                          figure(result.ratio(), "x"), figure(ours.p999_ns),
                          figure(ours.bytes_per_key), best_peer_name(result));
  }
  return text;
}

nlohmann::ordered_json or_null(std::optional<double> value) {
  return value ? nlohmann::ordered_json(*value) : nlohmann::ordered_json();
}

}  // namespace

std::string figure(std::optional<double> value, const char* unit) {
  if (!value) return "-";
  const int decimals = (*value < 10 ? 1 : 0) + (*value < 100 ? 1 : 0);
  return absl::StrFormat("%.*f%s", decimals, *value, unit);
}

const Score* Result::fastest(Role role) const {
  const Score* best = nullptr;
  for (const Score& score : scores) {
    if (score.contender->role != role || !score.ns_per_op || !score.failure.empty()) continue;
    if (best == nullptr || *score.ns_per_op < *best->ns_per_op) best = &score;
  }
  return best;
}

std::optional<double> Result::ratio() const {
  const Score* ours = fastest(Role::ours);
  const Score* peer = fastest(Role::peer);
  if (ours == nullptr || peer == nullptr) return std::nullopt;
  return *peer->ns_per_op / *ours->ns_per_op;
}

std::string as_text(const std::vector<Result>& results) {
  return details(results) + "\n" + summary(results);
}

std::string as_text(const Findings& study) {
  std::string text =
      study.name + (study.failure.empty() ? "" : "  FAILED, " + study.failure) + "\n";
  for (const auto& [name, value] : study.figures) {
    absl::StrAppendFormat(&text, "  %-56s %9s\n", name, figure(value));
  }
  return text;
}

std::string as_json(const std::vector<Result>& results, const std::vector<Findings>& studies) {
  auto rows = nlohmann::ordered_json::array();
  for (const Result& result : results) {
    auto contenders = nlohmann::ordered_json::array();
    for (const Score& score : result.scores) {
      contenders.push_back({{"name", score.contender->name},
                            {"role", name_of(score.contender->role)},
                            {"ns_per_op", or_null(score.ns_per_op)},
                            {"p999_ns", or_null(score.p999_ns)},
                            {"bytes_per_key", or_null(score.bytes_per_key)},
                            {"failure", score.failure}});
    }
    rows.push_back({{"work", result.row->name},
                    {"threads", result.threads.count},
                    {"ratio", or_null(result.ratio())},
                    {"contenders", contenders}});
  }
  for (const Findings& study : studies) {
    auto figures = nlohmann::ordered_json::object();
    for (const auto& [name, value] : study.figures) figures[name] = value;
    rows.push_back({{"work", study.name}, {"figures", figures}, {"failure", study.failure}});
  }
  return rows.dump(2) + "\n";
}

std::string as_markdown(const std::vector<Result>& results) {
  std::string compared =
      "| Work | Threads | Ours, ns | Peer, ns | Ratio | p99.9, ns | B/key | Best peer |\n"
      "|---|--:|--:|--:|--:|--:|--:|---|\n";
  std::string alone;
  for (const Result& result : results) {
    const Score ours = best_of(result, Role::ours);
    const std::string work = absl::StrFormat("| %s | %d | %s |", result.row->name,
                                             result.threads.count, figure(ours.ns_per_op));
    const std::string costs =
        absl::StrFormat(" %s | %s |", figure(ours.p999_ns), figure(ours.bytes_per_key));
    if (result.scores.size() == 1) {
      absl::StrAppend(&alone, work, costs, "\n");
      continue;
    }
    absl::StrAppendFormat(&compared, "%s %s | %s |%s %s |\n", work,
                          figure(best_of(result, Role::peer).ns_per_op),
                          figure(result.ratio(), "×"), costs, best_peer_name(result));
  }
  if (alone.empty()) return compared;
  return compared + "\n| Work | Threads | ns | p99.9, ns | B/key |\n|---|--:|--:|--:|--:|\n" +
         alone;
}

std::string as_markdown(const std::vector<Findings>& studies) {
  if (studies.empty()) return "";
  std::string text = "\n| Work | Measure | Figure |\n|---|---|--:|\n";
  for (const Findings& study : studies) {
    for (const auto& [name, value] : study.figures) {
      absl::StrAppendFormat(&text, "| %s | %s | %s |\n", study.name, name, figure(value));
    }
  }
  return text;
}

}  // namespace seckill::bench
