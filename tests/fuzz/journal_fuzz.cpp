// Damages a journal of known orders as the input says, and opens a sale on it. Recovery may refuse
// the file or lose damaged orders. It must not crash, invent an order, or lose an undamaged one.

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

#include "seckill/sale/sale.hpp"
#include "seckill/store/memory_store.hpp"
#include "support/status.hpp"
#include "support/temp_dir.hpp"

namespace seckill::test {
namespace {

constexpr std::size_t heads = 4096;
constexpr std::size_t head_bytes = 128;
constexpr std::size_t spills = heads + 256 * head_bytes;
constexpr std::size_t spill_bytes = 2560;

class Target {
 public:
  Target() {
    {
      const auto journal = must(Journal::open(path_, sale_.id));
      must(journal->bind(sale_, 256));
      must(journal->grow(256));
      for (Journal::Slot slot = 0; const Purchase& order : orders_) {
        journal->write(slot, {.purchase = order, .ticket = slot + 1U});
        ++slot;
      }
    }
    whole_ = read_file(path_).substr(0, spills + orders_.size() * spill_bytes);
  }

  void run(FuzzedDataProvider input) const {
    const std::string damaged = damage(input);
    write_file(path_, damaged);
    const auto store = std::make_shared<MemoryStore>();
    must(store->create(sale_));
    const auto sale = Sale::open(store, {.id = sale_.id,
                                         .stock = sale_.stock,
                                         .journal = path_,
                                         .max_per_buyer = sale_.terms.max_per_buyer,
                                         .workers = std::make_shared<Workers>(0)});
    if (!sale.ok()) {
      expect(read_file(path_) == damaged, "a refused file is left untouched");
      expect(!same(damaged, 0, heads), "a whole header is accepted");
      return;
    }
    must((*sale)->drain(std::chrono::minutes(1)));
    expect(must((*sale)->audit()).diagnosis == Diagnosis::settled, "the audit balances");

    std::size_t known = 0;
    for (std::size_t slot = 0; const Purchase& wanted : orders_) {
      const std::vector<Order> found = must(store->read(sale_.id, {&wanted.buyer, 1})).orders;
      const bool stored = found.size() == 1 && found[0].key == wanted.key &&
                          found[0].quantity == wanted.quantity &&
                          found[0].payload == wanted.payload;
      known += stored ? 1 : 0;
      expect(stored || !same(damaged, heads + slot * head_bytes, head_bytes) ||
                 !same(damaged, spills + slot * spill_bytes, spill_bytes),
             "an undamaged order is recovered");
      ++slot;
    }
    expect(must(store->read(sale_.id, {})).sale.sequence == known, "no order is invented");
  }

 private:
  static void expect(bool holds, const char* claim) {
    if (!holds) throw std::logic_error(claim);
  }

  bool same(std::string_view damaged, std::size_t start, std::size_t size) const {
    return damaged.size() >= start + size &&
           damaged.substr(start, size) == whole_.substr(start, size);
  }

  // Overwrites, copies and cuts, where the header and the orders are.
  std::string damage(FuzzedDataProvider& input) const {
    const auto somewhere = [&] {
      const std::size_t part = input.PickValueInArray({heads, heads, spills, std::size_t{0}});
      return part + input.ConsumeIntegralInRange<std::size_t>(0, part == spills ? 6000 : 700);
    };
    std::string bytes = whole_;
    const std::size_t size =
        input.ConsumeIntegral<std::uint8_t>() == 1 ? somewhere() : bytes.size();
    while (input.remaining_bytes() > 0) {
      const std::size_t at = somewhere();
      const std::string patch = input.ConsumeBool() ? bytes.substr(somewhere(), head_bytes)
                                                    : input.ConsumeRandomLengthString(head_bytes);
      bytes.replace(at, patch.size(), patch);
    }
    bytes.resize(size);
    return bytes;
  }

  const TempDir dir_;
  const std::filesystem::path path_ = dir_ / "journal";
  const SaleRecord sale_{
      .id = "s", .uid = 7, .terms = {.stock = 9, .max_per_buyer = 3}, .stock = 9, .available = 9};
  const std::string long_text_ = std::string(max_payload_bytes, 'p');
  const std::array<Purchase, 4> orders_{
      {{"ann", "k", 2, "red"}, {"bob", "", 1, long_text_}, {"cyd"}, {"dee", "key", 3}}};
  std::string whole_;
};

}  // namespace
}  // namespace seckill::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const seckill::test::Target target;
  target.run({data, size});
  return 0;
}
