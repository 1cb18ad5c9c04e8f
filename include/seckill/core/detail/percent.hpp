#pragma once

// Percent-encoding, which keeps any bytes readable and free of punctuation.

#include <algorithm>
#include <charconv>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include <absl/strings/ascii.h>

namespace seckill::detail {

// Returns the text before the first `mark`, or all the text if it has no mark. Removes that part,
// and the mark, from `text`.
inline std::string_view take_until(std::string_view& text, std::string_view mark) {
  const std::string_view head = text.substr(0, text.find(mark));
  text.remove_prefix(std::min(head.size() + mark.size(), text.size()));
  return head;
}

inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blank), text.size()));
  return text.substr(0, text.find_last_not_of(blank) + 1);
}

// Parses `digits` into `number`. Returns false unless the whole text is a number that fits.
bool read_number(std::string_view digits, auto& number, int base = 10) {
  const char* last = std::to_address(digits.end());
  const auto [end, failure] = std::from_chars(std::to_address(digits.begin()), last, number, base);
  return failure == std::errc() && end == last;
}

inline std::string percent_encoded(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string text;
  for (const char letter : bytes) {
    const auto byte = static_cast<unsigned char>(letter);
    if (absl::ascii_isalnum(byte) || letter == '-' || letter == '_' || letter == '.') {
      text += letter;
    } else {
      text += {'%', digits[byte / 16U], digits[byte % 16U]};
    }
  }
  return text;
}

// Decodes %XX. A % without two hex digits after it stands for itself. Each + becomes `plus`, which
// for an HTML form is a space.
inline std::string percent_decoded(std::string_view text, char plus = '+') {
  std::string bytes;
  while (!text.empty()) {
    const char plain = text[0] == '+' ? plus : text[0];
    unsigned char coded = 0;
    const bool escape =
        text.size() >= 3 && text[0] == '%' && read_number(text.substr(1, 2), coded, 16);
    bytes += escape ? static_cast<char>(coded) : plain;
    text.remove_prefix(escape ? 3 : 1);
  }
  return bytes;
}

}  // namespace seckill::detail
