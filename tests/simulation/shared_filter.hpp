#pragma once

// Reservations that several sales share and that can go back in time, as Redis does when a replica
// that lags takes over. It records each write, and goes back by replaying fewer of them.

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "seckill/reserve/local_reservations.hpp"
#include "support/status.hpp"

namespace seckill::test {

class SharedFilter {
 public:
  // One process's connection.
  std::shared_ptr<Reservations> connect() { return std::make_shared<Client>(*this); }

  std::size_t writes() const { return log_.size(); }

  // Keeping none is a flush.
  void roll_back(std::size_t kept) {
    if (!binding_) return;
    log_.resize(kept);
    state_ = std::make_unique<LocalReservations>();
    must(state_->attach(*binding_));
    for (const auto& write : log_) write(*state_);
  }

 private:
  // `change` must own what it uses.
  auto write(const auto& change) {
    log_.emplace_back([change](Reservations& state) { static_cast<void>(change(state)); });
    return change(*state_);
  }

  class Client final : public Reservations {
   public:
    explicit Client(SharedFilter& filter) : filter_(filter) {}

    absl::Status attach(Binding binding) override {
      if (filter_.binding_) return absl::OkStatus();
      binding.on_pending = nullptr;
      filter_.binding_ = std::move(binding);
      filter_.roll_back(0);
      return absl::OkStatus();
    }

    bool shared() const noexcept override { return true; }
    std::optional<Reply> screen(const Purchase& /*purchase*/) noexcept override { return {}; }

    Reply reserve(const Purchase& purchase) override {
      const Order order{std::string(purchase.buyer), std::string(purchase.key), purchase.quantity,
                        std::string(purchase.payload)};
      return filter_.write([order](Reservations& state) {
        return state.reserve({order.buyer, order.key, order.quantity, order.payload});
      });
    }
    void reserve(const Purchase& purchase, Completion done) override {
      std::move(done)(reserve(purchase));
    }
    Outcome retake(const Order& order) override {
      return filter_.write([order](Reservations& state) { return state.retake(order); });
    }
    absl::StatusOr<Snapshot> apply(std::uint64_t epoch, std::uint64_t cursor,
                                   std::span<const Change> changes) override {
      return filter_.write([epoch, cursor, kept = std::vector(changes.begin(), changes.end())](
                               Reservations& state) { return state.apply(epoch, cursor, kept); });
    }
    absl::StatusOr<Snapshot> reset(std::uint64_t epoch, const SaleRecord& sale) override {
      return filter_.write([epoch, sale](Reservations& state) { return state.reset(epoch, sale); });
    }
    absl::Status set_paused(bool paused) override {
      return filter_.write([paused](Reservations& state) { return state.set_paused(paused); });
    }

    absl::StatusOr<std::vector<Order>> pending(std::size_t limit) override {
      return filter_.state_->pending(limit);
    }
    absl::StatusOr<std::vector<Reservation>> find(std::span<const OrderRef> orders) override {
      return filter_.state_->find(orders);
    }
    absl::StatusOr<Snapshot> snapshot() override { return last_snapshot(); }
    Snapshot last_snapshot() override { return filter_.state_->last_snapshot(); }

    // The simulation closes a sale only to kill it, and erases none.
    void close(std::string_view /*reason*/) override {}
    absl::Status erase() override { return absl::UnimplementedError("not simulated"); }

   private:
    SharedFilter& filter_;
  };

  std::optional<Reservations::Binding> binding_;
  std::unique_ptr<LocalReservations> state_;
  std::vector<std::function<void(Reservations&)>> log_;
};

}  // namespace seckill::test
