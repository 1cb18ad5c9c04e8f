#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <tuple>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "seckill/core/detail/status.hpp"
#include "seckill/reserve/detail/posix_file.hpp"
#include "seckill/reserve/detail/windows_file.hpp"

namespace seckill::detail {

// An exclusively locked file, mapped piece by piece as it grows. No piece ever moves. If open() is
// never called, it is plain memory.
//
// Threads: extend(), flush() and check() may overlap. The owner serialises the rest.
class MappedFile {
 public:
  // Pieces are multiples of this, which suits every system's pages.
  static constexpr std::size_t granule_bytes = 65'536;

  MappedFile() = default;
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  ~MappedFile() {
    for (const std::span<char> piece : pieces_) SystemFile::unmap(piece);
  }

  // Opens and locks the file. If it is missing, it is created so that only its owner may read it,
  // since it holds buyers' data.
  absl::Status open(const std::filesystem::path& path) {
    std::error_code no_such_folder;
    const std::u8string name =
        std::filesystem::absolute(path, no_such_folder).lexically_normal().u8string();
    name_.assign(name.begin(), name.end());
    SECKILL_TRY(checked(file_.open(path), "cannot be opened"));
    if (!file_.is_regular()) return refusal("is not a regular file");
    real_path_ = std::filesystem::canonical(path, no_such_folder);
    const std::error_code unlocked = file_.lock();
    // The previous holder of the lock may have replaced the file just before releasing it.
    if (unlocked == std::errc::operation_would_block || displaced()) {
      return refusal("is locked by another open sale");
    }
    SECKILL_TRY(checked(unlocked, "cannot be locked"));
    return checked(file_.measure(found_bytes_), "cannot be read");
  }

  // Opens an empty file next to `old`, to be passed to replace() later.
  absl::Status open_beside(const MappedFile& old) {
    const auto path = std::filesystem::path(old.real_path_) += ".migrating";
    std::ignore = SystemFile::remove(path);  // A migration that was killed may have left one.
    return open(path);
  }

  // Flushes this file, and renames it over `old`, atomically and durably.
  absl::Status replace(const MappedFile& old) {
    SECKILL_TRY(flush(0, mapped_bytes()));
    std::error_code failed;
    std::filesystem::rename(real_path_, old.real_path_, failed);
    SECKILL_TRY(checked(failed, "cannot be renamed"));
    name_ = old.name_;
    real_path_ = old.real_path_;
    file_.flush_name(real_path_);
    return absl::OkStatus();
  }

  [[nodiscard]] bool on_disk() const noexcept { return file_.is_open(); }

  // Returns the absolute path. On Windows it is in UTF-8.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  // Returns the size that the file had when it was opened.
  [[nodiscard]] std::uint64_t found_bytes() const noexcept { return found_bytes_; }

  // Reads without the mapping, so that the pages do not stay resident in this process. Any part
  // past the end reads as zeros.
  absl::Status read(std::uint64_t offset, std::span<char> into) const {
    return checked(file_.read(offset, into), "cannot be read");
  }

  // Writes the header, and returns once it is on disk, so that a power cut cannot leave a large
  // file without one.
  absl::Status write_start(std::string_view bytes) const {
    if (!on_disk()) return absl::OkStatus();
    SECKILL_TRY(checked(file_.write_start(bytes), "cannot be written"));
    file_.flush_name(real_path_);
    return absl::OkStatus();
  }

  // Maps the next `size` bytes, and returns their address. It allocates their disk space first,
  // since writing through the mapping to a full disk raises SIGBUS.
  absl::StatusOr<char*> extend(std::size_t size) {
    const std::lock_guard lock(mutex_);
    pieces_.reserve(pieces_.size() + 1);
    if (const auto failed = on_disk() ? file_.reserve(mapped_, size) : std::error_code()) {
      return checked(failed, concat("cannot grow to ", mapped_ + size, " bytes"));
    }
    std::span<char> piece;
    SECKILL_TRY(checked(file_.map(mapped_, size, piece), "cannot be mapped"));
    mapped_ += size;
    return pieces_.emplace_back(piece).data();
  }

  // Returns once these bytes of the file are on disk.
  absl::Status flush(std::uint64_t from, std::uint64_t to) const {
    if (!on_disk()) return absl::OkStatus();
    std::unique_lock lock(mutex_);
    const std::vector<std::span<char>> pieces = pieces_;
    lock.unlock();
    from -= from % granule_bytes;
    for (std::uint64_t start = 0; const std::span<char> piece : pieces) {
      const std::uint64_t first = std::max(from, start);
      const std::uint64_t last = std::min(to, start + piece.size());
      if (first < last) {
        SECKILL_TRY(
            checked(file_.flush(piece.subspan(first - start, last - first)), "cannot be flushed"));
      }
      start += piece.size();
    }
    return absl::OkStatus();
  }

  // Returns whether a restart would find this file, whole. A file that was truncated is extended
  // again, so that its mapping is safe to read.
  [[nodiscard]] bool check() const {
    if (!on_disk()) return true;
    const std::uint64_t mapped = mapped_bytes();
    std::uint64_t length = 0;
    const bool cut = !file_.measure(length) && length < mapped;
    if (cut) std::ignore = file_.reserve(0, mapped);
    return !cut && !displaced();
  }

  // Releases the lock, so that another instance can open the file. Write nothing after this.
  void unlock() const noexcept { file_.unlock(); }

  // Deletes the file, unless another file has taken its name.
  absl::Status remove() const {
    if (!on_disk() || displaced()) return absl::OkStatus();
    return checked(SystemFile::remove(real_path_), "cannot be deleted");
  }

  // Returns an error whose message names this file.
  absl::Status refusal(std::string_view why,
                       absl::StatusCode code = absl::StatusCode::kFailedPrecondition) const {
    if (name_.empty()) return error(code, "the journal in memory ", why);
    return error(code, "journal '", name_, "' ", why);
  }

 private:
  std::uint64_t mapped_bytes() const {
    const std::lock_guard lock(mutex_);
    return mapped_;
  }

  bool displaced() const noexcept { return file_.displaced_from(real_path_); }

  absl::Status checked(std::error_code failed, std::string_view what) const {
    if (!failed) return absl::OkStatus();
    return refusal(concat(what, ": ", failed.message()),
                   SystemFile::means_no_room(failed) ? absl::StatusCode::kResourceExhausted
                                                     : absl::StatusCode::kFailedPrecondition);
  }

  SystemFile file_;
  std::string name_;
  std::filesystem::path real_path_;  // The path with symbolic links resolved.
  std::uint64_t found_bytes_ = 0;

  mutable std::mutex mutex_;  // Guards the rest.
  std::vector<std::span<char>> pieces_;
  std::uint64_t mapped_ = 0;
};

}  // namespace seckill::detail
