#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <vector>

#include "seckill/reserve/detail/journal.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill::detail {

struct KnownBuyer;
struct KnownOrder;

// The queued orders: they join at the back, and leave from anywhere. Not thread-safe.
class Backlog {
 public:
  struct Entry {
    Journal::Slot slot;
    std::uint64_t ticket = 0;  // Numbers the orders in the order of their acceptance.
    WallTime created_at{};
    // These find the order if its journal record is damaged. The lock of the buyer's shard guards
    // the pointers.
    std::uint64_t buyer_hash = 0;
    KnownBuyer* buyer = nullptr;
    KnownOrder* order = nullptr;
  };
  using Position = std::list<Entry>::iterator;

  // The oldest entries. They may be listed without the owner's lock as long as none is removed:
  // a push changes only the link after the last.
  struct Front {
    Position first;
    std::size_t count = 0;

    std::vector<Position> list() const {
      std::vector<Position> positions(count, first);
      for (std::size_t i = 1; i < count; ++i) positions[i] = std::next(positions[i - 1]);
      return positions;
    }
  };

  // Allocates entries now, so that this many calls of push() cannot fail.
  void reserve(std::size_t count) {
    while (spare_.size() < count) spare_.emplace_back();
  }

  [[nodiscard]] std::uint64_t accepted() const noexcept { return accepted_; }
  [[nodiscard]] std::size_t size() const noexcept { return queued_.size(); }

  // Returns the ticket up to which every order has left the queue.
  [[nodiscard]] std::uint64_t settled() const noexcept {
    return queued_.empty() ? accepted_ : queued_.front().ticket - 1;
  }

  // Appends an order. reserve() must have made room for it.
  Position push(Journal::Slot slot, const Journal::Head& head, std::uint64_t buyer_hash) noexcept {
    const auto position = spare_.begin();
    *position = {slot, head.ticket, WallTime(Duration(head.created_at)), buyer_hash};
    queued_.splice(queued_.end(), spare_, position);
    accepted_ = head.ticket;
    return position;
  }

  void remove(Position position) noexcept { spare_.splice(spare_.begin(), queued_, position); }

  [[nodiscard]] Front oldest(std::size_t limit) noexcept {
    return {queued_.begin(), std::min(limit, size())};
  }

  // Fills in the snapshot's figures for the queue.
  void describe(Snapshot& snapshot) const noexcept {
    snapshot.backlog = size();
    snapshot.accepted = accepted_;
    snapshot.settled = settled();
    if (!queued_.empty()) snapshot.oldest = queued_.front().created_at;
  }

 private:
  std::list<Entry> queued_;
  std::list<Entry> spare_;
  std::uint64_t accepted_ = 0;
};

}  // namespace seckill::detail
