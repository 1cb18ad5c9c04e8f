"""Crowds: under wrk, and behind nginx."""

import collections
import concurrent.futures
import contextlib
import http.client
import time

from crowd import rush, write_buyers
from servers import ShopTest, eventually


def in_parallel(function, items):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        return list(pool.map(function, items))


class Rush(ShopTest):
    def test_100000_buyers_get_exactly_10000_units(self):
        shop = self.servers.shop(stock=10_000, pay_within="1h", db="shop.db")
        write_buyers(self.servers.folder / "buyers", 100_000)
        rush(self.servers, shop, "/api/buy/42/", "buyers")
        eventually(lambda: sum(shop.funnel()["outcomes"].values()) >= 100_000, shop.funnel)
        self.assertEqual(+collections.Counter(shop.funnel()["outcomes"]),
                         {"queued": 10_000, "sold_out": 90_000})
        shop.audit_with(placed=10_000, queued=0, available=0, missing=0, balanced=True)


class BehindNginx(ShopTest):
    def setUp(self):
        super().setUp()
        redis = self.servers.redis()
        self.shops = [self.servers.shop(stock=20, db="shop.db", redis=redis.url) for _ in range(2)]
        self.nginx = self.servers.nginx(*self.shops)

    def reached(self, layer):
        return sum(shop.funnel()["front"][layer] for shop in self.shops)

    def test_10000_page_loads_stay_in_nginx(self):
        files = ["/", "/static/shop.css", "/static/shop.js", "/static/state.js", "/static/words.js",
                 "/static/shoe.svg"]
        paths = [*files, "/api/time", "/api/sale"]

        def load_page_100_times(visitor):
            # Pipelined, since Python's HTTP client would take longer than all the other tests.
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.nginx.port, 30)) as link:
                link.send("".join(f"GET {path}?from={visitor} HTTP/1.1\r\nHost: shop\r\n\r\n"
                                  for path in paths * 100).encode())
                link.send(b"GET /healthz HTTP/1.0\r\n\r\n")  # Makes nginx hang up at the end.
                return link.sock.makefile("rb").read().count(b"HTTP/1.1 200 OK\r\n")

        started = time.monotonic()
        self.assertEqual(sum(in_parallel(load_page_100_times, range(100))), 10_000 * len(paths))
        self.assertIn(self.reached("pages"), range(len(files), 2 * len(files)))
        self.assertLessEqual(self.reached("stock_reads"), time.monotonic() - started + 2)

    def test_two_instances_sell_one_stock(self):
        buyers = [f"buyer-{number}" for number in range(100)]
        # A token is good on any instance, whichever gave it out.
        paths = {buyer: self.shops[0].buy_path(buyer) for buyer in buyers}
        results = in_parallel(lambda buyer: self.nginx.post(paths[buyer], buyer).json["result"], buyers)
        self.assertEqual(collections.Counter(results), {"queued": 20, "sold_out": 80})
        for shop in self.shops:
            self.assertEqual(sum(shop.funnel()["outcomes"].values()), 50)
            shop.audit_with(placed=20, available=0, missing=0)

        winner = buyers[results.index("queued")]
        self.assertEqual(self.shops[0].stop(), 0)
        for _ in self.shops:
            self.assert_reply(self.nginx.post("/api/order/pay", winner), 200, state="paid")

    def test_events_pass_through_at_once_from_any_instance(self):
        streams = [self.nginx.events("ann") for _ in self.shops]
        self.shops[0].buy("ann")
        for events in streams:
            events.order_with(state="placed")

    def test_the_operators_paths_are_not_public(self):
        for path in ["/operator", "/operator/page.js", "/operator/funnel", "/operator/audit",
                     "/operator/refunds", "/metrics"]:
            with self.subTest(path):
                self.assertEqual(self.shops[0].get(path).status, 200)
                self.assertEqual(self.nginx.get(path).status, 404)
                self.assertEqual(self.nginx.get("/api/.." + path).status, 404)
