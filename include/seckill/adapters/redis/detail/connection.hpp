#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/adapters/redis/detail/address.hpp"
#include "seckill/adapters/redis/detail/hiredis.hpp"
#include "seckill/adapters/redis/detail/tls.hpp"
#include "seckill/core/detail/handle.hpp"
#include "seckill/core/detail/percent.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/core/detail/timeval.hpp"

namespace seckill::detail::redis {

using Instant = std::chrono::steady_clock::time_point;
using Words = std::vector<std::string_view>;
using OwnedReply = Handle<redisReply, freeReplyObject>;

// A reply, or why there is none. Unknown means that the command may have run; any other error, that
// it did not.
using Result = absl::StatusOr<OwnedReply>;

inline std::string_view text_of(const redisReply& reply) { return {reply.str, reply.len}; }
inline std::span<redisReply* const> items_of(const redisReply& reply) {
  return {reply.element, reply.elements};
}

// Returns a whole number that a script returned. Dragonfly sends one as text if Lua holds it as a
// float, which is how the scripts compute.
inline std::int64_t integer_of(const redisReply& reply) {
  std::int64_t number = reply.integer;
  if (reply.type == REDIS_REPLY_STRING) read_number(text_of(reply), number);
  return number;
}

// Returns the first word of an error reply, such as MOVED, or an empty string for any other reply.
inline std::string_view error_code_of(const redisReply& reply) {
  if (reply.type != REDIS_REPLY_ERROR) return {};
  const std::string_view code = text_of(reply).substr(0, text_of(reply).find(' '));
  return code.empty() ? "ERR" : code;
}

// Returns the value of a field in a reply that lists names and values in turn, or an empty string.
inline std::string_view field_of(const redisReply& reply, std::string_view name) {
  const auto items = items_of(reply);
  for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
    if (text_of(*items[i]) == name) return text_of(*items[i + 1]);
  }
  return {};
}

// One blocking socket to one server. Any failure closes it. One thread uses it at a time.
class Connection {
 public:
  Connection(const Access& access, Endpoint endpoint)
      : access_(access), endpoint_(std::move(endpoint)) {}

  // Connects, logs in and checks that the server replies. Does nothing if the connection is open.
  absl::Status open(Instant deadline) {
    // An idle socket has something to read only if the server has closed it. Finding that out now
    // keeps the next command from ending in doubt.
    pollfd idle{.fd = context_ ? context_->fd : -1, .events = POLLIN, .revents = 0};
    if (context_ && ::poll(&idle, 1, 0) == 0) return absl::OkStatus();
    absl::Status status = connect(deadline);
    if (!status.ok()) close();
    return status;
  }

  void close() noexcept { context_.reset(); }
  [[nodiscard]] bool is_open() const noexcept { return context_ && context_->err == 0; }

  // Adds a command to the output buffer. Each word is one argument, whatever bytes it has.
  void send(const Words& words) {
    std::vector<const char*> starts;
    std::vector<std::size_t> sizes;
    starts.reserve(words.size());
    sizes.reserve(words.size());
    for (const std::string_view word : words) {
      starts.push_back(word.empty() ? "" : word.data());
      sizes.push_back(word.size());
    }
    redisAppendCommandArgv(context_.get(), static_cast<int>(words.size()), starts.data(),
                           sizes.data());
    has_unsent_ = true;
  }

  // Writes the output buffer to the socket. If that fails, receive() returns the error.
  void flush(Instant deadline) {
    for (int flushed = 0; context_->err == 0 && has_unsent_ && flushed == 0;) {
      set_socket_timeout(deadline);
      redisBufferWrite(context_.get(), &flushed);
    }
    has_unsent_ = false;
  }

  // Flushes, and blocks for the next reply. Returns Unknown, and closes, if none comes in time.
  Result receive(Instant deadline) {
    if (!context_) return failure("the connection was lost", absl::StatusCode::kUnknown);
    void* reply = nullptr;
    errno = 0;
    flush(deadline);
    // redisGetReply is not used, because it would allow each of its reads the whole timeout.
    while (redisGetReplyFromReader(context_.get(), &reply) == REDIS_OK && !reply &&
           context_->err == 0) {
      set_socket_timeout(deadline);
      errno = 0;
      redisBufferRead(context_.get());
      if (errno == EINTR && Instant::clock::now() >= deadline) break;  // Signals may never stop.
    }
    if (reply) return OwnedReply(static_cast<redisReply*>(reply));
    const bool late = (errno == EAGAIN || errno == EINTR) && context_->err != REDIS_ERR_EOF;
    absl::Status status =
        failure(late ? "no reply in time" : context_->errstr, absl::StatusCode::kUnknown);
    close();
    return status;
  }

