#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/random.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/order/sale_record.hpp"
#include "seckill/reserve/detail/journal_format.hpp"
#include "seckill/reserve/detail/journal_v1.hpp"
#include "seckill/reserve/detail/mapped_file.hpp"

namespace seckill::detail {

// Accepted orders that the store does not have yet, in a mapped file that outlives the process, or
// in memory if open() is never called. Records are appended to a block, and a block is used again
// once all of its records are gone. So a write is a few stores to memory, next to the last one.
//
// Threads: the owner serialises make_room(), append(), free() and take_unflushed(). The other
//          methods may overlap those four, and may overlap each other for different records.
class Journal {
 public:
  using Head = journal_format::Head;
  using Checkpoint = journal_format::Checkpoint;

  // The location of a record.
  struct Slot {
    char* start = nullptr;
    std::uint32_t block = 0;
    std::uint16_t at = 0;
    std::uint16_t size = 0;
  };

  struct Recovery {
    std::vector<std::pair<Slot, Head>> records{};  // Oldest first.
    std::size_t damaged = 0;
  };

  struct Range {
    std::uint64_t from = std::numeric_limits<std::uint64_t>::max();
    std::uint64_t to = 0;
  };

  // Locks the file and checks that it is new or a journal of `sale`. Writes nothing.
  absl::Status open(const std::filesystem::path& path, std::string_view sale) {
    SECKILL_TRY(file_->open(path));
    path_ = path;
    if (file_->found_bytes() > 0) SECKILL_TRY(read_header(sale));
    if (header_.version != journal_format::version) header_.id = random_id();
    keeper_ = {Keeper::Kind::journal, header_.id, file_->name()};
    return absl::OkStatus();
  }

  [[nodiscard]] const Keeper& keeper() const noexcept { return keeper_; }
  [[nodiscard]] const MappedFile& file() const noexcept { return *file_; }

  // Returns an error if the journal belongs to a sale with another uid. Pass nullopt for a sale
  // that is about to be created.
  absl::Status check_store(std::optional<std::int64_t> uid) const {
    if (header_.version == 0 || uid == header_.uid) return absl::OkStatus();
    return file_->refusal(concat("belongs to sale '", header_.sale(), "' in another store"));
  }

  // Replaces the file with an empty one, if it belongs to this sale. Call it before bind().
  absl::Status discard(const SaleRecord& erased) {
    if (header_.version == 0 || header_.uid != erased.uid) return absl::OkStatus();
    SECKILL_TRY(file_->remove());
    const std::filesystem::path path = std::move(path_);
    *this = Journal();
    return open(path, erased.id);
  }

  // Ties the journal to one sale in one store for good, and returns the records that it holds.
  absl::StatusOr<Recovery> bind(const SaleRecord& sale) {
    SECKILL_TRY(check_store(sale.uid));
    if (header_.version == journal_format::version) return recover();
    if (header_.version == 1) return migrate(sale);
    SECKILL_TRY(create(sale));
    return Recovery{};
  }

  // Allocates and touches about this much space now, so that a rush of buyers causes no system call
  // or page fault.
  absl::Status prepare(std::size_t bytes) {
    const std::size_t blocks = bytes / block_bytes + 1;
    if (blocks > blocks_.size()) SECKILL_TRY(grow(blocks - blocks_.size()));
    for (std::size_t i = 0; i < blocks; ++i) SystemFile::touch({blocks_[i].start, block_bytes});
    return absl::OkStatus();
  }

  [[nodiscard]] bool has_room(const Head& head) const noexcept {
    return fill_ + head.size() <= block_bytes;
  }

  // Moves on to an empty block, which has room for any record.
  absl::Status make_room() {
    // Doubling keeps the mappings few. On a disk that is nearly full, one block may still fit.
    constexpr std::size_t most_blocks_at_once = 256;
    if (empty_.empty() && !grow(std::min(blocks_.size(), most_blocks_at_once)).ok()) {
      SECKILL_TRY(grow(1));
    }
    current_ = empty_.back();
    empty_.pop_back();
    fill_ = first_byte(current_);
    return absl::OkStatus();
  }

  // Writes a record. has_room() must be true.
  Slot append(const Head& head, const Purchase& purchase) noexcept {
    const Slot slot = occupy(current_, fill_, head);
    fill_ += slot.size;
    prefetch(blocks_[current_].start + (fill_ + 2 * cache_line_bytes) % block_bytes);
    prefetch(blocks_[current_].start + (fill_ + 3 * cache_line_bytes) % block_bytes);
    journal_format::write(slot.start, header_.id + offset(slot), head, purchase);
    return slot;
  }

