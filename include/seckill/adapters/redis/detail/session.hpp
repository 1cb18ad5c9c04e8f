#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/adapters/redis/detail/client.hpp"
#include "seckill/adapters/redis/detail/history.hpp"
#include "seckill/adapters/redis/detail/local_view.hpp"
#include "seckill/adapters/redis/detail/recent_decisions.hpp"
#include "seckill/adapters/redis/detail/sale_script.hpp"
#include "seckill/core/detail/random.hpp"
#include "seckill/core/detail/stable_hash.hpp"

namespace seckill::detail::redis {

// Calls `send` with slices of at most `most` elements, because Redis serves nobody else during a
// script. If there are no elements, it calls `send` once with an empty slice.
template <class T>
absl::Status in_slices(std::span<const T> all, std::size_t most, const auto& send) {
  do {
    const std::size_t size = std::min(all.size(), most);
    SECKILL_TRY(send(all.first(size)));
    all = all.subspan(size);
  } while (!all.empty());
  return absl::OkStatus();
}

// Runs the script for one sale on one instance. Every call is composed here and every reply is
// taken in here, which keeps the History and the LocalView up to date.
//
// Threads: any thread may call any method.
class Session final : Subscriber::Listener {
 public:
  using Strings = std::vector<std::string>;
  using WithView = std::function<void(LocalView&)>;
  using Answer = absl::StatusOr<ScriptReply>;

  // The view and the history, with the lock that guards both.
  struct Locked {
    std::unique_lock<std::mutex> lock;
    LocalView& view;
    History& history;
  };

  // A call's words, and what this instance knew when it composed them.
  struct Request {
    Strings words;
    std::uint64_t era;  // See History::era().
    WallTime wall;      // The sale's time.
    Duration at;        // The time by which leases are measured.
  };

  Session(Client& client, Reservations::Binding binding)
      : client_(client),
        binding_(std::move(binding)),
        tag_(percent_encoded(binding_.sale.id)),
        slot_(slot_of(tag_)),
        channel_(key(concat("news:", binding_.sale.uid))),
        view_(binding_.sale, binding_.clock) {
    for (const char* name : {"state", "orders", "queue", "winners", "items", "claims"}) {
      keys_.push_back(key(name));
    }
  }

  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { close({}); }

  // Checks the server, loads the script and subscribes to the sale's channel. Blocks.
  absl::Status open() {
    SECKILL_TRY(client_.check_settings(slot_));
    auto script = client_.load(slot_, sale_script());
    SECKILL_TRY(script);
    script_ = *std::move(script);
    SECKILL_TRY(client_.subscriber().add(channel_, slot_, *this));
    SECKILL_TRY(client_.check_commands(tag_, concat(sale_commands, ", PUBLISH ", channel_, " 0")));
    return run("attach").status();
  }

  // Stops listening for notifications. Once this returns, no callback of the binding is called.
  void close(std::string_view reason) {
    {
      const std::lock_guard lock(callback_mutex_);
      if (!closed_.load()) reason_ = reason;
      closed_.store(true);
    }
    client_.subscriber().remove(channel_, *this);
    if (!client_.in_callback()) renewals_.wait_for_none();
  }

  // Returns the reason that close() was given, or nothing while the session is open.
  [[nodiscard]] std::optional<std::string_view> closed() const noexcept {
    return closed_.load() ? std::optional(reason_) : std::nullopt;
  }

  [[nodiscard]] const Reservations::Binding& binding() const noexcept { return binding_; }
  [[nodiscard]] const Client::Script& script() const noexcept { return script_; }
  [[nodiscard]] std::size_t slot() const noexcept { return slot_; }
  [[nodiscard]] const SaleRecord& sale() const noexcept { return binding_.sale; }
  [[nodiscard]] const LocalView& view() const noexcept { return view_; }
  [[nodiscard]] std::uint64_t random() noexcept { return stable_hash({}, random_.fetch_add(1)); }

