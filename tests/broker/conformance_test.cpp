// The kit passes the broker in memory, and catches each fault that is planted in it.

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "seckill/testing/broker_conformance.hpp"
#include "support/catch.hpp"
#include "support/status.hpp"
#include "support/tray.hpp"

namespace seckill::test {
namespace {

enum class Flaw : std::uint8_t {
  none,
  cuts_at_nul,
  reverses_batches,
  ignores_most,
  ignores_prefetch,
  fills_batches,
  acknowledges_at_once,
  acknowledges_on_close,
  never_acknowledges,
  peeks,
  drops_dead_letters
};

struct FlawedInbox final : Inbox {
  FlawedInbox(Tray& from, std::size_t prefetch, Flaw planted)
      : real(from, planted == Flaw::ignores_prefetch ? 1000 : prefetch), flaw(planted) {}
  ~FlawedInbox() override {
    if (flaw == Flaw::acknowledges_on_close) real.acknowledge().IgnoreError();
  }

  absl::StatusOr<std::vector<std::string>> receive(std::size_t most, Duration wait) override {
    if (flaw == Flaw::peeks) return Tray::Reader(real.tray, most).receive(most, wait);
    auto batch = must(real.receive(flaw == Flaw::ignores_most ? 1000 : most, wait));
    if (flaw == Flaw::fills_batches && batch.size() < most) std::this_thread::sleep_for(wait);
    if (flaw == Flaw::acknowledges_at_once) must(real.acknowledge());
    return batch;
  }
  absl::Status dead_letter(std::string_view body, std::string_view reason) override {
    return flaw == Flaw::drops_dead_letters ? absl::OkStatus() : real.dead_letter(body, reason);
  }
  absl::Status acknowledge() override {
    return flaw == Flaw::never_acknowledges ? absl::OkStatus() : real.acknowledge();
  }

  Tray::Reader real;
  Flaw flaw;
};

struct FlawedBroker final : Broker {
  FlawedBroker(std::shared_ptr<Tray> tray, Flaw planted) : real(std::move(tray)), flaw(planted) {}

  absl::Status publish(std::span<const Message> messages) override {
    std::vector sent(messages.begin(), messages.end());
    if (flaw == Flaw::reverses_batches) std::ranges::reverse(sent);
    for (Message& message : sent) {
      if (flaw == Flaw::cuts_at_nul) message.body = message.body.substr(0, message.body.find('\0'));
    }
    return real->publish(sent);
  }
  absl::StatusOr<std::unique_ptr<Inbox>> subscribe(std::size_t prefetch) override {
    return std::make_unique<FlawedInbox>(*real, prefetch, flaw);
  }

  std::shared_ptr<Tray> real;
  Flaw flaw;
};

std::string failures_of_trays(Flaw flaw, Duration patience) {
  std::map<std::string, std::shared_ptr<Tray>> trays;
  const auto connect = [&](const std::string& name) -> std::shared_ptr<Broker> {
    std::shared_ptr<Tray>& tray = trays[name];
    if (!tray) {
      tray = std::make_shared<Tray>();
      trays[name + dead_letter_suffix] = tray->dead = std::make_shared<Tray>();
    }
    if (flaw == Flaw::none) return tray;
    return std::make_shared<FlawedBroker>(tray, flaw);
  };
  std::string lines;
  for (const std::string& failure : check_broker(connect, patience)) lines += failure + "\n";
  return lines;
}

TEST_CASE("the broker in memory passes the kit") {
  CHECK(failures_of_trays(Flaw::none, std::chrono::seconds(60)).empty());
}

TEST_CASE("the kit catches each fault that is planted in a broker") {
  using enum Flaw;
  for (const auto& [flaw, rule] : {std::pair{cuts_at_nul, "keeps bodies whole"},
                                   {reverses_batches, "must keep their order"},
                                   {ignores_most, "no more than `most`"},
                                   {ignores_prefetch, "no more than `prefetch`"},
                                   {fills_batches, "must not wait for a batch to fill"},
                                   {acknowledges_at_once, "must go to the next inbox"},
                                   {acknowledges_on_close, "must go to the next inbox"},
                                   {never_acknowledges, "nothing that was acknowledged"},
                                   {peeks, "not each get all"},
                                   {drops_dead_letters, "a dead letter must reach"}}) {
    const std::string failures = failures_of_trays(flaw, std::chrono::milliseconds(20));
    CAPTURE(rule, failures);
    CHECK(contains(failures, rule));
  }
}

TEST_CASE("the kit reports a broker that cannot be reached") {
  const auto failures =
      check_broker([](const std::string& /*name*/) { return absl::UnavailableError("no route"); });
  REQUIRE(!failures.empty());
  CHECK(failures.front() == "keeps bodies whole: no route");
}

}  // namespace
}  // namespace seckill::test
