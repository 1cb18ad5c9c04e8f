#include <array>
#include <string>

#include "sql/databases.hpp"
#include "support/threads.hpp"

namespace seckill::test {
namespace {

TEST_CASE("a wrong URL, password or database is refused with the cause and no password") {
  SECKILL_ON_EVERY_SERVER();
  const auto refused = [&](const std::string& url, const std::string& cause) {
    const absl::Status status = database.open(url, {}).status();
    CAPTURE(url, status.ToString());
    CHECK(fails_with(status, cause));
    CHECK(!fails_with(status, "sesame"));
  };
  const bool pg = database.is_postgres();
  const std::string closed = std::to_string(free_port());
  refused(database.url({.password = "shut-sesame"}), pg ? "authentication failed" : "denied");
  refused(database.url({.database = "elsewhere"}), "elsewhere");
  refused(database.name + "://shop:sesame@127.0.0.1:" + closed + "/shop", closed);
  refused(database.name + "://127.0.0.1:sesame/shop", "port");
  refused(database.url({.password = "a@b/sesame"}), pg ? "%40" : "denied");
  refused(database.url({.password = "%zzsesame"}), pg ? "percent-encoded" : "denied");
  refused(database.url() + "?sesame=1", pg ? "query parameter" : "ssl-mode");
  refused("http" + database.url().substr(database.name.size()), "must start with");
  refused("shop:sesame", "start with");
  if (pg) {
    refused(database.url() + "?sslmode=require", "SSL");
  } else {
    refused(database.url({.database = ""}), "must name a database");
    refused(database.url() + "?ssl-mode=VERIFY_IDENTITY", "SSL");
    refused(database.url() + "?ssl-mode=PREFERRED", "VERIFY_IDENTITY");
    refused(database.url() + "?ssl-mode=DISABLED&ssl-ca=ca.pem", "VERIFY_IDENTITY");
  }
}

TEST_CASE("MySQL's TLS checks the server's certificate") {
  const TempDir dir;
  const auto certify = [&](const std::string& name) {
    Process::run({"openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj",
                  "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
                  dir / (name + ".key"), "-out", dir / name},
                 dir / "log");
    return (dir / name).string();
  };
  const std::string ours = certify("ours");
  const MysqlServer server(Disk::fast, {"--ssl-cert=" + ours, "--ssl-key=" + ours + ".key"});
  const auto db = must(MysqlConnection::open(server.url() + "?ssl-ca=" + ours, 60s));
  std::string cipher;
  must(db->select("SHOW STATUS LIKE 'Ssl_cipher'", {},
                  [&](const SqlRow& row) { cipher = row.bytes(1); }));
  CHECK(!cipher.empty());
  CHECK(fails_with(MysqlStore::open(server.url() + "?ssl-ca=" + certify("theirs")), "SSL"));
}

TEST_CASE("several instances may create the schema at once, and a newer one is refused") {
  SECKILL_ON_EVERY_SERVER();
  const auto login = database.create("contested");
  std::array<absl::Status, 6> opened;
  race(6, [&](int index) {
    opened.at(static_cast<std::size_t>(index)) = database.open(database.url(login), {}).status();
  });
  for (const absl::Status& status : opened) CHECK(status.ToString() == "OK");
  must(database.connect(login)->execute("INSERT INTO seckill_schema VALUES (3)"));
  CHECK(fails_with(database.open(database.url(login), {}), "schema version 3"));
  CHECK(text_of(*database.connect(login), "SELECT SUM(version) FROM seckill_schema") == "5");
}

}  // namespace
}  // namespace seckill::test
