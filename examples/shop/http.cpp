#include "http.hpp"

#include <csignal>
#include <exception>
#include <list>
#include <optional>
#include <stdexcept>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>

namespace shop {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::ip::tcp;

constexpr auto patience = 30s;  // With a client, for each request and each write.

auto into(beast::error_code& error) { return asio::redirect_error(use_awaitable, error); }

Request to_request(const http::request<http::string_body>& message) {
  const std::string_view target = message.target();
  return {.method = message.method() == http::verb::head ? "GET" : message.method_string(),
          .path = target.substr(0, target.find('?')),
          .body = message.body(),
          .buyer = message["X-Buyer"],
          .key = message["Idempotency-Key"],
          .if_none_match = message[http::field::if_none_match],
          .signature = message["X-Signature"]};
}

Response refusal(beast::error_code error) {
  if (error == http::error::header_limit) {
    return {431, R"({"result":"invalid","reason":"the headers are over 8192 bytes"})"};
  }
  if (error == http::error::body_limit) {
    return {413, R"({"result":"invalid","reason":"the body is over 4096 bytes"})"};
  }
  return {400, R"({"result":"invalid","reason":"this is not HTTP/1.1"})"};
}

http::response<http::string_body> to_message(Response& response, bool head, bool keep_alive) {
  http::response<http::string_body> message;
  message.result(response.status);
  message.keep_alive(keep_alive);
  message.set(http::field::cache_control, response.cache_control);
  for (const auto& [name, value] : response.headers) message.set(name, value);
  if (response.status != 204 && response.status != 304) {
    message.set(http::field::content_type, response.type);
    if (!response.stream) message.content_length(response.body.size());
    if (!head) message.body() = std::move(response.body);
  }
  return message;
}

class BeastServer final : public Server {
 public:
  explicit BeastServer(std::uint16_t port)
      : acceptor_(loop_, {asio::ip::address_v4::loopback(), port}) {}

  std::uint16_t port() const override { return acceptor_.local_endpoint().port(); }

  void run(Handler handler) override {
    handler_ = std::move(handler);
    signals_.async_wait([this](beast::error_code /*error*/, int /*signal*/) { loop_.stop(); });
    spawn(accept());
    loop_.run();

    draining_ = true;
    acceptor_.close();
    for (Connection* connection : connections_) connection->close_if_idle();
    loop_.restart();
    const auto deadline = std::chrono::steady_clock::now() + 10s;
    while (loop_.run_one_until(deadline) > 0) {
    }
  }

 private:
  using Stream = beast::basic_stream<tcp, asio::io_context::executor_type>;

  struct Connection {
    void close_if_idle() {
      beast::error_code ignored;
      if (!parser->got_some() && stream.socket().available(ignored) == 0) stream.close();
    }

    Stream stream;
    std::optional<http::request_parser<http::string_body>> parser{};
  };

  void spawn(Task<void> task) {
    asio::co_spawn(loop_, std::move(task), [](const std::exception_ptr& bug) {
      if (bug) std::rethrow_exception(bug);
    });
  }

  Task<void> accept() {
    asio::steady_timer pause(loop_);
    for (beast::error_code error; !draining_;) {
      Stream::socket_type socket(loop_);
      co_await acceptor_.async_accept(socket, into(error));
      if (!error) {
        spawn(converse(std::move(socket)));
      } else if (!draining_) {  // Most likely out of descriptors, so trying at once would spin.
        pause.expires_after(100ms);
        co_await pause.async_wait(into(error));
      }
    }
  }

  Task<void> converse(Stream::socket_type socket) {
    Connection connection{Stream(std::move(socket))};
    const auto entry = connections_.insert(connections_.end(), &connection);
    const auto leave = absl::MakeCleanup([this, entry] { connections_.erase(entry); });
    Stream& stream = connection.stream;
    beast::flat_buffer buffer;
    beast::error_code error;
    for (bool keep_alive = true; keep_alive && !error && !draining_;) {
      auto& parser = connection.parser.emplace();
      parser.header_limit(8192);
      parser.body_limit(4096);
      stream.expires_after(patience);
      co_await http::async_read(stream, buffer, parser, into(error));
      if (error && (!parser.got_some() || error == beast::error::timeout)) co_return;

      const Request request = to_request(parser.get());
      Response response;
      if (error) {
        response = refusal(error);
      } else {
        response = co_await handler_(request);
      }
      const bool head = parser.get().method() == http::verb::head;
      keep_alive = !error && !draining_ && !response.stream && parser.get().keep_alive();
      auto message = to_message(response, head, keep_alive);
      stream.expires_after(patience);
      co_await http::async_write(stream, message, into(error));

      while (response.stream && !head && !error && !draining_) {
        const std::string piece = co_await response.stream();
        if (piece.empty()) break;
        stream.expires_after(patience);
        co_await asio::async_write(stream, asio::buffer(piece), into(error));
      }
    }
    // Closing with bytes unread would reset the connection, and could lose the response.
    ::shutdown(stream.socket().native_handle(), SHUT_WR);
    stream.expires_after(1s);
    while (!error) co_await stream.async_read_some(buffer.prepare(4096), into(error));
  }

  Handler handler_;
  bool draining_ = false;
  std::list<Connection*> connections_;  // Outlives them, since the loop owns them.
  asio::io_context loop_{1};
  asio::signal_set signals_{loop_, SIGTERM, SIGINT};
  tcp::acceptor acceptor_;
};

}  // namespace

std::unique_ptr<Server> Server::listen(std::uint16_t port) {
  try {
    return std::make_unique<BeastServer>(port);
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error(absl::StrCat("cannot listen on 127.0.0.1:", port, ": ",
                                          error.code().message(), "; try another --port"));
  }
}

}  // namespace shop
