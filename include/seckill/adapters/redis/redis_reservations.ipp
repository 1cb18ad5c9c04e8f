#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>
#include <absl/status/statusor.h>

#include "seckill/adapters/redis/detail/batcher.hpp"
#include "seckill/adapters/redis/detail/purchase_batch.hpp"
#include "seckill/adapters/redis/detail/recovery.hpp"
#include "seckill/adapters/redis/detail/session.hpp"
#include "seckill/adapters/redis/redis_reservations.hpp"
#include "seckill/order/detail/order_id.hpp"

namespace seckill::detail::redis {

// Appends the orders of the stream entries that the script returned, apart from those already
// stored.
inline void read_entries(const redisReply& entries, std::vector<Order>& out) {
  for (const redisReply* entry : items_of(entries)) {
    const auto sequence = static_cast<std::uint64_t>(integer_of(*entry->element[0]));
    std::string_view bodies = text_of(*entry->element[1]);
    auto stored = items_of(*entry->element[2]);
    for (std::int64_t position = 1; !bodies.empty(); ++position) {
      const std::string_view body = take_body(bodies);
      if (!stored.empty() && integer_of(*stored.front()) == position) {
        stored = stored.subspan(1);
      } else {
        out.push_back(read_body(body, sequence));
      }
    }
  }
}

// Packs each order's tag and check, by which the script finds it.
inline std::string ids_of(const SaleRecord& sale, std::span<const OrderRef> orders) {
  std::string bytes;
  for (const OrderRef order : orders) {
    const auto id = OrderId::of(sale, order);
    put(bytes, id.tag, id.check);
  }
  return bytes;
}

// Appends those of the `asked` orders that are queued. The script says which they are, but can only
// send the whole stream entries that hold them.
inline void pick_queued(const SaleRecord& sale, std::span<const OrderRef> asked,
                        const redisReply& result, std::vector<Order>& out) {
  absl::flat_hash_set<std::string> wanted;
  for (const redisReply* position : items_of(*result.element[0])) {
    wanted.insert(ids_of(sale, asked.subspan(static_cast<std::size_t>(integer_of(*position)), 1)));
  }
  std::vector<Order> orders;
  read_entries(*result.element[1], orders);
  for (Order& order : orders) {
    const OrderRef name = order.ref();
    if (wanted.erase(ids_of(sale, {&name, 1})) > 0) out.push_back(std::move(order));
  }
}

}  // namespace seckill::detail::redis

