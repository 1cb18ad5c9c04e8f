#include "seckill/rabbitmq.hpp"
#include "seckill/adapters/rabbitmq/detail/subscription.hpp"

#include <csignal>
#include <string>
#include <vector>

#include "adapters/brokers/scenarios.hpp"
#include "seckill/testing/broker_conformance.hpp"
#include "support/catch.hpp"
#include "support/proxy.hpp"
#include "support/rabbitmq_server.hpp"
#include "support/shop.hpp"

namespace seckill::test {
namespace {

using detail::rabbitmq::Address;
using detail::rabbitmq::Channel;

// One server for every case. It takes TLS on 127.0.0.1, which its certificate names, and on
// 127.0.0.2.
struct Rabbit {
  std::string tls_url(const std::string& host = "127.0.0.1") const {
    return "amqps://shop:open-sesame@" + host + ":" + tls_port;
  }

  TempDir dir;
  std::string pem = certify(dir, "broker");
  std::string tls_port = std::to_string(free_port());
  RabbitMqServer server{detail::concat(
      "listeners.ssl.1 = 127.0.0.1:", tls_port, "\nlisteners.ssl.2 = 127.0.0.2:", tls_port,
      "\nssl_options.certfile = ", pem, "\nssl_options.keyfile = ", pem, ".key\n")};
};

Rabbit& rabbit() {
  static Rabbit running;
  return running;
}

std::string amqp_url() { return rabbit().server.url(); }

std::unique_ptr<Channel> side_door(const std::string& name) {
  const Address address = must(Address::parse(amqp_url(), {.exchange = name, .timeout = 30s}));
  return must(Channel::open(
      address, [&](const Channel& channel) { return declare_topology(channel, address.options); }));
}

const std::vector<Message> abc{{"k", "a"}, {"k", "b"}, {"k", "c"}};

TEST_CASE("RabbitMQ: 10,000 units survive repeats, a killed consumer and a crash of the broker") {
  RabbitMqServer& server = rabbit().server;
  const auto idle = connect_to(server.url(), "idle");
  sell_through_faults(server.url(), {[&] { server.kill(); }, [&] { server.start(); }});
  CHECK(idle->publish(abc).ok());
}

TEST_CASE("RabbitMQ: bad messages are filed with their reasons") {
  const auto channel = side_door("mixed.dead");
  amqp_basic_consume(channel->state(), Channel::id, amqp_cstring_bytes("mixed.dead"),
                     amqp_empty_bytes, 0, 1, 0, amqp_empty_table);
  file_dead_letters(amqp_url(), [&] {
    using detail::rabbitmq::text;
    amqp_envelope_t envelope{};
    timeval wait{60, 0};
    must(channel->check(amqp_consume_message(channel->state(), &envelope, &wait, 0)));
    const amqp_table_t& headers = envelope.message.properties.headers;
    REQUIRE(headers.num_entries == 1);
    CHECK(text(headers.entries->key) == "seckill-reason");
    DeadLetter letter{std::string(text(envelope.message.body)),
                      std::string(text(headers.entries->value.value.bytes))};
    amqp_destroy_envelope(&envelope);
    return letter;
  });
}

TEST_CASE("RabbitMQ: carts and messages of version 1 are all stored") {
  store_carts_and_old_messages(amqp_url());
}

TEST_CASE("RabbitMQ: each service hears the feed in order") {
  publish_feed_to_two_services(amqp_url());
}

TEST_CASE("RabbitMQ: classic and quorum queues pass the kit") {
  const bool quorum = GENERATE(false, true);
  const std::string url = amqp_url();
  const auto connect = [&](const std::string& name) {
    return RabbitMqBroker::connect(url, {.exchange = name, .timeout = 30s, .quorum = quorum});
  };
  const auto failures = check_broker(connect);
  CAPTURE(failures);
  CHECK(failures.empty());
}

TEST_CASE("RabbitMQ: a queue that exists is used, unless it is less than was asked for") {
  using detail::rabbitmq::bytes;
  const auto channel = side_door("classic");
  const auto declare = [&](const char* name, const char* argument, const char* value,
                           int auto_delete) {
    amqp_table_entry_t entry{bytes(argument), {AMQP_FIELD_KIND_UTF8, {.bytes = bytes(value)}}};
    amqp_queue_declare(channel->state(), Channel::id, bytes(name), 0, 1, 0, auto_delete,
                       {1, &entry});
    return channel->replied();
  };
  const auto connect = [](const char* name, bool quorum) {
    return RabbitMqBroker::connect(amqp_url(),
                                   {.exchange = name, .timeout = 30s, .quorum = quorum});
  };
  must(declare("replicated", "x-queue-type", "quorum", 0));
  must(declare("limited", "x-overflow", "reject-publish", 0));
  for (const char* name : {"replicated", "limited"}) {
    const auto broker = must(connect(name, false));
    must(broker->publish(abc));
    CHECK(take(*must(broker->subscribe(10)), 3).back() == "c");
  }
  must(declare("fleeting", "x-queue-type", "classic", 1));
  CHECK(fails_with(connect("fleeting", false), "'auto_delete'"));
  CHECK(fails_with(connect("classic", true), "'x-queue-type'"));

  side_door("asked.dead");
  CHECK(must(must(connect("asked", true))->subscribe(1))->dead_letter("body", "why").ok());
  CHECK(fails_with(declare("asked", "x-queue-type", "classic", 0), "current is"));
}

TEST_CASE("RabbitMQ: users who may not declare sell and store through what an operator made") {
  const RabbitMqServer& server = rabbit().server;
  server.eval(R"([begin
      rabbit_auth_backend_internal:add_user(User, <<"a@b/c?d">>, <<"test">>),
      rabbit_auth_backend_internal:set_permissions(User, <<"/">>, <<"^$">>, Write, Read, <<"test">>)
    end || {User, Write, Read} <- [{<<"seller">>, <<"^made">>, <<"^$">>},
                                   {<<"clerk">>, <<"^made.dead$">>, <<"^made$">>}]].)");
  const auto url_of = [&](const char* user) {
    return detail::concat("amqp://", user, ":a@b/c?d@127.0.0.1:", server.port());
  };
  const absl::Status missing =
      RabbitMqBroker::connect(url_of("seller"), {.exchange = "made", .timeout = 30s}).status();
  CAPTURE(missing);
  CHECK(fails_with(missing, "ACCESS_REFUSED"));
  CHECK(fails_with(missing, "does not exist"));

