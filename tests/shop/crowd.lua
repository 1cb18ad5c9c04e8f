-- For wrk with one thread: one request for each "TOKEN BUYER" line of a file, and no more.
-- They are built beforehand and the responses are not parsed, so that wrk outruns the server.

local ffi = require("ffi")
ffi.cdef [[
  typedef struct { long seconds, nanoseconds; } timespec;
  int clock_gettime(int clock, timespec* time);
]]

local function now()
  local time, monotonic = ffi.new("timespec"), 1
  ffi.C.clock_gettime(monotonic, time)
  return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end

local requests, started = {}, nil
local sent = -1  -- wrk asks for one request to look at, and does not send it.

function init(args)
  for line in io.lines(args[1]) do
    local token, buyer = line:match("(%S+) (%S+)")
    requests[#requests + 1] = string.format(
      "POST %s%s HTTP/1.1\r\nHost: %s\r\nX-Buyer: %s\r\nIdempotency-Key: 1\r\n\r\n",
      args[2], token, wrk.host, buyer)
  end
end

function request()
  sent = sent + 1
  if sent == 1 then started = now() end
  if sent == #requests + 1 then
    print("seconds " .. now() - started)
    io.flush()
    wrk.thread:stop()
  end
  return requests[sent] or wrk.format("GET", "/healthz")
end
