#include "seckill/detail/base/url.hpp"

#include "support/catch.hpp"
#include "support/status.hpp"

namespace seckill::test {
namespace {

using detail::Url;

TEST_CASE("a URL is split into its parts") {
  const Url url = must(Url::parse(" Redis://ann:a%40b@one,[::1]:7001/3?ca=%2Fetc&x\r\n", 6379));
  CHECK(url.scheme == "redis");
  CHECK(url.user == "ann");
  CHECK(url.password == "a@b");
  CHECK(url.endpoints == std::vector<detail::Endpoint>{{"one", 6379}, {"::1", 7001}});
  CHECK(url.path == "3");
  CHECK(url.query == std::map<std::string, std::string>{{"ca", "/etc"}, {"x", ""}});
}

TEST_CASE("a password may be typed without encoding") {
  const Url url = must(Url::parse("mysql://:p@ss/w?r#d:100%@db/shop", 3306));
  CHECK(url.user.empty());
  CHECK(url.password == "p@ss/w?r#d:100%");
  CHECK(url.path == "shop");
}

TEST_CASE("a malformed URL is refused without being quoted") {
  for (const char* text : {"", "ann:secret@db", "mysql://ann:secret", "mysql://ann:secret@",
                           "mysql://ann:secret@db:0", "mysql://ann:secret@db:65536"}) {
    CAPTURE(text);
    const auto url = Url::parse(text, 3306);
    CHECK(fails_with(url, "the URL "));
    CHECK(!fails_with(url, "secret"));
  }
}

}  // namespace
}  // namespace seckill::test
