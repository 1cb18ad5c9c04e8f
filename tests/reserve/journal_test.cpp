#include "seckill/detail/local/journal.hpp"

#include <string>

#include "support/catch.hpp"
#include "support/status.hpp"
#include "support/temp_dir.hpp"

namespace seckill::test {
namespace {

constexpr std::size_t first_head = 4096;

struct JournalFile {
  // Three orders: in the head, spilled, and in the head.
  JournalFile() {
    const auto journal = open();
    must(journal->grow(3));
    journal->write(0, {.purchase = {"ann", "k", 2, "red"}, .ticket = 1});
    journal->write(1, {.purchase = {"bob", "", 1, long_payload}, .ticket = 2});
    journal->write(2, {.purchase = {"cyd"}, .ticket = 3});
  }

  std::unique_ptr<Journal> open() const {
    auto journal = must(Journal::open(path, "s"));
    must(journal->bind({.id = "s", .uid = 7}, 1000));
    return journal;
  }

  void overwrite(std::size_t offset, char byte) const {
    std::string bytes = read_file(path);
    bytes.at(offset) = byte;
    write_file(path, bytes);
  }

  // Whether opening it for `sale` fails with the file's name and `why`, and changes no byte.
  bool refused(const std::string& sale, const std::string& why) const {
    const std::string before = read_file(path);
    auto journal = Journal::open(path, sale);
    const absl::Status status =
        journal.ok() ? (*journal)->bind({.id = sale, .uid = 8}, 1000) : journal.status();
    return fails_with(status, path.string() + "' " + why) && read_file(path) == before;
  }

  TempDir dir;
  std::filesystem::path path = dir / "journal";
  std::string long_payload = std::string(max_payload_bytes, 'p');
};

TEST_CASE("records outlive the journal that wrote them, until they are freed") {
  const JournalFile file;
  file.open()->free(2);
  const auto journal = file.open();
  CHECK(journal->read(0)->purchase.payload == "red");
  CHECK(journal->read(0)->purchase.quantity == 2);
  CHECK(journal->read(1)->purchase.payload == file.long_payload);
  CHECK(!journal->read(2));
  CHECK(!journal->read(3));
  CHECK(std::filesystem::status(file.path).permissions() ==
        (std::filesystem::perms::owner_read | std::filesystem::perms::owner_write));
}

TEST_CASE("any damaged byte hides its own record and no other") {
  const JournalFile file;
  const std::string whole = read_file(file.path);
  for (std::size_t offset = first_head; offset < first_head + 48 + 7; ++offset) {
    CAPTURE(offset);
    file.overwrite(offset, static_cast<char>(whole[offset] ^ 0x10));
    const auto journal = file.open();
    REQUIRE(!journal->read(0));
    REQUIRE((journal->read(1) && journal->read(2)));
    write_file(file.path, whole);
  }
}

TEST_CASE("a journal that was cut short keeps what is left") {
  const JournalFile file;
  std::filesystem::resize_file(file.path, first_head + 1000);
  const auto journal = file.open();
  CHECK(journal->read(0));
  CHECK(!journal->read(1));
  CHECK(journal->read(2));
}

TEST_CASE("the wrong file is refused by name and left untouched") {
  const JournalFile file;
  CHECK(file.refused("other", "belongs to sale 's', not to 'other'"));
  CHECK(file.refused("s", "belongs to sale 's' in another store"));
  {
    const auto holder = file.open();
    CHECK(file.refused("s", "is locked"));
  }
  file.overwrite(16, 2);
  CHECK(file.refused("s", "has format version 2"));
  for (const std::string& other :
       {std::string("x"), std::string(9000, '\0'), std::string("seckill journal\n")}) {
    write_file(file.path, other);
    CHECK(file.refused("s", "is not a seckill journal"));
  }
  CHECK(fails_with(Journal::open(file.dir.path(), "s"), "Is a directory"));
  CHECK(fails_with(Journal::open(file.dir / "missing/journal", "s"), "No such file"));
}

// A change here makes every stored journal unreadable.
TEST_CASE("version 1 of the journal format is fixed") {
  const JournalFile file;
  const std::string bytes = read_file(file.path);
  CHECK(bytes.size() == 692'224);
  CHECK(detail::stable_hash(bytes) == 0x3C05247DC0686B0AU);
}

}  // namespace
}  // namespace seckill::test