  [[nodiscard]] Locked locked() { return {std::unique_lock(mutex_), view_, history_}; }

  // Composes a call: the keys, the arguments that every operation has, and then `arguments`.
  [[nodiscard]] Request request(std::string_view operation, Strings arguments) {
    Request request{keys_, 0, binding_.clock.wall(), LocalView::now()};
    // Some servers refuse a script any key that it was not given. The keys of format 1 go only to
    // the operations that use them: while a cluster moves a slot, it refuses every command that
    // names a missing key among others.
    if (operation == "reset" || operation == "version_1" || operation == "erase") {
      request.words.front() = "8";
      request.words.insert(request.words.end(), {key("stream"), key("buyers")});
    }
    std::string header;
    put(header, random() | mark_bit, instance_, sale().terms.deduct == Deduct::on_order,
        request.wall);
    {
      const std::lock_guard lock(mutex_);
      history_.put_in(header);
      put(header, count(view_.version()));
      request.era = history_.era();
    }
    request.words.insert(request.words.end(), {std::string(operation), concat(sale().uid), header});
    std::ranges::move(arguments, std::back_inserter(request.words));
    return request;
  }

  // Takes in a reply. `won` has the bodies of the orders that the call queued. Unless the reply is
  // stale, `then(view)` runs after the view has taken it in, and before the view takes another.
  void observe(ScriptReply& answer, const Request& request, std::string won = {},
               const WithView& then = {}) {
    const std::lock_guard lock(mutex_);
    const History::Verdict verdict = history_.observe(answer, request.era, std::move(won));
    if (verdict == History::Verdict::stale) return;
    if (verdict == History::Verdict::data_lost) view_.forget();
    view_.observe(answer);
    if (then) then(view_);
    count_free_places(answer);
  }

  // Returns how many more orders Redis would queue, as of its latest reply.
  [[nodiscard]] std::int64_t free_places() const noexcept { return free_places_.load(); }

  // Returns whether a purchase may go to Redis although there is no place for it. A few may: their
  // replies say when there is room again, and at a low rate each buyer gets the exact reason.
  [[nodiscard]] bool may_recheck() noexcept { return static_cast<bool>(rechecks_.try_acquire()); }

  // Returns whether another instance has worked on the sale within the last second.
  [[nodiscard]] bool has_other_instances() const noexcept {
    return LocalView::now() < others_active_until_.load();
  }

  // Asks for a new lease, unless one is on its way. Never blocks.
  void renew_lease() {
    // Relaxed: the first test only keeps a crowd from writing to the flag.
    if (renewing_.load(std::memory_order_relaxed) || renewing_.exchange(true)) return;
    renewals_.enter();
    if (closed()) {
      renewals_.leave();
      return;
    }
    const std::uint64_t log_read = locked().view.log_read();
    Request asked = request("lease", {concat(log_read)});
    Strings words = std::exchange(asked.words, {});
    client_.call(slot_, script_, std::move(words), [this, asked](Result result) {
      result.ok() ? take_lease(ScriptReply::read(*std::move(result), sale().uid), asked)
                  : report(result.status());
      renewing_.store(false);
      renewals_.leave();
    });
  }

  // Runs an operation and returns its reply. See observe() for `then`. Blocks.
  Answer run(std::string_view operation, Strings arguments = {}, const WithView& then = {}) {
    SECKILL_TRY(client_.check_may_block());
    Request asked = request(operation, std::move(arguments));
    // The thread that receives a reply takes it in, which keeps the replies in order.
    const auto take_in = [&](Result result) -> Answer {
      SECKILL_TRY(result);
      ScriptReply answer = ScriptReply::read(*std::move(result), sale().uid);
      observe(answer, asked, {}, then);
      return answer;
    };
    return wait_for<Answer>([&](auto done) {
      client_.call(
          slot_, script_, std::move(asked.words),
          [&take_in, done](Result result) { done(take_in(std::move(result))); },
          /*awaited=*/true, operation == "state" ? load_of_a_poll : 0);
    });
  }

