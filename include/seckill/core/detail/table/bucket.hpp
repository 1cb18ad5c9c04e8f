#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include <absl/base/attributes.h>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/backoff.hpp"
#include "seckill/core/detail/compiler.hpp"

namespace seckill::detail {

// A reference to one bucket of an Index. A bucket has a control word, and a Line with seven slots
// for values. The control words are in a separate array, which is small enough to stay in cache.
// For most absent values the word alone proves absence, so adding a value waits for no cache miss.
//
// The control word is also the bucket's lock. Each of its seven low bytes is the tag of one slot:
// seven bits of the value's hash, or zero if the slot is vacant. About one value in fifty finds the
// slots full, and spills to a linked list. That sets a bit in the word's top byte, which stays set
// until the list is empty. Removal leaves no tombstone, so a table does not slow down with use.
//
// All-zero bytes are an empty bucket.
// Threads: any thread may call any method, and may lock the bucket by making a Held.
template <class Value>
class Bucket {
  using Word = std::uint64_t;
  static constexpr unsigned width = 7;

  struct Spill {
    Value value;
    Spill* next;
  };

 public:
  using Control = Atomic<Word>;

  struct Line {
    // Release and acquire: a reader with no lock sees what was done before the value was added.
    void put(unsigned slot, Value value) noexcept {
      values[slot].store(value, std::memory_order_release);
    }
    Value get(unsigned slot) const noexcept { return values[slot].load(std::memory_order_acquire); }

    std::array<Atomic<Value>, width> values;
    Spill* spilled;
  };

  Bucket(Control& control, Line& line) noexcept : control_(&control), line_(&line) {}
  bool operator==(const Bucket& other) const noexcept { return control_ == other.control_; }

  // Prefetches the bucket for reading, which leaves other cores their copies of it.
  void prepare() const noexcept {
    prefetch_to_read(control_);
    prefetch_to_read(&line_->values.front());
    if (cache_line_bytes % sizeof(Line) != 0) prefetch_to_read(&line_->values.back());
  }

  // Returns false only if no value in the bucket has this hash. It takes no lock.
  bool may_hold(std::uint64_t hash) const noexcept {
    const Word word = peek();
    return tagged(word, hash) != 0 || (word & spill_bit(hash)) != 0;
  }

  // Returns the value that most likely has this hash, without locking. The caller must check it:
  // it may be another value, or zero. Nullopt does not prove that the value is absent.
  ABSL_ATTRIBUTE_ALWAYS_INLINE std::optional<Value> guess(std::uint64_t hash) const noexcept {
    const Word marks = tagged(peek(), hash);
    if (marks == 0) return std::nullopt;
    return line_->get(first(marks));
  }

  // Frees the list of spilled values. Only the index's destructor calls this.
  void free_spills() const noexcept {
    if ((peek() & spill_bits) == 0) return;
    while (line_->spilled != nullptr) unlink(line_->spilled);
  }

  // Keeps the bucket locked for as long as it lives.
  class Held {
   public:
    // A list node from spare(), which add() needs if the slots are full. It is allocated
    // beforehand so that add() cannot fail.
    using Spare = std::unique_ptr<Spill>;

    // Locks the bucket that choose() returns. If a split changes the choice during the wait, it
    // locks the new bucket instead.
    template <class Choose>
    ABSL_ATTRIBUTE_ALWAYS_INLINE explicit Held(Choose choose) noexcept
        : bucket_(choose()), word_(bucket_.lock()) {
      while (bucket_ != choose()) [[unlikely]] {
        bucket_.unlock(word_);
        bucket_ = choose();
        word_ = bucket_.lock();
      }
    }
    ABSL_ATTRIBUTE_ALWAYS_INLINE explicit Held(Bucket bucket) noexcept
        : bucket_(bucket), word_(bucket.lock()) {}
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    ABSL_ATTRIBUTE_ALWAYS_INLINE ~Held() { bucket_.unlock(word_); }

    template <class Matches>
    std::optional<Value> find(std::uint64_t hash, Matches matches) const noexcept {
      for (Word marks = tagged(word_, hash); marks != 0; marks &= marks - 1) {
        if (const Value value = line().get(first(marks)); matches(value)) return value;
      }
      if ((word_ & spill_bit(hash)) == 0) return std::nullopt;
      for (const Spill* spill = line().spilled; spill != nullptr; spill = spill->next) {
        if (matches(spill->value)) return spill->value;
      }
      return std::nullopt;
    }

    Spare spare() const { return vacant() != 0 ? nullptr : std::make_unique<Spill>(); }

