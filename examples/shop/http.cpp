#include "http.hpp"

#include <chrono>
#include <csignal>
#include <optional>
#include <unordered_set>

#include <absl/strings/str_cat.h>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>

namespace shop {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::ip::tcp;
using beast::error_code;
using namespace std::chrono_literals;

constexpr std::uint32_t max_header_bytes = 8192;
constexpr std::uint32_t max_body_bytes = 4096;
constexpr auto patience = 30s;  // With a client, for each request and each response.

class Connection;

struct Shared {
  std::optional<Handler> handler;
  std::unordered_set<Connection*> connections;
  bool draining = false;
};

// Reads a request, waits for its answer, writes it, and starts again. It lives as long as one of
// those steps holds it.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Executor = asio::io_context::executor_type;
  using Stream = beast::basic_stream<tcp, Executor>;

  Connection(Stream::socket_type socket, Shared& shared)
      : stream_(std::move(socket)), shared_(shared) {
    shared_.connections.insert(this);
  }
  ~Connection() { shared_.connections.erase(this); }

  void read() {
    parser_.emplace();
    parser_->header_limit(max_header_bytes);
    parser_->body_limit(max_body_bytes);
    stream_.expires_after(patience);
    http::async_read(stream_, buffer_, *parser_, then(&Connection::on_read));
  }

  void close_if_idle() {
    error_code ignored;
    if (!parser_->got_some() && stream_.socket().available(ignored) == 0) stream_.close();
  }

 private:
  using Step = void (Connection::*)(error_code, std::size_t);

  struct Then {
    void operator()(error_code error, std::size_t bytes) const { ((*self).*step)(error, bytes); }
    std::shared_ptr<Connection> self;
    Step step;
  };

  Then then(Step step) { return {shared_from_this(), step}; }

  void on_read(error_code error, std::size_t /*bytes*/) {
    if (!error) {
      handle(parser_->get());
    } else if (error == http::error::header_limit) {
      write({431, R"({"result":"invalid","reason":"the headers are over 8192 bytes"})"}, false);
    } else if (error == http::error::body_limit) {
      write({413, R"({"result":"invalid","reason":"the body is over 4096 bytes"})"}, false);
    } else if (parser_->got_some() && error != beast::error::timeout) {
      write({400, R"({"result":"invalid","reason":"this is not HTTP/1.1"})"}, false);
    }
  }

  void handle(const http::request<http::string_body>& message) {
    const std::string_view target = message.target();
    const Request request{
        .method = message.method() == http::verb::head ? "GET" : message.method_string(),
        .path = target.substr(0, target.find('?')),
        .body = message.body(),
        .buyer = message["X-Buyer"],
        .key = message["Idempotency-Key"],
        .if_none_match = message[http::field::if_none_match]};
    (*shared_.handler)(request, [self = shared_from_this()](Response response) mutable {
      const Executor loop = self->stream_.get_executor();
      asio::dispatch(loop, [self = std::move(self), response = std::move(response)]() mutable {
        self->write(std::move(response), self->parser_->get().keep_alive());
      });
    });
  }

  void write(Response response, bool keep_alive) {
    message_ = {};
    message_.result(response.status);
    message_.keep_alive(keep_alive && !shared_.draining);
    message_.set(http::field::cache_control, response.cache_control);
    for (const auto& [name, value] : response.headers) message_.set(name, value);
    if (response.status != 204 && response.status != 304) {
      message_.set(http::field::content_type, response.type);
      message_.content_length(response.body.size());
      if (parser_->get().method() != http::verb::head) message_.body() = std::move(response.body);
    }
    stream_.expires_after(patience);
    http::async_write(stream_, message_, then(&Connection::on_written));
  }

  void on_written(error_code error, std::size_t /*bytes*/) {
    if (error) return;
    if (message_.keep_alive() && !shared_.draining) {
      read();
      return;
    }
    ::shutdown(stream_.socket().native_handle(), SHUT_WR);
    stream_.expires_after(1s);
    discard({}, 0);
  }

  // Closing with bytes unread would reset the connection, and could lose the response.
  void discard(error_code error, std::size_t /*bytes*/) {
    if (!error) stream_.async_read_some(buffer_.prepare(4096), then(&Connection::discard));
  }

  Stream stream_;
  Shared& shared_;
  beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::string_body>> parser_;
  http::response<http::string_body> message_;
};

class BeastServer final : public Server {
 public:
  explicit BeastServer(std::uint16_t port)
      : acceptor_(loop_, {asio::ip::address_v4::loopback(), port}) {}

  std::uint16_t port() const override { return acceptor_.local_endpoint().port(); }

  void run(Handler handler) override {
    shared_.handler.emplace(handler);
    signals_.async_wait([this](error_code /*error*/, int /*signal*/) { loop_.stop(); });
    accept({});
    loop_.run();

    shared_.draining = true;
    acceptor_.close();
    for (Connection* connection : shared_.connections) connection->close_if_idle();
    loop_.restart();
    const auto awaiting_answers = asio::make_work_guard(loop_);
    const auto deadline = std::chrono::steady_clock::now() + 10s;
    while (!shared_.connections.empty() && loop_.run_one_until(deadline) > 0) {
    }
  }

 private:
  void accept(error_code /*error*/) {
    acceptor_.async_accept(loop_, beast::bind_front_handler(&BeastServer::on_accept, this));
  }

  void on_accept(error_code error, Connection::Stream::socket_type socket) {
    if (shared_.draining) return;
    if (error) {  // Most likely out of descriptors, so trying again at once would spin.
      pause_.expires_after(100ms);
      pause_.async_wait(beast::bind_front_handler(&BeastServer::accept, this));
      return;
    }
    std::make_shared<Connection>(std::move(socket), shared_)->read();
    accept({});
  }

  Shared shared_;  // Outlives the connections, which the loop owns.
  asio::io_context loop_{1};
  asio::signal_set signals_{loop_, SIGTERM, SIGINT};
  asio::steady_timer pause_{loop_};
  tcp::acceptor acceptor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::listen(std::uint16_t port) {
  try {
    return std::make_unique<BeastServer>(port);
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError(absl::StrCat("cannot listen on 127.0.0.1:", port, ": ",
                                               error.code().message(), "; try another --port"));
  }
}

}  // namespace shop
