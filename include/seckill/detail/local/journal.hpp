#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/detail/base/stable_hash.hpp"
#include "seckill/detail/base/status.hpp"
#include "seckill/detail/local/mapped_file.hpp"
#include "seckill/order/purchase.hpp"
#include "seckill/order/sale_record.hpp"

namespace seckill {

// Accepted orders that the store does not have yet, in a mapped file that outlives the process.
// A write is a few stores to memory. It survives a kill, but not necessarily a power cut.
//
// Each slot has its own checksum, so a torn one hides no other. A slot is a 128-byte head, which
// fits most orders, and a spill area for longer text. Heads lie together in groups, so that the
// common case touches few pages. docs/storage.md gives the format.
//
// Threads: calls on different slots may overlap; the owner serialises all others.
class Journal {
 public:
  using Slot = std::uint32_t;
  static constexpr std::uint32_t version = 1;
  static constexpr std::size_t max_slots = 16'777'216;

  struct Record {
    Purchase purchase{};  // After read(), it points into the slot.
    WallTime created_at{};
    std::uint64_t ticket = 0;    // Its place in the order of acceptance.
    std::uint64_t sequence = 0;  // Zero, or the change at which it had expired before a retake.
  };

  // Locks the file and checks that it is new or a journal of `sale`. Writes nothing.
  static absl::StatusOr<std::unique_ptr<Journal>> open(const std::filesystem::path& path,
                                                       std::string_view sale) {
    auto journal = in_memory();
    SECKILL_TRY(journal->file_.open(path));
    if (journal->file_.found_bytes() > 0) SECKILL_TRY(journal->read_header(sale));
    return journal;
  }

  static std::unique_ptr<Journal> in_memory() { return std::unique_ptr<Journal>(new Journal); }

  // Whether it may serve the sale with this uid; null stands for one that is yet to be created.
  absl::Status check_store(std::optional<std::int64_t> uid) const {
    if (file_.found_bytes() == 0 || uid == header_.uid) return absl::OkStatus();
    return file_.refusal(detail::concat("belongs to sale '", header_.id(), "' in another store"));
  }

  // Ties it to one sale in one store for good, and lets it grow to `most` slots.
  absl::Status bind(const SaleRecord& sale, std::size_t most) {
    SECKILL_TRY(check_store(sale.uid));
    if (file_.found_bytes() == 0) {
      header_ = {magic, version, static_cast<std::uint32_t>(sale.id.size()), sale.uid, {}};
      std::ranges::copy(sale.id, header_.id_bytes.begin());
      SECKILL_TRY(file_.write_start(&header_, sizeof header_));
    }
    SECKILL_TRY(file_.map(bytes_for(std::max(most, found_slots()))));
    return grow(found_slots());
  }

  // Makes at least `count` slots usable.
  absl::Status grow(std::size_t count) {
    if (count <= slots_) return absl::OkStatus();
    SECKILL_TRY(file_.allocate(bytes_for(count)));
    for (; slots_ < count; slots_ += group_slots) {
      detail::MappedFile::touch(group_of(static_cast<Slot>(slots_)), group_slots * head_bytes);
    }
    return absl::OkStatus();
  }

  [[nodiscard]] std::size_t slots() const noexcept { return slots_; }

  void write(Slot slot, const Record& record) noexcept {
    const Purchase& purchase = record.purchase;
    Head head{.ticket = record.ticket,
              .sequence = record.sequence,
              .quantity = purchase.quantity,
              .created_at = record.created_at.time_since_epoch().count(),
              .buyer_bytes = static_cast<std::uint16_t>(purchase.buyer.size()),
              .key_bytes = static_cast<std::uint16_t>(purchase.key.size()),
              .payload_bytes = static_cast<std::uint32_t>(purchase.payload.size())};
    char* out = text_of(slot, head);
    for (const std::string_view part : {purchase.buyer, purchase.key, purchase.payload}) {
      out = std::ranges::copy(part, out).out;
    }
    head.checksum = checksum(slot, head);
    std::memcpy(head_of(slot), &head, sizeof head);
  }

  // Null for a slot that is free, torn or damaged.
  [[nodiscard]] std::optional<Record> read(Slot slot) const noexcept {
    Head head;
    std::memcpy(&head, head_of(slot), sizeof head);
    if (head.checksum == 0 || head.text_bytes() > spill_bytes) return std::nullopt;
    if (head.checksum != checksum(slot, head)) return std::nullopt;
    const std::string_view text(text_of(slot, head), head.text_bytes());
    const Record record{
        .purchase = {.buyer = text.substr(0, head.buyer_bytes),
                     .key = text.substr(head.buyer_bytes, head.key_bytes),
                     .quantity = head.quantity,
                     .payload = text.substr(std::size_t{head.buyer_bytes} + head.key_bytes)},
        .created_at = WallTime(Duration(head.created_at)),
        .ticket = head.ticket,
        .sequence = head.sequence};
    if (!defect(record.purchase).empty() || head.quantity > max_units) return std::nullopt;
    return record;
  }

