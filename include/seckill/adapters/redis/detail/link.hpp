#pragma once

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <ctime>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include <absl/functional/any_invocable.h>

#include "seckill/adapters/redis/detail/connection.hpp"
#include "seckill/core/clock.hpp"
#include "seckill/core/detail/waiting.hpp"

namespace seckill::detail::redis {

inline constexpr std::string_view blocks_in_callback =
    "a blocking call from a Redis callback would wait for itself";

// Prepares this thread to use a connection and deliver replies, for as long as the scope lives. It
// blocks SIGPIPE, because hiredis writes with write(), and a closed socket would end the process.
class IoScope {
 public:
  explicit IoScope(IoThreadMark mark) noexcept : marked_(mark) {
    sigemptyset(&broken_pipe_);
    sigaddset(&broken_pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe_, &before_);
  }

  IoScope(const IoScope&) = delete;
  IoScope& operator=(const IoScope&) = delete;

  ~IoScope() {
#ifndef SO_NOSIGPIPE
    const timespec at_once{};
    sigtimedwait(&broken_pipe_, nullptr, &at_once);  // Discards a pending SIGPIPE.
#endif
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  const IoThreadMark::Scope marked_;
  sigset_t broken_pipe_{};
  sigset_t before_{};
};

// A Lua script, and the hash by which a server that has loaded it knows it.
struct Script {
  std::string source{};
  std::string sha{};
};

// One command on its way to a server. Its two virtual methods run in an IoScope, except when the
// router refuses the call without sending it.
class Call {
 public:
  virtual ~Call() = default;

  // Appends the command's words, or only its arguments if the call has a `script`. It runs just
  // before each sending, so a batch can take more requests for as long as it waits.
  virtual void compose(Words& words) = 0;

  // Takes the reply or the error. Returns a delay if the call is to be sent again after it.
  virtual std::optional<Duration> finish(Result result) = 0;

  // A call with this much load is worth sending before earlier calls have been answered.
  static constexpr std::size_t large_load = 48;

  std::shared_ptr<const Script> script;
  std::size_t slot = 0;
  bool awaited = false;  // The submitting thread will block for it, so it may also send it.
  Instant deadline;
  Instant not_before;  // Set for a call that is to be sent again after a delay.
  int attempts = 0;    // How often it has been sent, counting redirections.
  std::string_view failure_reason = "Redis is not answering";  // Goes into Reply::reason.
  // The time that Redis will need for this call, counted in purchases. Only the calls that visitors
  // cause have a load, and they are named the crowd's calls here. The library's own calls have the
  // load zero, and go ahead of the crowd's.
  std::atomic<std::size_t> load{0};
  bool asking = false;       // A cluster has redirected it with ASK, so ASKING must precede it.
  bool with_source = false;  // The server has lost the script, so the source must be sent.
};

// A command whose words are known from the start.
class PlainCall : public Call {
 public:
  using Done = absl::AnyInvocable<void(Result) &&>;

  explicit PlainCall(std::vector<std::string> its_words = {}, Done when_done = {})
      : words(std::move(its_words)), done(std::move(when_done)) {}

  void compose(Words& out) override { out.insert(out.end(), words.begin(), words.end()); }

  std::optional<Duration> finish(Result result) override {
    std::move(done)(std::move(result));
    return std::nullopt;
  }

  std::vector<std::string> words;
  Done done;
};

// A thread that sends one server whatever calls have gathered, as a pipeline, and hands on the
// replies. A server that hangs therefore delays only its own calls.
//
// The library's own calls never wait long behind the crowd's; see Call::load. The link sends the
// server only a few of the crowd's calls at a time, and its own calls overtake those that wait.
class Link {
 public:
  using Deliver = std::function<void(Link&, std::unique_ptr<Call>, Result)>;

  Link(const Access& access, Endpoint endpoint, Duration timeout, IoThreadMark mark,
       Deliver deliver)
      : mark_(mark),
        timeout_(timeout),
        deliver_(std::move(deliver)),
        connection_(access, std::move(endpoint)) {}

  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { stop(); }

  // Queues the call for the link's thread. Never blocks. Must not be called after stop().
  void push(std::unique_ptr<Call> call) {
    const std::lock_guard lock(mutex_);
    if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
    // A call that is being sent again has already had its turn among the crowd.
    const bool waits_in_turn = call->load > 0 && call->not_before == Instant();
    (waits_in_turn ? crowd_ : own_).push_back(std::move(call));
    if (!busy_) changed_.notify_one();
  }

  // If the link is connected and idle, takes the call and makes its round trip on this thread,
  // which saves two context switches. Otherwise it leaves `call` alone. Blocks. Must not be called
  // once stop() has been.
  void try_here(std::unique_ptr<Call>& call) noexcept {
    std::unique_lock lock(mutex_);
    if (busy_ || has_waiting() || !connection_.is_open()) return;
    busy_ = true;
    lock.unlock();
    {
      const IoScope scope(mark_);
      Calls calls;
      calls.push_back(std::move(call));
      for (start(std::move(calls)); !sent_.empty();) finish_oldest();
    }
    lock.lock();
    busy_ = false;
    if (has_waiting()) changed_.notify_one();
  }

  // Blocks until every call has been delivered.
  void stop() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
      changed_.notify_one();
    }
    if (thread_.joinable()) thread_.join();
  }

