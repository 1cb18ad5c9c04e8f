// A web shop that sells a shoe in several sizes through a Sale. docs/shop.md describes it.

#include <openssl/rand.h>

#include <algorithm>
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
#include <absl/strings/ascii.h>
#include <absl/time/clock.h>
#include <absl/time/time.h>

#include "api.hpp"
#include "engine.hpp"
#include "monitor.hpp"
#include "pages.hpp"

ABSL_FLAG(std::uint16_t, port, 8080, "The port on 127.0.0.1; 0 picks a free one");
ABSL_FLAG(std::string, db, "",
          "A postgres:// or mysql:// URL, or a SQLite file; by default, a temporary one");
ABSL_FLAG(std::string, redis, "", "A redis:// URL, through which instances share the sale");
ABSL_FLAG(std::string, sale, "sneakers", "The sale's id");
ABSL_FLAG(std::vector<std::string>, sizes, std::vector<std::string>({"40", "41", "42", "43"}),
          "The sizes, separated by commas");
ABSL_FLAG(std::int64_t, stock, 2, "Pairs of each size");
ABSL_FLAG(std::int64_t, max_waiting, 100, "The longest waiting list; 0 turns it off");
ABSL_FLAG(std::int64_t, admit, 10, "How many visitors the waiting room lets in each second");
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

absl::StatusOr<Gate> make_gate(const WaitingRoomOptions& options, WallTime opens_at,
                               Traffic& traffic) {
  const Duration think_time = absl::ToChronoNanoseconds(absl::GetFlag(FLAGS_think_time));
  if (think_time < 0s || think_time > 1min) {
    return absl::InvalidArgumentError("--think_time must be from 0 to 1m");
  }
  const auto attempts =
      std::make_shared<Gate::Attempts>(TokenBucketOptions{.tokens = 5, .per = 1min, .burst = 5},
                                       KeyedOptions{.max_keys = 1'000'000});
  auto room = WaitingRoom::create(options);
  SECKILL_TRY(room);
  auto challenge =
      Challenge::create({.keys = options.keys, .min_time = think_time, .attempts = attempts});
  SECKILL_TRY(challenge);
  auto tokens = PurchaseToken::create({.keys = options.keys});
  SECKILL_TRY(tokens);
  return Gate{traffic,           opens_at,         think_time,
              attempts,          *std::move(room), *std::move(challenge),
              *std::move(tokens)};
}

absl::StatusOr<SaleOptions> sale_options(const std::filesystem::path& folder) {
  const absl::Time opens_at = absl::GetFlag(FLAGS_opens_at);
  if (opens_at < absl::UnixEpoch() || opens_at > absl::Now() + absl::Hours(24 * 3650)) {
    return absl::InvalidArgumentError("--opens_at must be from 1970 to ten years from now");
  }
  std::vector<Item> sizes;
  for (const std::string& size : absl::GetFlag(FLAGS_sizes)) {
    if (!std::ranges::all_of(size,
                             [](unsigned char c) { return absl::ascii_isalnum(c) || c == '.'; })) {
      return absl::InvalidArgumentError("--sizes go in URLs, so use only letters, digits and '.'");
    }
    sizes.push_back({size, absl::GetFlag(FLAGS_stock)});
  }
  if (sizes.empty() || sizes.front().stock < 1) {
    return absl::InvalidArgumentError("there must be some --sizes, and a --stock of at least 1");
  }
  const auto blocklist = std::make_shared<Blocklist>();
  blocklist->replace(absl::GetFlag(FLAGS_block));
  return SaleOptions{
      .id = absl::GetFlag(FLAGS_sale),
      .journal = folder / (absl::GetFlag(FLAGS_sale) + ".journal"),
      .opens_at = absl::ToChronoTime(opens_at),
      .buyer_limiter = std::make_shared<Keyed<std::string, TokenBucket>>(
          TokenBucketOptions{.tokens = 1, .per = 5s, .burst = 2},
          KeyedOptions{.max_keys = 1'000'000}),
      .blocklist = blocklist,
      .pay_within = absl::ToChronoNanoseconds(absl::GetFlag(FLAGS_pay_within)),
      .on_error = [](const absl::Status& error) { std::cerr << error.message() << '\n'; },
      .items = sizes,
      .max_waiting = absl::GetFlag(FLAGS_max_waiting)};
}

Task<Response> route(const Request& request, Api& api, Monitor& monitor, const Pages& pages,
                     Traffic& traffic) {
  if (request.path == "/healthz") co_return Response{.status = 204};
  if (request.path.starts_with("/api/")) co_return co_await api.handle(request);
  if (request.path == "/operator/audit") co_return co_await monitor.audit();
  if (request.path == "/operator/refunds") co_return co_await monitor.refunds();
  if (request.path == "/operator/funnel") co_return monitor.funnel();
  if (request.path == "/metrics") co_return monitor.metrics();
  std::optional<Response> page = pages.find(request);
  if (!page) co_return result(404, "not_found");
  ++traffic.pages;
  co_return *std::move(page);
}

absl::Status run() {
  // What is likely to fail comes first, because opening a sale takes it from its present owner.
  const auto server = Server::listen(absl::GetFlag(FLAGS_port));
  SECKILL_TRY(server);
  const auto pages = Pages::load(absl::GetFlag(FLAGS_www));
  SECKILL_TRY(pages);
  const auto secret = find_secret();
  SECKILL_TRY(secret);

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
  auto options = sale_options(scratch);
  SECKILL_TRY(options);
  WaitingRoomOptions room{
      .sale = options->id, .keys = {*secret}, .admit = absl::GetFlag(FLAGS_admit), .ask_every = 2s};
  if (const std::string redis = absl::GetFlag(FLAGS_redis); !redis.empty()) {
    if (db.empty()) return absl::InvalidArgumentError("--redis needs a --db that instances share");
    SECKILL_TRY(share(redis, *options, room));
  }
  Traffic traffic;
  const auto gate = make_gate(room, *options->opens_at, traffic);
  SECKILL_TRY(gate);
  const auto sale = open_sale(db.empty() ? (scratch / "shop.db").string() : db, *options);
  SECKILL_TRY(sale);
  SaleCollector collector;
  const auto registration = collector.add(options->id, **sale);
  SECKILL_TRY(registration);

  Api api(**sale, *options, *gate);
  Monitor monitor(**sale, collector, traffic);
  absl::PrintF("Shop:     http://127.0.0.1:%1$d/\nOperator: http://127.0.0.1:%1$d/operator\n",
               (*server)->port());
  std::fflush(stdout);
  (*server)->run(
      [&](const Request& request) { return route(request, api, monitor, *pages, traffic); });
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
