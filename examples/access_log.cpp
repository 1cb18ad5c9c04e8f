// BoundedMpscQueue: request threads hand log lines to one writer. If it falls behind they drop
// lines, and never wait or grow the heap without bound.

#include <atomic>
#include <chrono>
#include <cstddef>
#include <iostream>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

#include <seckill/queue/bounded_mpsc_queue.hpp>

int main() {
  seckill::BoundedMpscQueue<std::string> lines(4096);
  std::size_t written = 0;
  std::jthread writer([&] {
    for (std::vector<std::string> batch; !lines.done(); batch.clear()) {
      written += lines.pop_batch(std::back_inserter(batch), 256, std::chrono::seconds(1));
    }
  });

  std::atomic<std::size_t> dropped = 0;
  std::vector<std::jthread> servers(4);
  for (std::jthread& server : servers) {
    server = std::jthread([&] {
      for (int item = 0; item < 10'000; ++item) {
        if (lines.try_push("GET /items/" + std::to_string(item)) != seckill::Push::pushed)
          ++dropped;
      }
    });
  }
  servers.clear();
  lines.close();
  writer.join();
  std::cout << written << " lines written, " << dropped << " dropped\n";
  return written + dropped == 40'000 ? 0 : 1;
}
