#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#include "seckill/guard/detail/room_state.hpp"
#include "seckill/openssl/detail/signer.hpp"

namespace seckill::detail {

// The tickets of one sale's waiting room: a rank in 16 digits, the place last shown in 10, and then
// a seal that covers both. Release 0.2's tickets have no place, and are still accepted.
//
// Threads: any thread may call any method.
class RoomTickets {
 public:
  struct Ticket {
    std::int64_t rank = 0;
    WallTime issued_at{};
    std::int64_t place = 0;
  };

  RoomTickets(std::string sale, Signer signer)
      : sale_(std::move(sale)), signer_(std::move(signer)) {}

  // Returns the rank that this buyer draws by lot, which is the same every time.
  absl::StatusOr<std::int64_t> lot(std::string_view buyer) const {
    const auto seal = signer_.issue({sale_, buyer}, WallTime(), std::nullopt);
    SECKILL_TRY(seal);
    return static_cast<std::int64_t>(seal->secret % std::uint64_t{first_late_rank});
  }

  // Returns the ticket's text. Fails as Signer::issue() does.
  absl::StatusOr<std::string> issue(Ticket ticket, std::string_view buyer) const {
    const std::int64_t place = std::min<std::int64_t>(ticket.place, 9'999'999'999);
    const std::string numbers =
        absl::StrCat(absl::Dec(ticket.rank, absl::kZeroPad16), absl::Dec(place, absl::kZeroPad10));
    const auto seal = signer_.issue({numbers + sale_, buyer}, ticket.issued_at, std::nullopt);
    SECKILL_TRY(seal);
    return numbers + seal->text;
  }

  // Returns nullopt if the ticket is forged.
  std::optional<Ticket> open(std::string_view text, std::string_view buyer) const {
    const std::size_t digits = text.size() - Signer::seal_size;
    if (digits != rank_digits && digits != rank_digits + place_digits) return std::nullopt;
    const auto seal =
        signer_.open(text.substr(digits), {concat(text.substr(0, digits), sale_), buyer});
    if (!seal) return std::nullopt;
    Ticket ticket{.issued_at = seal->issued_at};
    const char* const first = &text.front();
    std::from_chars(first, first + rank_digits, ticket.rank);
    std::from_chars(first + rank_digits, first + digits, ticket.place);
    return ticket;
  }

 private:
  static constexpr std::size_t rank_digits = 16;
  static constexpr std::size_t place_digits = 10;

  std::string sale_;
  Signer signer_;
};

}  // namespace seckill::detail
