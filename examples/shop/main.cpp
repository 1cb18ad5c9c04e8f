// A web shop that sells a shoe in several sizes through a Sale. See docs/reference/shop.md.
//
// The shop reads the library's results with value(), which throws if there is an error. During
// start-up that ends the program with a message. During a request, the client gets a 503.

#include <openssl/rand.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/flags/usage.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include <seckill/redis.hpp>

#include "api.hpp"
#include "monitor.hpp"
#include "open_store.hpp"
#include "pages.hpp"

ABSL_FLAG(std::uint16_t, port, 8080, "The port on 127.0.0.1; 0 picks a free one");
ABSL_FLAG(std::string, db, "",
          "A postgres:// or mysql:// URL, or a SQLite file; by default, a temporary one");
ABSL_FLAG(std::string, journal, "",
          "The file for queued orders; by default, one that is named after --db and --sale");
ABSL_FLAG(std::string, redis, "", "A redis:// URL, through which instances share the sale");
ABSL_FLAG(std::string, sale, "sneakers", "The sale's id");
ABSL_FLAG(std::vector<std::string>, sizes, std::vector<std::string>({"40", "41", "42", "43"}),
          "The sizes, separated by commas");
ABSL_FLAG(std::int64_t, stock, 2, "Pairs of each size");
ABSL_FLAG(std::int64_t, max_waiting, 100, "The longest waiting list; 0 turns it off");
ABSL_FLAG(std::int64_t, admit, 10, "How many visitors the waiting room lets in each second");
ABSL_FLAG(absl::Time, opens_at, absl::InfinitePast(),
          "When the sale opens, as in 2030-06-18T10:00:00+08:00; by default, in ten seconds");
ABSL_FLAG(absl::Duration, pay_within, absl::Minutes(1), "How long an unpaid order holds its unit");
ABSL_FLAG(absl::Duration, refund_time, absl::Seconds(10), "How long the stand-in takes to refund");
ABSL_FLAG(absl::Duration, think_time, absl::Seconds(1), "The least time to answer the challenge");
ABSL_FLAG(std::vector<std::string>, block, {}, "Buyers to refuse, separated by commas");
ABSL_FLAG(std::string, www, SECKILL_SHOP_WWW, "The folder of the pages");

namespace shop {
namespace {

using namespace seckill;

std::string random_hex(int count) {
  std::string bytes(static_cast<std::size_t>(count), '\0');
  require(RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), count) == 1,
          "no random bytes");
  return absl::BytesToHexString(bytes);
}

// The secret is not a flag, because any user of the machine can read a process's flags.
std::string find_secret() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
  if (const char* given = std::getenv("SHOP_SECRET")) {
    require(std::string_view(given).size() >= 32, "SHOP_SECRET must have at least 32 random bytes");
    return given;
  }
  std::cerr << "Signing with a random secret. Instances of one sale must share SHOP_SECRET.\n";
  return random_hex(32);
}

// Returns --opens_at, if it was given.
std::optional<WallTime> given_opening() {
  const absl::Time opens_at = absl::GetFlag(FLAGS_opens_at);
  if (opens_at == absl::InfinitePast()) return std::nullopt;
  require(opens_at >= absl::UnixEpoch() && opens_at <= absl::Now() + absl::Hours(24 * 3650),
          "--opens_at must be from 1970 to ten years from now");
  return absl::ToChronoTime(opens_at);
}

SaleOptions sale_options() {
  std::vector<Item> sizes;
  for (const std::string& size : absl::GetFlag(FLAGS_sizes)) {
    const auto plain = [](unsigned char c) { return absl::ascii_isalnum(c) || c == '.'; };
    require(std::ranges::all_of(size, plain), "--sizes may have only letters, digits and '.'");
    sizes.push_back({size, absl::GetFlag(FLAGS_stock)});
  }
  require(!sizes.empty() && sizes.front().stock >= 1,
          "there must be some --sizes, and a --stock of at least 1");
  const auto blocklist = std::make_shared<Blocklist>();
  blocklist->replace(absl::GetFlag(FLAGS_block));
  return {.id = absl::GetFlag(FLAGS_sale),
          .opens_at = given_opening().value_or(Clock().wall() + 10s),
          .buyer_limiter = per_buyer({.tokens = 1, .per = 5s, .burst = 2}),
          .blocklist = blocklist,
          .pay_within = absl::ToChronoNanoseconds(absl::GetFlag(FLAGS_pay_within)),
          .on_error = [](const absl::Status& error) { std::cerr << error.message() << '\n'; },
          .items = sizes,
          .max_waiting = absl::GetFlag(FLAGS_max_waiting)};
}

// A journal belongs to one sale in one database, so it is kept beside a SQLite file.
std::string journal_path(const std::string& db, const std::string& sale) {
  if (std::string given = absl::GetFlag(FLAGS_journal); !given.empty()) return given;
  return (absl::StrContains(db, "://") ? sale : db + "." + sale) + ".journal";
}

