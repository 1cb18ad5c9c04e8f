// The parsers of messages and URLs never crash, and what they accept survives a round trip.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "seckill/broker/message.hpp"
#include "seckill/detail/base/url.hpp"

namespace seckill {
namespace {

void round_trip(const std::string& body, const auto& decode) {
  const auto message = decode(body);
  if (!message.ok()) return;
  const std::string again = encode(*message).body;
  if (again.size() <= max_message_bytes && decode(again) != message) std::abort();
}

void run(std::string_view input) {
  static_cast<void>(detail::Url::parse(input, 1).ok());
  if (detail::percent_decoded(detail::percent_encoded(input), ' ') != input) std::abort();

  // Chance alone would never spell a whole message, so the input also replaces each value in turn.
  const Order order{
      .buyer = "ann", .quantity = 1, .state = OrderState::queued, .deadline = WallTime()};
  for (const std::string& whole : {encode(OrderMessage{"s", 7, order}).body,
                                   encode(ChangeMessage{"s", {order}}).body, std::string("=")}) {
    for (std::size_t at = whole.find('='); at != std::string::npos; at = whole.find('=', at + 1)) {
      std::string body = whole;
      body.replace(at + 1, whole.find('&', at) - at - 1, input);
      round_trip(whole.size() == 1 ? std::string(input) : body, decode_order);
      round_trip(body, decode_change);
    }
  }
}

}  // namespace
}  // namespace seckill

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  seckill::run({reinterpret_cast<const char*>(data), size});
  return 0;
}
