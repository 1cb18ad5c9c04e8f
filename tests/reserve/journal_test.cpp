#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <string>
#include <vector>

#include "reserve/local_shop.hpp"
#include "support/catch.hpp"

namespace seckill::test {
namespace {

namespace format = detail::journal_format;

// In place, so that a mapping sees it.
void patch(const std::filesystem::path& path, std::size_t offset, std::string_view bytes) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  file.seekp(static_cast<std::streamoff>(offset)) << bytes;
}

void flip(const std::filesystem::path& path, std::size_t offset) {
  patch(path, offset, std::string(1, static_cast<char>(read_file(path).at(offset) ^ 0x10)));
}

// A limit on the size of files, which acts as a full disk does.
class FullDisk {
 public:
  explicit FullDisk(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

struct ThreeQueued : LocalShop {
  static constexpr std::size_t bob_at = format::header_bytes + 56;
  static constexpr std::size_t bob_bytes = 48 + 3 + 1 + 12;

  ThreeQueued() {
    open();
    for (const Purchase& purchase : {Purchase{"ann"}, {"bob", "k", 2, "a red jacket"}, {"cyd"}}) {
      REQUIRE(buy(purchase).outcome == Outcome::queued);
    }
  }

  // Whether opening fails with the file's name and `why`, and changes no byte.
  bool refused(const std::string& why) {
    const std::string before = read_file(path);
    return fails_with(try_attach(), path.string() + "' " + why) && read_file(path) == before;
  }
};

TEST_CASE("queued orders, the cursor and the journal's id outlive a restart") {
  ThreeQueued shop;
  shop.sale.settings.rollbacks = 3;
  shop.load();
  shop.store(1);
  REQUIRE(shop.buy({"dee"}).outcome == Outcome::queued);
  const std::vector<Order> queued = must(shop.local->pending(9));
  CHECK(queued.back().sequence == 1);
  const Keeper keeper = shop.local->keeper();
  CHECK(keeper.kind == Keeper::Kind::journal);
  CHECK(keeper.name == shop.path);

  must(shop.try_attach());
  CHECK(shop.local->keeper() == keeper);
  CHECK(must(shop.local->pending(9)) == queued);
  CHECK(shop.local->last_snapshot().place == Place{.cursor = 1, .digest = 1001});
  CHECK(shop.local->last_snapshot().settings.rollbacks == 3);
  CHECK(shop.errors().empty());
  CHECK(std::filesystem::status(shop.path).permissions() ==
        (std::filesystem::perms::owner_read | std::filesystem::perms::owner_write));

  must(shop.local->erase());
  shop.open();
  CHECK(shop.local->keeper().id != keeper.id);
  CHECK(LocalReservations().keeper().kind == Keeper::Kind::memory);
}

TEST_CASE("a torn cursor leaves the one before it") {
  std::vector<std::uint64_t> cursors;
  for (const std::size_t turn : {0U, 1U}) {
    ThreeQueued shop;
    shop.store(1);
    shop.store(1);
    flip(shop.path, sizeof(format::Header) + turn * sizeof(format::Checkpoint) + 8);
    must(shop.try_attach());
    cursors.push_back(shop.local->last_snapshot().place.cursor);
  }
  CHECK(std::ranges::is_permutation(cursors, std::vector<std::uint64_t>{1, 2}));
}

TEST_CASE("any damaged byte loses its own order and no other, and is reported once") {
  const bool while_open = GENERATE(false, true);
  for (std::size_t byte = 0; byte < ThreeQueued::bob_bytes; ++byte) {
    CAPTURE(while_open, byte);
    ThreeQueued shop;
    flip(shop.path, ThreeQueued::bob_at + byte);
    if (!while_open) shop.open();
    REQUIRE(shop.queued_buyers() == "ann cyd ");
    REQUIRE(shop.local->available("") == 98);
    REQUIRE(must(shop.local->state({"bob", "k"})) == OrderState::none);
    REQUIRE(shop.buy({"bob", "k"}).outcome == Outcome::queued);
    shop.open();
    REQUIRE(shop.queued_buyers() == "ann cyd bob ");
    REQUIRE(shop.errors().size() == 1);
    REQUIRE(contains(shop.errors()[0], while_open ? "of buyer 'bob' is lost" : "damaged in 1 of"));
  }
}

TEST_CASE("a record that a kill left unfinished is no damage") {
  ThreeQueued shop;
  patch(shop.path, ThreeQueued::bob_at,
        format::bytes_of(format::unfinished | ThreeQueued::bob_bytes));
  shop.open();
  CHECK(shop.queued_buyers() == "ann cyd ");
  CHECK(shop.errors().empty());
}

TEST_CASE("a journal that was cut short keeps what is left") {
  ThreeQueued shop;
  shop.local.reset();
  std::filesystem::resize_file(shop.path, ThreeQueued::bob_at + 50);
  shop.open();
  CHECK(shop.queued_buyers() == "ann ");
  CHECK(shop.errors().size() == 1);
}

TEST_CASE("a journal that goes away stops the selling, and its orders still drain") {
  ThreeQueued shop;
  const int how = GENERATE(0, 1, 2);
  write_file(shop.dir / "other", "another file");
  if (how == 0) std::filesystem::remove(shop.path);
  if (how == 1) std::filesystem::rename(shop.dir / "other", shop.path);
  if (how == 2) patch(shop.path, 0, "another file");
  CHECK(shop.queued_buyers() == "ann bob cyd ");
  CHECK(shop.buy({"dee"}).reason == "the journal was deleted or replaced");
  shop.store(3);
  CHECK(shop.queued_buyers().empty());
  eventually([&] { return !shop.errors().empty(); });
  CHECK(shop.errors().size() == 1);
  must(shop.local->erase());
  CHECK(std::filesystem::exists(shop.path) == (how == 1));
}

TEST_CASE("the wrong file is refused by name and left untouched") {
  ThreeQueued shop;
  CHECK(fails_with(LocalReservations::open(shop.path, "s"), "is locked"));
  shop.sale.uid = 8;
  CHECK(shop.refused("belongs to sale 's' in another store"));
  shop.sale.id = "other";
  CHECK(shop.refused("belongs to sale 's', not to 'other'"));
  for (const auto& [version, why] :
       {std::pair("\1", "has a damaged header"), std::pair("\3", "has format version 3")}) {
    patch(shop.path, 16, version);
    CHECK(shop.refused(why));
  }
  for (const std::string& other :
       {std::string("x"), std::string(9000, '\0'), std::string("seckill journal\n")}) {
    write_file(shop.path, other);
    CHECK(shop.refused("is not a seckill journal"));
  }
  CHECK(fails_with(LocalReservations::open(shop.dir.path(), "s"), "Is a directory"));
  CHECK(fails_with(LocalReservations::open(shop.dir / "missing/journal", "s"), "No such file"));
}

TEST_CASE("the file is one block until a burst of the largest orders needs more") {
  std::vector<ItemRecord> items;
  for (std::uint64_t i = 1; i <= max_lines; ++i) {
    items.push_back(
        {.id = std::string(252, 'i') + std::to_string(100 + i), .number = i, .stock = 99});
  }
  LocalShop shop(1000, items);
  shop.max_backlog = 20;
  shop.open();
  CHECK(std::filesystem::file_size(shop.path) == format::block_bytes);
  std::vector<Line> cart;
  cart.reserve(items.size());
  for (const ItemRecord& item : items) cart.push_back({item.id});
  const std::string text(max_payload_bytes, 't');
  const auto buy = [&](std::size_t buyer) {
    return shop
        .buy({std::string(252, 'b') + std::to_string(100 + buyer), text.substr(0, 255), max_lines,
              text, cart})
        .outcome;
  };
  for (std::size_t round = 0; round < 3; ++round) {
    for (std::size_t i = 0; i < 20; ++i) REQUIRE(buy(20 * round + i) == Outcome::queued);
    CHECK(buy(99) == Outcome::busy);
    const std::vector<Order> queued = must(shop.local->pending(20));
    shop.open();
    CHECK(must(shop.local->pending(20)) == queued);
    CHECK(shop.local->available(items.back().id) == 79);
    shop.store(20);
    CHECK(std::filesystem::file_size(shop.path) == 32 * format::block_bytes);
  }
}

TEST_CASE("a full disk is busy and one error, until there is room again") {
  LocalShop shop(1000);
  shop.open();
  const std::string payload(2000, 'p');
  int queued = 0;
  const auto buy = [&] { return shop.buy({std::to_string(queued), "", 1, payload}).outcome; };
  std::vector<Outcome> heard;
  {
    const FullDisk disk(3 * format::block_bytes);
    while (buy() == Outcome::queued) ++queued;
    must(shop.local->pending(1));
    heard.push_back(buy());
    shop.store(40);
    heard.push_back(buy());
  }
  CHECK(queued == 3 * 31);
  CHECK(heard == std::vector{Outcome::busy, Outcome::queued});
  CHECK(shop.local->available("") == 1000 - queued - 1);
  REQUIRE(shop.errors().size() == 1);
  CHECK(contains(shop.errors()[0], "cannot grow"));
}

TEST_CASE("orders that the store leaves queued are flushed with no call from the committer") {
  ThreeQueued shop;
  eventually([&] { return shop.local->flushed() == 3; });
  REQUIRE(shop.buy({"dee"}).outcome == Outcome::queued);
  eventually([&] { return shop.local->flushed() == 4; });
  must(shop.try_attach());  // What a killed process left may not be on disk yet.
  eventually([&] { return shop.local->flushed() == 4; });

  shop.load();
  std::filesystem::remove(shop.path);
  REQUIRE(shop.buy({"eve"}).outcome == Outcome::queued);
  eventually([&] { return !shop.errors().empty(); });
  CHECK(shop.buy({"fay"}).outcome == Outcome::unavailable);
}

TEST_CASE("a forked child that ends its copy leaves the parent's journal alone") {
  ThreeQueued shop;
  const pid_t child = ::fork();
  if (child == 0) {
    shop.local->close("the child ends");
    shop.local.reset();
    ::_exit(0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(fails_with(LocalReservations::open(shop.path, "s"), "is locked"));
  CHECK(shop.queued_buyers() == "ann bob cyd ");
}

TEST_CASE("a journal of version 1 opens whole, whatever a killed migration left") {
  LocalShop shop;
  const std::string old = shop.version_1();
  write_file(shop.path, old);
  write_file(shop.dir / "journal.migrating", "half a file");
  {
    const Fd holder(::open(shop.path.c_str(), O_RDWR | O_CLOEXEC));  // As release 0.1 locks it.
    REQUIRE(::flock(holder.get(), LOCK_EX) == 0);
    CHECK(fails_with(shop.try_attach(), "is locked"));
  }
  const absl::Status without_room = [&] {
    const FullDisk disk(1000);
    return shop.try_attach();
  }();
  CHECK(fails_with(without_room, "cannot grow"));
  CHECK((read_file(shop.path) == old));

  const auto at = [](int seconds) { return WallTime(std::chrono::seconds(seconds)); };
  const std::vector<Order> expected{
      {"ann", "k", 2, "red", OrderState::queued, 0, at(1)},
      {"bob", "", 1, std::string(2048, 'p'), OrderState::queued, 0, at(2)},
      {"cyd", "", 1, "", OrderState::queued, 0, at(3)}};
  shop.open();
  const Keeper keeper = shop.local->keeper();
  CHECK(must(shop.local->pending(9)) == expected);
  CHECK(fails_with(LocalReservations::open(shop.path, "s"), "is locked"));
  shop.open();
  CHECK(must(shop.local->pending(9)) == expected);
  CHECK(shop.local->keeper() == keeper);
  CHECK(shop.errors().empty());
  // Release 0.1 refuses any version above 1.
  CHECK(format::load<format::Header>(read_file(shop.path)).version == 2);
  CHECK(!std::filesystem::exists(shop.dir / "journal.migrating"));
}

// A change here makes every stored journal unreadable.
TEST_CASE("version 2 of a record is fixed") {
  const std::array<Line, 2> lines{{{"adult", 2}, {"car", 1}}};
  const Purchase purchase{"ann", "k", 3, "red", lines};
  const format::Head head = format::head_of(purchase, 5, WallTime(Duration(6)));
  std::string bytes(head.size(), '\0');
  format::write(bytes.data(), 7, head, purchase);
  CHECK(bytes.size() == 81);
  CHECK(detail::stable_hash(bytes) == 0x4997A4E0AA99032CU);
}

}  // namespace
}  // namespace seckill::test
