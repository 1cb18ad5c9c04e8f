#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <optional>

#include <absl/base/attributes.h>
#include <absl/numeric/int128.h>

#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/backoff.hpp"
#include "seckill/detail/base/compiler.hpp"
#include "seckill/detail/base/pages.hpp"
#include "seckill/detail/base/secret_hash.hpp"
#include "seckill/detail/table/places.hpp"

namespace seckill::detail {

// At most `capacity` integers that never expire. They need no cell, so unlike Table this finds a
// key's place from its hash alone, and no cache miss waits for another.
//
// A bucket is a line of seven keys, which answers a repeat, and a control word, which answers for
// an absent key from an array that is small enough to stay cached. The word is the bucket's lock,
// and its low bytes are a tag for each key, zero if vacant. One key in fifty finds its line full
// and spills to a list; it sets one of seven bits in the top byte, which stay until that is empty.
//
// Threads:  any thread may call any method.
// Progress: blocking, but most look-ups and repeats only read.
template <class Key>
class IntegerSet {
 public:
  explicit IntegerSet(std::size_t capacity)
      : capacity_(capacity),
        words_(capacity / keys_per_bucket + 1, Backing::eager),
        lines_(words_.size()),
        places_(capacity) {}

  // Starts loading what insert() will need.
  void prepare(Key key, bool likely_new) const noexcept {
    const Probe probe = probe_for(key);
    const auto fetch = [=](const void* at) { likely_new ? prefetch(at) : prefetch_to_read(at); };
    fetch(&probe.line);
    fetch(&probe.control);
  }

  // Whether the key is new, or nothing if there is no room for it.
  ABSL_ATTRIBUTE_ALWAYS_INLINE std::optional<bool> insert(Key key) {
    const Probe probe = probe_for(key);
    if (probe.shows()) return false;
    return add(key, probe.hash, probe.control, probe.line);
  }

  ABSL_ATTRIBUTE_ALWAYS_INLINE bool contains(Key key) const noexcept {
    const Probe probe = probe_for(key);
    // Acquire: pairs with ~Hold().
    const Word seen = probe.control.load(std::memory_order_acquire);
    const Word slots = probe.tagged(seen);
    if (slots == 0) return (seen & probe.spill_bit()) != 0 && search(key);
    return (probe.line.get(first(slots)) == key && key != Key{}) || search(key);
  }

  bool erase(Key key) noexcept {
    const Probe probe = probe_for(key);
    prefetch_to_read(&probe.line);
    Hold hold(probe.control);
    if (const Word slot = probe.slot(hold.word); slot != 0) [[likely]] {
      probe.line.put(first(slot), Key{});
      hold.word &= ~(Word{0xff} << (8 * first(slot)));
    } else {
      if ((hold.word & probe.spill_bit()) == 0 || probe.line.spilled.remove(key) == 0) return false;
      if (probe.line.spilled.empty()) hold.word &= ~held;
    }
    // Before the bucket is unlocked, so whoever misses the key finds its room.
    places_.put_back();
    return true;
  }

  // Exact if nobody writes meanwhile.
  std::size_t size() const noexcept { return capacity_ - std::min(places_.count(), capacity_); }

 private:
  using Word = std::uint64_t;

  static constexpr unsigned width = 7;
  static constexpr std::size_t keys_per_bucket = 4;
  static constexpr Word low_bits = 0x01'0101'0101'0101;
  static constexpr Word top_bits = low_bits << 7;
  // A locked bucket has no tag and every spill bit, so a reader can conclude nothing from it.
  static constexpr Word held = Word{0xff} << 56;

  // A vacant slot reads zero, so any other value that a reader finds is a stored key.
  struct Line {
    // Release and acquire: a reader with no lock sees what the key's inserter did.
    void put(unsigned slot, Key key) noexcept { keys[slot].store(key, std::memory_order_release); }
    Key get(unsigned slot) const noexcept { return keys[slot].load(std::memory_order_acquire); }

    std::array<Atomic<Key>, width> keys;
    std::forward_list<Key> spilled;
  };

