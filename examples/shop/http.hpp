#pragma once

// An HTTP/1.1 server on one event loop. Only http.cpp sees Boost.Beast, which is slow to compile.

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <boost/asio/use_awaitable.hpp>

namespace shop {

using namespace std::chrono_literals;
using boost::asio::use_awaitable;

template <class Result>
using Task = boost::asio::awaitable<Result>;

// The text that these fields refer to lasts until the response has been returned.
struct Request {
  std::string_view method{};  // HEAD arrives as GET.
  std::string_view path{};    // Without the query.
  std::string_view body{};
  std::string_view buyer{};  // X-Buyer
  std::string_view key{};    // Idempotency-Key
  std::string_view if_none_match{};
  std::string_view signature{};  // X-Signature
};

struct Response {
  unsigned status = 200;
  std::string body{};
  std::string_view type = "application/json";
  std::string_view cache_control = "no-store";
  std::map<std::string_view, std::string> headers{};
  // If this is set, the server calls it for each piece of the body, until it returns an empty one.
  // Between pieces, the server notices a shutdown or a client that has gone.
  std::function<Task<std::string>()> stream{};
};

// Runs on the event loop, so it must not block.
using Handler = std::function<Task<Response>(const Request&)>;

// The server must outlive whatever may still complete on its event loop.
class Server {
 public:
  // Listens on 127.0.0.1, or throws. Port 0 picks a free port.
  static std::unique_ptr<Server> listen(std::uint16_t port);
  virtual ~Server() = default;

  [[nodiscard]] virtual std::uint16_t port() const = 0;

  // Serves until SIGTERM or SIGINT, then gives the requests under way ten seconds to finish.
  virtual void run(Handler handler) = 0;
};

}  // namespace shop
