"""The JSON API, HTTP's limits, and starting and stopping."""

import contextlib
import math
import os
import signal
import socket
import sqlite3
import subprocess

from servers import PROGRAM, SECRET, ShopTest, eventually, from_now, listens


class Buying(ShopTest):
    def test_an_idempotency_key_names_one_order(self):
        shop = self.servers.shop()
        path = shop.buy_path("ann")
        self.assert_reply(shop.post(path, "ann", "1"), 202, result="queued")
        self.assert_reply(shop.post(path, "ann", "1"), 200, result="duplicate")
        self.assert_reply(shop.post(path, "ann", "2"), 409, result="quota_exceeded")
        self.assert_reply(shop.post("/api/order/cancel", "bob", "1"), 404, result="no_such_order")
        for _ in range(2):
            self.assert_reply(shop.post("/api/order/pay", "ann", "1"), 200, state="paid")
        self.assert_reply(shop.post("/api/order/cancel", "ann", "1"), 200, state="paid")
        shop.audit_with(paid=1, placed=0, available=4)

    def test_a_buyer_gets_one_pair_of_any_size(self):
        shop = self.servers.shop(sizes="41,42.5", stock=1)
        self.assert_reply(shop.buy("ann", size=41), 202)
        self.assert_reply(shop.buy("ann", 2, size=42.5), 409, result="quota_exceeded")
        self.assert_reply(shop.buy("bob", size=41), 409, result="sold_out")
        self.assert_reply(shop.buy("bob", size=50), 400, result="invalid")
        self.assertEqual(shop.get("/api/sale").json["sizes"],
                         [{"id": "41", "stock": 1, "available": 0, "all_paid": False},
                          {"id": "42.5", "stock": 1, "available": 1, "all_paid": False}])

    def test_events_follow_a_buyer_from_order_to_order(self):
        shop = self.servers.shop()
        events = shop.events("ann")
        self.assertEqual(events.response.headers["Content-Type"], "text/event-stream")
        self.assertEqual(events.next(), {"order": None, "next_key": "1"})
        shop.buy("ann")
        events.order_with(key="1", state="placed", size="42")
        shop.post("/api/order/cancel", "ann")
        shop.buy("ann", events.order_with(state="cancelled")["next_key"])
        held = events.order_with(key="2", state="placed")
        self.assertEqual(shop.events("ann").next(), held)

    def test_a_returned_pair_goes_down_the_waiting_list(self):
        shop = self.servers.shop(stock=1, max_waiting=2)
        shop.buy("ann")
        for buyer in ["bob", "cy"]:
            self.assert_reply(shop.buy(buyer, way="wait"), 200, result="waiting")
        eventually(lambda: shop.visit("dee").json["standing"] == "sold_out", "the room to know")
        bob, cy = shop.events("bob"), shop.events("cy")
        cy.order_with(state="waiting", place=2)
        shop.post("/api/order/pay", "ann")
        self.assert_reply(shop.post("/api/order/refund", "ann"), 200, state="cancelled")
        bob.order_with(state="placed")
        cy.order_with(state="waiting", place=1)
        self.assertEqual([owed["payment"] for owed in shop.refunds()], ["stand-in"])

    def test_only_those_whom_the_room_admits_get_a_question(self):
        early = self.servers.shop(opens_at=from_now(3600)).visit("ann")
        self.assert_reply(early, 200, standing="early", question=None)
        shop = self.servers.shop(admit=1)
        turns = {buyer: shop.visit(buyer).json for buyer in map(str, range(4))}
        buyer, turn = next((buyer, turn) for buyer, turn in turns.items() if turn["standing"] == "waiting")
        self.assertEqual((turn["place"], turn.get("question")), (1, None))
        eventually(lambda: "question" in shop.visit(buyer, turn["ticket"]).json, "their turn")

    def test_a_cancelled_order_cannot_be_paid(self):
        shop = self.servers.shop()
        shop.buy("ann")
        self.assert_reply(shop.post("/api/order/cancel", "ann"), 200, state="cancelled")
        self.assert_reply(shop.post("/api/order/pay", "ann"), 409, result="not_payable")

    def test_the_gate_refuses(self):
        shop = self.servers.shop(block="eve,mal")
        self.assert_reply(shop.post("/api/room"), 401)
        self.assert_reply(shop.post(shop.buy_path("ann"), "bob"), 403, result="forged")
        self.assert_reply(shop.post("/api/buy/", "bob"), 403, result="forged")
        self.assert_reply(shop.buy("mal"), 403, result="blocked")
        slow = self.servers.shop(think_time="1m")
        self.assert_reply(slow.post("/api/token", "ann", body=slow.answer("ann")), 403, result="too_soon")

    def assert_throttled(self, attempt, at_most):
        reply = next(reply for reply in map(attempt, range(1, 100)) if reply.status == 429)
        seconds = int(reply.headers["Retry-After"])
        self.assertEqual(seconds, math.ceil(reply.json["retry_after_ms"] / 1000))
        self.assertIn(seconds, range(1, at_most + 1))

    def test_429_rounds_retry_after_up(self):
        shop = self.servers.shop()
        wrong = {**shop.answer("bob"), "answer": "0"}
        self.assert_throttled(lambda _: shop.post("/api/token", "bob", body=wrong), at_most=12)
        path = shop.buy_path("ann")

        def buy_and_cancel(key):
            reply = shop.post(path, "ann", key)
            shop.post("/api/order/cancel", "ann", key)
            return reply
        self.assert_throttled(buy_and_cancel, at_most=5)

    def test_metrics_count_each_layer(self):
        shop = self.servers.shop(stock=1)
        for buyer in ["ann", "bob", "cy"]:
            shop.buy(buyer)
        shop.post("/api/buy/42/guess", "dee")
        lines = shop.get("/metrics").body.decode().splitlines()
        for line in ["# TYPE seckill_purchases_total counter",
                     'seckill_purchases_total{sale="sneakers",outcome="queued"} 1',
                     'seckill_purchases_total{sale="sneakers",outcome="sold_out"} 2',
                     'shop_front_requests_total{layer="bad_tokens"} 1',
                     'seckill_available_units{sale="sneakers"} 0']:
            self.assertIn(line, lines)


