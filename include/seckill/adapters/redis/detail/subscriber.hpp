#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "seckill/adapters/redis/detail/router.hpp"

namespace seckill::detail::redis {

// Receives what the scripts of a client's sales publish. Each sale has a channel in its own slot,
// and is subscribed to on that slot's master, because some services send a message nowhere else.
// There is one thread and one connection for each such server, shared by all its sales.
//
// Threads: any thread may call any method. Listeners run on the listening threads, and must not
//          call the subscriber.
class Subscriber {
 public:
  class Listener {
   public:
    virtual void on_message(std::string_view message) = 0;
    // Called after an interruption, during which messages may have been lost.
    virtual void on_resubscribed() = 0;
    // Called if the user has lost the right to subscribe.
    virtual void report(const absl::Status& status) = 0;

   protected:
    ~Listener() = default;
  };

  Subscriber(Router& router, Duration timeout) : router_(router), timeout_(timeout) {}

  Subscriber(const Subscriber&) = delete;
  Subscriber& operator=(const Subscriber&) = delete;

  ~Subscriber() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
      changed_.notify_all();
      wake_all();
    }
    for (auto& [endpoint, server] : servers_) {
      server.thread.join();
      for (const int end : server.wake_pipe) ::close(end);
    }
  }

  // Subscribes to a channel, and blocks until the first attempt has ended. Fails if the server
  // forbids it. An unreachable server is no error: on_resubscribed() is called once it is back.
  absl::Status add(const std::string& name, std::size_t slot, Listener& listener) {
    std::unique_lock lock(mutex_);
    SECKILL_TRY(start_thread_for(router_.master_of(slot)));
    Channel& channel = channels_[name];
    channel.slot = slot;
    channel.listeners.push_back(&listener);
    wake_all();
    changed_.wait(lock, [&] { return channel.status.has_value(); });
    const absl::Status status = channel.status.value_or(absl::OkStatus());
    return absl::IsPermissionDenied(status) ? status : absl::OkStatus();
  }

  // Once this returns, the listener is not called. Call it even if add() failed.
  void remove(const std::string& name, Listener& listener) {
    const std::lock_guard lock(mutex_);
    const auto found = channels_.find(name);
    if (found == channels_.end()) return;
    std::erase(found->second.listeners, &listener);
    // Its server's thread unsubscribes within a second, unless the channel is added again by then.
    if (found->second.listeners.empty()) channels_.erase(found);
  }

 private:
  using Names = std::set<std::string>;

  struct Channel {
    std::size_t slot = 0;
    std::vector<Listener*> listeners;
    std::optional<absl::Status> status;  // The result of the latest attempt to subscribe.
  };

  struct Server {
    std::array<int, 2> wake_pipe{};  // Writing to it interrupts the thread's wait for a message.
    std::thread thread;
  };

  // The caller of the next two methods must hold the mutex.

  absl::Status start_thread_for(const Endpoint& endpoint) {
    if (servers_.contains(endpoint)) return absl::OkStatus();
    std::array<int, 2> ends{};
    if (::pipe(ends.data()) != 0) {
      return error(absl::StatusCode::kResourceExhausted, "no file descriptor is left for Redis");
    }
    for (const int end : ends) {
      ::fcntl(end, F_SETFD, FD_CLOEXEC);
      ::fcntl(end, F_SETFL, O_NONBLOCK);
    }
    servers_.emplace(endpoint,
                     Server{ends, std::thread(&Subscriber::serve, this, endpoint, ends[0])});
    return absl::OkStatus();
  }

  void wake_all() {
    for (const auto& [endpoint, server] : servers_) {
      [[maybe_unused]] const auto written = ::write(server.wake_pipe[1], "", 1);
    }
  }

  // The remaining methods run on the threads that listen to the servers.

  void serve(const Endpoint& endpoint, int wake_fd) {
    const IoScope scope(router_.io_threads());
    for (;;) {
      const absl::Status failure = listen(endpoint, wake_fd);
      if (failure.ok()) return;
      for (const std::string& name : channels_on(endpoint)) note_attempt(name, failure, false);
      router_.refresh_map();
      std::unique_lock lock(mutex_);
      if (changed_.wait_for(lock, std::chrono::milliseconds(50), [&] { return stopping_; })) return;
    }
  }

  // Returns OK when the subscriber stops, and an error when the connection fails. Each second, and
  // whenever it is woken, it brings the subscriptions up to date and checks that the server
  // replies.
  absl::Status listen(const Endpoint& endpoint, int wake_fd) {
    Connection connection(router_.access(), endpoint);
    for (Names subscribed;;) {
      for (std::array<char, 64> wakes{}; ::read(wake_fd, wakes.data(), wakes.size()) > 0;) {
      }
      if (const std::lock_guard lock(mutex_); stopping_) return absl::OkStatus();
      SECKILL_TRY(update(connection, subscribed));
      const Instant until = deadline_after(std::chrono::seconds(1));
      while (connection.wait_for_reply(until, wake_fd)) {
        const Result reply = connection.receive(deadline_after(timeout_));
        SECKILL_TRY(reply);
        // A server that loses a slot ends its subscriptions, and sends a notice of that.
        if (!deliver(**reply)) return connection.failure("it ended a subscription");
      }
    }
  }

  // Connects if need be, and subscribes to exactly the channels that belong on this server.
  absl::Status update(Connection& connection, Names& subscribed) {
    const Names wanted = channels_on(connection.endpoint());
    const Names before = std::exchange(subscribed, {});
    if (wanted.empty()) {
      connection.close();
      return absl::OkStatus();
    }
    SECKILL_TRY(connection.is_open() ? ask(connection, {"PING"}).status()
                                     : connection.open(deadline_after(timeout_)));
    for (const std::string& name : before) {
      if (!wanted.contains(name)) SECKILL_TRY(ask(connection, {"UNSUBSCRIBE", name}));
    }
    for (const std::string& name : wanted) {
      const bool is_new = !before.contains(name);
      const absl::Status status = is_new ? subscribe(connection, name) : absl::OkStatus();
      if (!connection.is_open()) return status;
      if (status.ok()) subscribed.insert(name);
      note_attempt(name, status, is_new);
    }
    return absl::OkStatus();
  }

  absl::Status subscribe(Connection& connection, const std::string& name) {
    const Result reply = ask(connection, {"SUBSCRIBE", name});
    if (!reply.ok() || error_code_of(**reply).empty()) return reply.status();
    const std::string_view code = error_code_of(**reply);
    if (code == "MOVED") router_.refresh_map();
    return connection.failure(concat("a sale needs SUBSCRIBE on seckill:*: ", text_of(**reply)),
                              code == "NOPERM" || code == "ERR"
                                  ? absl::StatusCode::kPermissionDenied
                                  : absl::StatusCode::kUnavailable);
  }

  // Sends a command and returns its reply. Messages that arrive first are delivered.
  Result ask(Connection& connection, const Words& words) {
    connection.send(words);
    for (;;) {
      Result reply = connection.receive(deadline_after(timeout_));
      if (!reply.ok() || !deliver(**reply)) return reply;
    }
  }

  // Returns the channels that belong on this server now, and makes sure that the others have a
  // thread too, since a slot may have moved.
  Names channels_on(const Endpoint& endpoint) {
    const std::lock_guard lock(mutex_);
    Names names;
    if (stopping_) return names;
    for (auto& [name, channel] : channels_) {
      const Endpoint master = router_.master_of(channel.slot);
      if (master == endpoint) {
        names.insert(name);
      } else if (const absl::Status started = start_thread_for(master); !started.ok()) {
        channel.status = started;
        changed_.notify_all();
      }
    }
    return names;
  }

  // Records the result of an attempt to subscribe, and notifies the listeners of a change.
  void note_attempt(const std::string& name, const absl::Status& status, bool is_new) {
    const std::lock_guard lock(mutex_);
    const auto found = channels_.find(name);
    if (found == channels_.end()) return;
    const std::optional<absl::Status> before = std::exchange(found->second.status, status);
    changed_.notify_all();
    if (!before) return;  // add() is waiting, and its caller has missed nothing yet.
    for (Listener* listener : found->second.listeners) {
      if (status.ok() && is_new) listener->on_resubscribed();
      if (absl::IsPermissionDenied(status) && status != *before) listener->report(status);
    }
  }

  // Passes a published message to its listeners. Returns false if the reply is anything else. Some
  // services shard every channel, and call its messages "smessage".
  bool deliver(const redisReply& reply) {
    const auto parts = items_of(reply);
    if (parts.size() != 3 || !text_of(*parts[0]).ends_with("message")) return false;
    const std::lock_guard lock(mutex_);
    if (const auto found = channels_.find(text_of(*parts[1])); found != channels_.end()) {
      for (Listener* listener : found->second.listeners) listener->on_message(text_of(*parts[2]));
    }
    return true;
  }

  Router& router_;
  const Duration timeout_;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  std::map<std::string, Channel, std::less<>> channels_;
  std::map<Endpoint, Server> servers_;
  bool stopping_ = false;
};

}  // namespace seckill::detail::redis
