#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "seckill/adapters/sql/detail/columns.hpp"

namespace seckill::detail::sql {

// Where databases differ. The defaults are what two of the three have in common.
struct Dialect {
  using Words = std::string_view;

  std::array<Words, type_count> types;  // In the order of Type.
  Words integer_key = "BIGINT PRIMARY KEY";
  Words serial_key;              // Counts from 1, and never gives a number twice.
  bool serial_may_jump = false;  // If so, a new sale takes the slot after the highest in use.
  Words after_table{};
  Words no_bytes = "''";
  bool indexes_in_table = false;
  bool replaces_views = true;  // Otherwise a view is dropped before it is created.

  Words count_tables;    // Of the name that is its parameter.
  Words count_columns;   // Of the table and the name that are its parameters.
  Words clock = "NULL";  // The server's time in microseconds since 1970, if there is a server.
  // Before a transaction that changes the schema, at its start, and after it.
  Words before_schema{};
  Words lock_schema{};  // Keeps other instances from changing it too.
  Words after_schema{};
  std::span<const Words> before_renaming{};

  Words and_writable{};  // A condition that no row meets on a standby or a read-only server.
  Words lock_row = " FOR UPDATE";
  // Each pair encloses a name: of the index to use, and of the value that met an existing row.
  std::array<Words, 2> use_index{};
  std::array<Words, 2> new_value{"excluded.", ""};
  Words insert = "INSERT INTO ";
  Words keep_sale = " ON CONFLICT (sale) DO NOTHING";
  Words replace_row = " ON CONFLICT (id) DO UPDATE SET ";

  // The most in one statement. Both are powers of two.
  std::size_t rows_per_insert = 1;
  std::size_t keys_per_select = 1;
  bool single_writer = false;  // The whole database has one write lock.
};

}  // namespace seckill::detail::sql
