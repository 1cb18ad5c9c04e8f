#pragma once

// Reads a journal of release 0.1, in order to migrate it. The file consists of groups of 256 record
// heads, each group followed by 256 spill areas for text that does not fit in its head.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/core/detail/stable_hash.hpp"
#include "seckill/reserve/detail/journal_format.hpp"
#include "seckill/reserve/detail/mapped_file.hpp"

namespace seckill::detail::journal_v1 {

inline constexpr std::size_t header_bytes = 4096;
inline constexpr std::size_t head_bytes = 128;
inline constexpr std::size_t spill_bytes = 2560;
inline constexpr std::size_t group_slots = 256;
inline constexpr std::size_t group_bytes = group_slots * (head_bytes + spill_bytes);

struct Head {
  std::uint64_t checksum;  // Zero: the slot is free.
  std::uint64_t ticket;
  std::uint64_t sequence;  // Zero, unless it is the renewal of an expired order.
  std::int64_t quantity;
  std::int64_t created_at;
  std::uint16_t buyer_bytes;
  std::uint16_t key_bytes;
  std::uint32_t payload_bytes;
};

struct Contents {
  std::multimap<std::uint64_t, Order> orders;  // By ticket.
  std::size_t damaged = 0;
};

// Adds the slot's order to `contents`. It skips the renewal of a hold, since no buyer was told that
// one had succeeded.
inline void read_slot(std::string_view slot, std::string_view text, std::uint64_t seed,
                      Contents& contents) {
  const auto head = journal_format::load<Head>(slot);
  seed = stable_hash(slot.substr(sizeof head.checksum, sizeof head - sizeof head.checksum), seed);
  const std::size_t names = std::size_t{head.buyer_bytes} + head.key_bytes;
  if (names > text.size() || head.checksum != (stable_hash(text, seed) | 1U)) {
    ++contents.damaged;
    return;
  }
  const Purchase purchase{text.substr(0, head.buyer_bytes),
                          text.substr(head.buyer_bytes, head.key_bytes), head.quantity,
                          text.substr(names)};
  if (!defect(purchase).empty() || head.quantity > max_units) {
    ++contents.damaged;
  } else if (head.sequence == 0) {
    contents.orders.emplace(head.ticket, Order{.buyer = std::string(purchase.buyer),
                                               .key = std::string(purchase.key),
                                               .quantity = purchase.quantity,
                                               .payload = std::string(purchase.payload),
                                               .created_at = WallTime(Duration(head.created_at))});
  }
}

inline absl::StatusOr<Contents> read(const MappedFile& file, std::int64_t uid) {
  Contents contents;
  std::string heads(group_slots * head_bytes, '\0');
  std::string text;
  auto seed = static_cast<std::uint64_t>(uid);
  for (std::uint64_t group = header_bytes; group < file.found_bytes(); group += group_bytes) {
    SECKILL_TRY(file.read(group, heads));
    for (std::size_t index = 0; index < group_slots; ++index, ++seed) {
      const std::string_view slot = std::string_view(heads).substr(index * head_bytes, head_bytes);
      const auto head = journal_format::load<Head>(slot);
      if (head.checksum == 0) continue;
      const std::size_t size = std::size_t{head.buyer_bytes} + head.key_bytes + head.payload_bytes;
      text = slot.substr(sizeof head, size);
      if (size > text.size()) {
        text.resize(std::min(size, spill_bytes));
        SECKILL_TRY(file.read(group + heads.size() + index * spill_bytes, text));
      }
      read_slot(slot, text, seed, contents);
    }
  }
  return contents;
}

}  // namespace seckill::detail::journal_v1
