"""Starts the shop, Redis and nginx on loopback, and talks to them as a buyer would."""

import contextlib
import datetime
import hmac
import http.client
import json
import os
import pathlib
import re
import secrets
import socket
import subprocess
import tempfile
import time
import types
import unittest

HERE = pathlib.Path(__file__).resolve().parent
BUILD = pathlib.Path(os.environ["SHOP_BUILD"])
PROGRAM = BUILD / "examples/shop/shop"
SECRET = secrets.token_hex(32)


def eventually(look, what):
    """Returns the first true result of look()."""
    deadline = time.monotonic() + 30
    while not (seen := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.03)
    return seen


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def from_now(seconds):
    return (datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=seconds)).isoformat()


def solve(question):
    a, b, c = map(int, re.findall(r"\d+", question))
    return str(a * b + c)


class Events:
    """One buyer's stream."""

    def __init__(self, response):
        self.response, self.latest = response, None

    def next(self):
        for line in self.response:
            if line.startswith(b"data: "):
                self.latest = json.loads(line.removeprefix(b"data: "))
                return self.latest
        raise AssertionError("the stream ended")

    def order_with(self, **wanted):
        """Waits for an event whose order has these fields."""
        eventually(lambda: wanted.items() <= (self.next()["order"] or {}).items(),
                   lambda: f"{wanted} in {self.latest}")
        return self.latest


class Site:
    """A shop, or nginx in front of some."""

    def __init__(self, process, port):
        self.process, self.port, self.url = process, port, f"http://127.0.0.1:{port}"

    def call(self, method, path, buyer=None, key=None, body=None, headers=()):
        headers = {"X-Buyer": buyer, "Idempotency-Key": key, **dict(headers)}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 30)) as link:
            link.request(method, path, json.dumps(body) if isinstance(body, dict) else body,
                         {name: value for name, value in headers.items() if value is not None})
            reply = link.getresponse()
            data = reply.read()
        is_json = reply.headers["Content-Type"] == "application/json"
        return types.SimpleNamespace(status=reply.status, headers=reply.headers, body=data,
                                     json=json.loads(data) if is_json else None)

    def get(self, path, *args, **options):
        return self.call("GET", path, *args, **options)

    def post(self, path, *args, **options):
        return self.call("POST", path, *args, **options)

    def visit(self, buyer, ticket=""):
        return self.post("/api/room", buyer, body={"ticket": ticket})

    def answer(self, buyer):
        asked = self.visit(buyer).json
        return {"challenge": asked["challenge"], "answer": solve(asked["question"])}

    def token(self, buyer):
        return self.post("/api/token", buyer, body=self.answer(buyer)).json["token"]

    def buy_path(self, buyer, size=42, way="buy"):
        return f"/api/{way}/{size}/{self.token(buyer)}"

    def buy(self, buyer, key=None, **choice):
        return self.post(self.buy_path(buyer, **choice), buyer, key)

    def events(self, buyer):
        link = http.client.HTTPConnection("127.0.0.1", self.port, 30)
        link.request("GET", "/api/events", headers={"X-Buyer": buyer})
        return Events(link.getresponse())

    def notify(self, kind, order_id, payment_id, secret=SECRET, **more):
        """Calls the webhook as a payment provider would."""
        body = json.dumps({"kind": kind, "order_id": order_id, "payment_id": payment_id, **more}).encode()
        signature = hmac.digest(secret.encode(), b"notice:" + body, "sha256").hex()
        return self.post("/api/webhook", body=body, headers={"X-Signature": signature})

    def refunds(self):
        return self.get("/operator/refunds").json

    def funnel(self):
        return self.get("/operator/funnel").json

    def audit_with(self, **wanted):
        """Waits for an audit with these figures."""
        def look():
            audit = self.get("/operator/audit").json
            return wanted.items() <= audit.items() and audit
        return eventually(look, lambda: f"{wanted} in {self.get('/operator/audit').json}")

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)


class Servers(contextlib.ExitStack):
    """Stops what it started, and removes their folder."""

    def __init__(self):
        super().__init__()
        self.folder = pathlib.Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)  # Under root, nginx's workers run as nobody.

    def spawn(self, *command, **options):
        process = self.enter_context(subprocess.Popen(command, cwd=self.folder, text=True, **options))
        self.callback(process.terminate)
        return process

    def shop(self, **flags):
        flags = {"port": 0, "opens_at": "2020-01-01T00:00:00Z", "think_time": 0,
                 "sizes": 42, "stock": 5, "admit": 1000, "refund_time": "1h", **flags}
        process = self.spawn(PROGRAM, *(f"--{name}={value}" for name, value in flags.items()),
                             env={**os.environ, "SHOP_SECRET": SECRET}, stdout=subprocess.PIPE)
        address = re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())
        assert address, "the shop did not start"
        return Site(process, int(address[1]))

    def redis(self):
        port = free_port()
        process = self.spawn("redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "",
                             stdout=subprocess.DEVNULL)
        eventually(lambda: listens(port), "Redis")
        return types.SimpleNamespace(process=process, url=f"redis://127.0.0.1:{port}")

    def nginx(self, first, second):
        """Runs the shipped configuration, with only its ports changed."""
        port = free_port()
        ports = {"8000": port, "8081": first.port, "8082": second.port}
        text = (HERE / "../../examples/shop/nginx.conf").read_text()
        (self.folder / "nginx.conf").write_text(
            re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda found: str(ports[found[0]]), text))
        process = self.spawn("nginx", "-p", self.folder, "-c", "nginx.conf", "-e", "stderr")
        eventually(lambda: listens(port), "nginx")
        return Site(process, port)


class ShopTest(unittest.TestCase):
    def setUp(self):
        self.servers = Servers()
        self.addCleanup(self.servers.close)

    def assert_reply(self, reply, status, **fields):
        self.assertEqual((reply.status, {name: reply.json.get(name) for name in fields}),
                         (status, fields), reply.body)