// Creates the sale, or opens it as it was left. The one thing that a restart can change is the
// opening time, by giving an --opens_at other than the one that the sale was created with.
std::unique_ptr<Sale> open_sale(const std::shared_ptr<OrderStore>& store, SaleOptions options) {
  std::optional<WallTime> new_opening;
  if (const auto admin = SaleAdmin::open(store, options.id); admin.ok()) {
    options.opens_at = admin->record().value().first_options.opens_at;
    if (given_opening() != options.opens_at) new_opening = given_opening();
  }
  auto sale = Sale::open(store, std::move(options));
  const std::string why(sale.status().message());
  require(!absl::IsFailedPrecondition(sale.status()) || !absl::StrContains(why, "journal"),
          why + ". Give each database a journal of its own with --journal=FILE.");
  const absl::Status amended =
      new_opening ? sale.value()->amend({.opens_at = new_opening}) : absl::OkStatus();
  require(amended.ok(), std::string(amended.message()));
  return std::move(sale).value();
}

// Calls `work(stop_token)` twice a second, until the thread that it returns is destroyed.
std::jthread keep_doing(auto work) {
  return std::jthread([work](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any pause;
    while (!pause.wait_for(lock, stop, 500ms, [&] { return stop.stop_requested(); })) work(stop);
  });
}

Task<Response> route(const Request& request, Api& api, Monitor& monitor, const Pages& pages) {
  try {
    if (request.path == "/healthz") co_return Response{.status = 204};
    if (request.path.starts_with("/api/")) co_return co_await api.handle(request);
    if (request.path == "/operator/audit") co_return co_await monitor.audit();
    if (request.path == "/operator/refunds") co_return co_await monitor.refunds();
    if (request.path == "/operator/funnel") co_return monitor.funnel();
    if (request.path == "/metrics") co_return monitor.metrics();
    co_return pages.serve(request);
  } catch (const std::invalid_argument& mistake) {
    co_return invalid(mistake.what());
  } catch (const absl::BadStatusOrAccess&) {
    co_return unavailable();
  }
}

absl::Status run() {
  // What is likely to fail comes first, because opening a sale takes it from its present owner.
  const auto server = Server::listen(absl::GetFlag(FLAGS_port));
  const Pages pages(absl::GetFlag(FLAGS_www));
  SaleOptions options = sale_options();
  const std::string secret = find_secret();
  WaitingRoomOptions room{
      .sale = options.id, .keys = {secret}, .admit = absl::GetFlag(FLAGS_admit), .ask_every = 2s};

  std::filesystem::path scratch;
  const absl::Cleanup remove = [&] {
    if (!scratch.empty()) std::filesystem::remove_all(scratch);
  };
  std::string db = absl::GetFlag(FLAGS_db);
  if (const std::string redis = absl::GetFlag(FLAGS_redis); !redis.empty()) {
    require(!db.empty(), "--redis needs a --db that instances share");
    options.reservations = RedisReservations::connect(redis).value();
    room.shared = RedisRoom::create(RedisClient::connect(redis).value(), options.id).value();
  } else {
    if (db.empty()) {
      scratch = std::filesystem::temp_directory_path() / ("shop-" + random_hex(8));
      std::filesystem::create_directory(scratch);
      db = scratch / "shop.db";
    }
    options.journal = journal_path(db, options.id);
  }
  SECKILL_TRY(room.validate());

  const Duration think_time = absl::ToChronoNanoseconds(absl::GetFlag(FLAGS_think_time));
  require(think_time >= 0s && think_time <= 1min, "--think_time must be from 0 to 1m");
  const auto store = example::open_store(db).value();
  const auto sale = open_sale(store, options);
  Listing listing(SaleAdmin::open(store, options.id).value());
  const Gate gate(room, listing, think_time);
  const Webhook webhook(*sale, secret);
  const StandInProvider provider(webhook, secret,
                                 absl::ToChronoNanoseconds(absl::GetFlag(FLAGS_refund_time)));
  const std::jthread refreshing = keep_doing([&](const std::stop_token&) { listing.refresh(); });
  const std::jthread refunding = keep_doing([&](const std::stop_token& stop) {
    if (sale->stats().refunds_due > 0) send_refunds(*sale, provider, stop);
  });
  Api api(*sale, listing, gate, webhook, provider);
  Monitor monitor(*sale, options.id);
  absl::PrintF("Shop:     http://127.0.0.1:%1$d/\nOperator: http://127.0.0.1:%1$d/operator\n",
               server->port());
  std::fflush(stdout);
  server->run([&](const Request& request) { return route(request, api, monitor, pages); });
  return sale->shutdown(10s);
}

}  // namespace
}  // namespace shop

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("serves a flash sale on 127.0.0.1");
  absl::Status status;
  try {
    shop::require(absl::ParseCommandLine(argc, argv).size() == 1,
                  "unexpected argument; --help lists the flags");
    status = shop::run();
  } catch (const absl::BadStatusOrAccess& failure) {
    status = failure.status();
  } catch (const std::exception& failure) {
    status = absl::UnknownError(failure.what());
  }
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