namespace seckill {

SECKILL_INLINE absl::StatusOr<std::shared_ptr<Reservations>> RedisReservations::connect(
    std::string_view url, const RedisOptions& options) {
  auto client = RedisClient::connect(url, options);
  SECKILL_TRY(client);
  SECKILL_TRY((*client)->internals()->check_settings(0));
  return std::make_shared<RedisReservations>(*std::move(client));
}

SECKILL_INLINE RedisReservations::RedisReservations(std::shared_ptr<RedisClient> client)
    : client_(client ? client->internals() : nullptr) {}

SECKILL_INLINE RedisReservations::~RedisReservations() { close("the reservations were destroyed"); }

SECKILL_INLINE bool RedisReservations::in_callback() const noexcept {
  return client_ && client_->in_callback();
}

SECKILL_INLINE absl::Status RedisReservations::attach(Binding binding) {
  if (!client_) return detail::invalid_option("client", "must not be null");
  if (session_) return already_attached(session_->binding());
  session_ = std::make_unique<detail::redis::Session>(*client_, std::move(binding));
  purchases_ = std::make_shared<detail::redis::Batcher<detail::redis::PurchaseBatch>>(*client_);
  return session_->open();
}

SECKILL_INLINE void RedisReservations::close(std::string_view reason) {
  if (!session_) return;
  session_->close(reason);
  purchases_->close();
}

SECKILL_INLINE absl::Status RedisReservations::erase() {
  SECKILL_TRY(session_->run("erase"));
  session_->locked().history = {};
  return absl::OkStatus();
}

SECKILL_INLINE absl::Status RedisReservations::discard(const SaleRecord& erased) {
  if (!client_) return absl::OkStatus();  // attach() reports it.
  detail::redis::Session old(*client_, {.sale = erased});
  SECKILL_TRY(old.open());
  return old.run("erase").status();
}

SECKILL_INLINE std::optional<Reply> RedisReservations::screen(const Purchase& purchase) noexcept {
  if (session_->closed()) return std::nullopt;
  std::optional<Reply> refused =
      session_->view().screen(purchase, [this] { session_->renew_lease(); });
  if (!refused && purchases_->would_fill(session_->free_places()) && !session_->may_recheck()) {
    refused = Reply{.outcome = Outcome::busy};
  }
  return refused;
}

SECKILL_INLINE Reply RedisReservations::reserve(const Purchase& purchase) {
  if (in_callback()) {
    return {.outcome = Outcome::unavailable, .reason = detail::redis::blocks_in_callback};
  }
  return detail::wait_for<Reply>([&](auto done) { send(purchase, done, /*awaited=*/true); });
}

SECKILL_INLINE void RedisReservations::reserve(const Purchase& purchase, Completion done) {
  send(purchase, std::move(done), /*awaited=*/false);
}

SECKILL_INLINE void RedisReservations::send(const Purchase& purchase, Completion done,
                                            bool awaited) {
  // A batch cannot encode a purchase that is over the size limits.
  if (const std::string_view why = defect(purchase); !why.empty()) {
    std::move(done)(Reply{.outcome = Outcome::invalid, .reason = why});
    return;
  }
  const auto fill = [&](auto& batch) { batch.add(purchase, std::move(done)); };
  if (purchases_->add({session_->slot(), absl::HashOf(purchase.buyer), awaited}, fill, *session_)) {
    return;
  }
  const auto closed = session_->closed();
  std::move(done)(closed ? Reply{.outcome = Outcome::unavailable, .reason = *closed}
                         : Reply{.outcome = Outcome::busy});
}

SECKILL_INLINE absl::StatusOr<OrderState> RedisReservations::state(OrderRef order) {
  const auto answer =
      session_->ask("state", {detail::redis::ids_of(session_->sale(), {&order, 1})});
  SECKILL_TRY(answer);
  return detail::redis::read_state(detail::redis::text_of(*answer->result),
                                   session_->binding().clock.wall());
}

SECKILL_INLINE std::int64_t RedisReservations::available(std::string_view item) {
  return session_->view().available(item);
}

SECKILL_INLINE absl::StatusOr<std::vector<Order>> RedisReservations::pending(std::size_t limit) {
  // Instances take turns to commit, so a payment on one waits for a batch of each of the others.
  // Batches are therefore kept small while another instance is at work.
  if (session_->has_other_instances()) limit = std::min<std::size_t>(limit, 4096);
  std::vector<Order> orders;
  for (std::int64_t after = 0; orders.size() < limit;) {
    const auto page =
        session_->run("pending", {detail::concat(limit - orders.size()),
                                  detail::concat(client_->options().reclaim_after.count()),
                                  detail::concat(after)});
    SECKILL_TRY(page);
    after = detail::redis::integer_of(*page->result->element[0]);
    detail::redis::read_entries(*page->result->element[1], orders);
    if (after == 0) break;
  }
  if (orders.size() > limit) orders.resize(limit);
  return orders;
}

SECKILL_INLINE absl::StatusOr<std::vector<Order>> RedisReservations::queued(
    std::span<const OrderRef> orders) {
  std::vector<Order> found;
  SECKILL_TRY(detail::redis::in_slices(orders, 128, [&](std::span<const OrderRef> slice) {
    const auto answer = session_->ask("queued", {detail::redis::ids_of(session_->sale(), slice)});
    if (answer.ok()) detail::redis::pick_queued(session_->sale(), slice, *answer->result, found);
    return answer.status();
  }));
  return found;
}

SECKILL_INLINE absl::StatusOr<std::vector<bool>> RedisReservations::claim(
    std::span<const Claim> claims) {
  std::vector<bool> granted;
  SECKILL_TRY(detail::redis::in_slices(claims, 500, [&](std::span<const Claim> slice) {
    std::vector<std::string> words;
    for (const Claim& one : slice) {
      words.insert(words.end(), {one.name, detail::redis::bytes_of(session_->sale(), one)});
    }
    const auto answer = session_->ask("claim", std::move(words));
    SECKILL_TRY(answer);
    for (const char one : detail::redis::text_of(*answer->result)) granted.push_back(one == '1');
    return absl::OkStatus();
  }));
  return granted;
}

SECKILL_INLINE absl::Status RedisReservations::release(std::span<const std::string> names) {
  return detail::redis::in_slices(names, 500, [&](std::span<const std::string> slice) {
    return session_->run("release", {slice.begin(), slice.end()}).status();
  });
}

SECKILL_INLINE absl::StatusOr<std::vector<HeldClaim>> RedisReservations::claims() {
  const auto answer = session_->run("claims");
  SECKILL_TRY(answer);
  std::vector<HeldClaim> all;
  for (const redisReply* claim : detail::redis::items_of(*answer->result)) {
    std::string_view bytes = detail::redis::text_of(*claim);
    const auto kind = detail::redis::take<ClaimKind>(bytes);
    all.push_back({std::string(bytes), kind});
  }
  return all;
}

SECKILL_INLINE absl::StatusOr<Snapshot> RedisReservations::snapshot() {
  return catch_up(*session_, session_->run("snapshot"));
}

SECKILL_INLINE absl::StatusOr<Balances> RedisReservations::balances() {
  std::optional<Balances> all;
  const auto read = [&](detail::redis::LocalView& view) { all = view.balances(); };
  while (!all) SECKILL_TRY(session_->run("snapshot", {}, read));
  return *std::move(all);
}

SECKILL_INLINE Snapshot RedisReservations::last_snapshot() {
  return session_->locked().view.snapshot();
}

SECKILL_INLINE absl::StatusOr<Snapshot> RedisReservations::reset(std::uint64_t generation,
                                                                 const SaleRecord& sale) {
  using detail::redis::bytes_of;
  std::string unnamed;
  if (!sale.terms.has_items()) detail::redis::put_item(unnamed, {.stock = sale.stock});
  const Place start{.cursor = sale.sequence, .digest = sale.digest};
  return catch_up(*session_, session_->run("reset", {detail::concat(generation), bytes_of(start),
                                                     bytes_of(sale.settings), unnamed}));
}

SECKILL_INLINE absl::StatusOr<Snapshot> RedisReservations::apply(const News& news) {
  using detail::redis::bytes_of;
  std::vector<std::string> words{bytes_of(news.from), bytes_of(news.to),
                                 news.settings ? bytes_of(*news.settings) : "", ""};
  for (const ItemRecord* item : news.items) detail::redis::put_item(words.back(), *item);
  detail::redis::OrderBatch batch(session_->sale());
  for (const Order* order : news.orders) batch.add_stored(*order);
  for (const std::string_view word : batch.words()) words.emplace_back(word);
  return catch_up(*session_, session_->run("apply", std::move(words)));
}

}  // namespace seckill
