#pragma once

// Reads numbers, spans of time, times and settings as people type them.

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <absl/time/civil_time.h>
#include <absl/time/time.h>

#include <seckill/core/detail/status.hpp>
#include <seckill/order/purchase.hpp>
#include <seckill/order/sale_record.hpp>

namespace admin {

using Args = std::span<const std::string>;

// Returns the text in lower case and without spaces around it, with Chinese punctuation as ASCII.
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

// Accepts spans such as 15m, 15 min, 1h30m and 2 hours.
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

inline absl::StatusOr<absl::TimeZone> load_zone(const std::string& name) {
  if (absl::TimeZone zone; absl::LoadTimeZone(name, &zone)) return zone;
  return unreadable(name,
                    "is not a time zone that this machine knows; end the time with an offset such "
                    "as +08:00, or with a zone such as Asia/Shanghai");
}

// Returns this machine's zone. absl::LocalTimeZone() would silently use UTC if that cannot be
// loaded.
inline absl::StatusOr<absl::TimeZone> local_zone() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
  const char* name = std::getenv("TZ");
  if (name == nullptr) return load_zone("/etc/localtime");
  return load_zone(*name == '\0' ? "UTC" : std::string(absl::StripPrefix(name, ":")));
}

// Accepts now, always, never, +30m, in 2 hours, 2027-06-18 20:00, 2027/6/18 8:00 pm,
// 2027-06-18T20:00+08:00 and 2027-06-18 20:00 Asia/Shanghai. `zone` is needed only for a time with
// no offset or zone.
inline absl::StatusOr<seckill::WallTime> read_time(const std::string& typed, absl::Time now,
                                                   absl::StatusOr<absl::TimeZone> zone) {
  const auto wall = [&](absl::Time time) -> absl::StatusOr<seckill::WallTime> {
    if (absl::AbsDuration(time - now) > absl::Hours(100 * 8766)) {
      return unreadable(typed, "is more than 100 years away; put the year first, with four digits");
    }
    return seckill::WallTime(seckill::Duration(absl::ToUnixNanos(time)));
  };
  std::string text(absl::StripAsciiWhitespace(typed));
  const std::string last_word = text.substr(text.rfind(' ') + 1);
  const bool names_zone = absl::StrContains(last_word, '/') &&
                          absl::ascii_isalpha(static_cast<unsigned char>(last_word.front()));
  if (names_zone) {
    zone = load_zone(last_word);
    text.resize(text.size() - last_word.size());
  }
  text = absl::StrReplaceAll(plain(text), {{"/", "-"}, {"utc", "z"}, {"gmt", "z"}});
  if (text == "now") return wall(now);
  if (text == "always") return seckill::WallTime::min();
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
    if (absl::ParseTime(format + " %Ez", upper, &time, nullptr)) {
      return names_zone ? unreadable(typed, "has both an offset and a zone; give one") : wall(time);
    }
    if (!absl::ParseTime(format, upper, &time, nullptr)) continue;
    SECKILL_TRY(zone);
    const absl::TimeZone::TimeInfo local = zone->At(absl::ToCivilSecond(time, absl::UTCTimeZone()));
    if (local.kind == absl::TimeZone::TimeInfo::UNIQUE) return wall(local.pre);
    return unreadable(
        typed, "comes twice or never here, as the clocks change; add an offset such as +01:00");
  }
  return unreadable(typed,
                    "is not a time; give the year first and a time of day, as in 2027-06-18 20:00 "
                    "or 2027-06-18 20:00 Asia/Shanghai, or else +30m, now or never");
}

// Each word is NAME=VALUE.
inline absl::StatusOr<seckill::Amendment> read_amendment(Args args) {
  seckill::Amendment amendment;
  for (const std::string& word : args) {
    const std::size_t equals = std::min(word.find('='), word.size());
    const std::string name = absl::StrReplaceAll(plain(word.substr(0, equals)), {{"-", "_"}});
    const std::string value = word.substr(std::min(equals + 1, word.size()));
    const auto set = [&](auto& field, const auto& read) {
      if (read.ok()) field = *read;
      return read.status();
    };
    if (name == "item" && !value.empty()) {
      amendment.item = value;
    } else if (name == "max_per_buyer") {
      SECKILL_TRY(set(amendment.max_per_buyer, read_count(value)));
    } else if (name == "max_waiting") {
      SECKILL_TRY(set(amendment.max_waiting, read_count(value)));
    } else if (name == "pay_within") {
      SECKILL_TRY(set(amendment.pay_within, read_span(value)));
    } else if (name == "opens_at") {
      SECKILL_TRY(set(amendment.opens_at, read_time(value, absl::Now(), local_zone())));
    } else if (name == "closes_at") {
      SECKILL_TRY(set(amendment.closes_at, read_time(value, absl::Now(), local_zone())));
    } else {
      return unreadable(
          word,
          "is not max_per_buyer=, max_waiting=, pay_within=, opens_at=, closes_at= or item= "
          "with a value; quote a value that has spaces");
    }
  }
  return amendment;
}

struct Units {
  std::optional<std::int64_t> quantity{};
  std::vector<seckill::Line> lines{};  // Their text is that of the words that were read.
};

// Reads either one number, or ITEM=UNITS for each item.
inline absl::StatusOr<Units> read_units(Args words) {
  Units units;
  for (const std::string& word : words) {
    const std::size_t equals = word.rfind('=');
    const bool has_item = equals != std::string::npos;
    if (!has_item && words.size() > 1) return unreadable(word, "is not ITEM=UNITS");
    const auto count = read_count(has_item ? word.substr(equals + 1) : word);
    SECKILL_TRY(count);
    if (has_item) {
      units.lines.push_back({std::string_view(word).substr(0, equals), *count});
    } else {
      units.quantity = *count;
    }
  }
  return units;
}

inline absl::StatusOr<std::set<seckill::OrderState>> read_states(Args words) {
  using enum seckill::OrderState;
  std::set<seckill::OrderState> states;
  for (const std::string& word : words) {
    const auto state =
        seckill::parse_order_state(absl::StrReplaceAll(plain(word), {{"-", "_"}})).value_or(none);
    if (state == none || state == queued) {
      return unreadable(word,
                        "is not waiting, placed, paid, cancelled, expired, failed or refund_due");
    }
    states.insert(state);
  }
  return states;
}

}  // namespace admin
