#pragma once

// What a test needs to run a real server on loopback.

#include <fcntl.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "support/temp_dir.hpp"

namespace seckill::test {

// Polls until `holds()`. The deadline only turns a hang into a failure.
template <class Predicate>
void eventually(Predicate holds, const std::string& what = "the condition") {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(90);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("gave up waiting for " + what);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

inline std::string environment(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value ? value : otherwise;
}

inline std::filesystem::path in_repository(const std::string& path) {
  return std::filesystem::path(__FILE__).parent_path() / "../.." / path;
}

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {
    if (fd < 0) throw std::system_error(errno, std::generic_category());
  }
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) ::close(fd_);
  }

  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

inline sockaddr_in loopback(std::uint16_t port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

// Listens on a loopback port that the system picks.
struct Listener {
  Listener() {
    sockaddr_in address = loopback(0);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (::bind(socket.get(), generic, size) != 0 || ::listen(socket.get(), SOMAXCONN) != 0 ||
        ::getsockname(socket.get(), generic, &size) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot listen on loopback");
    }
    port = ntohs(address.sin_port);
  }

  Fd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::uint16_t port = 0;
};

inline std::uint16_t free_port() { return Listener().port; }

// A program in a process group of its own. The group gets `fatal_signal` when this object or the
// test program ends, even by a crash. To set variables, start the command with `env`.
class Process {
 public:
  using Command = std::vector<std::string>;

  // Both output streams replace the contents of `log`.
  Process(Command command, std::filesystem::path log, int fatal_signal = SIGKILL)
      : name_(command.at(0)), log_(std::move(log)), fatal_signal_(fatal_signal) {
    const Fd nothing(::open("/dev/null", O_RDWR | O_CLOEXEC));
    const Fd output(::open(log_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
    pid_ = spawn(std::move(command), nothing, output);

    // The watchdog reads a pipe that closes however the test program ends.
    std::array<int, 2> ends{-1, -1};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot open a pipe");
    lifeline_ = Fd(ends[1]);
    watchdog_ = spawn({"sh", "-c", "read _; kill -$0 -$1; kill -CONT -$1",
                       std::to_string(fatal_signal), std::to_string(pid_)},
                      Fd(ends[0]), nothing);
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { kill(); }

  // Runs a program to its end and returns its output. Throws if it fails.
  static std::string run(Command command, const std::filesystem::path& log) {
    Process process(std::move(command), log);
    if (process.wait() != 0) throw process.failure("failed");
    return process.output();
  }

  std::string output() const { return read_file(log_); }
  bool running() { return !reap(WNOHANG); }

  // With SIGSTOP, returns once all of its threads have stopped.
  void signal(int number) const {
    if (ended_) return;
    ::kill(-pid_, number);
    siginfo_t info{};
    if (number == SIGSTOP)
      ::waitid(P_PID, static_cast<id_t>(pid_), &info, WSTOPPED | WEXITED | WNOWAIT);
  }

  // The exit code, or 128 plus the signal that ended it.
  int wait() {
    while (!reap(0)) {
    }
    return WIFEXITED(status_) ? WEXITSTATUS(status_) : 128 + WTERMSIG(status_);
  }

  // Returns once it has gone.
  void kill() {
    signal(fatal_signal_);
    signal(SIGCONT);
    wait();
  }

  // Throws, with the output, if the program ends without printing `text`.
  void await_output(const std::string& text) {
    eventually(
        [&] {
          const bool alive = running();
          if (output().find(text) != std::string::npos) return true;
          if (!alive) throw failure("ended early");
          return false;
        },
        name_ + " to print '" + text + "'");
  }

 private:
  static pid_t spawn(Command command, const Fd& input, const Fd& output) {
    std::vector<char*> argv;
    for (std::string& word : command) argv.push_back(word.data());
    argv.push_back(nullptr);

    posix_spawn_file_actions_t files;
    ::posix_spawn_file_actions_init(&files);
    ::posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
    ::posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&files, output.get(), STDERR_FILENO);
    // An inherited socket would keep a client library's connection open.
    ::posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    posix_spawnattr_t attributes;
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

    pid_t pid = 0;
    const int code = ::posix_spawnp(&pid, argv[0], &files, &attributes, argv.data(), environ);
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&files);
    if (code != 0) throw std::system_error(code, std::generic_category(), command[0]);
    return pid;
  }

  bool reap(int flags) {
    if (!ended_ && ::waitpid(pid_, &status_, flags) == pid_) {
      ended_ = true;
      ::kill(watchdog_, SIGKILL);
      ::waitpid(watchdog_, nullptr, 0);
    }
    return ended_;
  }

  std::runtime_error failure(const std::string& what) const {
    return std::runtime_error(name_ + " " + what + ":\n" + output());
  }

  std::string name_;
  std::filesystem::path log_;
  int fatal_signal_;
  pid_t pid_ = 0;
  pid_t watchdog_ = 0;
  Fd lifeline_;
  int status_ = 0;
  bool ended_ = false;
};

// Returns the file of a new certificate for 127.0.0.1, signed by itself. Its key's ends in ".key".
inline std::string certify(const TempDir& dir, const std::string& name) {
  std::string file = dir / (name + ".pem");
  Process::run({"openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=" + name,
                "-addext", "subjectAltName=IP:127.0.0.1,DNS:127.0.0.1", "-keyout", file + ".key",
                "-out", file},
               dir / "openssl.log");
  return file;
}

}  // namespace seckill::test
