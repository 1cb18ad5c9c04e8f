#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "seckill/adapters/sql/detail/columns.hpp"

namespace seckill::detail::sql {

// The pieces of SQL in which the databases differ. Each default is what two of the three use.
struct Dialect {
  using Words = std::string_view;

  // For creating tables.
  std::array<Words, type_count> types;  // The SQL type for each Type, in that enum's order.
  Words serial_key;  // Makes an integer column a key that counts from 1, and never repeats.
  bool serial_may_jump = false;   // If so, a new sale takes the slot after the highest in use.
  Words after_table{};            // Options at the end of each CREATE TABLE.
  Words after_updated_table{};    // More options, for a table whose rows are updated.
  Words no_bytes = "''";          // An empty binary value.
  bool indexes_in_table = false;  // Whether CREATE TABLE lists the indexes.
  bool replaces_views = true;     // If not, a view is dropped before it is created.

  // For upgrading tables.
  Words count_tables;     // Counts the tables whose name is its parameter.
  Words list_columns;     // Selects the column names of the table that is its parameter.
  Words before_schema{};  // Runs before each transaction that changes the schema.
  Words lock_schema{};    // Runs first in that transaction, and keeps other instances waiting.
  Words after_schema{};   // Runs after that transaction.
  std::array<Words, 3>
      before_renaming{};  // Any of these run before the tables of version 1 are renamed.

  // For reading and writing.
  Words clock = "NULL";  // The server's time in microseconds since 1970, if there is a server.
  Words lock_row = " FOR UPDATE";
  std::array<Words, 2> use_index{};  // The text before and after the name of an index to use.
  // The text before and after a column's name, for the value that an INSERT tried to give it.
  std::array<Words, 2> new_value{"excluded.", ""};
  Words insert = "INSERT INTO ";
  Words keep_sale = " ON CONFLICT (sale) DO NOTHING";
  Words replace_row = " ON CONFLICT (id) DO UPDATE SET ";

  // The most rows and keys that Session puts in one statement. Both must be powers of two.
  std::size_t rows_per_insert = 1;
  std::size_t keys_per_select = 1;
  bool single_writer = false;  // Whether the whole database has one write lock.
};

}  // namespace seckill::detail::sql