  // Like run(), but the reply always has a result. Returns Unavailable if the session is closed or
  // Redis is not ready. Blocks.
  Answer ask(std::string_view operation, Strings arguments) {
    if (const auto reason = closed()) return error(absl::StatusCode::kUnavailable, *reason);
    Answer answer = run(operation, std::move(arguments));
    if (!answer.ok() || answer->result) return answer;
    wake();
    return error(absl::StatusCode::kUnavailable, rebuilding);
  }

  // Tells the engine that it may have work.
  void wake() {
    const std::lock_guard lock(callback_mutex_);
    if (!closed_.load() && binding_.on_work) binding_.on_work();
  }

  // Passes an error to on_error, but the same error at most once a second.
  void report(const absl::Status& status) override {
    const std::lock_guard lock(callback_mutex_);
    if (closed_.load() || (status == reported_ && LocalView::now() < report_again_at_)) return;
    reported_ = status;
    report_again_at_ = LocalView::now() + std::chrono::seconds(1);
    if (binding_.on_error) binding_.on_error(status);
  }

 private:
  // Buyers poll `order_state`, so those calls have a load, and wait their turn; see Call::load.
  static constexpr std::size_t load_of_a_poll = 4;

  // Updates free_places() from a reply. A backlog that was full counts as full until a tenth of it
  // is free. New orders then arrive while the store commits, and do not slow the updates that free
  // the places.
  void count_free_places(const ScriptReply& answer) {
    const auto most = static_cast<std::int64_t>(count(binding_.max_backlog));
    std::int64_t places = most - static_cast<std::int64_t>(answer.snapshot.backlog);
    if (free_places_.load() <= 0 && places < most / 10) places = 0;
    if (sale().terms.deduct == Deduct::on_payment) {
      places = std::min(places, binding_.unpaid_limit(view_.available({})) - answer.unpaid);
    }
    free_places_.store(places);
  }

  void take_lease(ScriptReply answer, const Request& asked) {
    observe(answer, asked, {}, [&](LocalView& view) {
      if (answer.result) view.lease(answer, asked.at, asked.wall);
    });
    if (!answer.result) wake();
  }

  [[nodiscard]] std::string key(std::string_view name) const {
    return concat("seckill:{", tag_, "}:", name);
  }

  // A message starts with the id of the instance whose call published it. It ends with '!' if
  // something is on sale again, so that leases should be dropped.
  void on_message(std::string_view message) override {
    if (take<std::uint64_t>(message) == instance_) return;
    others_active_until_.store(LocalView::now() + std::chrono::seconds(1));
    if (message == "!") view_.end_lease();
    wake();
  }

  // A message to drop the lease, or about new work, may have been lost meanwhile.
  void on_resubscribed() override {
    view_.end_lease();
    wake();
  }

  Client& client_;
  const Reservations::Binding binding_;
  const std::string tag_;
  const std::size_t slot_;
  const std::string channel_;
  Strings keys_{"6"};
  Client::Script script_;
  std::atomic<std::uint64_t> random_{random_id()};
  const std::uint64_t instance_ = random() | 1U;

  std::atomic<bool> renewing_{false};
  InFlight renewals_;
  std::atomic<std::int64_t> free_places_{largest_count};
  std::atomic<Duration> others_active_until_{};
  TokenBucket rechecks_ = allowance_for_rechecks(Clock());

  std::mutex mutex_;  // Serialises the calls that change the view or the history.
  LocalView view_;
  History history_;

  std::mutex callback_mutex_;  // Held during callbacks, and guards the rest.
  std::atomic<bool> closed_{false};
  std::string_view reason_;  // Set once, before `closed_`.
  absl::Status reported_;
  Duration report_again_at_{};
};

}  // namespace seckill::detail::redis