  void free(Slot slot) noexcept { std::memset(head_of(slot), 0, sizeof(Head::checksum)); }

  // Lets another sale open the file. Nothing may be written after this.
  void release() noexcept { file_.unlock(); }

  // Deletes the file.
  absl::Status remove() const { return file_.remove(); }

 private:
  static constexpr std::array<char, 16> magic{'s', 'e', 'c', 'k', 'i', 'l', 'l', ' ',
                                              'j', 'o', 'u', 'r', 'n', 'a', 'l', '\n'};
  static constexpr std::size_t header_bytes = 4096;
  static constexpr std::size_t head_bytes = 128;
  static constexpr std::size_t spill_bytes = 2560;
  static constexpr std::size_t group_slots = 256;
  static constexpr std::size_t group_bytes = group_slots * (head_bytes + spill_bytes);
  static_assert(2 * max_id_bytes + max_payload_bytes <= spill_bytes);

  struct Header {
    std::array<char, 16> magic;
    std::uint32_t version;
    std::uint32_t id_size;
    std::int64_t uid;
    std::array<char, 256> id_bytes;

    std::string_view id() const {
      return {id_bytes.data(), std::min<std::size_t>(id_size, id_bytes.size())};
    }
  };

  struct Head {
    std::uint64_t checksum = 0;  // Zero: the slot is free.
    std::uint64_t ticket = 0;
    std::uint64_t sequence = 0;
    std::int64_t quantity = 0;
    std::int64_t created_at = 0;
    std::uint16_t buyer_bytes = 0;
    std::uint16_t key_bytes = 0;
    std::uint32_t payload_bytes = 0;

    std::size_t text_bytes() const { return std::size_t{buyer_bytes} + key_bytes + payload_bytes; }
  };
  static_assert(sizeof(Header) == 288 && sizeof(Head) == 48, "the format has no padding");

  Journal() = default;

  static std::size_t groups_for(std::size_t slots) {
    return (slots + group_slots - 1) / group_slots;
  }
  static std::size_t bytes_for(std::size_t slots) {
    return header_bytes + groups_for(slots) * group_bytes;
  }

  // A group that was cut short counts: its heads may still hold orders.
  std::size_t found_slots() const {
    const std::size_t body = std::max(file_.found_bytes(), header_bytes) - header_bytes;
    return (body + group_bytes - 1) / group_bytes * group_slots;
  }

  absl::Status read_header(std::string_view sale) {
    SECKILL_TRY(file_.read_start(&header_, sizeof header_));
    if (header_.magic == magic && header_.version > version) {
      return file_.refusal(detail::concat("has format version ", header_.version,
                                          ", but this release reads only version ", version));
    }
    if (header_.magic != magic || header_.version != version || found_slots() > max_slots ||
        file_.found_bytes() < sizeof header_) {
      return file_.refusal("is not a seckill journal");
    }
    if (header_.id() != sale) {
      return file_.refusal(
          detail::concat("belongs to sale '", header_.id(), "', not to '", sale, "'"));
    }
    return absl::OkStatus();
  }

  char* group_of(Slot slot) const {
    return file_.data() + header_bytes + slot / group_slots * group_bytes;
  }
  char* head_of(Slot slot) const { return group_of(slot) + slot % group_slots * head_bytes; }
  char* text_of(Slot slot, const Head& head) const {
    if (head.text_bytes() <= head_bytes - sizeof head) return head_of(slot) + sizeof head;
    return group_of(slot) + group_slots * head_bytes + slot % group_slots * spill_bytes;
  }

  // Seeded with the sale and the slot, so that a record is valid only where it was written.
  std::uint64_t checksum(Slot slot, const Head& head) const {
    const std::string_view fields(reinterpret_cast<const char*>(&head), sizeof head);
    const std::uint64_t seed = detail::stable_hash(fields.substr(sizeof head.checksum),
                                                   static_cast<std::uint64_t>(header_.uid) + slot);
    return detail::stable_hash({text_of(slot, head), head.text_bytes()}, seed) | 1U;
  }

  detail::MappedFile file_;
  Header header_{};
  std::size_t slots_ = 0;
};

}  // namespace seckill
