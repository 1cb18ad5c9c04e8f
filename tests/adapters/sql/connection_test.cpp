#include <cstdint>
#include <string>

#include "adapters/sql/databases.hpp"

namespace seckill::test {
namespace {

TEST_CASE("a question mark in quotes or a comment is no placeholder on PostgreSQL") {
  const auto db = postgres().connect();
  CHECK(
      text_of(*db,
              "SELECT 'a?''?' || E'\\'?''\\'?' || $$?$$ || $x$?$$?$x$ /* ? /* ? */ ? */ || ? -- ?\n"
              " || '\\' || ? AS \"b?\" FROM (SELECT 1 AS a$b$) t LIMIT?",
              {"1", "2", 1}) == "a?'?'?''???$$?1\\2");
  CHECK(text_of(*db, "SELECT '{\"a\": 1}'::jsonb ?? ?", {"a"}) == "1");
  CHECK(absl::IsInternal(db->execute("SELECT ?, 'open", {1})));
  CHECK(absl::IsFailedPrecondition(db->execute("SELECT ?", {std::string_view("a\0b", 3)})));
}

TEST_CASE("only the data's fault reads as a rejection") {
  SECKILL_ON_EVERY_SERVER();
  const auto db = database.connect();
  must(db->execute("CREATE TABLE typed (id BIGINT PRIMARY KEY, name VARCHAR(3) NOT NULL)"));
  const std::string_view insert = "INSERT INTO typed VALUES (?, ?)";
  must(db->execute(insert, {SqlBytes{"12345678"}, "ann"}));
  CHECK(text_of(*db, "SELECT id FROM typed WHERE name = ?", {"ann"}) == "12345678");

  CHECK(absl::IsFailedPrecondition(db->execute(insert, {12345678, "bob"})));
  CHECK(absl::IsFailedPrecondition(db->execute(insert, {1, "too long"})));
  CHECK(absl::IsFailedPrecondition(db->execute(insert, {1, nullptr})));
  CHECK(absl::IsFailedPrecondition(db->execute(insert, {1, "\xff"})));
  CHECK(absl::IsFailedPrecondition(db->execute(insert, {"one", "bob"})));
  CHECK(absl::IsInternal(db->execute(insert, {1})));
  CHECK(absl::IsInternal(db->execute("SELECT id FROM typed a, typed b")));
  CHECK(absl::IsInternal(db->execute("SELEC ?", {1})));
  CHECK(db->usable());
}

TEST_CASE("statements that are built anew each time do not pile up on the server") {
  SECKILL_ON_EVERY_SERVER();
  const auto db = database.connect();
  for (int i = 0; i < 600; ++i) {
    REQUIRE(text_of(*db, detail::concat("SELECT ", i, " + ?"), {1}) == std::to_string(i + 1));
  }
  std::int64_t prepared = 0;
  must(db->select(database.is_postgres() ? "SELECT 0, COUNT(*) FROM pg_prepared_statements"
                                         : "SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'",
                  {}, [&](const SqlRow& row) { prepared = row.integer(1); }));
  CHECK(prepared <= (database.is_postgres() ? 0 : 256));
}

TEST_CASE("a row reads the same on every database, with or without parameters") {
  SECKILL_ON_EVERY_DATABASE();
  const auto db = database.connect();
  const std::string select = detail::concat(
      "SELECT -12, NULL, '', 1 = 1, ", database.is_postgres() ? "'\\x6100ff'::bytea" : "x'6100ff'");
  int rows = 0;
  const auto check = [&](const SqlRow& row) {
    ++rows;
    CHECK((row.integer(0) == -12 && row.bytes(0) == "-12"));
    CHECK((row.is_null(1) && row.integer(1) == 0 && row.bytes(1).empty()));
    CHECK((!row.is_null(2) && row.bytes(2).empty()));
    CHECK(row.integer(3) == 1);
    CHECK(row.bytes(4) == std::string_view("a\0\xff", 3));
    CHECK((row.is_null(5) && row.integer(5) == 0 && row.bytes(5).empty()));
  };
  must(db->select(select, {}, check));
  must(db->select(select + " LIMIT ?", {1}, check));
  CHECK(rows == 2);
}

// Selects those of the numbers 1, 2 and 3 that are greater than its parameter.
constexpr std::string_view three_rows =
    "SELECT n FROM (SELECT 1 AS n UNION SELECT 2 UNION SELECT 3) t WHERE n > ? ORDER BY n";

TEST_CASE("the callback for a row may run the same statement again") {
  SECKILL_ON_EVERY_DATABASE();
  const auto db = database.connect();
  std::string seen;
  must(db->select(three_rows, {0}, [&](const SqlRow& row) {
    seen += detail::concat(row.integer(0), ":", text_of(*db, three_rows, {row.integer(0)}), " ");
  }));
  CHECK(seen == "1:3 2:3 3: ");
}

TEST_CASE("the callback for a row may run more statements than the connection caches") {
  SECKILL_ON_EVERY_DATABASE();
  const auto db = database.connect();
  std::string seen;
  must(db->select(three_rows, {0}, [&](const SqlRow& row) {
    for (int i = 0; i < 300; ++i) must(db->execute(detail::concat("SELECT ", i, " + ?"), {1}));
    seen += row.bytes(0);
  }));
  CHECK(seen == "123");
}

}  // namespace
}  // namespace seckill::test
