#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/detail/redis/local_view.hpp"
#include "seckill/detail/redis/purchases.hpp"
#include "seckill/detail/redis/scripts.hpp"
#include "seckill/redis/redis_client.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill {

// Reservations that any number of processes share. One script call checks for a repeat and the
// buyer's cap, deducts, and appends to a stream, so there is no gap in which an order could be
// lost.
//
// Once the sale is sold out, an instance learns the winners and then refuses everyone else from
// memory, under a lease of 80 ms that it renews while buyers keep coming. Stock that returns is
// sold only after every lease has ended, so no winner hears `sold_out` from any instance.
class RedisReservations final : public Reservations {
 public:
  // See RedisClient::connect. Blocks.
  static absl::StatusOr<std::shared_ptr<Reservations>> connect(std::string_view url,
                                                               const RedisOptions& options = {}) {
    auto client = RedisClient::connect(url, options);
    SECKILL_TRY(client);
    SECKILL_TRY((*client)->check_eviction(0));
    return std::make_shared<RedisReservations>(*std::move(client));
  }

  // For many sales over one client.
  explicit RedisReservations(std::shared_ptr<RedisClient> client) : client_(std::move(client)) {}

  RedisReservations(const RedisReservations&) = delete;
  RedisReservations& operator=(const RedisReservations&) = delete;
  ~RedisReservations() override { close("the reservations were destroyed"); }

  absl::Status attach(Binding binding) override {
    if (keys_) return already_attached(binding_);
    binding_ = std::move(binding);
    keys_.emplace(binding_);
    view_.emplace(binding_.sale);
    consumer_ = detail::concat(keys_->random());
    SECKILL_TRY(client_->check_eviction(keys_->slot()));
    namespace lua = detail::redis::scripts;
    Script reserve;
    for (const auto& [script, body] : {std::pair{&reserve, lua::reserve},
                                       {&snapshot_, lua::snapshot},
                                       {&pending_, lua::pending},
                                       {&apply_, lua::apply},
                                       {&find_, lua::find},
                                       {&reset_, lua::reset},
                                       {&pause_, lua::pause},
                                       {&erase_, lua::erase}}) {
      auto loaded = client_->load(keys_->slot(), detail::concat(lua::prelude, body));
      SECKILL_TRY(loaded);
      *script = *std::move(loaded);
    }
    purchases_.emplace(*client_, std::move(reserve), binding_, *keys_, *view_);
    return absl::OkStatus();
  }

  [[nodiscard]] bool shared() const noexcept override { return true; }

  [[nodiscard]] std::optional<Reply> screen(const Purchase& purchase) noexcept override {
    if (!view_->empty() || closed_.load(std::memory_order_relaxed)) return std::nullopt;
    const Duration end = view_->lease_end();
    const Duration now = detail::redis::LocalView::now();
    if (now + renew_ahead >= end) purchases_->renew_lease();
    if (now >= end || view_->may_have_won(keys_->hash(purchase.buyer))) return std::nullopt;
    if (purchase.quantity <= binding_.sale.terms.max_per_buyer) return view_->sold_out();
    return Reply{.outcome = Outcome::quota_exceeded};
  }

  Reply reserve(const Purchase& purchase) override {
    return await([&](auto done) { reserve(purchase, done); });
  }

  void reserve(const Purchase& purchase, Completion done) override {
    // No sale has more, and a double holds this exactly.
    const std::int64_t quantity = std::min(purchase.quantity, 2 * max_units);
    purchases_->add(purchase.buyer,
                    {.quantity = quantity,
                     .state = OrderState::queued,
                     .fingerprint = detail::stable_hash(purchase.payload),
                     .key = purchase.key},
                    purchase.payload, std::move(done));
  }

  Outcome retake(const Order& order) override {
    return await([&](auto done) { purchases_->add(order.buyer, Record::of(order), {}, done); })
        .outcome;
  }

  absl::StatusOr<std::vector<Order>> pending(std::size_t limit) override {
    std::vector<Order> orders;
    if (limit == 0) return orders;
    SECKILL_TRY(run(pending_,
                    {consumer_, detail::concat(std::min<std::size_t>(limit, 1'000'000)),
                     detail::concat(client_->options().reclaim_after.count())},
                    [&](std::string_view buyer, std::string_view bytes) {
                      orders.push_back(detail::redis::read_pending(buyer, bytes));
                    }));
    return orders;
  }

