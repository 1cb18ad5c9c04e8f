#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>

#include <absl/status/status.h>

#include "seckill/detail/base/status.hpp"

namespace seckill::detail {

// The journal's system calls: an exclusively locked file, mapped once at its largest size.
// If open() is never called, it is plain memory.
class MappedFile {
 public:
  MappedFile() = default;
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  ~MappedFile() {
    if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
    if (fd_ >= 0) ::close(fd_);
  }

  // Creates the file if it is missing; only its owner may read it, since it holds buyers' data.
  absl::Status open(const std::filesystem::path& path) {
    std::error_code no_such_folder;
    path_ = std::filesystem::absolute(path, no_such_folder);  // For remove(), after any chdir.
    fd_ = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd_ < 0) return failure("cannot be opened", errno);
    if (::flock(fd_, LOCK_EX | LOCK_NB) != 0) {
      return errno == EWOULDBLOCK ? refusal("is locked by another open sale")
                                  : failure("cannot be locked", errno);
    }
    struct stat info{};
    if (::fstat(fd_, &info) != 0) return failure("cannot be read", errno);
    if (!S_ISREG(info.st_mode)) return refusal("is not a regular file");
    found_bytes_ = static_cast<std::size_t>(info.st_size);
    return absl::OkStatus();
  }

  // The size of the file when it was opened.
  [[nodiscard]] std::size_t found_bytes() const noexcept { return found_bytes_; }

  // Reads up to `size` bytes from the start.
  absl::Status read_start(void* into, std::size_t size) const {
    return ::pread(fd_, into, size, 0) < 0 ? failure("cannot be read", errno) : absl::OkStatus();
  }

  // Durable on return, so that a power cut cannot leave a large file without its header.
  absl::Status write_start(const void* from, std::size_t size) const {
    if (fd_ < 0) return absl::OkStatus();
    errno = ENOSPC;  // What a short write means.
    const bool written = ::pwrite(fd_, from, size, 0) == static_cast<ssize_t>(size);
    return written && ::fsync(fd_) == 0 ? absl::OkStatus() : failure("cannot be written", errno);
  }

  absl::Status map(std::size_t size) {
    const int kind = fd_ < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, kind, fd_, 0);
    if (start == MAP_FAILED) return failure("cannot be mapped", errno);
    // Most of the file is never touched, and read-ahead would pull it all into memory.
    ::madvise(start, size, MADV_RANDOM);
    bytes_ = {static_cast<char*>(start), size};
    return absl::OkStatus();
  }

  // Claims disk for the first `size` bytes now. A full disk met through the mapping is a SIGBUS.
  absl::Status allocate(std::size_t size) const {
    if (fd_ < 0) return absl::OkStatus();
#ifdef __APPLE__
    const int code = ::ftruncate(fd_, static_cast<off_t>(size)) == 0 ? 0 : errno;
#else
    const int code = ::posix_fallocate(fd_, 0, static_cast<off_t>(size));
#endif
    return code == 0 ? absl::OkStatus() : failure(concat("cannot grow to ", size, " bytes"), code);
  }

  // Takes the page faults of a first write now. They cost far more than the write, in a file.
  static void touch([[maybe_unused]] char* start, [[maybe_unused]] std::size_t size) noexcept {
#ifdef MADV_POPULATE_WRITE
    ::madvise(start, size, MADV_POPULATE_WRITE);
#endif
  }

  // Hands the file to its next owner. Nothing may be written after this.
  void unlock() const noexcept {
    if (fd_ >= 0) ::flock(fd_, LOCK_UN);
  }

  absl::Status remove() const {
    if (fd_ < 0 || ::unlink(path_.c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
    return failure("cannot be deleted", errno);
  }

  [[nodiscard]] char* data() const noexcept { return bytes_.data(); }

  absl::Status refusal(std::string_view why) const {
    return error(absl::StatusCode::kFailedPrecondition, "journal '", path_.string(), "' ", why);
  }

 private:
  absl::Status failure(std::string_view what, int code) const {
    return refusal(concat(what, ": ", std::generic_category().message(code)));
  }

  std::filesystem::path path_;
  int fd_ = -1;
  std::size_t found_bytes_ = 0;
  std::span<char> bytes_;
};

}  // namespace seckill::detail
