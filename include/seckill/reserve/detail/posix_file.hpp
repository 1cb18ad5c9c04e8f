#pragma once

#ifndef _WIN32
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>

#include "seckill/core/detail/fork.hpp"

namespace seckill::detail {

// The journal's system calls, on POSIX. windows_file.hpp has the same class for Windows.
class SystemFile {
 public:
  SystemFile() = default;
  SystemFile(const SystemFile&) = delete;
  SystemFile& operator=(const SystemFile&) = delete;

  ~SystemFile() {
    unlock();  // Closing would not unlock while a forked child has the descriptor.
    if (is_open()) ::close(fd_);
  }

  // Opens the file. If it is missing, it is created with access for its owner only.
  std::error_code open(const std::filesystem::path& path) {
    fd_ = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return unless(is_open() && ::fstat(fd_, &opened_) == 0);
  }

  [[nodiscard]] bool is_open() const noexcept { return fd_ >= 0; }
  [[nodiscard]] bool is_regular() const noexcept { return S_ISREG(opened_.st_mode); }

  // Returns whether `path` now names another file, or none. Any other error, such as a folder that
  // cannot be searched for a moment, proves nothing and returns false.
  [[nodiscard]] bool displaced_from(const std::filesystem::path& path) const noexcept {
    struct stat named{};
    if (::stat(path.c_str(), &named) != 0) return errno == ENOENT || errno == ENOTDIR;
    return named.st_dev != opened_.st_dev || named.st_ino != opened_.st_ino;
  }

  // Fails with operation_would_block if the file is locked already. The system releases the lock if
  // the process is killed.
  std::error_code lock() const { return unless(::flock(fd_, LOCK_EX | LOCK_NB) == 0); }

  void unlock() const noexcept {
    if (is_open() && !process_.in_child()) ::flock(fd_, LOCK_UN);
  }

  std::error_code measure(std::uint64_t& bytes) const {
    struct stat now{};
    const std::error_code failed = unless(::fstat(fd_, &now) == 0);
    bytes = static_cast<std::uint64_t>(now.st_size);
    return failed;
  }

  // Fills `into` from the file, with zeros for any part that is past the end.
  std::error_code read(std::uint64_t offset, std::span<char> into) const {
    const ssize_t count = ::pread(fd_, into.data(), into.size(), static_cast<off_t>(offset));
    if (count >= 0) std::ranges::fill(into.subspan(static_cast<std::size_t>(count)), '\0');
    return unless(count >= 0);
  }

  // Writes `bytes` at the start of the file, and returns once they are on disk.
  std::error_code write_start(std::string_view bytes) const {
    errno = ENOSPC;  // A short write sets no errno, and means that the disk is full.
    return unless(::pwrite(fd_, bytes.data(), bytes.size(), 0) == std::ssize(bytes) &&
                  ::fsync(fd_) == 0 && empty_drive_cache());
  }

  // Allocates disk space for this range, and makes the file at least that long.
  std::error_code reserve(std::uint64_t offset, std::uint64_t size) const {
#ifndef __APPLE__
    int code = EINTR;
    while (code == EINTR) {
      code = ::posix_fallocate(fd_, static_cast<off_t>(offset), static_cast<off_t>(size));
    }
    // These two errors come from file systems that cannot allocate ahead, such as FreeBSD's ZFS.
    if (code != EINVAL && code != EOPNOTSUPP) return {code, std::generic_category()};
#endif
    const std::uint64_t end = offset + size;
    std::uint64_t length = 0;
    if (const std::error_code failed = measure(length); failed || length >= end) return failed;
#ifdef __APPLE__
    fstore_t more{F_ALLOCATEALL, F_PEOFPOSMODE, 0, static_cast<off_t>(end - length), 0};
    if (::fcntl(fd_, F_PREALLOCATE, &more) == -1 && errno != ENOTSUP) return unless(false);
#endif
    return unless(::ftruncate(fd_, static_cast<off_t>(end)) == 0);
  }

  // Maps a range of the file into `piece`. If no file is open, it maps zeroed memory.
  std::error_code map(std::uint64_t offset, std::size_t size, std::span<char>& piece) const {
    constexpr int access = PROT_READ | PROT_WRITE;
    void* start = is_open()
                      ? ::mmap(nullptr, size, access, MAP_SHARED, fd_, static_cast<off_t>(offset))
                      : ::mmap(nullptr, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return unless(false);
    ::madvise(start, size, MADV_RANDOM);  // Otherwise read-ahead loads pages that are never used.
    piece = {static_cast<char*>(start), size};
    return {};
  }

  static void unmap(std::span<char> piece) noexcept { ::munmap(piece.data(), piece.size()); }

  // Takes the page faults of a first write now, if the system can.
  static void touch([[maybe_unused]] std::span<char> bytes) noexcept {
#ifdef MADV_POPULATE_WRITE
    ::madvise(bytes.data(), bytes.size(), MADV_POPULATE_WRITE);
#endif
  }

  // Returns once these mapped bytes, which start at a page, are on disk.
  std::error_code flush(std::span<char> bytes) const {
    return unless(::msync(bytes.data(), bytes.size(), MS_SYNC) == 0 && empty_drive_cache());
  }

  // Removes the name at once, even though the file is open and mapped.
  static std::error_code remove(const std::filesystem::path& path) {
    return unless(::unlink(path.c_str()) == 0);
  }

  // Makes the file's name durable, where the folder may be read and the file system needs it.
  void flush_name(const std::filesystem::path& path) const {
    const int folder = ::open(path.parent_path().c_str(), O_RDONLY | O_CLOEXEC);
    if (folder < 0) return;
    if (::fsync(folder) == 0) empty_drive_cache();
    ::close(folder);
  }

  static bool means_no_room(std::error_code failed) noexcept {
    const int code = failed.value();
    return code == ENOSPC || code == EDQUOT || code == EFBIG || code == ENOMEM || code == EMFILE ||
           code == ENFILE;
  }

 private:
  static std::error_code unless(bool succeeded) noexcept {
    return succeeded ? std::error_code() : std::error_code(errno, std::generic_category());
  }

  // On macOS, fsync() and msync() leave the data in the drive's cache, so this flushes that. It is
  // no error if the file system does not support it, as network file systems do not.
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): not on macOS.
  bool empty_drive_cache() const noexcept {
#ifdef __APPLE__
    return ::fcntl(fd_, F_FULLFSYNC) != -1 || errno == ENOTSUP || errno == ENOTTY ||
           errno == EINVAL;
#else
    return true;
#endif
  }

  int fd_ = -1;
  struct stat opened_{};
  ProcessMark process_;
};

}  // namespace seckill::detail
#endif