    void add(std::uint64_t hash, Value value, Spare spare) noexcept {
      if (vacant() != 0) [[likely]] {
        line().put(first(vacant()), value);
        word_ |= tag(hash) << (8 * first(vacant()));
      } else {
        *spare = {value, line().spilled};
        line().spilled = spare.release();
        word_ |= spill_bit(hash);
      }
    }

    // Removes the value and zeroes its slot. Returns false if the value is not in this bucket.
    bool remove(std::uint64_t hash, Value value) noexcept {
      for (Word marks = tagged(word_, hash); marks != 0; marks &= marks - 1) {
        if (line().get(first(marks)) != value) continue;
        line().put(first(marks), Value{});
        word_ &= ~byte_of(marks);
        return true;
      }
      if ((word_ & spill_bit(hash)) == 0) return false;
      for (Spill** link = &line().spilled; *link != nullptr; link = &(*link)->next) {
        if ((*link)->value != value) continue;
        unlink(*link);
        if (line().spilled == nullptr) word_ &= ~spill_bits;
        return true;
      }
      return false;
    }

    // Calls visit(value) for each value that has not spilled.
    template <class Visit>
    void for_each_unspilled(Visit visit) const noexcept {
      for (Word marks = word_ & top_bits; marks != 0; marks &= marks - 1) {
        visit(line().get(first(marks)));
      }
    }

    // Moves to the empty bucket `other` each value whose hash_of(value) has `bit` set.
    template <class HashOf>
    void split(Held& other, std::uint64_t bit, HashOf hash_of) noexcept {
      // Every value is copied, but only those that move get a tag. A branch would be mispredicted.
      for (Word marks = word_ & top_bits; marks != 0; marks &= marks - 1) {
        const Value value = line().get(first(marks));
        other.line().put(first(marks), value);
        other.word_ |= word_ & byte_of(marks) * ((hash_of(value) & bit) != 0 ? 1U : 0U);
      }
      word_ &= ~(other.word_ | spill_bits);
      for (Spill* rest = std::exchange(line().spilled, nullptr); rest != nullptr;) {
        const Value value = rest->value;
        const std::uint64_t hash = hash_of(value);
        ((hash & bit) != 0 ? other : *this).add(hash, value, unlink(rest));
      }
    }

   private:
    Line& line() const noexcept { return *bucket_.line_; }
    Word vacant() const noexcept { return ~word_ & top_bits; }

    Bucket bucket_;
    Word word_;  // Becomes the control word when the bucket is unlocked.
  };

 private:
  static constexpr Word low_bits = 0x01'0101'0101'0101;
  // A set of slots is written as `marks`: a word with the top bit of each of their tags.
  static constexpr Word top_bits = low_bits << 7;
  static constexpr Word spill_bits = Word{0xff} << 56;
  // The control word of a locked bucket. Its spill bits make a reader assume that any value may be
  // here. An unlocked word never equals it, because no tag is 1.
  static constexpr Word locked = spill_bits | 1;

  // These two use the low 10 bits of a hash.
  static Word tag(std::uint64_t hash) noexcept { return (hash & 0x7f) | 0x80; }
  static Word spill_bit(std::uint64_t hash) noexcept { return Word{1} << (56 | (hash >> 7 & 7)); }

  // Marks the slots that have this hash's tag. The subtraction can also mark a slot with another
  // tag, but never a vacant one.
  static Word tagged(Word word, std::uint64_t hash) noexcept {
    return ((word ^ tag(hash) * low_bits) - low_bits) & word & top_bits;
  }
  static unsigned first(Word marks) noexcept {
    return static_cast<unsigned>(std::countr_zero(marks)) / 8;
  }
  static Word byte_of(Word marks) noexcept { return Word{0xff} << (8 * first(marks)); }

  static std::unique_ptr<Spill> unlink(Spill*& link) noexcept {
    return std::unique_ptr<Spill>(std::exchange(link, link->next));
  }

  // Both are sequentially consistent, or two threads could each add a value and miss the other's.
  Word peek() const noexcept { return control_->load(std::memory_order_seq_cst); }
  static Word take(Control& control) noexcept {
    return control.exchange(locked, std::memory_order_seq_cst);
  }
  void unlock(Word word) const noexcept { control_->store(word, std::memory_order_release); }

  Word lock() const noexcept {
    if (const Word word = take(*control_); word != locked) [[likely]] {
      return word;
    }
    return contend(*control_);
  }

  ABSL_ATTRIBUTE_NOINLINE static Word contend(Control& control) noexcept {
    for (Backoff backoff;; backoff.wait()) {
      // Relaxed: only a hint to try again.
      if (control.load(std::memory_order_relaxed) == locked) continue;
      if (const Word word = take(control); word != locked) return word;
    }
  }

  Control* control_;
  Line* line_;
};

}  // namespace seckill::detail
