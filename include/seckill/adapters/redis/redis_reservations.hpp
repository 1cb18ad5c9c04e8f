#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/adapters/redis/redis_client.hpp"
#include "seckill/core/detail/compilation.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill {

namespace detail::redis {
class Client;
class PurchaseBatch;
class Session;
template <class Batch>
class Batcher;
}  // namespace detail::redis

// Reservations that any number of processes share. One script call checks for a repeat and the
// caps, deducts, and appends to a stream, so there is no gap in which an order could be lost. The
// instance that accepted an order also keeps it until it is stored, in case Redis does not.
//
// Once an item is sold out, an instance learns the winners and then refuses everyone else from
// memory, under a lease of 80 ms that it renews while buyers keep coming. Stock that returns is
// sold only after every lease has ended, so no winner gets `sold_out` from any instance.
//
// In a flood, buyers get `busy` from memory while the backlog is full, or while more purchases are
// waiting than Redis can serve in a few milliseconds.
class RedisReservations final : public Reservations {
 public:
  // Connects a client of its own, and checks the server's settings. It fails as
  // RedisClient::connect does, and with FailedPrecondition if the server could lose a sale's keys.
  // Blocks.
  static absl::StatusOr<std::shared_ptr<Reservations>> connect(std::string_view url,
                                                               const RedisOptions& options = {});

  // Uses a client that other sales and limiters may share. A null client fails in Sale::open.
  explicit RedisReservations(std::shared_ptr<RedisClient> client);

  RedisReservations(const RedisReservations&) = delete;
  RedisReservations& operator=(const RedisReservations&) = delete;
  SECKILL_INLINE ~RedisReservations() override;

  // The sale calls the rest; see Reservations.

  [[nodiscard]] Keeper keeper() const override { return {.kind = Keeper::Kind::shared}; }

  [[nodiscard]] SECKILL_INLINE bool in_callback() const noexcept override;
  SECKILL_INLINE absl::Status attach(Binding binding) override;
  SECKILL_INLINE void close(std::string_view reason) override;
  SECKILL_INLINE absl::Status erase() override;
  SECKILL_INLINE absl::Status discard(const SaleRecord& erased) override;
  [[nodiscard]] SECKILL_INLINE std::optional<Reply> screen(
      const Purchase& purchase) noexcept override;
  SECKILL_INLINE Reply reserve(const Purchase& purchase) override;
  SECKILL_INLINE void reserve(const Purchase& purchase, Completion done) override;
  SECKILL_INLINE absl::StatusOr<OrderState> state(OrderRef order) override;
  [[nodiscard]] SECKILL_INLINE std::int64_t available(std::string_view item) override;
  SECKILL_INLINE absl::StatusOr<std::vector<Order>> pending(std::size_t limit) override;
  SECKILL_INLINE absl::StatusOr<std::vector<Order>> queued(
      std::span<const OrderRef> orders) override;
  SECKILL_INLINE absl::StatusOr<std::vector<bool>> claim(std::span<const Claim> claims) override;
  SECKILL_INLINE absl::Status release(std::span<const std::string> names) override;
  SECKILL_INLINE absl::StatusOr<std::vector<HeldClaim>> claims() override;
  SECKILL_INLINE absl::StatusOr<Snapshot> snapshot() override;
  SECKILL_INLINE absl::StatusOr<Balances> balances() override;
  [[nodiscard]] SECKILL_INLINE Snapshot last_snapshot() override;
  SECKILL_INLINE absl::StatusOr<Snapshot> reset(std::uint64_t generation,
                                                const SaleRecord& sale) override;
  SECKILL_INLINE absl::StatusOr<Snapshot> apply(const News& news) override;

 private:
  void send(const Purchase& purchase, Completion done, bool awaited);

  const std::shared_ptr<detail::redis::Client> client_;
  std::unique_ptr<detail::redis::Session> session_;
  std::shared_ptr<detail::redis::Batcher<detail::redis::PurchaseBatch>> purchases_;
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/adapters/redis/redis_reservations.ipp"
#endif
