// A web shop that sells one item through a Sale. docs/shop.md describes it.

#include <openssl/rand.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/flags/usage.h>
#include <absl/time/clock.h>
#include <absl/time/time.h>

#include "api.hpp"
#include "monitor.hpp"
#include "open_store.hpp"
#include "pages.hpp"
#include "reserve_in_redis.hpp"

ABSL_FLAG(std::uint16_t, port, 8080, "The port on 127.0.0.1; 0 picks a free one");
ABSL_FLAG(std::string, db, "",
          "A postgres:// or mysql:// URL, or a SQLite file; by default, a temporary one");
ABSL_FLAG(std::string, redis, "", "A redis:// URL, through which instances share the sale");
ABSL_FLAG(std::string, sale, "sneakers", "The sale's id");
ABSL_FLAG(std::int64_t, stock, 5, "Units on sale");
ABSL_FLAG(absl::Time, opens_at, absl::Now() + absl::Seconds(10),
          "When the sale opens, as in 2030-06-18T10:00:00+08:00; by default, in ten seconds");
ABSL_FLAG(absl::Duration, pay_within, absl::Minutes(1), "How long an unpaid order holds its unit");
ABSL_FLAG(absl::Duration, think_time, absl::Seconds(1), "The least time to answer the challenge");
ABSL_FLAG(std::vector<std::string>, block, {}, "Buyers to refuse, separated by commas");
ABSL_FLAG(std::string, www, SECKILL_SHOP_WWW, "The folder of the pages");

namespace shop {
namespace {

using namespace seckill;
using namespace std::chrono_literals;

// Not a flag, since any user of the machine can read those.
absl::StatusOr<std::string> find_secret() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
  if (const char* given = std::getenv("SHOP_SECRET")) {
    if (std::string_view(given).size() >= 32) return given;
    return absl::InvalidArgumentError("SHOP_SECRET must have at least 32 random bytes");
  }
  std::array<unsigned char, 32> random{};
  if (RAND_bytes(random.data(), random.size()) != 1) return absl::InternalError("no random bytes");
  std::cerr << "Signing with a random secret. Instances of one sale must share SHOP_SECRET.\n";
  return std::string(random.begin(), random.end());
}

absl::StatusOr<Gate> make_gate() {
  const auto secret = find_secret();
  SECKILL_TRY(secret);
  const Duration think_time = absl::ToChronoNanoseconds(absl::GetFlag(FLAGS_think_time));
  if (think_time < 0s || think_time > 1min) {
    return absl::InvalidArgumentError("--think_time must be from 0 to 1m");
  }
  const auto attempts =
      std::make_shared<Gate::Attempts>(TokenBucketOptions{.tokens = 5, .per = 1min, .burst = 5},
                                       KeyedOptions{.max_keys = 1'000'000});
  auto challenge =
      Challenge::create({.keys = {*secret}, .min_time = think_time, .attempts = attempts});
  SECKILL_TRY(challenge);
  auto tokens = PurchaseToken::create({.keys = {*secret}});
  SECKILL_TRY(tokens);
  return Gate{think_time, attempts, *std::move(challenge), *std::move(tokens)};
}

absl::StatusOr<SaleOptions> sale_options(const std::filesystem::path& folder) {
  const absl::Time opens_at = absl::GetFlag(FLAGS_opens_at);
  if (opens_at < absl::UnixEpoch() || opens_at > absl::Now() + absl::Hours(24 * 3650)) {
    return absl::InvalidArgumentError("--opens_at must be from 1970 to ten years from now");
  }
  const auto blocklist = std::make_shared<Blocklist>();
  blocklist->replace(absl::GetFlag(FLAGS_block));
  SaleOptions options{
      .id = absl::GetFlag(FLAGS_sale),
      .stock = absl::GetFlag(FLAGS_stock),
      .journal = folder / (absl::GetFlag(FLAGS_sale) + ".journal"),
      .opens_at = absl::ToChronoTime(opens_at),
      .buyer_limiter = std::make_shared<Keyed<std::string, TokenBucket>>(
          TokenBucketOptions{.tokens = 1, .per = 5s, .burst = 2},
          KeyedOptions{.max_keys = 1'000'000}),
      .blocklist = blocklist,
      .pay_within = absl::ToChronoNanoseconds(absl::GetFlag(FLAGS_pay_within)),
      .on_error = [](const absl::Status& error) { std::cerr << error.message() << '\n'; }};
  if (const std::string redis = absl::GetFlag(FLAGS_redis); !redis.empty()) {
    if (absl::GetFlag(FLAGS_db).empty()) {
      return absl::InvalidArgumentError("--redis needs a --db that the instances share");
    }
    SECKILL_TRY(example::reserve_in_redis(redis, options));
  }
  return options;
}

void serve(Server& server, const Pages& pages, Gate gate, Sale& sale, const SaleOptions& options) {
  Traffic traffic;
  Api api(sale, options, std::move(gate), traffic);
  Monitor monitor(sale, traffic);
  absl::PrintF("Shop:     http://127.0.0.1:%1$d/\nOperator: http://127.0.0.1:%1$d/operator\n",
               server.port());
  std::fflush(stdout);
  server.run([&](const Request& request, Respond respond) {
    if (request.path == "/healthz") {
      std::move(respond)({.status = 204});
    } else if (request.path.starts_with("/api/")) {
      api.handle(request, std::move(respond));
    } else if (request.path == "/operator/audit") {
      monitor.audit(std::move(respond));
    } else if (request.path == "/operator/funnel") {
      std::move(respond)(monitor.funnel());
    } else if (request.path == "/metrics") {
      std::move(respond)(monitor.metrics());
    } else if (std::optional<Response> page = pages.find(request)) {
      ++traffic.pages;
      std::move(respond)(*std::move(page));
    } else {
      std::move(respond)(result(404, "not_found"));
    }
  });
}

absl::Status run() {
  // What is likely to fail comes first, because opening a sale takes it from its present owner.
  const auto server = Server::listen(absl::GetFlag(FLAGS_port));
  SECKILL_TRY(server);
  const auto pages = Pages::load(absl::GetFlag(FLAGS_www));
  SECKILL_TRY(pages);
  auto gate = make_gate();
  SECKILL_TRY(gate);

  const std::string db = absl::GetFlag(FLAGS_db);
  std::filesystem::path scratch;  // Stays empty with --db, which puts the journal right here.
  if (db.empty()) {
    std::random_device entropy;
    scratch = std::filesystem::temp_directory_path() /
              absl::StrFormat("shop-%08x%08x", entropy(), entropy());
    std::filesystem::create_directory(scratch);
  }
  const absl::Cleanup remove = [&] {
    if (db.empty()) std::filesystem::remove_all(scratch);
  };
  const auto options = sale_options(scratch);
  SECKILL_TRY(options);
  const auto store = example::open_store(db.empty() ? (scratch / "shop.db").string() : db);
  SECKILL_TRY(store);
  const auto sale = Sale::open(*store, *options);
  SECKILL_TRY(sale);

  serve(**server, *pages, *std::move(gate), **sale, *options);
  return (*sale)->shutdown(10s);
}

}  // namespace
}  // namespace shop

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("serves a flash sale on 127.0.0.1");
  const absl::Status status =
      absl::ParseCommandLine(argc, argv).size() == 1
          ? shop::run()
          : absl::InvalidArgumentError("unexpected argument; --help lists the flags");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
