#pragma once

// The start and the end of the limiters' scripts, between which each rule puts its own part. Lua
// has only doubles, so every amount is kept a whole number below 2^53, and nothing is rounded.
//
// Limiters that share a name and a period count together, and other periods count apart. The first
// period to use a key keeps its state under the key's plain name. Any other period keeps its state
// under that name with the period appended.
//
// One call serves many requests. A rate is written as the rule's numbers, joined by colons.
//
// KEYS: for each request, the key's own rate; then for each, the plain name; then the name for this
//       period; then, if set_rate() has changed the period, the name for the former one.
// ARGV: the time in microseconds (empty for the server's), the default rate, its period, the former
//       period, and when the limiter was created. Then the number of requests, and, packed into
//       one word, each one's operation, count and argument.
// The reply starts with the server's time. Then it has five numbers for each request: a Verdict,
// the tokens remaining, the wait until the request could be granted, the wait until the whole
// allowance is back, and the size of the limit.

#include <chrono>
#include <cstdint>
#include <string_view>

#include <absl/status/status.h>

#include "seckill/core/detail/options.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/limit/options.hpp"

namespace seckill::detail::redis {

inline constexpr std::string_view limit_prelude = R"lua(
local GRANTED, LATER, NEVER = 0, 1, 2
local call, format, match, min, max = redis.call, string.format, string.match, math.min, math.max
local pack, unpack_from = struct.pack, struct.unpack
local default_rate, period, count = ARGV[2], ARGV[3], ARGV[6] + 0
local time = call('TIME')
local server_now = time[1] * 1000000 + time[2]
local now = tonumber(ARGV[1]) or server_now
-- The current request. All functions share it, since making closures for each would cost more.
local request, operation, asked, argument, rate
local function quotient(a, b) return b == 1 and a or (a - math.fmod(a, b)) / b end
-- Redis would format a number as a double, which is several times slower.
local now_text = format('%d', now)
local function text(number) return number == now and now_text or format('%d', number) end
local function split_numbers(joined)
  local a, b, c = match(joined, '(-?%d+):(-?%d+):?(-?%d*)')
  return tonumber(a), tonumber(b), tonumber(c)
end
local default_a, default_b, default_c = split_numbers(default_rate)
local function rate_numbers()
  if rate == default_rate then return default_a, default_b, default_c end
  return split_numbers(rate)
end
-- Makes a key expire once it is idle. Under a test's clock keys never expire, because that clock
-- says nothing about real time.
local last_life, life_text
local function keep_for(key, microseconds)
  if microseconds ~= last_life then
    last_life, life_text = microseconds, format('%d', quotient(microseconds + 1999, 1000))
  end
  if ARGV[1] == '' then call('PEXPIRE', key, life_text) end
end
-- Returns the key in which this period's state belongs, and the state to go on from. A state that
-- names no period was stored by release 0.1, or in this period. Another period's state is carried
-- over if this limiter replaces that one: either set_rate() changed the period, or nobody has
-- written that state since this limiter was created.
local function locate(read)
  local plain_key, own_key = KEYS[count + request], KEYS[2 * count + request]
  local plain = read(plain_key)
  if plain and (plain.period or period) == period then return plain_key, plain end
  local own = read(own_key)
  if own then return own_key, own end
  local former_key = KEYS[3 * count + request]
  local replaced = plain and (plain.period == ARGV[4] or plain.written < tonumber(ARGV[5]))
  return plain and own_key or plain_key, former_key and read(former_key) or replaced and plain
end
local own_rates = count > 0 and call('MGET', unpack(KEYS, 1, count))
local changed = {}
-- Gives the key a rate of its own. An empty argument gives it the default rate again.
local function set_rate()
  local key = KEYS[request]
  if argument == '' then call('DEL', key) else call('SET', key, argument) end
  rate = argument == '' and default_rate or argument
  changed[key] = rate
end
)lua";

// The commands that the prelude runs, for Client::check_commands(). Each rule lists its own too.
inline constexpr std::string_view limit_commands =
    "DEL KEY, MGET KEY, PEXPIRE KEY 0, SET KEY 0, TIME";

// Follows a rule's script, which defines serve() and limit_size().
inline constexpr std::string_view limit_loop = R"lua(
local answers, requests, next_at = {server_now}, ARGV[7], 1
for i = 1, count do
  request, operation, asked, argument, next_at = i, unpack_from('<Bc0dBc0', requests, next_at)
  rate = changed[KEYS[i]] or own_rates[i] or default_rate
  local verdict, left, wait, reset = serve()
  answers[5 * i - 3] = verdict
  answers[5 * i - 2] = left
  answers[5 * i - 1] = wait
  answers[5 * i] = reset
  answers[5 * i + 1] = limit_size()
end
return answers
)lua";

inline std::int64_t in_microseconds(Duration span) { return span / std::chrono::microseconds(1); }

// Checks a limiter's options, with the restrictions that Redis adds.
inline absl::Status check_limit(const auto& options) {
  SECKILL_TRY(validate_per_key(options));
  if (options.per % std::chrono::microseconds(1) == Duration::zero() &&
      options.per <= std::chrono::years(10)) {
    return absl::OkStatus();
  }
  return invalid_option("per", "must be whole microseconds, and at most ten years, in Redis");
}

// A limiter's part of the script. It has `kind`, `commands`, `script`, and `rate(options)`, which
// checks the options and returns them as the script reads them.
template <class Limiter>
struct LimitRule;

}  // namespace seckill::detail::redis
