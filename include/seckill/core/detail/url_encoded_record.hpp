#pragma once

// Writes and reads structs as HTML forms (name=value&…), which any language can parse and which
// keep text byte for byte. A struct needs a function `visit_fields(record, visit)` that calls
// visit(name, field) for each field. Pass it a UrlEncodedWriter or a UrlEncodedReader.

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/percent.hpp"
#include "seckill/core/detail/status.hpp"

namespace seckill::detail {

// Converts a T to text and back. read() returns false if the text is not a valid T.
template <class T>
struct Text;

template <>
struct Text<std::string> {
  static std::string write(const std::string& value) { return value; }
  static bool read(std::string_view text, std::string& value) {
    value = text;
    return true;
  }
};

template <std::integral Number>
struct Text<Number> {
  static std::string write(Number value) { return std::to_string(value); }
  static bool read(std::string_view text, Number& value) {
    if constexpr (std::same_as<Number, bool>) {
      value = text == "1";
      return value || text == "0";
    } else {
      return read_number(text, value);
    }
  }
};

template <class Time>
  requires std::same_as<Time, Duration> || std::same_as<Time, WallTime>
struct Text<Time> {
  static std::string write(Time value) { return std::to_string((value - Time()).count()); }
  static bool read(std::string_view text, Time& value) {
    std::int64_t nanoseconds = 0;
    const bool good = read_number(text, nanoseconds);
    value = Time(Duration(nanoseconds));
    return good;
  }
};

// Converts an enum to the name of its value and back. `Last` is the enum's last value.
template <auto Last>
struct EnumText {
  using Enum = decltype(Last);

  static std::string write(Enum value) { return std::string(to_string(value)); }
  static bool read(std::string_view text, Enum& value) {
    for (int number = 0; number <= static_cast<int>(Last); ++number) {
      value = static_cast<Enum>(number);
      if (to_string(value) == text) return true;
    }
    return false;
  }
};

// A vector is written with commas between its elements.
template <class T>
struct Text<std::vector<T>> {
  static std::string write(const std::vector<T>& values) {
    std::string text;
    for (const T& value : values) (text += text.empty() ? "" : ",") += Text<T>::write(value);
    return text;
  }
  static bool read(std::string_view text, std::vector<T>& values) {
    values.clear();
    while (!text.empty()) {
      if (!Text<T>::read(take_until(text, ","), values.emplace_back())) return false;
    }
    return true;
  }
};

class UrlEncodedWriter {
 public:
  template <class T>
  void operator()(std::string_view name, const T& value) {
    if (!text_.empty()) text_ += '&';
    ((text_ += name) += '=') += percent_encoded(Text<T>::write(value));
  }

  // An optional field that is unset is left out.
  template <class T>
  void operator()(std::string_view name, const std::optional<T>& value) {
    if (value) (*this)(name, *value);
  }

  [[nodiscard]] std::string text() && { return std::move(text_); }

 private:
  std::string text_;
};

// Reads fields by name, and keeps the first error for status(). Unknown fields are ignored.
class UrlEncodedReader {
 public:
  // `subject` starts each error, as in "the message".
  UrlEncodedReader(std::string_view text, std::string_view subject) : subject_(subject) {
    constexpr std::size_t most_fields = 128;
    while (status_.ok() && !text.empty()) {
      std::string_view value = take_until(text, "&");
      const std::string_view name = take_until(value, "=");
      expect(!find(name), "has a field twice");
      expect(fields_.size() < most_fields, "has more than ", most_fields, " fields");
      fields_.emplace_back(name, value);
    }
  }

  template <class T>
  void operator()(std::string_view name, T& value) {
    const std::optional<std::string_view> text = find(name);
    expect(text.has_value(), "has no field '", name, "'");
    if (!text) return;
    expect(Text<T>::read(percent_decoded(*text, ' '), value), "has no valid value in '", name, "'");
  }

  template <class T>
  void operator()(std::string_view name, std::optional<T>& value) {
    if (find(name)) (*this)(name, value.emplace());
  }

  void expect(bool holds, const auto&... otherwise) {
    if (!holds && status_.ok()) {
      status_ = error(absl::StatusCode::kInvalidArgument, subject_, " ", otherwise...);
    }
  }

  [[nodiscard]] const absl::Status& status() const noexcept { return status_; }

 private:
  std::optional<std::string_view> find(std::string_view name) const {
    for (const auto& [known, value] : fields_) {
      if (known == name) return value;
    }
    return std::nullopt;
  }

  std::string_view subject_;
  std::vector<std::pair<std::string_view, std::string_view>> fields_;
  absl::Status status_;
};

// True if `Record` is T or const T, so that one visit_fields() serves both writing and reading.
template <class Record, class T>
concept Is = std::same_as<std::remove_const_t<Record>, T>;

}  // namespace seckill::detail
