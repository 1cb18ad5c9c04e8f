#include "report.hpp"

#include <algorithm>
#include <cmath>

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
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

// Three significant digits, and never an exponent.
std::string figure(std::optional<double> value, const char* unit = "") {
  if (!value) return "-";
  const int decimals = (*value < 10 ? 1 : 0) + (*value < 100 ? 1 : 0);
  return absl::StrFormat("%.*f%s", decimals, *value, unit);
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

std::string best_peer_name(const Result& result) {
  const Score* best = result.fastest(Role::peer);
  std::string name = best != nullptr ? best->contender->name : "-";
  for (const Contender& contender : result.row->contenders) {
    if (contender.role == Role::missing) name += " (missing: " + contender.name + ")";
  }
  return name;
}

std::string summary(const std::vector<Result>& results) {
  constexpr absl::string_view line = "%-*s %7s %9s %9s %7s %7s %-6s %9s %6s  %s\n";
  int width = 4;
  for (const Result& result : results) {
    width = std::max(width, static_cast<int>(result.row->name.size()));
  }
  std::string text = absl::StrFormat(line, width, "work", "threads", "ours ns", "peer ns", "ratio",
                                     "target", "", "p99.9 ns", "B/key", "best peer");
  for (const Result& result : results) {
    const auto best = [&](Role role) {
      const Score* score = result.fastest(role);
      return score != nullptr ? *score : Score{nullptr};
    };
    const Score ours = best(Role::ours);
    absl::StrAppendFormat(
        &text, line, width, result.row->name, std::to_string(result.threads.count),
        figure(ours.ns_per_op), figure(best(Role::peer).ns_per_op), figure(result.ratio(), "x"),
        figure(result.threads.target, "x"), result.misses_target() ? "MISSED" : "",
        figure(ours.p999_ns), figure(ours.bytes_per_key), best_peer_name(result));
  }
  return text;
}

nlohmann::ordered_json or_null(std::optional<double> value) {
  return value ? nlohmann::ordered_json(*value) : nlohmann::ordered_json();
}

std::string svg_text(double x, int y, const char* anchor, const std::string& text) {
  return absl::StrFormat("<text x='%.1f' y='%d' text-anchor='%s'>%s</text>\n", x, y, anchor,
                         absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}}));
}

// The chart's axis is logarithmic, so that twice as slow looks as large as twice as fast.
double svg_x(double ratio) { return 420 + 50 * std::log2(std::clamp(ratio, 0.25, 64.0)); }

}  // namespace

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

bool Result::misses_target() const { return ratio() && ratio() < threads.target; }

std::string as_text(const std::vector<Result>& results) {
  return details(results) + "\n" + summary(results);
}

std::string as_json(const std::vector<Result>& results) {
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
                    {"target", or_null(result.threads.target)},
                    {"contenders", contenders}});
  }
  return rows.dump(2) + "\n";
}

std::string as_svg(const std::vector<Result>& results) {
  std::string bars;
  int y = 56;
  for (const Result& result : results) {
    if (!result.ratio()) continue;
    const double ratio = *result.ratio();
    const auto [left, right] = std::minmax({svg_x(1), svg_x(ratio)});
    bars += svg_text(310, y + 11, "end",
                     absl::StrFormat("%s, %d thread%s", result.row->name, result.threads.count,
                                     result.threads.count == 1 ? "" : "s"));
    absl::StrAppendFormat(&bars, "<rect x='%.1f' y='%d' width='%.1f' height='14' fill='%s'/>\n",
                          left, y, right - left, ratio < 1 ? "#d55e00" : "#56a0d3");
    if (result.threads.target) {
      absl::StrAppendFormat(&bars, "<path d='M%.1f %dv14' stroke='#000' stroke-width='2'/>\n",
                            svg_x(*result.threads.target), y);
    }
    bars += svg_text(775, y + 11, "end", figure(ratio, "×"));
    bars += svg_text(785, y + 11, "start", result.fastest(Role::peer)->contender->name);
    y += 20;
  }

  std::string svg = absl::StrFormat(
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 1040 %d' font-family='sans-serif' "
      "font-size='12'>\n<rect width='100%%' height='100%%' fill='#fff'/>\n",
      y + 10);
  svg += svg_text(520, 20, "middle", "Speed relative to the best peer; a black tick is the target");
  for (const double ratio : {0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0}) {
    svg += svg_text(svg_x(ratio), 44, "middle", absl::StrFormat("%g×", ratio));
    absl::StrAppendFormat(&svg, "<path d='M%.1f 50V%d' stroke='#ddd'/>\n", svg_x(ratio), y);
  }
  return svg + bars + "</svg>\n";
}

}  // namespace seckill::bench
