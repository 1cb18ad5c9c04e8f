#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/detail/base/waiting.hpp"
#include "seckill/detail/local/known_orders.hpp"
#include "seckill/detail/redis/local_view.hpp"
#include "seckill/redis/redis_client.hpp"

namespace seckill::detail::redis {

// Takes purchases to the reserve script. All that arrive while a call waits to be sent join it, so
// calls grow with the load and a lone buyer waits for nobody.
//
// Threads: any thread may call any method.
class Purchases {
 public:
  Purchases(RedisClient& client, RedisClient::Script script, const Reservations::Binding& binding,
            SaleKeys& keys, LocalView& view)
      : client_(client), script_(std::move(script)), binding_(binding), keys_(keys), view_(view) {}

  // Never blocks.
  void add(std::string_view buyer, const Record& record, std::string_view payload,
           Reservations::Completion done) {
    Waiter waiter{std::string(buyer),
                  pending_bytes(record, keys_.hash(buyer), binding_.clock.wall(), payload),
                  std::move(done)};
    std::unique_lock lock(mutex_);
    if (closed_ || waiting_ >= most_waiting) {
      const Reply refusal{.outcome = closed_ ? Outcome::unavailable : Outcome::busy,
                          .reason = closed_.value_or("")};
      lock.unlock();
      std::move(waiter.done)(refusal);
      return;
    }
    ++waiting_;
    auto fresh = open_ ? nullptr : std::make_unique<Batch>(*this);
    if (fresh) open_ = fresh.get();
    open_->waiters.push_back(std::move(waiter));
    if (open_->waiters.size() == batch_size) open_ = nullptr;
    lock.unlock();
    if (fresh) client_.submit(std::move(fresh));
  }

  // Asks for a new lease with an empty call, unless one is on its way. Never blocks.
  void renew_lease() {
    if (renewing_.load(std::memory_order_relaxed) || renewing_.exchange(true)) return;
    std::unique_lock lock(mutex_);
    if (closed_) return;
    auto batch = std::make_unique<Batch>(*this);
    lock.unlock();
    batch->renews = true;
    client_.submit(std::move(batch));
  }

  // Blocks until every purchase has had its answer.
  void close(std::string_view reason) {
    {
      const std::lock_guard lock(mutex_);
      closed_ = closed_.value_or(reason);
    }
    if (!on_io_thread) calls_.wait_for_none();
  }

 private:
  static constexpr std::size_t batch_size = 256;
  static constexpr std::size_t most_waiting = 262'144;

  struct Waiter {
    std::string buyer;
    std::string bytes;
    Reservations::Completion done;
  };

  // Made under the owner's mutex, so that close() misses none.
  class Batch final : public Call {
   public:
    explicit Batch(Purchases& owner) : owner_(owner) {
      script = owner.script_;
      slot = owner.keys_.slot();
      owner.calls_.enter();
    }
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;
    ~Batch() override {
      waiters.clear();  // What a callback has captured must not outlive close() either.
      owner_.calls_.leave();
    }

    void compose(Words& words) override {
      seal();
      const Reservations::Binding& binding = owner_.binding_;
      const bool over = binding.closes_at && binding.clock.wall() >= *binding.closes_at;
      // One call at a time, or each in a long pipeline would fetch the same chunk.
      reads_log_ = reads_log_ || !owner_.reading_log_.exchange(true);
      const LocalView::Place place = owner_.view_.place();
      head_ = owner_.keys_.words();
      head_.insert(head_.end(),
                   {over ? "1" : "0", reads_log_ ? concat(place.offset) : "", place.last_word});
      words.insert(words.end(), head_.begin(), head_.end());
      for (const Waiter& waiter : waiters) words.insert(words.end(), {waiter.buyer, waiter.bytes});
      sent_at_ = LocalView::now();
    }

    std::optional<Duration> finish(Result result) override {
      seal();
      if (std::exchange(reads_log_, false)) owner_.reading_log_.store(false);
      const auto parts = result.ok() ? items_of(**result) : std::span<redisReply* const>();
      // Stock is back, but some instance may still be refusing by itself.
      const bool early = parts.size() > 1 && parts[1]->type == REDIS_REPLY_INTEGER;
      if (early) return std::chrono::milliseconds(parts[1]->integer);
      if (result.ok()) owner_.view_.observe(**result);
      if (parts.size() == 5) {
        owner_.view_.learn(static_cast<std::size_t>(parts[2]->integer), text_of(*parts[3]),
                           sent_at_, std::chrono::milliseconds(parts[4]->integer));
      }
      if (renews) owner_.renewing_.store(false);
      {
        const std::lock_guard lock(owner_.mutex_);
        owner_.waiting_ -= waiters.size();
      }
      if (parts.size() > 1) {
        answer(items_of(*parts[1]));
      } else {
        for (Waiter& waiter : waiters) std::move(waiter.done)(refusal(result.status()));
      }
      return std::nullopt;
    }

    std::vector<Waiter> waiters;
    bool renews = false;

   private:
    void seal() {
      const std::lock_guard lock(owner_.mutex_);
      if (owner_.open_ == this) owner_.open_ = nullptr;
    }

    static Reply refusal(const absl::Status& status) {
      if (absl::IsUnknown(status)) return {.outcome = Outcome::in_doubt};
      return {.outcome = Outcome::unavailable,
              .reason = status.ok() ? rebuilding : "Redis is not answering"};
    }

    void answer(std::span<redisReply* const> answers) {
      bool won = false;
      for (std::size_t i = 0; i < waiters.size(); ++i) {
        const Reply reply = read(*answers[i], waiters[i]);
        won |= reply.outcome == Outcome::queued;
        std::move(waiters[i].done)(reply);
      }
      if (won && owner_.binding_.on_pending) owner_.binding_.on_pending();
    }

    Reply read(const redisReply& answer, const Waiter& waiter) const {
      if (answer.type == REDIS_REPLY_STRING) {
        std::string_view known_bytes = text_of(answer);
        std::string_view asked_bytes = waiter.bytes;
        const Record known = Record::take_from(known_bytes);
        const Record asked = Record::take_from(asked_bytes);
        return repeat_of(known, asked.quantity, asked.fingerprint, owner_.binding_.clock);
      }
      const auto outcome = static_cast<Outcome>(answer.integer);
      if (outcome == Outcome::sold_out) return owner_.view_.sold_out();
      return {outcome, outcome == Outcome::queued ? OrderState::queued : OrderState::none};
    }

    Purchases& owner_;
    std::vector<std::string> head_;
    Duration sent_at_{};
    bool reads_log_ = false;
  };

  RedisClient& client_;
  const RedisClient::Script script_;
  const Reservations::Binding& binding_;
  SaleKeys& keys_;
  LocalView& view_;
  std::atomic<bool> renewing_{false};
  std::atomic<bool> reading_log_{false};
  InFlight calls_;

  std::mutex mutex_;       // Guards the rest, and the open batch's waiters.
  Batch* open_ = nullptr;  // Waiting to be sent, and not full.
  std::size_t waiting_ = 0;
  std::optional<std::string_view> closed_;
};

}  // namespace seckill::detail::redis