  // A key and its bucket. Slots are named by the top bits of their tags.
  struct Probe {
    Word tag() const noexcept { return (hash & 0x7f) | 0x80; }
    Word spill_bit() const noexcept { return Word{1} << 56 << ((hash & 0xffff) * 7 >> 16); }

    // A borrow can add a slot with another tag, but never a vacant one.
    Word tagged(Word word) const noexcept {
      return ((word ^ tag() * low_bits) - low_bits) & word & top_bits;
    }

    // Needs no lock. False means nothing, since the key may be zero or have spilled.
    bool shows() const noexcept {
      unsigned hits = 0;
      SECKILL_UNROLL
      for (unsigned slot = 0; slot < width; ++slot) hits += line.get(slot) == key ? 1U : 0U;
      return hits != 0 && key != Key{};
    }

    // These two need the lock.

    Word slot(Word word) const noexcept {
      Word slots = tagged(word);
      while (slots != 0 && line.get(first(slots)) != key) slots &= slots - 1;
      return slots;
    }
    ABSL_ATTRIBUTE_ALWAYS_INLINE bool finds(Word word) const noexcept {
      return slot(word) != 0 || ((word & spill_bit()) != 0 &&
                                 std::ranges::find(line.spilled, key) != line.spilled.end());
    }

    Key key;
    std::uint64_t hash;
    Atomic<Word>& control;
    Line& line;
  };

  // Locks a bucket, and leaves `word` there.
  struct Hold {
    explicit Hold(Atomic<Word>& locked) noexcept : control(locked), word(take(locked)) {
      if (word == held) [[unlikely]] {
        word = contend(locked);
      }
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() { control.store(word, std::memory_order_release); }

    Atomic<Word>& control;
    Word word;
  };

  // Acquire: pairs with ~Hold().
  static Word take(Atomic<Word>& control) noexcept {
    return control.exchange(held, std::memory_order_acquire);
  }
  ABSL_ATTRIBUTE_NOINLINE static Word contend(Atomic<Word>& control) noexcept {
    for (Backoff backoff(4, 128);; backoff.wait()) {
      // Relaxed: only a hint to try again.
      if (control.load(std::memory_order_relaxed) == held) continue;
      if (const Word word = take(control); word != held) return word;
    }
  }

  static unsigned first(Word slots) noexcept {
    return static_cast<unsigned>(std::countr_zero(slots)) / 8;
  }

  Probe probe_for(Key key) const noexcept {
    const std::uint64_t hash = secret_(key);
    const std::size_t index = absl::Uint128High64(absl::uint128(hash) * words_.size());
    return {key, hash, words_[index], lines_[index]};
  }

  // These are out of line, so that a caller's loop stays short and overlaps its cache misses.

  ABSL_ATTRIBUTE_NOINLINE bool search(Key key) const noexcept {
    const Probe probe = probe_for(key);
    return probe.finds(Hold(probe.control).word);
  }

  ABSL_ATTRIBUTE_NOINLINE std::optional<bool> add(Key key, std::uint64_t hash,
                                                  Atomic<Word>& control, Line& line) {
    const Probe probe{key, hash, control, line};
    Hold hold(control);
    if (probe.finds(hold.word)) return false;
    const Word vacant = ~hold.word & top_bits;
    if (vacant == 0) [[unlikely]] {
      if (!spill(line, key)) return std::nullopt;
      hold.word |= probe.spill_bit();
      return true;
    }
    if (!places_.try_take()) return std::nullopt;
    line.put(first(vacant), key);
    hold.word |= probe.tag() << (8 * first(vacant));
    return true;
  }

  ABSL_ATTRIBUTE_NOINLINE bool spill(Line& line, Key key) {
    if (places_.none()) return false;
    std::forward_list<Key> node{key};  // First, so that no place is taken if it throws.
    if (!places_.try_take()) return false;
    line.spilled.splice_after(line.spilled.before_begin(), node);
    return true;
  }

  SecretHash secret_;
  std::size_t capacity_;
  Pages<Atomic<Word>> words_;
  Pages<Line> lines_;
  Places places_;
};

}  // namespace seckill::detail
