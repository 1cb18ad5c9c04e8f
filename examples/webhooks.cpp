// IdempotencySet: a webhook receiver acts once on each event, however often it is delivered.

#include <chrono>
#include <iostream>
#include <string>
#include <string_view>

#include <seckill/idempotency/idempotency_set.hpp>

namespace {

class Receiver {
 public:
  // The HTTP status for the sender, who redelivers until it gets a 2xx.
  int receive(std::string_view event_id) {
    const seckill::Insert seen = events_.insert(event_id);
    if (seen == seckill::Insert::duplicate) return 200;
    if (seen == seckill::Insert::full) return 503;
    if (ship_parcel()) return 202;
    events_.erase(event_id);  // So that the redelivery is not taken for a repeat.
    return 500;
  }

 private:
  bool ship_parcel() { return ++attempts_ > 1; }  // The warehouse is down at first.

  seckill::IdempotencySet<std::string> events_{
      {.capacity = 100'000, .ttl = std::chrono::hours(72)}};
  int attempts_ = 0;
};

}  // namespace

int main() {
  Receiver receiver;
  for (const char* event : {"evt_1", "evt_1", "evt_1", "evt_2"}) {
    std::cout << event << ": " << receiver.receive(event) << '\n';
  }
}
