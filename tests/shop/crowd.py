"""Sends an exact number of requests through wrk, each from a buyer of its own."""

import base64
import hmac
import signal
import struct
import subprocess
import time

from servers import HERE, SECRET


def write_buyers(path, count):
    """Signs tokens as any holder of the secret can, which spares each buyer the challenge."""
    now, key = time.time_ns(), SECRET.encode()
    with open(path, "wb") as lines:
        for buyer in range(count):
            mac = hmac.digest(key, b"token1:%d:8:sneakersbuyer-%d" % (now, buyer), "sha256")
            token = base64.urlsafe_b64encode(struct.pack("<q", now) + mac[:16])
            lines.write(b"%s buyer-%d\n" % (token, buyer))


def rush(servers, shop, prefix, buyers):
    """Posts to prefix + token for each buyer. Returns the seconds from the first to the last."""
    wrk = servers.spawn("wrk", "-t1", "-c64", "-d110s", "--timeout=60s", "-s", HERE / "crowd.lua",
                        shop.url, "--", buyers, prefix, stdout=subprocess.PIPE)
    for line in wrk.stdout:
        if line.startswith("seconds "):
            wrk.send_signal(signal.SIGINT)
            report = wrk.stdout.read()
            assert "Socket errors" not in report, report
            return float(line.split()[1])
    raise AssertionError("wrk ended before it had sent every request")