class Notices(ShopTest):
    def order(self, shop, buyer):
        """Buys a pair, and returns the id that a provider would be given."""
        shop.buy(buyer)
        return shop.events(buyer).order_with(key="1")["order"]["id"]

    def test_a_repeated_notice_pays_once_and_a_second_payment_is_owed(self):
        shop = self.servers.shop()
        order = self.order(shop, "ann")
        for payment in ["P", "P", "Q", "P", "Q"]:
            self.assert_reply(shop.notify("paid", order, payment), 200)
        shop.audit_with(paid=1, available=4)
        self.assertEqual([(owed["order"], owed["payment"]) for owed in shop.refunds()], [(order, "Q")])
        self.assert_reply(shop.notify("reversed", order, "P"), 200)
        shop.audit_with(paid=0, available=4)

    def test_a_late_notice_gets_a_pair_only_if_one_is_left(self):
        shop = self.servers.shop(stock=1, pay_within="200ms")
        orders = {}
        for buyer in ["ann", "bob"]:
            orders[buyer] = self.order(shop, buyer)
            shop.events(buyer).order_with(state="expired")
        for buyer, state in [("bob", "paid"), ("ann", "refund_due")]:
            self.assert_reply(shop.notify("paid", orders[buyer], buyer), 200)
            shop.events(buyer).order_with(state=state)
        self.assertEqual([owed["payment"] for owed in shop.refunds()], ["ann"])

    def test_a_refund_clears_even_after_a_restart(self):
        shop = self.servers.shop(db="shop.db")
        shop.buy("ann")
        shop.post("/api/order/pay", "ann")
        shop.post("/api/order/refund", "ann")
        [owed] = shop.refunds()
        shop.stop()
        shop = self.servers.shop(db="shop.db", refund_time=0)
        eventually(lambda: shop.refunds() == [], "the refund to clear")
        self.assert_reply(shop.notify("paid", owed["order"], owed["payment"]), 200)
        self.assertEqual(shop.refunds(), [])
        shop.audit_with(paid=0, available=5)

    def test_bad_notices_change_nothing(self):
        shop = self.servers.shop()
        order = self.order(shop, "ann")
        self.assert_reply(shop.notify("paid", order, "P", secret="another"), 403, result="forged")
        self.assert_reply(shop.post("/api/webhook", body={}), 403, result="forged")
        for notice in [("paid", "no id", "P"), ("paid", order, ""), ("lost", order, "P"), ("refunded", order, "P")]:
            self.assert_reply(shop.notify(*notice), 400, result="invalid")
        shop.audit_with(placed=1, paid=0)


def connect(shop, sent):
    link = socket.create_connection(("127.0.0.1", shop.port), 30)
    link.sendall(sent)
    return link


def rest_of(link):
    with link, link.makefile("rb") as stream:
        return stream.read()


