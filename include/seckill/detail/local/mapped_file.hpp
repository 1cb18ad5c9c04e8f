#pragma once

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
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "seckill/detail/base/fork.hpp"
#include "seckill/detail/base/status.hpp"

namespace seckill::detail {

// All of the journal's system calls: an exclusively locked file, mapped piece by piece as it grows.
// No piece ever moves. If open() is never called, it is plain memory.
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
    for (const std::span<char> piece : pieces_) ::munmap(piece.data(), piece.size());
    unlock();  // Closing would not, while a forked child has the descriptor.
    if (on_disk()) ::close(fd_);
  }

  // Creates the file if it is missing; only its owner may read it, since it holds buyers' data.
  absl::Status open(const std::filesystem::path& path) {
    std::error_code no_such_folder;
    path_ = std::filesystem::absolute(path, no_such_folder).lexically_normal();
    fd_ = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd_ < 0) return failure("cannot be opened", errno);
    const bool locked = ::flock(fd_, LOCK_EX | LOCK_NB) == 0;
    if (!locked && errno != EWOULDBLOCK) return failure("cannot be locked", errno);
    if (::fstat(fd_, &found_) != 0) return failure("cannot be read", errno);
    if (!S_ISREG(found_.st_mode)) return refusal("is not a regular file");
    real_path_ = std::filesystem::canonical(path, no_such_folder);
    // Its last holder may have put another file in its place just before we got the lock.
    return locked && !displaced() ? absl::OkStatus() : refusal("is locked by another open sale");
  }

  // Opens an empty file that is to replace() `old`.
  absl::Status open_beside(const MappedFile& old) {
    const std::string path = old.real_path_.string() + ".migrating";
    ::unlink(path.c_str());  // What a killed migration left.
    return open(path);
  }

  // Takes the name of `old`, in one step and durably.
  absl::Status replace(const MappedFile& old) {
    SECKILL_TRY(flush(0, mapped_bytes()));
    SECKILL_TRY(checked(::rename(real_path_.c_str(), old.real_path_.c_str()), "cannot be renamed"));
    path_ = old.path_;
    real_path_ = old.real_path_;
    sync_folder();
    return absl::OkStatus();
  }

  [[nodiscard]] bool on_disk() const noexcept { return fd_ >= 0; }
  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

  // The size of the file when it was opened.
  [[nodiscard]] std::uint64_t found_bytes() const noexcept {
    return static_cast<std::uint64_t>(found_.st_size);
  }

  // Unlike a read through the mapping, it leaves nothing resident. Past the end lie zeros.
  absl::Status read(std::uint64_t offset, std::span<char> into) const {
    const ssize_t count = ::pread(fd_, into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0) return failure("cannot be read", errno);
    std::ranges::fill(into.subspan(static_cast<std::size_t>(count)), '\0');
    return absl::OkStatus();
  }

  // Durable on return, so that a power cut cannot leave a large file without its header.
  absl::Status write_start(std::string_view bytes) const {
    if (!on_disk()) return absl::OkStatus();
    errno = ENOSPC;  // What a short write means.
    if (::pwrite(fd_, bytes.data(), bytes.size(), 0) != std::ssize(bytes) || ::fsync(fd_) != 0) {
      return failure("cannot be written", errno);
    }
    sync_folder();
    return absl::OkStatus();
  }

  // Maps the next `size` bytes. It claims their disk first, since a full disk that is met through
  // the mapping is a SIGBUS.
  absl::StatusOr<char*> extend(std::size_t size) {
    const std::lock_guard lock(mutex_);
    pieces_.reserve(pieces_.size() + 1);
    SECKILL_TRY(allocate(mapped_, size));
    void* start = on_disk() ? ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd_,
                                     static_cast<off_t>(mapped_))
                            : ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return failure("cannot be mapped", errno);
    ::madvise(start, size, MADV_RANDOM);  // Or read-ahead pulls in what is never used.
    mapped_ += size;
    return pieces_.emplace_back(static_cast<char*>(start), size).data();
  }

  // Takes the page faults of a first write now. They cost far more than the write, in a file.
  static void touch([[maybe_unused]] char* start, [[maybe_unused]] std::size_t size) noexcept {
#ifdef MADV_POPULATE_WRITE
    ::madvise(start, size, MADV_POPULATE_WRITE);
#endif
  }

  // Returns once these bytes of the file are on disk.
  absl::Status flush(std::uint64_t from, std::uint64_t to) const {
    std::unique_lock lock(mutex_);
    const std::vector<std::span<char>> pieces = pieces_;
    lock.unlock();
    from -= from % granule_bytes;
    for (std::uint64_t start = 0; const std::span<char> piece : pieces) {
      const std::uint64_t first = std::max(from, start);
      const std::uint64_t last = std::min(to, start + piece.size());
      if (first < last) {
        SECKILL_TRY(
            checked(::msync(&piece[first - start], last - first, MS_SYNC), "cannot be flushed"));
      }
      start += piece.size();
    }
    return absl::OkStatus();
  }

  // Whether a restart would find this file, whole. One that was cut short gets its length back, so
  // that its mapping is safe to read.
  [[nodiscard]] bool check() const {
    if (!on_disk()) return true;
    const std::uint64_t mapped = mapped_bytes();
    struct stat now{};
    const bool cut = ::fstat(fd_, &now) == 0 && static_cast<std::uint64_t>(now.st_size) < mapped;
    if (cut) allocate(0, mapped).IgnoreError();
    return !cut && !displaced();
  }

  // Hands the file to its next owner. Nothing may be written after this.
  void unlock() const noexcept {
    if (on_disk() && !process_.in_child()) ::flock(fd_, LOCK_UN);
  }

  // Leaves alone any other file that now has its name.
  absl::Status remove() const {
    if (!on_disk() || displaced()) return absl::OkStatus();
    return checked(::unlink(real_path_.c_str()), "cannot be deleted");
  }

  absl::Status refusal(std::string_view why,
                       absl::StatusCode code = absl::StatusCode::kFailedPrecondition) const {
    if (path_.empty()) return error(code, "the journal in memory ", why);
    return error(code, "journal '", path_.string(), "' ", why);
  }

 private:
  std::uint64_t mapped_bytes() const {
    const std::lock_guard lock(mutex_);
    return mapped_;
  }

  // A folder that cannot be searched for a moment proves nothing.
  bool displaced() const noexcept {
    struct stat named{};
    if (::stat(real_path_.c_str(), &named) != 0) return errno == ENOENT || errno == ENOTDIR;
    return named.st_dev != found_.st_dev || named.st_ino != found_.st_ino;
  }

  absl::Status allocate(std::uint64_t offset, std::uint64_t size) const {
    int code = on_disk() ? EINTR : 0;
    while (code == EINTR) {
#ifdef __APPLE__
      code = ::ftruncate(fd_, static_cast<off_t>(offset + size)) == 0 ? 0 : errno;
#else
      code = ::posix_fallocate(fd_, static_cast<off_t>(offset), static_cast<off_t>(size));
#endif
    }
    if (code == 0) return absl::OkStatus();
    return failure(concat("cannot grow to ", offset + size, " bytes"), code);
  }

  // Makes the file's name durable, where the folder may be read and the file system needs it.
  void sync_folder() const {
    const int folder = ::open(real_path_.parent_path().c_str(), O_RDONLY | O_CLOEXEC);
    if (folder < 0) return;
    ::fsync(folder);
    ::close(folder);
  }

  absl::Status checked(int result, std::string_view what) const {
    return result == 0 ? absl::OkStatus() : failure(what, errno);
  }

  absl::Status failure(std::string_view what, int code) const {
    const bool short_of_room = code == ENOSPC || code == EDQUOT || code == EFBIG ||
                               code == ENOMEM || code == EMFILE || code == ENFILE;
    return refusal(concat(what, ": ", std::generic_category().message(code)),
                   short_of_room ? absl::StatusCode::kResourceExhausted
                                 : absl::StatusCode::kFailedPrecondition);
  }

  std::filesystem::path path_;       // Absolute, for messages.
  std::filesystem::path real_path_;  // Without links.
  int fd_ = -1;
  struct stat found_{};
  ProcessMark process_;

  mutable std::mutex mutex_;  // Guards the rest.
  std::vector<std::span<char>> pieces_;
  std::uint64_t mapped_ = 0;
};

}  // namespace seckill::detail