  [[nodiscard]] const Connection& connection() const noexcept { return connection_; }

 private:
  using Calls = std::deque<std::unique_ptr<Call>>;

  // The most load that may await replies. That keeps the server busy, for about two milliseconds.
  static constexpr std::size_t most_load_sent = 512;

  static Instant first_deadline(const Calls& calls) {
    return (*std::ranges::min_element(calls, {}, &Call::deadline))->deadline;
  }

  void serve() {
    const IoScope scope(mark_);
    std::unique_lock lock(mutex_);
    for (Calls calls = take(lock); !calls.empty(); calls = take(lock)) {
      busy_ = true;
      lock.unlock();
      for (start(std::move(calls)); !sent_.empty(); start(take_early())) finish_oldest();
      lock.lock();
      busy_ = false;
    }
  }

  // Waits for calls that are due. Returns none once the link is stopping and has no calls left.
  Calls take(std::unique_lock<std::mutex>& lock) {
    for (;;) {
      changed_.wait(lock, [this] { return !busy_ && (stopping_ || has_waiting()); });
      if (Calls due = take_due(); !due.empty() || own_.empty()) return due;
      const Instant soonest = (*std::ranges::min_element(own_, {}, &Call::not_before))->not_before;
      changed_.wait_until(lock, soonest);
    }
  }

  // Returns the calls to send while replies are still outstanding. A small batch waits, and gathers
  // more requests. A large one goes at once, so that the server works on it while the link
  // delivers replies.
  Calls take_early() {
    if (sent_.empty() || demoted_ || !connection_.is_open()) return {};
    const std::lock_guard lock(mutex_);
    const bool has_large = !crowd_.empty() && crowd_.front()->load >= Call::large_load;
    return has_large || !own_.empty() ? take_due() : Calls();
  }

  // The caller of the next two methods must hold the mutex.

  [[nodiscard]] bool has_waiting() const noexcept { return !own_.empty() || !crowd_.empty(); }

  // Returns the library's own calls that are due, and then as many of the crowd's as may be sent.
  Calls take_due() {
    const Instant now = Instant::clock::now();
    Calls due;
    for (auto& call : own_) {
      if (call->not_before <= now) due.push_back(std::move(call));
    }
    std::erase(own_, nullptr);
    std::size_t load = 0;
    for (const auto& call : sent_) load += call->load;
    for (; !crowd_.empty() && load < most_load_sent; crowd_.pop_front()) {
      load += crowd_.front()->load;
      due.push_back(std::move(crowd_.front()));
    }
    return due;
  }

  // Connects if need be, and sends the calls. A call that cannot be sent is delivered with an
  // error.
  void start(Calls calls) {
    // A call with little time left is refused. If it were sent and timed out, the connection would
    // be closed, and every call on it would be in doubt.
    const Instant least = Instant::clock::now() + timeout_ / 4;
    for (auto& call : calls) {
      if (call->deadline < least) {
        deliver_(*this, std::move(call), connection_.failure("it is not keeping up"));
      }
    }
    std::erase(calls, nullptr);
    if (calls.empty()) return;
    const absl::Status status = sent_.empty() ? open(first_deadline(calls)) : absl::OkStatus();
    if (!status.ok()) {
      for (auto& call : calls) deliver_(*this, std::move(call), status);
      return;
    }
    for (auto& call : calls) send(*sent_.emplace_back(std::move(call)));
    connection_.flush(first_deadline(sent_));
  }

  // Waits for the reply to the oldest outstanding call, and delivers it.
  void finish_oldest() {
    // Replies come in order, so an earlier call must not be waited for past a later one's deadline.
    const Instant deadline = first_deadline(sent_);
    std::unique_ptr<Call> call = std::move(sent_.front());
    sent_.pop_front();
    if (std::exchange(call->asking, false)) connection_.receive(deadline).IgnoreError();
    Result result = connection_.receive(deadline);
    demoted_ |= result.ok() && error_code_of(**result) == "READONLY";
    if (sent_.empty() && std::exchange(demoted_, false)) connection_.close();
    deliver_(*this, std::move(call), std::move(result));
  }

  // Opens the connection. After a failure it returns the same error for 50 ms without trying, so
  // that a flood of calls does not become a flood of connection attempts.
  absl::Status open(Instant deadline) {
    if (!opened_.ok() && Instant::clock::now() < retry_at_) return opened_;
    opened_ = connection_.open(deadline);
    if (!opened_.ok()) retry_at_ = deadline_after(std::chrono::milliseconds(50));
    return opened_;
  }

  void send(Call& call) {
    if (call.asking) connection_.send({"ASKING"});
    Words words;
    if (call.script) {
      words = call.with_source ? Words{"EVAL", call.script->source}
                               : Words{"EVALSHA", call.script->sha};
    }
    call.compose(words);
    connection_.send(words);
  }

  const IoThreadMark mark_;
  const Duration timeout_;
  const Deliver deliver_;

  // Only the thread that has set `busy_` may use this group of members.
  Connection connection_;
  absl::Status opened_;
  Instant retry_at_;
  Calls sent_;
  // The server has become a replica. Its host name may now lead to the new master, so the link
  // reconnects once the outstanding replies are in.
  bool demoted_ = false;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  Calls own_;
  Calls crowd_;
  bool busy_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace seckill::detail::redis
