#pragma once

#include <atomic>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "seckill/detail/base/percent.hpp"
#include "seckill/detail/base/stable_hash.hpp"
#include "seckill/detail/redis/address.hpp"
#include "seckill/detail/redis/connection.hpp"
#include "seckill/detail/redis/records.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill::detail::redis {

// How every script of one sale is addressed. Threads: any thread may call any method.
class SaleKeys {
 public:
  explicit SaleKeys(const Reservations::Binding& binding)
      : tag_(percent_encoded(binding.sale.id)), slot_(slot_of(tag_)), uid_(binding.sale.uid) {
    const Terms& terms = binding.sale.terms;
    for (const char* name : {"state", "buyers", "stream", "winners"}) {
      words_.push_back(concat("seckill:{", tag_, "}:", name));
    }
    words_.insert(words_.end(), {concat(uid_), "", concat(terms.max_per_buyer),
                                 terms.deduct == Deduct::on_order ? "1" : "0",
                                 concat(binding.max_backlog), concat(binding.max_unpaid)});
    std::random_device entropy;
    random_.store(std::uniform_int_distribution<std::uint64_t>()(entropy));
  }

  [[nodiscard]] std::size_t slot() const noexcept { return slot_; }

  // The keys, and the arguments that the prelude takes.
  [[nodiscard]] std::vector<std::string> words() {
    std::vector<std::string> words = words_;
    put(words[nonce_at], random());
    return words;
  }

  // The same in every instance. Clients never see the uid, so they cannot aim at a winner's hash.
  [[nodiscard]] std::uint64_t hash(std::string_view buyer) const noexcept {
    return stable_hash(buyer, static_cast<std::uint64_t>(uid_));
  }

  std::uint64_t random() noexcept { return stable_hash({}, random_.fetch_add(1)); }

 private:
  static constexpr std::size_t nonce_at = 6;

  std::string tag_;
  std::size_t slot_;
  std::int64_t uid_;
  std::vector<std::string> words_{"4"};
  std::atomic<std::uint64_t> random_;
};

// What every script's answer starts with.
struct Summary {
  Snapshot snapshot{};
  bool unpaid = false;  // Some orders are.
  bool paused = false;

  static Summary read(const redisReply& answer, std::int64_t uid) {
    const auto items = items_of(*answer.element[0]);
    const auto number = [&](std::size_t at) { return std::int64_t{items[at]->integer}; };
    const auto count = [&](std::size_t at) { return static_cast<std::uint64_t>(number(at)); };
    Summary summary{.snapshot = {.uid = uid,
                                 .epoch = count(0),
                                 .cursor = count(1),
                                 .digest = count(2),
                                 .ready = number(3) != 0,
                                 .available = number(4),
                                 .queued = number(5),
                                 .backlog = count(6),
                                 .accepted = count(7),
                                 .settled = count(8)},
                    .unpaid = number(9) > 0,
                    .paused = number(10) != 0};
    if (std::string_view time = text_of(*items[11]); !time.empty()) {
      summary.snapshot.oldest = take<WallTime>(time);
    }
    return summary;
  }
};

}  // namespace seckill::detail::redis
