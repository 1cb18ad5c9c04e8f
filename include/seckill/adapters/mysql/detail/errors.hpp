#pragma once

#include <string_view>

#include <absl/status/status.h>

namespace seckill::detail::mysql {

// Maps an error of either server to the codes that SqlConnection promises. The numbers are spelt
// out, since each server's header lacks some of the other's.
inline absl::StatusCode classify(unsigned number, std::string_view sqlstate,
                                 std::string_view message) {
  switch (number) {
    case 1205:  // A wait for a lock timed out.
    case 1290:  // The server is read-only, as after a failover.
    case 1792:
    case 1836:
    case 1317:  // The statement or the connection was killed.
    case 1927:
    case 1461:  // The server holds too many prepared statements. Reconnecting frees ours.
    case 4031:  // MySQL closed an idle connection.
      return absl::StatusCode::kUnavailable;
    case 1265:  // The value does not suit the column.
    case 1366:
    case 3819:  // MySQL's CHECK.
    case 3988:  // The text does not suit the column's character set.
      return absl::StatusCode::kFailedPrecondition;
    case 1267:  // Collations differ. If one side is a value, the column cannot hold that text.
    case 1270:
      return message.find("COERCIBLE") == std::string_view::npos
                 ? absl::StatusCode::kInternal
                 : absl::StatusCode::kFailedPrecondition;
    case 1052:  // An ambiguous column, which has the SQLSTATE of a violated constraint.
      return absl::StatusCode::kInternal;
    case 1044:  // Access to a database, a table or a column was denied.
    case 1142:
    case 1143:
      return absl::StatusCode::kPermissionDenied;
    case 1021:  // The disk or the table is full.
    case 1114:
      return absl::StatusCode::kResourceExhausted;
    default:
      break;
  }
  const bool from_client = (number >= 2000 && number < 3000) || (number >= 5000 && number < 6000);
  const std::string_view group = sqlstate.substr(0, 2);
  if (from_client || group == "08") return absl::StatusCode::kUnavailable;
  if (group == "40") return absl::StatusCode::kAborted;
  // Bad data, a constraint, or a trigger's SIGNAL.
  if (group == "22" || group == "23" || group == "45") return absl::StatusCode::kFailedPrecondition;
  return absl::StatusCode::kInternal;
}

}  // namespace seckill::detail::mysql
