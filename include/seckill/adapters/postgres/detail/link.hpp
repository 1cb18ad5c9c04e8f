#pragma once

// Wraps a libpq connection, so that every wait has a time limit and every error is a Status.

#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/adapters/postgres/detail/address.hpp"
#include "seckill/adapters/postgres/detail/binary.hpp"
#include "seckill/core/detail/handle.hpp"
#include "seckill/core/detail/status.hpp"

namespace seckill::detail::postgres {

using Result = Handle<PGresult, PQclear>;

class Link {
 public:
  // Connects. This and every later call give up on a server that is silent for `timeout`.
  static absl::StatusOr<Link> open(const Options& options, std::chrono::milliseconds timeout) {
    const std::string seconds = concat(std::chrono::ceil<std::chrono::seconds>(timeout).count());
    // These are defaults: libpq takes the last value of an option that is not empty.
    std::vector<const char*> names{"connect_timeout", "client_encoding",
                                   "fallback_application_name"};
    std::vector<const char*> values{seconds.c_str(), "UTF8", "seckill"};
    for (const auto& [name, value] : options) {
      names.push_back(name.c_str());
      values.push_back(value.c_str());
    }
    names.push_back(nullptr);
    values.push_back(nullptr);
    Link link(PQconnectdbParams(names.data(), values.data(), /*expand_dbname=*/0), timeout);
    if (PQstatus(link.db_.get()) != CONNECTION_OK || PQsetnonblocking(link.db_.get(), 1) != 0) {
      return link.lost();
    }
    // libpq would print the server's notices to stderr.
    PQsetNoticeProcessor(link.db_.get(), [](void*, const char*) {}, nullptr);
    return link;
  }

  [[nodiscard]] bool usable() const { return db_ != nullptr; }
  // Returns whether the connection is outside any transaction.
  [[nodiscard]] bool idle() const { return PQtransactionStatus(db_.get()) == PQTRANS_IDLE; }

  // Calls one of libpq's PQsend functions, and waits for the last result.
  absl::StatusOr<Result> request(auto send, auto... arguments) {
    if (!db_) return failure(absl::StatusCode::kUnavailable, "the connection is lost");
    return send(db_.get(), arguments...) == 0 ? lost() : last_result();
  }

  // Runs `sql` as the unnamed statement. The same text twice in a row is parsed only once, unless
  // a transaction ended in between, since a pooler may then have changed the server.
  absl::StatusOr<Result> execute(const std::string& sql, const Parameters& with = {},
                                 int result_format = text_format) {
    const auto count = static_cast<int>(with.values.size());
    auto result =
        unnamed_ == sql
            ? request(PQsendQueryPrepared, "", count, with.values.data(), with.lengths.data(),
                      with.formats.data(), result_format)
            : request(PQsendQueryParams, sql.c_str(), count, with.types.data(), with.values.data(),
                      with.lengths.data(), with.formats.data(), result_format);
    if (result.ok() && !idle()) unnamed_ = sql;
    return result;
  }

  // Runs `script`, which ends by selecting transaction_read_only, and closes the connection with
  // Unavailable if that is on.
  absl::Status require_writable(const std::string& script) {
    const auto result = request(PQsendQuery, script.c_str());
    SECKILL_TRY(result);
    const char* read_only = PQgetvalue(result->get(), 0, 0);
    if (read_only != nullptr && std::string_view(read_only) == "off") return absl::OkStatus();
    return drop(absl::StatusCode::kUnavailable,
                concat("the server at ", PQhost(db_.get()), ":", PQport(db_.get()),
                       " is a standby or read-only"));
  }

  static absl::Status failure(absl::StatusCode code, std::string_view why) {
    return error(code, "PostgreSQL: ", why.substr(0, why.find_last_not_of('\n') + 1));
  }

 private:
  using Deadline = std::chrono::steady_clock::time_point;

  Link(PGconn* db, std::chrono::milliseconds timeout) : db_(db), timeout_(timeout) {}

  // Reads every result of a request, and returns the last.
  absl::StatusOr<Result> last_result() {
    const Deadline deadline = std::chrono::steady_clock::now() + timeout_;
    unnamed_.reset();
    Result last;
    for (;;) {
      SECKILL_TRY(await_result(deadline));
      Result next(PQgetResult(db_.get()));
      if (!next) break;
      last = std::move(next);
      const ExecStatusType type = PQresultStatus(last.get());
      if (type == PGRES_COPY_IN || type == PGRES_COPY_OUT) {
        return drop(absl::StatusCode::kInternal, "COPY is not supported");
      }
    }
    if (PQstatus(db_.get()) != CONNECTION_OK) return lost();
    if (PQresultStatus(last.get()) == PGRES_FATAL_ERROR) return refused(last.get());
    return last;
  }

  absl::Status await_result(Deadline deadline) {
    for (;;) {
      const int unsent = PQflush(db_.get());
      if (unsent < 0) return lost();
      if (PQisBusy(db_.get()) == 0) return absl::OkStatus();
      const auto left =
          std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
      pollfd socket{PQsocket(db_.get()), unsent > 0 ? short{POLLIN | POLLOUT} : short{POLLIN}, 0};
      const int ready = ::poll(&socket, 1, std::max(0, static_cast<int>(left.count())));
      if (ready == 0 || (ready < 0 && errno != EINTR)) {
        return drop(absl::StatusCode::kUnavailable, "the server did not answer in time");
      }
      if (PQconsumeInput(db_.get()) == 0) return lost();
    }
  }

  // Returns the error that the server has sent.
  absl::Status refused(const PGresult* result) {
    const char* field = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (!field) return lost();
    const std::string_view state = field;
    std::string why = concat(PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), " (", state, ")");
    // Only the detail that lists a table's dependants is shown. Others may quote a buyer's data.
    const char* detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    if (state == "2BP01" && detail != nullptr) why += concat(": ", detail);
    if (state == "25006")
      return drop(absl::StatusCode::kUnavailable, why);  // It has become read-only.
    return failure(classify(state), why);
  }

  // Maps a SQLSTATE to the codes that SqlConnection promises.
  static absl::StatusCode classify(std::string_view state) {
    const std::string_view group = state.substr(0, 2);
    if (group == "40") return absl::StatusCode::kAborted;
    // Bad data, a constraint, or a trigger's RAISE EXCEPTION.
    if (group == "22" || group == "23" || state == "P0001") {
      return absl::StatusCode::kFailedPrecondition;
    }
    if (group == "53") return absl::StatusCode::kResourceExhausted;
    if (state == "42501") return absl::StatusCode::kPermissionDenied;
    if (group == "08" || group == "55" || group == "57" || group == "58" || state == "25P03") {
      return absl::StatusCode::kUnavailable;
    }
    return absl::StatusCode::kInternal;
  }

  absl::Status lost() { return drop(absl::StatusCode::kUnavailable, PQerrorMessage(db_.get())); }

  // Closes the connection, and returns the error.
  absl::Status drop(absl::StatusCode code, std::string_view why) {
    absl::Status status = failure(code, why);
    db_.reset();
    return status;
  }

  Handle<PGconn, PQfinish> db_;
  std::chrono::milliseconds timeout_;
  std::optional<std::string> unnamed_;  // The statement that the server has just parsed.
};

}  // namespace seckill::detail::postgres
