#pragma once

#ifdef _WIN32
// Without min and max, and without the old Winsock, which clashes with a later <winsock2.h>.
#pragma push_macro("NOMINMAX")
#pragma push_macro("WIN32_LEAN_AND_MEAN")
#undef NOMINMAX
#undef WIN32_LEAN_AND_MEAN
#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#pragma pop_macro("WIN32_LEAN_AND_MEAN")
#pragma pop_macro("NOMINMAX")

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <system_error>

namespace seckill::detail {

// The journal's system calls, on Windows. posix_file.hpp says what each method promises.
class SystemFile {
 public:
  SystemFile() = default;
  SystemFile(const SystemFile&) = delete;
  SystemFile& operator=(const SystemFile&) = delete;

  ~SystemFile() { unlock(); }  // Closing the handle unlocks too, but not at once.

  std::error_code open(const std::filesystem::path& path) {
    OwnerOnly access;
    if (const std::error_code failed = access.prepare()) return failed;
    SECURITY_ATTRIBUTES attributes{sizeof attributes, &access.descriptor, FALSE};
    file_ = own(::CreateFileW(path.c_str(), GENERIC_READ | GENERIC_WRITE, share_all, &attributes,
                              OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL, nullptr));
    return unless(file_ && (!is_regular() || ::GetFileInformationByHandle(file_.get(), &opened_)));
  }

  [[nodiscard]] bool is_open() const noexcept { return file_ != nullptr; }
  [[nodiscard]] bool is_regular() const noexcept {
    return ::GetFileType(file_.get()) == FILE_TYPE_DISK;
  }

  [[nodiscard]] bool displaced_from(const std::filesystem::path& path) const noexcept {
    const Handle other = open_existing(path, 0);
    BY_HANDLE_FILE_INFORMATION named{};
    if (!other || !::GetFileInformationByHandle(other.get(), &named)) {
      return ::GetLastError() == ERROR_FILE_NOT_FOUND || ::GetLastError() == ERROR_PATH_NOT_FOUND;
    }
    // A deleted file may keep its name, but no link, for as long as we have it open.
    return named.nNumberOfLinks == 0 || named.nFileIndexLow != opened_.nFileIndexLow ||
           named.nFileIndexHigh != opened_.nFileIndexHigh ||
           named.dwVolumeSerialNumber != opened_.dwVolumeSerialNumber;
  }

  std::error_code lock() const {
    OVERLAPPED place = at(lock_offset);
    constexpr DWORD how = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
    if (::LockFileEx(file_.get(), how, 0, 1, 0, &place)) return {};
    if (::GetLastError() != ERROR_LOCK_VIOLATION) return unless(false);
    return std::make_error_code(std::errc::operation_would_block);
  }

  void unlock() const noexcept {
    OVERLAPPED place = at(lock_offset);
    if (is_open()) ::UnlockFileEx(file_.get(), 0, 1, 0, &place);
  }

  std::error_code measure(std::uint64_t& bytes) const {
    LARGE_INTEGER size{};
    const std::error_code failed = unless(::GetFileSizeEx(file_.get(), &size));
    bytes = static_cast<std::uint64_t>(size.QuadPart);
    return failed;
  }

  std::error_code read(std::uint64_t offset, std::span<char> into) const {
    OVERLAPPED place = at(offset);
    DWORD count = 0;
    const std::error_code failed =
        unless(::ReadFile(file_.get(), into.data(), low(into.size()), &count, &place) ||
               ::GetLastError() == ERROR_HANDLE_EOF);
    std::ranges::fill(into.subspan(count), '\0');
    return failed;
  }

  std::error_code write_start(std::string_view bytes) const {
    OVERLAPPED place = at(0);
    DWORD count = 0;
    return unless(::WriteFile(file_.get(), bytes.data(), low(bytes.size()), &count, &place) &&
                  ::FlushFileBuffers(file_.get()));
  }

  // A file that is neither sparse nor compressed has disk for its whole length.
  std::error_code reserve(std::uint64_t offset, std::uint64_t size) const {
    std::uint64_t length = 0;
    const std::error_code failed = measure(length);
    if (failed || length >= offset + size) return failed;
    FILE_END_OF_FILE_INFO end{};
    end.EndOfFile.QuadPart = static_cast<LONGLONG>(offset + size);
    return unless(::SetFileInformationByHandle(file_.get(), FileEndOfFileInfo, &end, sizeof end));
  }

  std::error_code map(std::uint64_t offset, std::size_t size, std::span<char>& piece) const {
    if (!is_open()) offset = 0;
    const std::uint64_t end = offset + size;
    // The view keeps the section alive.
    const Handle section(::CreateFileMappingW(is_open() ? file_.get() : INVALID_HANDLE_VALUE,
                                              nullptr, PAGE_READWRITE, high(end), low(end),
                                              nullptr));
    if (!section) return unless(false);
    void* start = ::MapViewOfFile(section.get(), FILE_MAP_WRITE, high(offset), low(offset), size);
    if (start == nullptr) return unless(false);
    piece = {static_cast<char*>(start), size};
    return {};
  }

