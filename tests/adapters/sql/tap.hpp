#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "adapters/sql/databases.hpp"

namespace seckill::test {

// A store's connection, each of whose statements passes through `around`.
class Tap final : public detail::sql::Session {
 public:
  using Link = std::unique_ptr<Session>;  // Resetting it is to the server as a killed process.
  using Run = absl::FunctionRef<absl::Status()>;
  using Around = std::function<absl::Status(Link&, std::string_view sql, Run)>;

  // Unless it `reconnects`, the store gets only one connection, as if its process ended with that.
  static absl::StatusOr<std::shared_ptr<OrderStore>> open(const Database& database,
                                                          const SqlServer::Login& login,
                                                          const Around& around,
                                                          bool reconnects = true) {
    const auto connect = [=, made = std::make_shared<int>()]() -> Dialled {
      if (!reconnects && ++*made > 1) return absl::CancelledError("killed");
      return std::make_unique<Tap>(database.connect(login), around);
    };
    return detail::sql::open_store(*database.dialect, connect, {});
  }

  Tap(Link link, Around around)
      : dialect_(link->dialect()), link_(std::move(link)), around_(std::move(around)) {}

  const detail::sql::Dialect& dialect() const override { return dialect_; }
  std::int64_t changed_rows() const override { return link_->changed_rows(); }
  bool usable() const override { return link_ && link_->usable(); }

  absl::Status begin(detail::sql::Access access) override {
    return pass("BEGIN", [&] { return link_->begin(access); });
  }
  absl::Status query(std::string_view sql, Params params, OnRow on_row) override {
    return pass(sql, [&] { return link_->query(sql, params, on_row); });
  }
  absl::Status fetch(std::string_view sql, Params params, OnRow on_row) override {
    return pass(sql, [&] { return link_->fetch(sql, params, on_row); });
  }
  absl::Status fetch_any(std::string_view sql, std::span<const std::int64_t> keys,
                         OnRow on_row) override {
    return pass(sql, [&] { return link_->fetch_any(sql, keys, on_row); });
  }
  absl::Status write(const detail::sql::Table& table, detail::sql::Write how,
                     Params rows) override {
    return pass("INSERT", [&] { return link_->write(table, how, rows); });
  }

 private:
  absl::Status pass(std::string_view sql, Run run) {
    return link_ ? around_(link_, sql, run) : absl::CancelledError("killed");
  }

  const detail::sql::Dialect& dialect_;
  Link link_;
  Around around_;
};

}  // namespace seckill::test
