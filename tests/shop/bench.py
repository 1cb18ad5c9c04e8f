"""Compares purchases with the empty handler, /healthz, which is sent the same headers and token."""

import argparse
import os
import pathlib
import statistics

from crowd import rush, write_buyers
from servers import Servers

UNITS = 10_000


def cpu_seconds(process):
    fields = pathlib.Path(f"/proc/{process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def one_round(requests, purchases_first):
    """Returns each handler's requests a second, and the shop's CPU microseconds a request."""
    handlers = [("empty", "/healthz?"), ("purchase", "/api/buy/42/")]
    figures = {}
    with Servers() as servers:
        write_buyers(servers.folder / "buyers", requests)
        shop = servers.shop(stock=UNITS, pay_within="1h")
        for name, prefix in reversed(handlers) if purchases_first else handlers:
            before = cpu_seconds(shop.process)
            rate = requests / rush(servers, shop, prefix, "buyers")
            figures[name] = rate, (cpu_seconds(shop.process) - before) / requests * 1e6
        shop.audit_with(placed=UNITS, available=0, missing=0)
        assert shop.funnel()["front"]["bad_tokens"] == 0
    return *figures["empty"], *figures["purchase"], figures["purchase"][0] / figures["empty"][0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--requests", type=int, default=500_000)
    flags = parser.parse_args()
    if flags.rounds < 1 or flags.requests < UNITS:
        parser.error(f"it takes at least one round and {UNITS} requests")

    row = "{:<7} {:>9,.0f} {:>7.1f} {:>11,.0f} {:>7.1f} {:>6.0%}".format
    print("round     empty/s  CPU µs  purchase/s  CPU µs  ratio")
    rounds = []
    for number in range(1, flags.rounds + 1):
        rounds.append(one_round(flags.requests, purchases_first=number % 2 == 0))
        print(row(number, *rounds[-1]), flush=True)
    print(row("median", *map(statistics.median, zip(*rounds))))


main()
