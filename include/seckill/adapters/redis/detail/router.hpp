#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/adapters/redis/detail/link.hpp"
#include "seckill/adapters/redis/detail/refusals.hpp"
#include "seckill/adapters/redis/detail/sentinels.hpp"
#include "seckill/core/detail/fork.hpp"

namespace seckill::detail::redis {

// Sends each call to the server that has its slot. It follows redirections and failovers, and sends
// a script again to a server that has lost it. A single server is treated as a cluster that never
// redirects, and sentinels may replace that server. A call that may have run is never sent again.
//
// Threads: any thread may call any method.
class Router {
 public:
  Router(Address address, Duration timeout)
      : address_(std::move(address)), timeout_(timeout), nodes_(address_.seeds) {
    link_by_slot_.assign(slot_count, &link_to(nodes_.front()));
  }

  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;

  ~Router() {
    sentinels_.reset();
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    for (auto& [endpoint, link] : links_) link->stop();
  }

  // Finds the servers, and fails unless one of them replies. Blocks.
  absl::Status discover() { return address_.master_name.empty() ? find_map() : find_master(); }

  // Sends the call, whose finish() then runs within the timeout. Blocks only if it is `awaited`.
  void submit(std::unique_ptr<Call> call) {
    if (in_child()) {
      call->finish(error(absl::StatusCode::kFailedPrecondition,
                         "this process is a fork of the one that connected to Redis"));
      return;
    }
    call->deadline = deadline_after(timeout_);
    if (call->awaited) link_of(call->slot).try_here(call);
    if (call) forward(std::move(call));
  }

  // Returns whether this process is a fork of the one that connected. A fork has none of the
  // threads, and shares its parent's sockets.
  [[nodiscard]] bool in_child() const noexcept { return process_.in_child(); }

  [[nodiscard]] IoThreadMark io_threads() const noexcept { return io_threads_; }
  [[nodiscard]] const Access& access() const noexcept { return address_.access; }

  // Returns the server that has this slot, as far as this client knows.
  [[nodiscard]] Endpoint master_of(std::size_t slot) {
    return link_of(slot).connection().endpoint();
  }

  // Asks a node of the cluster which master has each slot, at most ten times a second. A dead
  // master redirects nobody, so this is how its successor is found. Never blocks.
  void refresh_map() {
    const std::lock_guard lock(mutex_);
    if (stopping_ || nodes_.size() < 2 || Instant::clock::now() < next_refresh_) return;
    next_refresh_ = deadline_after(std::chrono::milliseconds(100));
    ask_for_map(nodes_[next_node_++ % nodes_.size()], [](const absl::Status&) {});
  }

 private:
  static constexpr int most_attempts = 9;

  absl::Status find_map() {
    return open_first(address_.seeds, [this](const Endpoint& seed) {
      auto status = wait_for<absl::Status>([&](auto done) {
        const std::lock_guard lock(mutex_);
        std::ranges::fill(link_by_slot_, &link_to(seed));
        ask_for_map(seed, done);
      });
      if (!absl::IsUnimplemented(status)) return status;
      if (address_.seeds.size() == 1) return absl::OkStatus();
      return error(absl::StatusCode::kInvalidArgument, "the URL has several hosts, but ",
                   seed.text(), " is not in a Redis Cluster, or forbids CLUSTER SLOTS; ",
                   "sentinels need redis+sentinel://");
    });
  }

  absl::Status find_master() {
    sentinels_.emplace(address_, timeout_, io_threads_, std::bind_front(&Router::follow, this));
    SECKILL_TRY(sentinels_->wait_for_master());
    return wait_for<absl::Status>([&](auto done) {
      submit(std::make_unique<PlainCall>(std::vector<std::string>{"PING"},
                                         [done](const Result& pong) { done(pong.status()); }));
    });
  }

  // Sends all later calls to the master that the sentinels name.
  void follow(const Endpoint& master) {
    const std::lock_guard lock(mutex_);
    nodes_.assign(1, master);
    Link* const link = &link_to(master);
    if (link != link_by_slot_.front()) std::ranges::fill(link_by_slot_, link);
  }

  Link& link_of(std::size_t slot) {
    const std::lock_guard lock(mutex_);
    return *link_by_slot_[slot];
  }

  // Queues the call for the server of its slot, or for the server that it was redirected `to`.
  void forward(std::unique_ptr<Call> call, const Endpoint* to = nullptr) {
    std::unique_lock lock(mutex_);
    if (!stopping_ && ++call->attempts <= most_attempts) {
      Link& link = to ? link_to(*to) : *link_by_slot_[call->slot];
      if (to && !call->asking) link_by_slot_[call->slot] = &link;
      link.push(std::move(call));
      return;
    }
    lock.unlock();
    call->finish(error(absl::StatusCode::kUnavailable, "no Redis server took the command"));
  }

