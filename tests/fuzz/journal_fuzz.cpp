// Damages a journal of known orders, of either version, as the input says, and opens it. Recovery
// may refuse the file or lose damaged orders. It must not crash, invent an order, lose an undamaged
// one, or report the same damage twice.

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "reserve/local_shop.hpp"

namespace seckill::test {
namespace {

struct Stretch {
  std::size_t start;
  std::size_t size;
};

class Target {
 public:
  explicit Target(int version) {
    if (version == 1) {
      write_version_1();
    } else {
      write_version_2();
    }
    write_file(shop_.path, whole_);
    shop_.open();
    orders_ = must(shop_.local->pending(9));
    expect(orders_.size() == records_.size(), "a whole journal gives all of its orders");
  }

  void run(FuzzedDataProvider& input) {
    const std::string damaged = damage(input);
    shop_.local.reset();
    write_file(shop_.path, damaged);
    if (!shop_.try_attach().ok()) {
      expect(read_file(shop_.path) == damaged, "a refused file is left untouched");
      expect(!same(damaged, header), "a whole header is accepted");
      return;
    }
    shop_.load();
    const std::vector<Order> found = must(shop_.local->pending(9));
    std::size_t known = 0;
    std::int64_t units = 0;
    for (std::size_t i = 0; i < orders_.size(); ++i) {
      const bool kept = std::ranges::count(found, orders_[i]) == 1;
      known += kept ? 1 : 0;
      units += kept ? orders_[i].quantity : 0;
      const auto untouched = [&](Stretch part) { return same(damaged, part); };
      expect(kept || !std::ranges::all_of(records_[i], untouched), "an undamaged order is kept");
    }
    expect(found.size() == known, "no order is invented");
    expect(shop_.local->available("") == shop_.sale.stock - units, "only they hold stock");

    shop_.reported.clear();
    shop_.open();
    expect(must(shop_.local->pending(9)) == found && shop_.errors().empty(), "recovery is final");
  }

 private:
  static constexpr Stretch header{0, sizeof(detail::journal_format::Header)};

  static void expect(bool holds, const char* claim) {
    if (!holds) throw std::logic_error(claim);
  }

  void write_version_1() {
    using namespace detail::journal_v1;
    const auto head = [](std::size_t slot) {
      return Stretch{
          header_bytes + slot / group_slots * group_bytes + slot % group_slots * head_bytes,
          head_bytes};
    };
    records_ = {
        {head(1)}, {head(0), {header_bytes + group_slots * head_bytes, spill_bytes}}, {head(300)}};
    whole_ = shop_.version_1().substr(0, head(302).start);
  }

  void write_version_2() {
    namespace format = detail::journal_format;
    shop_.sale.terms.stock = 0;
    shop_.items = {{.id = "a", .number = 1, .stock = 50}, {.id = "b", .number = 2, .stock = 50}};
    shop_.open();
    const std::array<Line, 2> cart{{{"a", 2}, {"b"}}};
    const std::string text(max_payload_bytes, 'p');
    for (std::size_t at = format::header_bytes; const std::size_t size : {3U, 2048U, 0U, 17U}) {
      const Purchase purchase{"ann", {text.data(), size % 100}, 3, {text.data(), size}, cart};
      expect(shop_.buy(purchase).outcome == Outcome::queued, "the orders are accepted");
      records_.push_back({{at, format::head_of(purchase, 0, {}).size()}});
      at += format::padded(records_.back()[0].size);
    }
    shop_.local.reset();
    whole_ = read_file(shop_.path);
  }

  bool same(std::string_view damaged, Stretch part) const {
    return damaged.size() >= part.start + part.size &&
           damaged.substr(part.start, part.size) == whole_.substr(part.start, part.size);
  }

  // Overwrites, copies and cuts, where the header and the orders are.
  std::string damage(FuzzedDataProvider& input) const {
    const auto somewhere = [&] {
      const auto order = input.ConsumeIntegralInRange<std::size_t>(0, records_.size());
      Stretch part = header;
      if (order < records_.size()) {
        part = input.ConsumeBool() ? records_[order].front() : records_[order].back();
      }
      return part.start + input.ConsumeIntegralInRange<std::size_t>(0, part.size + 100);
    };
    std::string bytes = whole_;
    const std::size_t size =
        input.ConsumeIntegral<std::uint8_t>() == 1 ? somewhere() : bytes.size();
    while (input.remaining_bytes() > 0) {
      const std::size_t at = somewhere();
      const std::string patch = input.ConsumeBool() ? bytes.substr(somewhere(), 128)
                                                    : input.ConsumeRandomLengthString(128);
      bytes.replace(at, patch.size(), patch);
    }
    bytes.resize(size);
    return bytes;
  }

  LocalShop shop_;
  std::string whole_;
  std::vector<Order> orders_;
  std::vector<std::vector<Stretch>> records_;  // Where each order lies.
};

}  // namespace
}  // namespace seckill::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using seckill::test::Target;
  static std::array<Target, 2> targets{Target(1), Target(2)};
  FuzzedDataProvider input(data, size);
  targets[input.ConsumeBool() ? 1 : 0].run(input);
  return 0;
}