  // Returns the record's order, or nullopt if the record is damaged.
  [[nodiscard]] std::optional<Order> read(Slot slot) const {
    return journal_format::read({slot.start, slot.size}, header_.id + offset(slot));
  }

  // To remove a record, call wipe() and then free(). Only free() needs the owner's lock.
  static void wipe(Slot slot) noexcept { journal_format::wipe({slot.start, slot.size}); }

  void free(Slot slot) noexcept {
    if (--blocks_[slot.block].records > 0) return;
    if (slot.block == current_) {
      fill_ = first_byte(current_);
    } else {
      empty_.push_back(slot.block);
    }
  }

  // Returns the range of the file that was appended to or recovered since the last call.
  Range take_unflushed() noexcept { return std::exchange(unflushed_, {}); }

  [[nodiscard]] const Checkpoint& checkpoint() const noexcept { return checkpoint_; }

  // Returns whether the sale was paused at the checkpoint, though the store may not know it.
  [[nodiscard]] bool paused() const noexcept { return paused_at_ == checkpoint_.cursor + 1; }

  // Saves a checkpoint: how far the feed has been applied, and whether the sale is paused.
  void remember(std::uint64_t cursor, std::uint64_t digest, const Settings& settings) noexcept {
    checkpoint_ = {checkpoint_.serial + 1, cursor, digest, settings.rollbacks};
    checkpoint_.checksum = journal_format::seal(checkpoint_);
    journal_format::store(start_ + checkpoint_offset(checkpoint_.serial), checkpoint_);
    paused_at_ = settings.paused ? cursor + 1 : 0;
    journal_format::store(start_ + pause_offset, paused_at_);
  }

  // Returns false if the file was deleted, replaced, truncated or overwritten.
  [[nodiscard]] bool intact() const {
    return file_->check() &&
           std::string_view(start_, sizeof header_) == journal_format::bytes_of(header_);
  }

 private:
  using Header = journal_format::Header;
  static constexpr std::size_t block_bytes = journal_format::block_bytes;
  static constexpr std::size_t pause_offset = sizeof(Header) + 2 * sizeof(Checkpoint);
  static constexpr std::uint32_t no_block = std::numeric_limits<std::uint32_t>::max();
  static_assert(block_bytes % MappedFile::granule_bytes == 0);

  struct Block {
    char* start;
    std::uint32_t records = 0;
  };

  static std::size_t first_byte(std::uint32_t block) noexcept {
    return block == 0 ? journal_format::header_bytes : 0;
  }
  static std::uint64_t offset(Slot slot) noexcept {
    return std::uint64_t{slot.block} * block_bytes + slot.at;
  }
  static std::size_t checkpoint_offset(std::uint64_t serial) noexcept {
    return sizeof(Header) + serial % 2 * sizeof(Checkpoint);
  }

  absl::Status read_header(std::string_view sale) {
    std::string bytes(journal_format::header_bytes, '\0');
    SECKILL_TRY(file_->read(0, bytes));
    header_ = journal_format::load<Header>(bytes);
    if (header_.magic != journal_format::magic || header_.version == 0) {
      return file_->refusal("is not a seckill journal");
    }
    if (header_.version > journal_format::version) {
      return file_->refusal(concat("has format version ", header_.version,
                                   ", but this release reads only up to ",
                                   journal_format::version));
    }
    if (header_.version > 1 ? header_.checksum != journal_format::seal(header_) : header_.id != 0) {
      return file_->refusal("has a damaged header", absl::StatusCode::kDataLoss);
    }
    if (header_.sale() != sale) {
      return file_->refusal(concat("belongs to sale '", header_.sale(), "', not to '", sale, "'"));
    }
    if (header_.version > 1) paused_at_ = journal_format::load<std::uint64_t>(bytes, pause_offset);
    for (const std::uint64_t turn : {0U, 1U}) {
      const auto found = journal_format::load<Checkpoint>(bytes, checkpoint_offset(turn));
      if (found.checksum == journal_format::seal(found) && found.serial > checkpoint_.serial) {
        checkpoint_ = found;
      }
    }
    return absl::OkStatus();
  }

  absl::Status create(const SaleRecord& sale) {
    header_ = {journal_format::magic, journal_format::version, 0, sale.uid, {}, header_.id, 0};
    header_.sale_size =
        static_cast<std::uint32_t>(sale.id.copy(header_.sale_bytes.data(), max_id_bytes));
    header_.checksum = journal_format::seal(header_);
    SECKILL_TRY(file_->write_start(journal_format::bytes_of(header_)));
    SECKILL_TRY(grow(1));
    // A journal in memory has no file, so write_start() did nothing.
    journal_format::store(start_, header_);
    return absl::OkStatus();
  }