  must(RabbitMqBroker::connect(amqp_url(), {.exchange = "made", .timeout = 30s, .quorum = true}));
  const auto dead = must(connect_to(amqp_url(), "made.dead")->subscribe(1));
  Shop shop;
  const auto seller = connect_to(url_of("seller"), "made");
  must(seller->publish({{{"k", "nonsense"}}}));
  const auto sale = shop.open({.stock = 100, .broker = seller});
  CHECK(count_buys(*sale, 0, 100) == 100);
  const auto consumer = must(OrderConsumer::start(shop.store, connect_to(url_of("clerk"), "made")));
  CHECK(settle(*sale).placed == 100);
  CHECK(take(*dead, 1).front() == "nonsense");
  CHECK(fails_with(seller->subscribe(1), "ACCESS_REFUSED"));
}

TEST_CASE("RabbitMQ: a URL means what it does to rabbitmq-c") {
  for (const char* url :
       {"amqp://", "amqps://", "amqp://host", "amqp://host/", "amqp://host/%2f", "amqp://host/%2Fa",
        "amqp:///shop", "amqp://:1234", "amqp://ann@host", "amqp://ann:@host", "amqp://:word@",
        "amqps://a%40b:c%3A+d,e&f=g@ho%73t:1/v+1,x%20y%3F%252F", "amqp://[::1]",
        "amqp://ann:word@[::1]:1234/Shop"}) {
    CAPTURE(url);
    std::string scratch = url;
    amqp_connection_info theirs{};
    REQUIRE(amqp_parse_url(scratch.data(), &theirs) == AMQP_STATUS_OK);
    const Address ours = must(Address::parse(url, {}));
    CHECK(ours.nodes.at(0).text() == detail::concat(theirs.host, ":", theirs.port));
    CHECK(ours.tls == (theirs.ssl != 0));
    CHECK(ours.user == theirs.user);
    CHECK(ours.password == theirs.password);
    CHECK(ours.vhost == (*theirs.vhost == '\0' ? "/" : theirs.vhost));
  }
}

TEST_CASE("RabbitMQ: URLs connect as they were pasted") {
  const std::string url = amqp_url();
  for (const std::string& pasted :
       {url + "\n", "AMQP" + url.substr(4), detail::concat(" \"", url, "/%2F\"\r\n"), url + "//",
        url + "?heartbeat=30", url + "/?connection_timeout=30000&channel_max=10&frameMax=8192",
        detail::concat("amqp://shop:open-sesame@127.0.0.1:", free_port(),
                       ",127.0.0.1:", rabbit().server.port()),
        detail::concat(rabbit().tls_url(), "?verify=verify_peer&server_name_indication=127.0.0.1",
                       "&cacertfile=", rabbit().pem)}) {
    CAPTURE(pasted);
    CHECK(must(RabbitMqBroker::connect(pasted, {.timeout = 30s}))->publish(abc).ok());
  }
  const Address tuned =
      must(Address::parse(url + "?heartbeat=17&connection_timeout=20000", {.timeout = 30s}));
  CHECK(tuned.connect_timeout == 20s);
  const auto channel = must(Channel::open(tuned, [](const Channel&) { return absl::OkStatus(); }));
  CHECK(amqp_get_heartbeat(channel->state()) == 17);
}

TEST_CASE("RabbitMQ: a deleted queue is an error, and is then declared again") {
  const auto broker = connect_to(amqp_url(), "deleted");
  const auto inbox = must(broker->subscribe(10));
  const auto channel = side_door("deleted");
  amqp_queue_delete(channel->state(), Channel::id, amqp_cstring_bytes("deleted"), 0, 0);
  must(channel->replied());
  CHECK(fails_with(inbox->receive(1, 60s), "queue has gone"));
  CHECK(fails_with(broker->publish(abc), "no queue is bound"));
  must(broker->publish(abc));
  CHECK(take(*must(broker->subscribe(10)), 3).back() == "c");
}

TEST_CASE("RabbitMQ: a consumer whose connection is cut carries on") {
  Shop shop;
  Proxy proxy(rabbit().server.port());
  const auto sale = shop.open({.stock = 200, .broker = connect_to(amqp_url(), "cut")});
  CHECK(count_buys(*sale, 0, 200) == 200);
  proxy.cut_reply_to({"\0\x3c\0\x50", 4});  // basic.ack
  const auto consumer = must(OrderConsumer::start(
      shop.store,
      connect_to("amqp://shop:open-sesame@127.0.0.1:" + std::to_string(proxy.port()), "cut")));
  CHECK(settle(*sale).placed == 200);
  CHECK(proxy.cuts() == 1);
  CHECK(consumer->counts().errors > 0);
}

TEST_CASE("RabbitMQ: calls end when the broker hangs or blocks publishers") {
  const RabbitMqServer& server = rabbit().server;
  RabbitMqOptions options{.exchange = "stuck", .timeout = 1s};
  const auto patiently = [&](const std::string& url) {
    absl::StatusOr<std::shared_ptr<Broker>> broker;
    eventually([&] { return (broker = RabbitMqBroker::connect(url, options)).ok(); });
    return *broker;
  };
  const auto plain = patiently(server.url());
  options.ca_file = rabbit().pem;
  const auto secure = patiently(rabbit().tls_url());

  // More than the sockets hold, so that it is a write that hangs.
  const std::vector<Message> flood(500, {"k", std::string(60'000, 'x')});
  server.signal(SIGSTOP);
  CHECK(fails_with(plain->publish(flood), "no answer in time"));
  CHECK(fails_with(secure->publish(flood), "no answer in time"));
  CHECK(fails_with(plain->subscribe(1), "no answer in time"));
  CHECK(fails_with(secure->subscribe(1), "timed out"));
  server.signal(SIGCONT);

  server.eval("rabbit_alarm:set_alarm({{resource_limit, disk, node()}, []}).");
  eventually([&] { return fails_with(plain->publish(abc), "blocking publishers: low on disk"); });
  CHECK(patiently(rabbit().tls_url())->subscribe(1).ok());  // Only a consumer can end an alarm.
  server.eval("rabbit_alarm:clear_alarm({resource_limit, disk, node()}).");
  eventually([&] { return plain->publish(abc).ok() && secure->publish(abc).ok(); });
}

TEST_CASE("RabbitMQ: a max_message_size that would refuse a large order is refused") {
  const RabbitMqServer& server = rabbit().server;
  // Releases read the limit from one place or the other.
  const auto connect_with_limit = [&](int bytes) {
    server.eval(detail::concat("application:set_env(rabbit, max_message_size, ", bytes,
                               "), persistent_term:put(max_message_size, ", bytes, ")."));
    return RabbitMqBroker::connect(server.url(), {.exchange = "limited_size", .timeout = 30s});
  };
  const absl::Status refused = connect_with_limit(4096).status();
  CAPTURE(refused);
  CHECK((absl::IsFailedPrecondition(refused) && fails_with(refused, "max_message_size")));

  // The trial message reaches no queue.
  const auto broker = must(connect_with_limit(16 << 20));
  must(broker->publish(abc));
  CHECK(take(*must(broker->subscribe(10)), 3).front() == "a");
}

TEST_CASE("RabbitMQ: TLS is verified or refused") {
  const Rabbit& at = rabbit();
  const auto with = [](const std::string& url, const std::string& ca_file) {
    return RabbitMqBroker::connect(url, {.timeout = 30s, .ca_file = ca_file});
  };
  CHECK(must(with(at.tls_url(), at.pem))->publish(abc).ok());
  CHECK(fails_with(with(at.tls_url(), certify(at.dir, "stranger")), "SSL"));
  CHECK(fails_with(with(at.tls_url("127.0.0.2"), at.pem), "hostname verification failed"));
  CHECK(fails_with(with("amqps" + amqp_url().substr(4), at.pem), "SSL"));
  CHECK(fails_with(with(at.tls_url(), ""), "'ca_file' is needed"));
  CHECK(fails_with(with(at.tls_url(), at.dir / "absent"), "no PEM file"));
  CHECK(fails_with(with(amqp_url(), at.pem), "need an amqps://"));
}

TEST_CASE("RabbitMQ: a wrong URL or password is named, and the password is not") {
  const RabbitMqServer& server = rabbit().server;
  const std::vector<std::pair<std::string, std::string>> cases{
      {server.url("sesame-street"), "ACCESS_REFUSED"},
      {server.url() + "/nowhere", "vhost nowhere not found"},
      {server.url("open/sesame"), "ACCESS_REFUSED"},
      {server.url() + "?pasword=sesame", "unknown option 'pasword'"},
      {server.url() + "?heartbeat=sesame", "'heartbeat'"},
      {server.url() + "?connection_timeout=5", "milliseconds"},
      {server.url() + "?verify=verify_none", "always checked"},
      {server.url() + "?auth_mechanism=external", "'auth_mechanism'"},
      {server.url() + "?server_name_indication=other", "the URL's host"},
      {"amqp://shop:open-sesame", "port"},
      {"http" + server.url().substr(4), "amqp[s]://"}};
  for (const auto& [url, why] : cases) {
    const absl::Status status = RabbitMqBroker::connect(url, {.timeout = 30s}).status();
    CAPTURE(status);
    CHECK(fails_with(status, why));
    CHECK(!fails_with(status, "sesame"));
  }
  CHECK(RabbitMqBroker::connect(server.url("open%2Dsesame") + "/", {.timeout = 30s}).ok());
  CHECK(fails_with(RabbitMqBroker::connect(server.url(), {.exchange = ""}), "'exchange'"));
  CHECK(fails_with(RabbitMqBroker::connect(server.url(), {.timeout = 0s}), "'timeout'"));
}

}  // namespace
}  // namespace seckill::test
