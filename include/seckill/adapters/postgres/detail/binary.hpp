#pragma once

// Converts parameters and rows. The store's own statements use PostgreSQL's binary formats, which
// neither end has to print or parse.

#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "seckill/adapters/sql/detail/columns.hpp"
#include "seckill/core/detail/handle.hpp"

namespace seckill::detail::postgres {

inline constexpr Oid inferred_type = 0;  // The server works the type out from the statement.
inline constexpr Oid bool_type = 16;
inline constexpr Oid bytea_type = 17;
inline constexpr Oid bigint_type = 20;
inline constexpr Oid text_type = 25;

inline constexpr int text_format = 0;
inline constexpr int binary_format = 1;

inline Oid type_of(sql::Type type) {
  if (type == sql::Type::integer) return bigint_type;
  return type == sql::Type::word || type == sql::Type::text ? text_type : bytea_type;
}

// Appends the lowest `Bytes` bytes of a number, the most significant first.
template <std::size_t Bytes>
void append_number(std::string& out, std::integral auto number) {
  std::array<char, Bytes> bytes{};
  for (std::size_t at = 0; at < Bytes; ++at) {
    bytes[at] = static_cast<char>(static_cast<std::uint64_t>(number) >> 8 * (Bytes - 1 - at));
  }
  out.append(bytes.data(), Bytes);
}

// Appends an element of an array: its length, or -1 for null, and then its bytes.
inline void append_element(std::string& out, const SqlValue& value) {
  if (const auto* number = std::get_if<std::int64_t>(&value)) {
    append_number<4>(out, 8);
    append_number<8>(out, *number);
  } else if (std::holds_alternative<std::nullptr_t>(value)) {
    append_number<4>(out, -1);
  } else {
    append_number<4>(out, sql::bytes_of(value).size());
    out += sql::bytes_of(value);
  }
}

// The parameters of one statement, in the four arrays that libpq takes.
class Parameters {
 public:
  // Adds bytes that are already encoded.
  void add(std::string bytes, Oid type, int format) {
    const std::string& kept = kept_.emplace_back(std::move(bytes));
    types.push_back(type);
    values.push_back(kept.c_str());
    lengths.push_back(static_cast<int>(kept.size()));
    formats.push_back(format);
  }

  // Adds a value as a bigint, a text, a bytea or a null, whichever it holds.
  void add(const SqlValue& value) {
    constexpr std::array type_by_index{inferred_type, bigint_type, text_type, bytea_type};
    std::string element;
    append_element(element, value);
    add(element.substr(4), type_by_index[value.index()], binary_format);
    if (std::holds_alternative<std::nullptr_t>(value)) values.back() = nullptr;
  }

  // Adds an array of the first value and every `step`th one after it. The statement must cast the
  // parameter to an array of `element_type`.
  void add_array(Oid element_type, std::span<const SqlValue> all, std::size_t step) {
    std::string array;
    append_number<4>(array, 1);  // It has one dimension,
    append_number<4>(array, 1);  // and may hold nulls.
    append_number<4>(array, element_type);
    append_number<4>(array, (all.size() + step - 1) / step);
    append_number<4>(array, 1);  // The index of its first element.
    for (std::size_t at = 0; at < all.size(); at += step) append_element(array, all[at]);
    add(std::move(array), inferred_type, binary_format);
  }

  std::vector<Oid> types;
  std::vector<const char*> values;
  std::vector<int> lengths;
  std::vector<int> formats;

 private:
  std::deque<std::string> kept_;  // `values` points into these, and a deque never moves them.
};

// A row of a result. In binary format, each of its numbers must have 64 bits, or not be negative.
class Row final : public SqlRow {
 public:
  Row(const PGresult* result, int row)
      : result_(result), row_(row), binary_(PQbinaryTuples(result) != 0) {}

  bool is_null(int column) const override { return PQgetisnull(result_, row_, column) != 0; }

  std::string_view bytes(int column) const override {
    auto size = static_cast<std::size_t>(PQgetlength(result_, row_, column));
    if (size == 0) return "";
    const char* value = PQgetvalue(result_, row_, column);
    const Oid type = binary_ ? text_type : PQftype(result_, column);  // Only text needs decoding.
    if (type == bool_type) return *value == 't' ? "1" : "0";
    if (type != bytea_type) return {value, size};
    decoded_.emplace_back(PQunescapeBytea(reinterpret_cast<const unsigned char*>(value), &size));
    if (!decoded_.back()) return "";
    return {reinterpret_cast<const char*>(decoded_.back().get()), size};
  }

  std::int64_t integer(int column) const override {
    if (!binary_) return sql::leading_number(bytes(column));
    std::uint64_t number = 0;
    for (const char byte : bytes(column)) number = number << 8U | static_cast<unsigned char>(byte);
    return static_cast<std::int64_t>(number);
  }

  // Returns whether bytes() has had no memory to decode a value, and so returned an empty one.
  [[nodiscard]] bool ran_out_of_memory() const {
    return std::ranges::any_of(decoded_, [](const auto& value) { return !value; });
  }

 private:
  const PGresult* result_;
  int row_;
  bool binary_;
  mutable std::vector<Handle<unsigned char, PQfreemem>> decoded_;
};

}  // namespace seckill::detail::postgres