class Http(ShopTest):
    def test_limits(self):
        shop = self.servers.shop()
        for size, status in [(4096, 400), (4097, 413), (1_000_000, 413)]:
            self.assert_reply(shop.post("/api/token", "ann", body=" " * size), status)
        for size, status in [(8000, 200), (8192, 431)]:
            self.assert_reply(shop.get("/api/sale", headers={"Padding": "x" * size}), status)
        self.assert_reply(shop.visit("x" * 256), 400, reason="buyer is longer than 255 bytes")
        for key in ["x", "0", "01", "1001"]:
            self.assert_reply(shop.buy("ann", key), 400, reason="Idempotency-Key must be from 1 to 1000")

    def test_malformed_input(self):
        shop = self.servers.shop()
        for body in [b"", b"{", b"[]", b"null", b"\xff", b"[" * 4096, b'{"ticket":7,"challenge":"x","answer":7}']:
            for path in ["/api/room", "/api/token"]:
                self.assert_reply(shop.post(path, "ann", body=body), 400, result="invalid")
        self.assertIn(b"HTTP/1.1 400", rest_of(connect(shop, b"hello\r\n\r\n")))
        self.assert_reply(shop.get("/static/../main.cpp"), 404)
        shop.buy(b"\xff")
        shop.events(b"\xff").order_with(state="placed")

    def test_pages_are_cacheable(self):
        shop = self.servers.shop()
        page = shop.get("/")
        self.assertEqual(page.headers["Cache-Control"], "public, max-age=300")
        self.assertIn("default-src 'self'", page.headers["Content-Security-Policy"])
        known = {"If-None-Match": f'"other", W/{page.headers["ETag"]}'}
        again = shop.get("/", headers=known)
        self.assertEqual((again.status, again.headers["ETag"]), (304, page.headers["ETag"]))
        self.assertEqual(shop.get("/static/shop.js", headers=known).status, 200)
        head = rest_of(connect(shop, b"HEAD / HTTP/1.0\r\n\r\n"))
        self.assertTrue(head.endswith(b"Content-Length: %d\r\n\r\n" % len(page.body)), head)
        self.assertEqual(shop.visit("ann").headers["Cache-Control"], "no-store")


class Running(ShopTest):
    def test_sigterm_finishes_requests_and_stores_orders(self):
        shop = self.servers.shop(db="shop.db")
        idle = connect(shop, b"")
        events = shop.events("cy")
        under_way = connect(shop, f"POST {shop.buy_path('ann')} HTTP/1.1\r\n".encode())
        with contextlib.closing(sqlite3.connect(self.servers.folder / "shop.db", 30)) as db:
            db.execute("BEGIN IMMEDIATE")  # Keeps the orders queued.
            self.assert_reply(shop.buy("bob"), 202)
            shop.process.terminate()
            eventually(lambda: not listens(shop.port), "the port to close")
            self.assertEqual(rest_of(idle), b"")
            self.assertRegex(events.response.read(), rb"\n\n$|^$")  # It ends, between events.
            under_way.sendall(b"X-Buyer: ann\r\n\r\n")
            self.assertRegex(rest_of(under_way), rb"^HTTP/1.1 202 Accepted\r\nConnection: close")
            db.rollback()
            self.assertEqual(shop.process.wait(30), 0)
            self.assertEqual(db.execute("SELECT count(*) FROM seckill_orders").fetchone(), (2,))

    def test_a_frozen_redis_gets_503_and_the_rest_is_served(self):
        redis = self.servers.redis()
        shop = self.servers.shop(db="shop.db", redis=redis.url)
        paths = [f"POST {shop.buy_path('ann')}", "POST /api/room", "GET /operator/audit"]
        redis.process.send_signal(signal.SIGSTOP)
        self.addCleanup(redis.process.send_signal, signal.SIGCONT)
        rest = ' HTTP/1.0\r\nX-Buyer: ann\r\nContent-Length: 13\r\n\r\n{"ticket":""}'
        waiting = [connect(shop, (path + rest).encode()) for path in paths]
        self.assert_reply(shop.get("/api/sale"), 200, holds_remain=True)
        self.assertEqual(shop.get("/metrics").status, 200)
        for link in waiting:
            self.assertRegex(rest_of(link), rb"(?s)^HTTP/1.1 503.*Retry-After: 1\r")

    def test_a_journal_of_another_database_is_named_with_a_remedy(self):
        self.servers.shop(db="old.db", journal="shared").stop()
        shop = self.servers.spawn(PROGRAM, "--port=0", "--db=new.db", "--journal=shared", stderr=subprocess.PIPE)
        self.assertRegex(shop.stderr.read(), "journal '.*shared' .* --journal=FILE")
        self.assertEqual(shop.wait(30), 1)

    def test_a_postponed_opening_costs_no_tries_and_outlasts_restarts(self):
        shop = self.servers.shop(db="shop.db")
        answer = shop.answer("ann")
        for flags in [{"opens_at": from_now(3600)}, {}]:
            shop.stop()
            shop = self.servers.shop(db="shop.db", **flags)
            for _ in range(6):
                self.assert_reply(shop.post("/api/token", "ann", body=answer), 409, result="not_open")

    def test_it_says_when_its_secret_is_random(self):
        shop = self.servers.spawn(PROGRAM, "--port=0", env={}, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.assertIn("must share SHOP_SECRET", shop.stderr.readline())

    def test_bad_settings_are_named(self):
        taken = self.servers.shop().port
        for flag, secret, cause in [(f"--port={taken}", SECRET, "Address already in use"),
                                    ("--stock=0", SECRET, "--stock"),
                                    ("--sizes=41,a/b", SECRET, "--sizes"),
                                    ("--admit=0", SECRET, "'admit'"),
                                    ("--www=nowhere", SECRET, "nowhere/index.html"),
                                    ("--stock=1", "short", "SHOP_SECRET")]:
            ended = subprocess.run([PROGRAM, "--port=0", flag], env={**os.environ, "SHOP_SECRET": secret},
                                   capture_output=True, text=True, timeout=30)
            self.assertEqual(ended.returncode, 1)
            self.assertIn(cause, ended.stderr)
