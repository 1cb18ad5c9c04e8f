// Draws each row's ratio as a bar. The chart has a background of its own, so it reads the same on
// light and dark pages.

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include "report.hpp"

namespace seckill::bench {
namespace {

constexpr int chart_width = 840;  // about a README's column, so the text is not scaled down
constexpr int chart_top = 76;
constexpr int line_height = 18;
constexpr double least_ratio = 0.25;
constexpr double most_ratio = 64;

struct Standing {
  const char* colour;
  const char* meaning;
};

// Told apart by colour-blind readers too.
constexpr Standing ahead{"#0072b2", "faster"};
constexpr Standing behind{"#d55e00", "slower"};

// The axis is logarithmic, so that twice as slow looks as large as twice as fast.
double x_of(double ratio) {
  return 350 + 32 * std::log2(std::clamp(ratio, least_ratio, most_ratio));
}

// These two draw on the line whose top is `y`.

std::string label(double x, int y, const char* anchor, const std::string& text) {
  return absl::StrFormat("<text x='%.1f' y='%d' text-anchor='%s'>%s</text>\n", x, y + 13, anchor,
                         absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}}));
}

std::string bar(double from, double to, int y, const char* colour) {
  return absl::StrFormat("<rect x='%.1f' y='%d' width='%.1f' height='12' fill='%s'/>\n",
                         std::min(from, to), y + 3, std::max(std::abs(to - from), 2.0), colour);
}

std::string heading() {
  std::string svg =
      "<g font-weight='bold'>\n" + label(12, 8, "start", "Speed relative to the best peer") +
      label(12, 56, "start", "Work") + label(260, 56, "end", "Threads") +
      label(610, 56, "end", "Ratio") + label(624, 56, "start", "Best peer") + "</g>\n";
  for (const auto& [x, standing] : {std::pair(12, behind), std::pair(100, ahead)}) {
    svg += bar(x, x + 12, 28, standing.colour) + label(x + 18, 28, "start", standing.meaning);
  }
  return svg;
}

std::string axis(int bottom) {
  std::string svg;
  for (const double ratio : {least_ratio, 1.0, 2.0, 4.0, 16.0, most_ratio}) {
    svg += label(x_of(ratio), 56, "middle", ratio < 1 ? "¼×" : absl::StrFormat("%g×", ratio));
    absl::StrAppendFormat(&svg, "<path d='M%.1f %dV%d' stroke='%s'/>\n", x_of(ratio), chart_top,
                          bottom, ratio == 1 ? "#57606a" : "#d0d7de");
  }
  return svg;
}

}  // namespace

std::string as_svg(const std::vector<Result>& results) {
  std::string stripes;
  std::string lines;
  const Row* row = nullptr;
  bool striped = false;
  int y = chart_top;
  for (const Result& result : results) {
    const std::optional<double> ratio = result.ratio();
    if (!ratio) continue;
    if (std::exchange(row, result.row) != result.row) {
      striped = !striped;
      lines += label(12, y, "start", row->name);
    }
    if (striped) {
      absl::StrAppendFormat(&stripes, "<path d='M0 %dh%dv%dH0z' fill='#f0f3f6'/>\n", y, chart_width,
                            line_height);
    }
    lines += label(260, y, "end", std::to_string(result.threads.count));
    lines += bar(x_of(1), x_of(*ratio), y, (*ratio < 1 ? behind : ahead).colour);
    lines += label(610, y, "end", figure(ratio, "×"));
    lines += label(624, y, "start", result.fastest(Role::peer)->contender->name);
    y += line_height;
  }
  return absl::StrFormat(
      "<svg xmlns='http://www.w3.org/2000/svg' width='%1$d' height='%2$d' viewBox='0 0 %1$d %2$d' "
      "font-family='sans-serif' font-size='12' fill='#1f2328'>\n"
      "<rect width='%1$d' height='%2$d' rx='6' fill='#fff'/>\n%3$s</svg>\n",
      chart_width, y + 10, stripes + heading() + axis(y) + lines);
}

}  // namespace seckill::bench
