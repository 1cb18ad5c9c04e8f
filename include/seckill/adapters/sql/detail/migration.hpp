#pragma once

// Brings a database to this release's version, in short steps. Each is a transaction under the
// schema's lock that first looks at what is left to do. So several instances may work at once, any
// may be killed, and no statement meets the timeout.
//
//   seckill_schema holds   The next step
//   nothing                creates the tables
//   1                      sets the old tables aside, and creates the new ones
//   2, or 1 and 2          alters the tables of version 2, and adds the 3
//   2 and 3, or all        completes a page of the ledger; after the last, deletes the 2
//   1 and 3                moves a page of a sale; after the last, deletes the 1
//   3                      drops the old tables, if they are still there

#include <cstdint>
#include <ranges>
#include <set>
#include <string>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/adapters/sql/detail/pool.hpp"
#include "seckill/adapters/sql/detail/schema.hpp"
#include "seckill/adapters/sql/detail/session.hpp"
#include "seckill/adapters/sql/detail/version1.hpp"
#include "seckill/adapters/sql/detail/version2.hpp"

namespace seckill::detail::sql {

class Migration {
 public:
  // Takes steps until the tables are up to date. Blocks. If the wait for the schema's lock times
  // out, it waits again for as long as the instance that holds the lock makes progress.
  static absl::Status complete(Pool& pool) {
    for (Progress seen;;) {
      bool reached = false;
      absl::Status status = pool.run([&](Session& db) {
        reached = true;
        return Migration(db).take_steps();
      });
      if (!reached || !absl::IsUnavailable(status)) return status;
      const Progress before = seen;
      pool.run([&](Session& db) { return read_progress(db, seen); }).IgnoreError();
      if (seen == before) return status;
    }
  }

 private:
  enum class Step : std::uint8_t { create, set_aside, alter, complete_ledger, move, drop, none };
  // The newest sale's slot and sequence number, which change with each page that is moved.
  using Progress = std::pair<std::int64_t, std::int64_t>;

  explicit Migration(Session& db) : db_(db) {}

  absl::Status take_steps() {
    for (;;) {
      const auto planned = next_step();
      SECKILL_TRY(planned);
      Step step = *planned;
      if (step == Step::none) return absl::OkStatus();
      const absl::Status status = take_step(step);
      // A user without DDL rights leaves the old tables for an administrator to drop.
      if (absl::IsPermissionDenied(status)) {
        return step == Step::drop ? absl::OkStatus() : with_advice(status);
      }
      SECKILL_TRY(status);
    }
  }

  static absl::Status with_advice(const absl::Status& denied) {
    return {
        denied.code(),
        concat(std::string(denied.message()),
               "; to create or upgrade the tables as another user, see docs/reference/storage.md")};
  }

  absl::StatusOr<Step> next_step() {
    const auto versioned = db_.has_table("seckill_schema");
    SECKILL_TRY(versioned);
    std::set<std::int64_t> versions{0};
    if (*versioned) {
      SECKILL_TRY(db_.select("SELECT version FROM seckill_schema", {},
                             [&](const SqlRow& row) { versions.insert(row.integer(0)); }));
    }
    const std::int64_t newest = *versions.rbegin();
    if (newest > schema_version) {
      return error(absl::StatusCode::kFailedPrecondition, "the database has schema version ",
                   newest, ", but this release reads only versions up to ", schema_version);
    }
    if (newest < 2) return newest == 0 ? Step::create : Step::set_aside;
    if (newest == 2) return Step::alter;
    if (versions.contains(2)) return Step::complete_ledger;
    if (versions.contains(1)) return Step::move;
    const auto left = db_.has_table("seckill_v1_sales");
    SECKILL_TRY(left);
    return *left ? Step::drop : Step::none;
  }

  static absl::Status read_progress(Session& db, Progress& newest) {
    return read_each(db, "SELECT slot, seq FROM seckill_sales ORDER BY slot DESC LIMIT 1", {},
                     [&](RowReader& column) {
                       column("slot", newest.first);
                       column("seq", newest.second);
                     });
  }

  // Takes the next step under the lock. Another instance may have taken the planned one by then, so
  // this sets `step` to the one that it really took.
  absl::Status take_step(Step& step) {
    const Dialect& dialect = db_.dialect();
    if (!dialect.before_schema.empty()) SECKILL_TRY(db_.execute(dialect.before_schema));
    absl::Status status = db_.transaction(Access::write, [&] {
      if (!dialect.lock_schema.empty()) SECKILL_TRY(db_.execute(dialect.lock_schema));
      const auto next = next_step();
      SECKILL_TRY(next);
      step = *next;
      if (step == Step::set_aside) SECKILL_TRY(run(setting_aside_script(db_)));
      if (step <= Step::alter) return make_tables(step);
      if (step == Step::complete_ledger) return forget_when_done(2, complete_old_refunds(db_));
      if (step == Step::move) return forget_when_done(1, OldSale::move_some(db_));
      return step == Step::drop ? drop() : absl::OkStatus();
    });
    if (!dialect.after_schema.empty()) status.Update(db_.execute(dialect.after_schema));
    return status;
  }

  absl::Status run(const absl::StatusOr<Script>& script) {
    SECKILL_TRY(script);
    for (const std::string& statement : *script) SECKILL_TRY(db_.execute(statement));
    return absl::OkStatus();
  }

  // Creates the tables unless they are known to be of version 2, and then alters whichever are old.
  // On MySQL, a process of version 2 that was killed may have left its tables without a version.
  absl::Status make_tables(Step step) {
    Script script = creation_script(db_.dialect());
    script.pop_back();  // The version is recorded only after the alterations.
    if (step != Step::alter) SECKILL_TRY(run(std::move(script)));
    return run(alteration_script(db_));
  }

  // Removes an old version from seckill_schema, once its step reports that no `more` work is left.
  absl::Status forget_when_done(std::int64_t version, const absl::StatusOr<bool>& more) {
    if (more.value_or(true)) return more.status();
    return db_.execute(concat("DELETE FROM seckill_schema WHERE version = ", version));
  }

  absl::Status drop() {
    for (const auto& table : std::views::reverse(old_tables)) {
      SECKILL_TRY(db_.execute(concat("DROP TABLE IF EXISTS seckill_v1_", table)));
    }
    return absl::OkStatus();
  }

  Session& db_;
};

}  // namespace seckill::detail::sql
