"""The pages, in headless Chromium."""

import datetime
import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from servers import BUILD, ShopTest, eventually, solve


class Browser(ShopTest):
    @classmethod
    def setUpClass(cls):
        os.environ["no_proxy"] = "127.0.0.1,localhost"  # For Selenium's link to the driver.
        options = webdriver.ChromeOptions()
        for flag in ["--headless=new", "--disable-gpu", "--disable-dev-shm-usage", "--hide-scrollbars",
                     "--remote-debugging-pipe", "--no-proxy-server", "--no-pings", "--disable-sync",
                     "--disable-background-networking", "--disable-component-update",
                     "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # Chromium refuses to sandbox as root.
        cls.browser = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        cls.addClassCleanup(cls.browser.quit)
        (BUILD / "screenshots").mkdir(exist_ok=True)

    def tearDown(self):
        log = self.browser.get_log("browser")
        self.browser.get("about:blank")
        # Script errors, and whatever the Content-Security-Policy blocked.
        self.assertEqual([entry for entry in log if entry["source"] != "network"], [])

    def element(self, name):
        return self.browser.find_element("id", name)

    def see(self, name, text):
        eventually(lambda: text in self.element(name).text,
                   lambda: f"{text!r} in {self.element(name).text!r}")

    def click(self, name):
        button = self.element(name)
        eventually(lambda: button.is_displayed() and button.is_enabled(), f"the {name} button")
        button.click()

    def visit(self, shop):
        """Arrives as a new buyer."""
        self.browser.get(shop.url + "/static/shoe.svg")
        self.browser.execute_script("sessionStorage.clear()")
        self.browser.get(shop.url)

    def start(self, shop, buyer):
        self.visit(shop)
        self.element("buyer").send_keys(buyer)
        self.click("buy")
        self.see("question", "×")

    def answer(self, text=None):
        self.element("answer").clear()
        self.element("answer").send_keys(text or solve(self.element("question").text))
        self.click("send")

    def screenshot(self, name):
        for device, width, height in [("phone", 360, 900), ("desktop", 1100, 740)]:
            self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
                "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
            self.browser.save_screenshot(str(BUILD / f"screenshots/{name}-{device}.png"))
            self.assertEqual(self.browser.execute_script("return document.body.scrollWidth"), width)

    def open_in(self, seconds):
        when = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=seconds)
        return self.servers.shop(opens_at=when.isoformat())

    def test_the_button_is_off_until_the_servers_clock_says_so(self):
        shop = self.open_in(2.5 * 3600)
        wrong_clock = self.browser.execute_cdp_cmd(
            "Page.addScriptToEvaluateOnNewDocument", {"source": "Date.now = () => 4e12"})
        self.addCleanup(self.browser.execute_cdp_cmd, "Page.removeScriptToEvaluateOnNewDocument", wrong_clock)
        self.visit(shop)
        self.see("countdown", "02:29:")
        self.assertFalse(self.element("buy").is_enabled())
        self.assert_reply(shop.post("/api/challenge", "ann"), 409, result="not_open")
        self.screenshot("countdown")

        self.visit(self.open_in(2))
        self.see("countdown", "Open now")
        self.assertTrue(self.element("buy").is_enabled())

    def test_a_winner_pays_and_a_loser_sees_sold_out(self):
        shop = self.servers.shop(stock=1, think_time="300ms")
        self.start(shop, "Ann")
        self.answer("1")
        self.see("status", "not the answer")
        self.screenshot("challenge")
        self.answer()
        self.see("status", "held for Ann")
        self.browser.refresh()
        self.see("status", "held for Ann. Pay within 60 seconds")
        self.see("stock", "0 of 1")
        self.screenshot("held")
        self.click("pay")
        self.see("status", "Paid")
        shop.audit_with(paid=1, available=0)

        self.visit(shop)
        self.element("buyer").send_keys("Bob")
        self.see("countdown", "Open now")
        # In one script, so that no time passes between the click and the look.
        self.assertEqual(self.browser.execute_script(
            "const buy = arguments[0]; buy.click(); return [buy.disabled, buy.textContent]",
            self.element("buy")), [True, "Wait 5 s"])
        self.see("question", "×")
        self.answer()
        self.see("status", "Sold out.")
        self.screenshot("sold-out")

    def test_a_hold_expires_and_is_resold(self):
        shop = self.servers.shop(stock=1, pay_within="2s")
        self.start(shop, "Ann")
        self.answer()
        self.see("status", "hold expired")
        shop.audit_with(available=1)
        self.start(shop, "Bob")
        self.answer()
        # Bob's hold is as short, so asking him to pay would make this a race.
        eventually(lambda: shop.funnel()["outcomes"]["queued"] == 2, "the one unit to sell again")
        shop.audit_with(stock=1, queued=0, missing=0)

    def test_markup_in_a_name_stays_text(self):
        name = """<img src=x onerror="alert(1)"><b>'&amp;秒杀</b>"""
        shop = self.servers.shop()
        self.start(shop, name)
        self.answer()
        self.see("status", f"held for {name}.")
        self.assertEqual(self.element("status").get_property("childElementCount"), 0)
        self.assert_reply(shop.buy(name.encode()), 409, result="quota_exceeded")
        self.screenshot("markup")
        self.click("cancel")
        self.see("status", "Cancelled")

    def test_the_page_says_when_the_shop_is_down_and_recovers(self):
        shop = self.servers.shop(db="shop.db")
        self.start(shop, "Ann")
        self.answer()
        self.see("status", "held for Ann")
        shop.process.kill()
        self.see("outage", "not answering")
        self.click("pay")
        self.see("status", "did not answer")
        self.screenshot("down")
        self.servers.shop(db="shop.db", port=shop.port)
        eventually(lambda: not self.element("outage").text, "the notice to go")
        self.click("pay")
        self.see("status", "Paid")

    def test_the_operator_sees_the_funnel(self):
        shop = self.servers.shop(stock=20, block="buyer-3,buyer-5")
        for number in range(400):
            buyer = f"buyer-{number}"
            shop.buy(buyer)
            if number < 12:
                shop.post("/api/order/pay", buyer)
            if 10 <= number < 20:
                shop.buy(buyer)
            shop.post("/api/buy/guess", buyer)
        self.browser.get(shop.url + "/operator")
        for text in ["400 bad tokens", "10 duplicate", "378 sold out", "2 blocked", "To the store\n20"]:
            self.see("funnel", text)
        self.see("diagnosis", "Balanced: settled")
        self.see("paid", "10")
        self.screenshot("operator")
        shop.stop()
        self.see("outage", "not answering")