  absl::StatusOr<Snapshot> apply(std::uint64_t epoch, std::uint64_t cursor,
                                 std::span<const Change> changes) override {
    for (;;) {
      const std::span<const Change> part = changes.first(std::min(changes.size(), script_batch));
      Words words{detail::concat(epoch), detail::concat(cursor), ""};
      std::uint64_t digest = 0;
      for (const Change& change : part) {
        digest = change.added_to(digest);
        words.push_back(change.order.buyer);
        words.push_back(change_bytes(Record::of(change.order), keys_->hash(change.order.buyer)));
      }
      words[2] = detail::concat(digest);
      auto after = run(apply_, std::move(words));
      changes = changes.subspan(part.size());
      cursor += part.size();
      if (!after.ok() || changes.empty() || after->cursor != cursor) return after;
    }
  }

  absl::StatusOr<std::vector<Reservation>> find(std::span<const OrderRef> orders) override {
    std::vector<Reservation> found;
    while (found.size() < orders.size()) {
      Words words;
      for (const OrderRef ref :
           orders.subspan(found.size(), std::min(orders.size() - found.size(), script_batch))) {
        words.emplace_back(ref.buyer);
        words.emplace_back(ref.key);
      }
      const auto state =
          run(find_, std::move(words), [&](std::string_view record, std::string_view pending) {
            found.push_back(reservation(orders[found.size()].buyer, record, pending));
          });
      SECKILL_TRY(state);
      if (!state->ready) return being_rebuilt();
    }
    return found;
  }

  absl::StatusOr<Snapshot> snapshot() override { return run(snapshot_, {}); }

  [[nodiscard]] Snapshot last_snapshot() override { return view_->summary().snapshot; }

  absl::StatusOr<Snapshot> reset(std::uint64_t epoch, const SaleRecord& sale) override {
    // Random, since a flush also takes away whatever a counter would count from.
    const std::uint64_t next = (keys_->random() >> 20U) + 1;
    return run(reset_,
               {detail::concat(epoch), detail::concat(next), detail::concat(sale.terms.stock),
                detail::concat(sale.sequence), view_->summary().paused ? "1" : "0"});
  }

  absl::Status set_paused(bool paused) override {
    const auto after = run(pause_, {paused ? "1" : "0"});
    return after.ok() && after->epoch == 0 ? being_rebuilt() : after.status();
  }

  void close(std::string_view reason) override {
    closed_.store(true);
    if (purchases_) purchases_->close(reason);
  }

  absl::Status erase() override { return run(erase_, {}).status(); }

 private:
  using Record = detail::redis::Record;
  using Script = RedisClient::Script;
  using Words = std::vector<std::string>;
  using OnPair = absl::FunctionRef<void(std::string_view, std::string_view)>;

  static constexpr std::size_t script_batch = 500;  // Redis serves nobody else during a script.
  static constexpr Duration renew_ahead = std::chrono::milliseconds(45);

  static absl::Status being_rebuilt() {
    return detail::error(absl::StatusCode::kUnavailable, detail::rebuilding);
  }

  static Reply await(const auto& start) {
    if (!detail::on_io_thread) return detail::wait_for<Reply>(start);
    return {.outcome = Outcome::unavailable,
            .reason = "a blocking call from a Redis callback would wait for itself"};
  }

  static Reservation reservation(std::string_view buyer, std::string_view bytes,
                                 std::string_view pending) {
    if (!pending.empty()) return {detail::redis::read_pending(buyer, pending), true};
    if (bytes.empty()) return {};
    const Record record = Record::take_from(bytes);
    return {{.quantity = record.quantity,
             .state = record.state,
             .sequence = record.sequence,
             .deadline = record.deadline}};
  }

  absl::StatusOr<Snapshot> run(const Script& script, Words arguments) {
    return run(script, std::move(arguments), [](std::string_view, std::string_view) {});
  }

  // Blocks. `on_pair` gets what follows the summary in the answer, two strings at a time.
  absl::StatusOr<Snapshot> run(const Script& script, Words arguments, OnPair on_pair) {
    Words words = keys_->words();
    std::ranges::move(arguments, std::back_inserter(words));
    return client_->await(keys_->slot(), script, std::move(words),
                          [&](const redisReply& answer) -> absl::StatusOr<Snapshot> {
                            using detail::redis::text_of;
                            const auto items = answer.elements > 1
                                                   ? detail::redis::items_of(*answer.element[1])
                                                   : std::span<redisReply* const>();
                            for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
                              on_pair(text_of(*items[i]), text_of(*items[i + 1]));
                            }
                            return view_->observe(answer).snapshot;
                          });
  }

  const std::shared_ptr<RedisClient> client_;
  Binding binding_;
  std::string consumer_;
  Script snapshot_;
  Script pending_;
  Script apply_;
  Script find_;
  Script reset_;
  Script pause_;
  Script erase_;

  std::atomic<bool> closed_{false};
  std::optional<detail::redis::SaleKeys> keys_;
  std::optional<detail::redis::LocalView> view_;
  std::optional<detail::redis::Purchases> purchases_;
};

}  // namespace seckill
