#pragma once

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "support/process.hpp"

namespace seckill::test {

// Relays TCP connections to a loopback port, and loses a reply on demand.
class Proxy {
 public:
  explicit Proxy(std::uint16_t server_port) : server_port_(server_port) {}

  std::uint16_t port() const { return listener_.port; }

  // The next request that holds `bytes` reaches the server. When the server answers, the
  // connection is cut instead: the work is done, and the client cannot know.
  void cut_reply_to(std::string bytes) {
    const std::lock_guard lock(mutex_);
    trigger_ = std::move(bytes);
  }

  // How many replies have been lost.
  int cuts() const { return cuts_; }

 private:
  static constexpr int poll_ms = 20;

  void accept_all(const std::stop_token& stop) {
    std::list<std::jthread> links;
    while (!stop.stop_requested()) {
      pollfd waiting{listener_.socket.get(), POLLIN, 0};
      if (::poll(&waiting, 1, poll_ms) <= 0) continue;
      links.emplace_back([this, stop](Fd client) { relay(stop, std::move(client)); },
                         Fd(::accept4(waiting.fd, nullptr, nullptr, SOCK_CLOEXEC)));
    }
  }

  void relay(const std::stop_token& stop, Fd client) {
    const Fd server(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address = loopback(server_port_);
    if (::connect(server.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      return;
    }
    std::array<pollfd, 2> ends{{{client.get(), POLLIN, 0}, {server.get(), POLLIN, 0}}};
    const int on = 1;
    for (const pollfd& end : ends) ::setsockopt(end.fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);

    std::string request;  // All that the client has sent since the last reply.
    bool doomed = false;
    while (!stop.stop_requested()) {
      if (::poll(ends.data(), ends.size(), poll_ms) <= 0) continue;
      if (ends[1].revents != 0) {
        if (doomed) {
          ++cuts_;
          return;
        }
        if (!send(client, receive(server))) return;
        request.clear();
      } else {
        const std::string bytes = receive(client);
        request += bytes;
        doomed = doomed || triggers(request);
        if (!send(server, bytes)) return;
      }
    }
  }

  bool triggers(std::string_view request) {
    const std::lock_guard lock(mutex_);
    if (!trigger_ || request.find(*trigger_) == std::string_view::npos) return false;
    trigger_.reset();
    return true;
  }

  // Empty once the peer has gone.
  static std::string receive(const Fd& from) {
    std::array<char, 16384> buffer;
    const ssize_t size = ::recv(from.get(), buffer.data(), buffer.size(), 0);
    return {buffer.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
  }

  static bool send(const Fd& to, std::string_view bytes) {
    return !bytes.empty() &&
           std::cmp_equal(::send(to.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
  }

  std::uint16_t server_port_;
  Listener listener_;
  std::mutex mutex_;
  std::optional<std::string> trigger_;
  std::atomic<int> cuts_ = 0;
  std::jthread acceptor_{[this](const std::stop_token& stop) { accept_all(stop); }};
};

}  // namespace seckill::test
