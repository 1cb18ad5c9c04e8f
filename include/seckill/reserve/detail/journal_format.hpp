#pragma once

// The bytes of a journal of version 2. docs/contributing/formats.md describes them.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "seckill/core/detail/keyed_hash.hpp"
#include "seckill/core/detail/stable_hash.hpp"
#include "seckill/order/purchase.hpp"

namespace seckill::detail::journal_format {

inline constexpr std::uint32_t version = 2;
inline constexpr std::array<char, 16> magic{'s', 'e', 'c', 'k', 'i', 'l', 'l', ' ',
                                            'j', 'o', 'u', 'r', 'n', 'a', 'l', '\n'};
inline constexpr std::size_t block_bytes = 65'536;
inline constexpr std::size_t header_bytes = 512;  // The header takes this much of the first block.
inline constexpr std::size_t word_bytes = sizeof(std::uint64_t);

template <class T>
T load(std::span<const char> bytes, std::size_t at = 0) noexcept {
  T value;
  std::memcpy(&value, &bytes[at], sizeof value);
  return value;
}

template <class T>
char* store(char* to, const T& value) noexcept {
  std::memcpy(to, &value, sizeof value);
  return to + sizeof value;
}

inline char* put(char* to, std::string_view text) noexcept {
  return to + text.copy(to, text.size());
}

template <class T>
std::string_view bytes_of(const T& value) noexcept {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Returns the checksum for a struct whose last word is its checksum.
std::uint64_t seal(const auto& value) noexcept {
  return stable_hash(bytes_of(value).substr(0, sizeof value - word_bytes)) | 1U;
}

// The start of the file, which is written once. Version 1 has the same fields up to `sale_bytes`.
struct Header {
  std::array<char, 16> magic;
  std::uint32_t version;
  std::uint32_t sale_size;
  std::int64_t uid;
  std::array<char, 256> sale_bytes;
  std::uint64_t id;
  std::uint64_t checksum;

  std::string_view sale() const {
    return {sale_bytes.data(), std::min<std::size_t>(sale_size, sale_bytes.size())};
  }
};

// The position in the store's feed. Two checkpoints follow the header and are written in turn, so
// that one is intact even if a write is torn.
struct Checkpoint {
  std::uint64_t serial = 0;
  std::uint64_t cursor = 0;
  std::uint64_t digest = 0;
  std::uint64_t rollbacks = 0;
  std::uint64_t checksum = 0;
};

// The start of a record. The buyer, the key, the payload and the lines follow it.
struct Head {
  std::uint64_t checksum = 0;  // Always odd, and so never zero.
  std::uint64_t ticket = 0;    // Its place in the order of acceptance.
  std::uint64_t sequence = 0;
  std::int64_t created_at = 0;
  std::int64_t quantity = 0;
  std::uint8_t buyer_bytes = 0;
  std::uint8_t key_bytes = 0;
  std::uint16_t payload_bytes = 0;
  std::uint32_t lines_bytes = 0;

  std::size_t size() const noexcept {
    return sizeof(Head) + buyer_bytes + key_bytes + payload_bytes + lines_bytes;
  }
};

inline constexpr std::size_t line_head_bytes = sizeof(std::int64_t) + sizeof(std::uint8_t);
inline constexpr std::size_t max_record_bytes = sizeof(Head) + 2 * max_id_bytes +
                                                max_payload_bytes +
                                                max_lines * (line_head_bytes + max_id_bytes);

static_assert(sizeof(Header) == 304 && sizeof(Checkpoint) == 40 && sizeof(Head) == 48,
              "the format has no padding");
static_assert(header_bytes + max_record_bytes <= block_bytes);

// Records start at whole words.
constexpr std::size_t padded(std::size_t size) noexcept {
  return (size + word_bytes - 1) / word_bytes * word_bytes;
}

inline Head head_of(const Purchase& purchase, std::uint64_t sequence, WallTime at) noexcept {
  std::size_t lines_bytes = 0;
  for (const Line& line : purchase.lines) lines_bytes += line_head_bytes + line.item.size();
  return {.sequence = sequence,
          .created_at = at.time_since_epoch().count(),
          .quantity = purchase.quantity,
          .buyer_bytes = static_cast<std::uint8_t>(purchase.buyer.size()),
          .key_bytes = static_cast<std::uint8_t>(purchase.key.size()),
          .payload_bytes = static_cast<std::uint16_t>(purchase.payload.size()),
          .lines_bytes = static_cast<std::uint32_t>(lines_bytes)};
}

// `seed` is the journal's id plus the record's offset, so a record is valid only where it was
// written, and no payload can pass for one.
inline std::uint64_t checksum(std::string_view record, std::uint64_t seed) noexcept {
  return keyed_hash(record.substr(word_bytes), seed) | 1U;
}

// While a record is being written or wiped, its first word is this mark, with its size in the low
// bits. That lets recovery distinguish the work of a killed process from damage.
inline constexpr std::uint64_t unfinished = 0xD0D0'D0D0'D0D0'0000;

// Returns the size of the unfinished record that starts with this word, or zero if it is no mark.
constexpr std::size_t unfinished_bytes(std::uint64_t word) noexcept {
  return word >> 16U == unfinished >> 16U ? padded(word & 0xFFFFU) : 0;
}

// Marks the record as unfinished, calls `fill` to write its body, and then stores the first word
// that `fill` returns. A kill may come between any two stores, as a signal can, hence the fences.
void change(char* record, std::size_t size, const auto& fill) noexcept {
  store(record, unfinished | padded(size));
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const std::uint64_t first_word = fill(record + word_bytes);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  store(record, first_word);
}

inline void write(char* record, std::uint64_t seed, const Head& head,
                  const Purchase& purchase) noexcept {
  change(record, head.size(), [&](char* out) {
    out = put(put(out, bytes_of(head).substr(word_bytes)), purchase.buyer);
    out = put(put(out, purchase.key), purchase.payload);
    for (const Line& line : purchase.lines) {
      out = store(store(out, line.quantity), static_cast<std::uint8_t>(line.item.size()));
      out = put(out, line.item);
    }
    return checksum({record, out}, seed);
  });
}

// Erases a record. Free space is all zeros.
inline void wipe(std::span<char> record) noexcept {
  change(record.data(), record.size(), [&](char* out) {
    std::memset(out, 0, record.size() - word_bytes);
    return std::uint64_t{0};
  });
}

// Returns the head of the record that `bytes` starts with, if that record is intact.
inline std::optional<Head> read_head(std::string_view bytes, std::uint64_t seed) noexcept {
  if (bytes.size() < sizeof(Head)) return std::nullopt;
  const auto head = load<Head>(bytes);
  const bool whole = head.size() <= std::min(bytes.size(), max_record_bytes) &&
                     head.checksum == checksum(bytes.substr(0, head.size()), seed);
  return whole ? std::optional(head) : std::nullopt;
}

inline std::optional<Order> read(std::string_view bytes, std::uint64_t seed) {
  const std::optional<Head> head = read_head(bytes, seed);
  if (!head) return std::nullopt;
  bytes = bytes.substr(sizeof(Head), head->size() - sizeof(Head));
  const auto take = [&](std::size_t size) {
    const std::string_view part = bytes.substr(0, size);
    bytes.remove_prefix(part.size());
    return part;
  };
  std::optional<Order> order(std::in_place);
  order->buyer = take(head->buyer_bytes);
  order->key = take(head->key_bytes);
  order->payload = take(head->payload_bytes);
  order->quantity = head->quantity;
  order->state = OrderState::queued;
  order->sequence = head->sequence;
  order->created_at = WallTime(Duration(head->created_at));
  while (bytes.size() >= line_head_bytes) {
    const auto quantity = load<std::int64_t>(take(sizeof(std::int64_t)));
    const auto size = load<std::uint8_t>(take(1));
    order->lines.push_back({.item = std::string(take(size)), .quantity = quantity});
  }
  return order;
}

// Scans a block from byte `at` on. `seed` is the checksum seed of the block's first byte. It calls
// `whole(at, head)` for each intact record, and `litter(at)` for every other nonzero word. Returns
// how many stretches of litter are damage, and not unfinished records. It skips ahead only by a
// size that a checksum has confirmed, so one bad record hides no other.
std::size_t scan(std::string_view block, std::size_t at, std::uint64_t seed, const auto& whole,
                 const auto& litter) {
  std::size_t damaged = 0;
  std::size_t excused_until = 0;
  for (bool counted = false; at < block.size(); at += word_bytes) {
    const auto word = load<std::uint64_t>(block, at);
    if (word == 0) continue;
    if (const std::optional<Head> head = read_head(block.substr(at), seed + at)) {
      whole(at, *head);
      at += padded(head->size()) - word_bytes;
      counted = false;
      continue;
    }
    litter(at);
    excused_until = std::max(excused_until, at + unfinished_bytes(word));
    if (at >= excused_until && !counted) {
      ++damaged;
      counted = true;
    }
  }
  return damaged;
}

}  // namespace seckill::detail::journal_format
