#pragma once

// Times, spans and numbers as people type them.

#include <chrono>
#include <cstdint>
#include <string>

#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <absl/time/civil_time.h>
#include <absl/time/time.h>

#include <seckill/core/clock.hpp>

namespace admin {

inline std::string plain(const std::string& typed) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(absl::StrReplaceAll(
      typed,
      {{"：", ":"}, {"\u00a0", " "}, {"\u3000", " "}, {"年", "-"}, {"月", "-"}, {"日", " "}})));
}

inline absl::Status unreadable(const std::string& typed, const char* why) {
  return absl::InvalidArgumentError(absl::StrCat("'", typed, "' ", why));
}

inline absl::StatusOr<std::int64_t> read_count(const std::string& typed) {
  std::int64_t count = 0;
  if (absl::SimpleAtoi(plain(typed), &count)) return count;
  return unreadable(typed, "is not a whole number; write digits alone, as in 1200");
}

// 15m, 15 min, 1h30m, 2 hours
inline absl::StatusOr<seckill::Duration> read_span(const std::string& typed) {
  const std::string text = absl::StrReplaceAll(plain(typed), {{" ", ""},
                                                              {"hours", "h"},
                                                              {"hour", "h"},
                                                              {"minutes", "m"},
                                                              {"minute", "m"},
                                                              {"mins", "m"},
                                                              {"min", "m"},
                                                              {"seconds", "s"},
                                                              {"second", "s"},
                                                              {"sec", "s"}});
  absl::Duration span;
  if (absl::ParseDuration(text, &span) && absl::AbsDuration(span) < absl::Hours(1'000'000)) {
    return absl::ToChronoNanoseconds(span);
  }
  return unreadable(typed,
                    "is not a span of time; give hours, minutes or seconds, as in 15m or 1h30m");
}

// now, never, +30m, in 2 hours, 2027-06-18 20:00, 2027/6/18 8:00 pm, 2027-06-18T20:00:00+08:00
inline absl::StatusOr<seckill::WallTime> read_time(const std::string& typed, absl::Time now,
                                                   absl::TimeZone zone) {
  const auto wall = [&](absl::Time time) -> absl::StatusOr<seckill::WallTime> {
    if (absl::AbsDuration(time - now) > absl::Hours(100 * 8766)) {
      return unreadable(typed, "is more than 100 years away; put the year first, with four digits");
    }
    return seckill::WallTime(seckill::Duration(absl::ToUnixNanos(time)));
  };
  const std::string text =
      absl::StrReplaceAll(plain(typed), {{"/", "-"}, {"utc", "z"}, {"gmt", "z"}});
  if (text == "now") return wall(now);
  if (text == "never") return seckill::WallTime::max();
  if (absl::StartsWith(text, "+") || absl::StartsWith(text, "in ")) {
    const auto span = read_span(std::string(absl::StripPrefix(text, "in ")));
    if (!span.ok()) return span.status();
    return wall(now + absl::FromChrono(*span));
  }
  const std::string upper = absl::StrReplaceAll(absl::AsciiStrToUpper(text), {{"T", " "}});
  for (const std::string hour : {"%I:%M:%E*S %p", "%I:%M %p", "%I %p", "%H:%M:%E*S", "%H:%M"}) {
    const std::string format = "%Y-%m-%d " + hour;
    absl::Time time;
    if (absl::ParseTime(format + " %Ez", upper, &time, nullptr)) return wall(time);
    if (!absl::ParseTime(format, upper, &time, nullptr)) continue;
    const absl::TimeZone::TimeInfo local = zone.At(absl::ToCivilSecond(time, absl::UTCTimeZone()));
    if (local.kind == absl::TimeZone::TimeInfo::UNIQUE) return wall(local.pre);
    return unreadable(
        typed, "comes twice or never here, as the clocks change; add an offset such as +01:00");
  }
  return unreadable(typed,
                    "is not a time; give the year first and a time of day, as in 2027-06-18 20:00, "
                    "or else +30m, now or never");
}

}  // namespace admin
