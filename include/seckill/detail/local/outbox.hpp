#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "seckill/detail/local/journal.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill::detail {

// The journal's slots as a queue: orders join at the back, and leave from anywhere.
// Not thread-safe. push() and remove() never allocate and never fail.
class Outbox {
 public:
  using Slot = Journal::Slot;
  static constexpr Slot no_slot = std::numeric_limits<Slot>::max();

  explicit Outbox(Journal& journal) : journal_(journal) {}

  // Takes over the slots that the journal has gained, and queues the orders found in them.
  void adopt_slots() {
    const auto first = static_cast<Slot>(nodes_.size());
    nodes_.resize(journal_.slots());
    std::vector<std::pair<Journal::Record, Slot>> found;
    for (auto slot = static_cast<Slot>(nodes_.size()); slot-- > first;) {
      if (const auto record = journal_.read(slot)) {
        found.emplace_back(*record, slot);
      } else {
        nodes_[slot].next = std::exchange(free_, slot);
      }
    }
    std::ranges::sort(found, {}, [](const auto& item) { return item.first.ticket; });
    for (const auto& [record, slot] : found) link(slot, record);
  }

  [[nodiscard]] bool has_free_slot() const noexcept { return free_ != no_slot; }

  // Needs a free slot. The one freed last is used first, since it is still in the cache.
  Slot push(Journal::Record record) noexcept {
    const Slot slot = std::exchange(free_, nodes_[free_].next);
    record.ticket = accepted_ + 1;
    journal_.write(slot, record);
    link(slot, record);
    return slot;
  }

  void remove(Slot slot) noexcept {
    Node& node = nodes_[slot];
    (node.previous == no_slot ? front_ : nodes_[node.previous].next) = node.next;
    (node.next == no_slot ? back_ : nodes_[node.next].previous) = node.previous;
    --size_;
    units_ -= node.quantity;
    journal_.free(slot);
    node.next = std::exchange(free_, slot);
  }

  [[nodiscard]] std::vector<Slot> oldest(std::size_t limit) const {
    std::vector<Slot> slots(std::min(limit, size_));
    for (Slot next = front_; Slot & slot : slots) slot = std::exchange(next, nodes_[next].next);
    return slots;
  }

  void describe(Snapshot& snapshot) const noexcept {
    snapshot.queued = units_;
    snapshot.backlog = size_;
    snapshot.accepted = snapshot.settled = accepted_;
    if (size_ == 0) return;
    snapshot.oldest = nodes_[front_].created_at;
    snapshot.settled = nodes_[front_].ticket - 1;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }

 private:
  struct Node {
    Slot previous = no_slot;
    Slot next = no_slot;  // Also links the free slots.
    std::uint64_t ticket = 0;
    std::int64_t quantity = 0;
    WallTime created_at{};
  };

  void link(Slot slot, const Journal::Record& record) noexcept {
    accepted_ = std::max(accepted_, record.ticket);
    nodes_[slot] = {back_, no_slot, record.ticket, record.purchase.quantity, record.created_at};
    (back_ == no_slot ? front_ : nodes_[back_].next) = slot;
    back_ = slot;
    ++size_;
    units_ += record.purchase.quantity;
  }

  Journal& journal_;
  std::vector<Node> nodes_;
  Slot front_ = no_slot;
  Slot back_ = no_slot;
  Slot free_ = no_slot;
  std::size_t size_ = 0;
  std::int64_t units_ = 0;
  std::uint64_t accepted_ = 0;
};

}  // namespace seckill::detail