  static void unmap(std::span<char> piece) noexcept { ::UnmapViewOfFile(piece.data()); }
  static void touch(std::span<char> /*bytes*/) noexcept {}

  // FlushViewOfFile only starts the writing, and FlushFileBuffers waits for it.
  std::error_code flush(std::span<char> bytes) const {
    return unless(::FlushViewOfFile(bytes.data(), bytes.size()) && ::FlushFileBuffers(file_.get()));
  }

  // A mapped file cannot be deleted, so this renames it, and has it deleted when it is closed.
  static std::error_code remove(const std::filesystem::path& path) {
    const auto aside = std::filesystem::path(path) += ".deleted";
    return unless(::MoveFileExW(path.c_str(), aside.c_str(), MOVEFILE_REPLACE_EXISTING) &&
                  open_existing(aside, FILE_FLAG_DELETE_ON_CLOSE));
  }

  // NTFS logs a name with the rest of the file's metadata.
  void flush_name(const std::filesystem::path& /*path*/) const { ::FlushFileBuffers(file_.get()); }

  static bool means_no_room(std::error_code failed) noexcept {
    constexpr int over_quota = 1295;  // ERROR_DISK_QUOTA_EXCEEDED, which MinGW 10 lacks.
    const int code = failed.value();
    return code == ERROR_DISK_FULL || code == ERROR_HANDLE_DISK_FULL || code == over_quota ||
           code == ERROR_FILE_TOO_LARGE || code == ERROR_NOT_ENOUGH_MEMORY ||
           code == ERROR_OUTOFMEMORY || code == ERROR_COMMITMENT_LIMIT ||
           code == ERROR_TOO_MANY_OPEN_FILES;
  }

 private:
  struct Close {
    void operator()(HANDLE handle) const noexcept { ::CloseHandle(handle); }
  };
  using Handle = std::unique_ptr<void, Close>;

  // Grants the process's user everything, and inherits nothing from the folder.
  struct OwnerOnly {
    std::error_code prepare() {
      HANDLE raw = nullptr;
      if (!::OpenProcessToken(::GetCurrentProcess(), TOKEN_QUERY, &raw)) return unless(false);
      const Handle token(raw);
      alignas(TOKEN_USER) std::array<char, sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE> user{};
      DWORD size = 0;
      auto* const acl = reinterpret_cast<ACL*>(list.data());
      return unless(
          ::GetTokenInformation(raw, TokenUser, user.data(), low(user.size()), &size) &&
          ::InitializeAcl(acl, low(list.size()), ACL_REVISION) &&
          ::AddAccessAllowedAce(acl, ACL_REVISION, FILE_ALL_ACCESS,
                                reinterpret_cast<TOKEN_USER*>(user.data())->User.Sid) &&
          ::InitializeSecurityDescriptor(&descriptor, SECURITY_DESCRIPTOR_REVISION) &&
          ::SetSecurityDescriptorDacl(&descriptor, TRUE, acl, FALSE) &&
          ::SetSecurityDescriptorControl(&descriptor, SE_DACL_PROTECTED, SE_DACL_PROTECTED));
    }

    SECURITY_DESCRIPTOR descriptor{};
    std::array<char, sizeof(ACL) + sizeof(ACCESS_ALLOWED_ACE) + SECURITY_MAX_SID_SIZE> list{};
  };

  static constexpr DWORD share_all = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  // Nobody else can read a locked byte, so we lock one that no journal reaches.
  static constexpr std::uint64_t lock_offset = std::uint64_t{1} << 62U;

  static Handle own(HANDLE file) noexcept {
    return Handle(file == INVALID_HANDLE_VALUE ? nullptr : file);
  }
  static Handle open_existing(const std::filesystem::path& path, DWORD flags) noexcept {
    return own(::CreateFileW(path.c_str(), 0, share_all, nullptr, OPEN_EXISTING, flags, nullptr));
  }

  static DWORD low(std::uint64_t number) noexcept { return static_cast<DWORD>(number); }
  static DWORD high(std::uint64_t number) noexcept { return low(number >> 32U); }
  static OVERLAPPED at(std::uint64_t offset) noexcept {
    OVERLAPPED place{};
    place.Offset = low(offset);
    place.OffsetHigh = high(offset);
    return place;
  }

  static std::error_code unless(bool succeeded) noexcept {
    if (succeeded) return {};
    return {static_cast<int>(::GetLastError()), std::system_category()};
  }

  Handle file_;
  BY_HANDLE_FILE_INFORMATION opened_{};
};

}  // namespace seckill::detail
#endif