  // Maps the file and returns its intact records. All other nonzero bytes, the "litter", are
  // zeroed.
  absl::StatusOr<Recovery> recover() {
    SECKILL_TRY(grow((file_->found_bytes() + block_bytes - 1) / block_bytes));
    Recovery found;
    std::string bytes(block_bytes, '\0');
    for (std::uint32_t block = 0; block < blocks_.size(); ++block) {
      const std::uint64_t start = offset({.block = block});
      SECKILL_TRY(file_->read(start, bytes));
      std::vector<std::size_t> litter;
      found.damaged += journal_format::scan(
          bytes, first_byte(block), header_.id + start,
          [&](std::size_t at, const Head& head) {
            found.records.emplace_back(occupy(block, at, head), head);
          },
          [&](std::size_t at) { litter.push_back(at); });
      // Go backwards, so that an `unfinished` mark is zeroed after its record's other bytes. If the
      // process is killed meanwhile, those bytes then do not look like damage.
      for (; !litter.empty(); litter.pop_back()) {
        journal_format::store(blocks_[block].start + litter.back(), std::uint64_t{0});
      }
    }
    std::erase_if(empty_, [&](std::uint32_t block) { return blocks_[block].records > 0; });
    std::ranges::sort(found.records, {}, [](const auto& record) { return record.second.ticket; });
    return found;
  }

  // Rewrites a version 1 journal. The old file stays whole and locked until the new one has its
  // name.
  absl::StatusOr<Recovery> migrate(const SaleRecord& sale) {
    const absl::StatusOr<journal_v1::Contents> contents = journal_v1::read(*file_, sale.uid);
    SECKILL_TRY(contents);
    const auto old = std::exchange(file_, std::make_unique<MappedFile>());
    SECKILL_TRY(file_->open_beside(*old));
    absl::StatusOr<Recovery> found = rewrite(sale, *contents, *old);
    if (!found.ok()) file_->remove().IgnoreError();
    return found;
  }

  absl::StatusOr<Recovery> rewrite(const SaleRecord& sale, const journal_v1::Contents& contents,
                                   const MappedFile& old) {
    SECKILL_TRY(create(sale));
    Recovery found{.damaged = contents.damaged};
    for (const auto& [ticket, order] : contents.orders) {
      const Purchase purchase{order.buyer, order.key, order.quantity, order.payload};
      Head head = journal_format::head_of(purchase, 0, order.created_at);
      head.ticket = found.records.size() + 1;
      if (!has_room(head)) SECKILL_TRY(make_room());
      found.records.emplace_back(append(head, purchase), head);
    }
    SECKILL_TRY(file_->replace(old));
    return found;
  }

  // Adds this many empty blocks to the end of the file.
  absl::Status grow(std::size_t count) {
    blocks_.reserve(blocks_.size() + count);
    empty_.reserve(blocks_.size() + count);  // So that free() never allocates.
    const absl::StatusOr<char*> start = file_->extend(count * block_bytes);
    SECKILL_TRY(start);
    if (blocks_.empty()) start_ = *start;
    for (std::size_t i = 0; i < count; ++i) {
      empty_.push_back(static_cast<std::uint32_t>(blocks_.size()));
      blocks_.push_back({*start + i * block_bytes});
    }
    std::ranges::sort(empty_, std::greater());
    return absl::OkStatus();
  }

  // Counts a record as in use and not yet flushed, and returns its slot.
  Slot occupy(std::uint32_t block, std::size_t at, const Head& head) noexcept {
    ++blocks_[block].records;
    const Slot slot{blocks_[block].start + at, block, static_cast<std::uint16_t>(at),
                    static_cast<std::uint16_t>(journal_format::padded(head.size()))};
    unflushed_ = {std::min(unflushed_.from, offset(slot)),
                  std::max(unflushed_.to, offset(slot) + slot.size)};
    return slot;
  }

  std::uint32_t current_ = no_block;
  std::size_t fill_ = block_bytes;  // How much of the current block is used.
  Range unflushed_;
  std::vector<Block> blocks_;
  std::vector<std::uint32_t> empty_;  // The empty blocks. The last is used first.

  Header header_{};  // Its version is zero while the file is new.
  Checkpoint checkpoint_;
  std::uint64_t paused_at_ = 0;  // One more than the cursor at which the sale was paused, or zero.
  std::filesystem::path path_;
  char* start_ = nullptr;
  Keeper keeper_{.kind = Keeper::Kind::memory};
  std::unique_ptr<MappedFile> file_ = std::make_unique<MappedFile>();
};

}  // namespace seckill::detail