  // Handles a link's result for one call: sends the call on, or finishes it.
  void deliver(Link& from, std::unique_ptr<Call> call, Result result) {
    const Connection& connection = from.connection();
    const std::string_view code = result.ok() ? error_code_of(**result) : "";
    if (!result.ok() || code == "MOVED" || code == "CLUSTERDOWN") refresh_map();
    if (code == "NOSCRIPT") {
      call->with_source = true;
      forward(std::move(call));
      return;
    }
    if (code == "MOVED" || code == "ASK") {
      call->asking = code == "ASK";
      const Endpoint target = redirection(text_of(**result), connection.endpoint());
      forward(std::move(call), &target);
      return;
    }
    // While a slot's keys are split between two nodes, neither runs a command with several keys.
    // That usually lasts milliseconds. The link fails a call whose time is nearly up without saying
    // why, so the waiting stops before then.
    if (code == "TRYAGAIN" && Instant::clock::now() < call->deadline - timeout_ / 2) {
      call->attempts = 0;
      send_again(std::move(call), std::chrono::milliseconds(5));
      return;
    }
    if (!code.empty()) result = explain(**result, connection, *call);
    if (const auto delay = call->finish(std::move(result))) send_again(std::move(call), *delay);
  }

  void send_again(std::unique_ptr<Call> call, Duration delay) {
    call->not_before = deadline_after(delay);
    forward(std::move(call));
  }

  // Turns a server's error into a status, and notes its reason in the call. The status is Unknown
  // if a script may have written, and Unimplemented if the server lacks or forbids a plain command.
  static absl::Status explain(const redisReply& reply, const Connection& connection, Call& call) {
    const std::string_view code = error_code_of(reply);
    const Refusal* refusal = find_refusal(code);
    std::string text(text_of(reply));
    if (refusal) call.failure_reason = refusal->reason;
    if (refusal && !refusal->advice.empty()) text += concat("; ", refusal->advice);
    if (call.script && !refusal) return connection.failure(text, absl::StatusCode::kUnknown);
    const bool is_missing = !call.script && (code == "ERR" || code == "NOPERM");
    return connection.failure(
        text, is_missing ? absl::StatusCode::kUnimplemented : absl::StatusCode::kUnavailable);
  }

  // Returns the server that an error such as "MOVED 3999 10.0.0.2:6381" names. An empty host means
  // the sender's host.
  static Endpoint redirection(std::string_view text, const Endpoint& sender) {
    const std::string_view place = text.substr(text.rfind(' ') + 1);
    const std::size_t colon = place.rfind(':');
    std::uint16_t port = 0;
    const bool whole =
        colon != std::string_view::npos && read_number(place.substr(colon + 1), port);
    return whole ? node(place.substr(0, colon), port, sender) : sender;
  }

  static Endpoint node(std::string_view host, long long port, const Endpoint& sender) {
    return {host.empty() ? sender.host : std::string(host), static_cast<std::uint16_t>(port)};
  }

  // The caller of the next three methods must hold the mutex.

  // Asks a server which master has each slot, and calls `done` with a status. That is Unimplemented
  // if the server replies, but is not in a cluster.
  void ask_for_map(const Endpoint& sender, auto done) {
    auto call = std::make_unique<PlainCall>(std::vector<std::string>{"CLUSTER", "SLOTS"},
                                            [this, sender, done](const Result& map) {
                                              if (map.ok()) {
                                                const std::lock_guard lock(mutex_);
                                                take_map(**map, sender);
                                              }
                                              done(map.status());
                                            });
    call->deadline = deadline_after(timeout_);
    link_to(sender).push(std::move(call));
  }

  // Takes in a reply to CLUSTER SLOTS. Each range is: first slot, last slot, master, replicas…
  void take_map(const redisReply& map, const Endpoint& sender) {
    if (stopping_ || map.elements == 0) return;  // A node outside the cluster lists nothing.
    std::vector<Endpoint> nodes = address_.seeds;
    for (const redisReply* range : items_of(map)) {
      const auto parts = items_of(*range);
      if (parts.size() < 3) continue;
      for (const redisReply* server : parts.subspan(2)) {
        if (server->elements < 2) continue;
        const Endpoint found =
            node(text_of(*server->element[0]), server->element[1]->integer, sender);
        if (std::ranges::find(nodes, found) == nodes.end()) nodes.push_back(found);
        if (server != parts[2]) continue;
        Link* const master = &link_to(found);
        const auto last = std::min(static_cast<std::size_t>(parts[1]->integer), slot_count - 1);
        for (auto slot = static_cast<std::size_t>(parts[0]->integer); slot <= last; ++slot) {
          link_by_slot_[slot] = master;
        }
      }
    }
    nodes_ = std::move(nodes);
  }

  Link& link_to(const Endpoint& endpoint) {
    std::unique_ptr<Link>& link = links_[endpoint];
    if (!link) {
      link = std::make_unique<Link>(address_.access, endpoint, timeout_, io_threads_,
                                    std::bind_front(&Router::deliver, this));
    }
    return *link;
  }

  const Address address_;
  const Duration timeout_;
  const ProcessMark process_;
  const IoThreadMark io_threads_;
  std::optional<Sentinels> sentinels_;

  std::mutex mutex_;             // Guards the rest.
  std::vector<Endpoint> nodes_;  // The seeds and all nodes of a cluster, or the sentinels' master.
  std::map<Endpoint, std::unique_ptr<Link>> links_;
  std::vector<Link*> link_by_slot_;
  std::size_t next_node_ = 0;
  Instant next_refresh_;
  bool stopping_ = false;
};

}  // namespace seckill::detail::redis