  // Sends a command that changes nothing, and blocks for its reply. A lost reply then leaves no
  // doubt, and is Unavailable. An error from the server gets the code `if_refused`.
  Result ask(const Words& words, Instant deadline,
             absl::StatusCode if_refused = absl::StatusCode::kUnavailable) {
    send(words);
    Result reply = receive(deadline);
    if (!reply.ok()) return absl::UnavailableError(reply.status().message());
    if ((*reply)->type != REDIS_REPLY_ERROR) return reply;
    const std::string_view text = text_of(**reply);
    // A server that does not know AUTH quotes the password back, so its text must not be shown.
    if (words.front() == "AUTH" && !text.starts_with("ERR max number of clients")) {
      return failure("it did not accept the user and password", absl::StatusCode::kUnauthenticated);
    }
    const bool needs_login = error_code_of(**reply) == "NOAUTH";
    return failure(text, needs_login ? absl::StatusCode::kUnauthenticated : if_refused);
  }

  // Waits for a reply, or the end of the connection, to begin to arrive. Returns false if the
  // deadline passes or the descriptor `other` can be read first. A closed connection only waits.
  bool wait_for_reply(Instant deadline, int other) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Instant::clock::now());
    if (left.count() <= 0) return false;
    if (context_ && context_->reader->pos < context_->reader->len) return true;
    std::array<pollfd, 2> both{{{context_ ? context_->fd : -1, POLLIN, 0}, {other, POLLIN, 0}}};
    return ::poll(both.data(), both.size(), static_cast<int>(left.count())) > 0 &&
           both[1].revents == 0;
  }

  // Returns an error whose message names this server.
  absl::Status failure(std::string_view why,
                       absl::StatusCode code = absl::StatusCode::kUnavailable) const {
    const bool is_sentinel = access_.role == Access::Role::sentinel;
    return error(code, is_sentinel ? "Redis Sentinel at " : "Redis at ", endpoint_.text(), ": ",
                 why);
  }

  [[nodiscard]] const Endpoint& endpoint() const noexcept { return endpoint_; }

 private:
  static constexpr Duration tick = std::chrono::milliseconds(1);

  static Duration time_left(Instant deadline) {
    return std::max<Duration>(deadline - Instant::clock::now(), tick);  // Zero would mean for ever.
  }

  // Makes reads and writes end by the deadline. That takes two system calls, so it is skipped when
  // the socket's timeout is about right already, as it is for one call after another.
  void set_socket_timeout(Instant deadline) {
    const Duration left = time_left(deadline);
    if (std::chrono::abs(left - socket_timeout_) < tick) return;
    socket_timeout_ = left;
    redisSetTimeout(context_.get(), to_timeval(left));
  }

  absl::Status connect(Instant deadline) {
    context_.reset(redisConnectWithTimeout(endpoint_.host.c_str(), endpoint_.port,
                                           to_timeval(time_left(deadline))));
    if (!context_) return failure("out of memory");
    if (context_->err != 0) return failure(context_->errstr);
    redisEnableKeepAlive(context_.get());  // Or a firewall may drop an idle connection unseen.
    socket_timeout_ = {};
    set_socket_timeout(deadline);
#ifdef SO_NOSIGPIPE
    // macOS sends SIGPIPE to the whole process, so blocking it on this thread is not enough.
    const int on = 1;
    if (::setsockopt(context_->fd, SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on) != 0) {
      return failure("the connection was lost");
    }
#endif
    if (access_.tls) SECKILL_TRY(start_tls(*context_, *access_.tls, endpoint_.host));
    if (const auto& [user, password] = access_.login; !password.empty()) {
      Words login{"AUTH", password};
      if (!user.empty()) login.insert(login.begin() + 1, user);
      SECKILL_TRY(ask(login, deadline));
    }
    if (!access_.database.empty()) SECKILL_TRY(ask({"SELECT", access_.database}, deadline));
    SECKILL_TRY(ask({"PING"}, deadline));
    if (access_.role != Access::Role::master) return absl::OkStatus();
    // The sentinels may have named a server that is no longer the master. Every user may run HELLO,
    // which is not true of ROLE.
    const Result hello = ask({"HELLO", "2"}, deadline);
    if (!hello.ok() || field_of(**hello, "role") == "master") return hello.status();
    return failure("the sentinels name it, but it is not a master");
  }

  const Access& access_;
  const Endpoint endpoint_;
  Handle<redisContext, redisFree> context_;
  Duration socket_timeout_{};
  bool has_unsent_ = false;
};

}  // namespace seckill::detail::redis
