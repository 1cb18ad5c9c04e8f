"""The pages, in headless Chromium."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from servers import BUILD, ShopTest, eventually, from_now, solve

# Loses the reply to each purchase, and notes if the question and the checkout ever show together.
LOSE_REPLIES = """
    const deliver = fetch;
    window.fetch = async (path, options) => {
      const response = await deliver(path, options);
      if (path.startsWith('/api/buy/')) throw new TypeError('lost');
      return response;
    };
    window.together = false;
    new MutationObserver(() => together ||= !challenge.hidden && !checkout.hidden)
        .observe(document.body, {subtree: true, attributes: true});"""

# The second click lands on both new buttons 300 ms after the first, or as they appear if that is later.
DOUBLE_CLICK = """
    const done = arguments[0];
    const second = () => {
      if (checkout.hidden) return setTimeout(second, 5);
      pay.click();
      cancel.click();
      done();
    };
    send.click();
    setTimeout(second, 300);"""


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

    def showing(self):
        return [name for name in ["start", "challenge", "checkout", "leave", "refund"]
                if self.element(name).is_displayed()]

    def visit(self, shop):
        """Arrives as in a new tab."""
        self.browser.get(shop.url + "/static/shoe.svg")
        self.browser.execute_script("sessionStorage.clear()")
        self.browser.get(shop.url)

    def sign_in(self, shop, buyer):
        self.visit(shop)
        eventually(self.element("buyer").is_displayed, "the form")
        self.element("buyer").send_keys(buyer)
        self.click("enter")

    def choose(self, size=42):
        self.see("question", "×")
        eventually(self.element("answer").is_enabled, "the form")
        self.browser.find_element("css selector", f"[value='{size}']").click()

    def start(self, shop, buyer):
        self.sign_in(shop, buyer)
        self.choose()

    def hold(self, shop, buyer):
        self.start(shop, buyer)
        self.answer()
        self.see("status", f"Size 42 is held for {buyer}.")

    def answer(self, text=None):
        self.element("answer").clear()
        self.element("answer").send_keys(text or solve(self.element("question").text))
        self.click("send")

    def resize(self, width, height):
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def screenshot(self, name, tall=740):
        for device, width, height in [("phone", 375, 667), ("desktop", 1100, tall)]:
            self.resize(width, height)
            self.browser.save_screenshot(str(BUILD / f"screenshots/{name}-{device}.png"))
            self.assertEqual(self.browser.execute_script("return document.body.scrollWidth"), width)

    def test_the_early_are_in_the_draw_until_the_servers_clock_says_so(self):
        wrong_clock = self.browser.execute_cdp_cmd(
            "Page.addScriptToEvaluateOnNewDocument", {"source": "Date.now = () => 4e12"})
        self.addCleanup(self.browser.execute_cdp_cmd, "Page.removeScriptToEvaluateOnNewDocument", wrong_clock)
        self.sign_in(self.servers.shop(opens_at=from_now(2.5 * 3600)), "Ann")
        self.see("countdown", "02:29:")
        self.see("status", "in the draw")
        self.assertEqual(self.showing(), [])
        self.screenshot("countdown")

        self.start(self.servers.shop(opens_at=from_now(2)), "Ann")
        self.see("countdown", "Open now")

    def test_a_crowd_ahead_shows_as_a_place(self):
        shop = self.servers.shop(admit=1)
        self.visit(shop)
        eventually(self.element("buyer").is_displayed, "the form")
        self.screenshot("stranger")
        self.element("buyer").send_keys("Ann")
        for buyer in range(30):
            shop.visit(str(buyer))
        self.click("enter")
        self.see("status", "in the waiting room")
        self.screenshot("room")

    def test_a_double_click_leaves_one_held_order(self):
        shop = self.servers.shop()
        self.start(shop, "Ann")
        self.element("answer").send_keys(solve(self.element("question").text))
        self.browser.execute_async_script(DOUBLE_CLICK)
        eventually(self.element("pay").is_enabled, "the checkout")
        self.see("status", "held for Ann")
        shop.audit_with(placed=1, paid=0, available=4)

    def test_a_wrong_answer_is_said_above_the_fold_until_it_is_changed(self):
        self.resize(375, 667)
        self.start(self.servers.shop(sizes="40,41,42,43"), "Ann")
        self.answer("1")
        self.see("status", "not the answer")
        for name in ["status", "answer"]:
            box = self.element(name).rect
            self.assertLessEqual(box["y"] + box["height"], 667)
        self.screenshot("challenge")
        self.element("answer").send_keys("2")
        self.see("status", "Choose your size")

    def test_a_quick_answer_is_told_to_wait(self):
        self.start(self.servers.shop(think_time="1m"), "Ann")
        self.answer()
        self.see("status", "Checking your answer")

    def test_a_reopened_page_counts_the_hold_down_and_can_pay(self):
        shop = self.servers.shop(stock=1, pay_within="1h")
        self.hold(shop, "Ann")
        self.sign_in(shop, "Ann")
        self.see("status", "held for Ann")
        self.see("phase", "Pay within")
        self.see("countdown", "00:59:")
        first = self.element("countdown").text
        eventually(lambda: self.element("countdown").text < first, "the countdown to move")
        self.see("stock", "0 of 1")
        self.screenshot("held")
        self.click("pay")
        self.see("status", "Paid")
        shop.audit_with(paid=1, available=0)

    def test_sold_out_is_said_before_any_sum_and_only_while_it_is_true(self):
        shop = self.servers.shop(stock=1, max_waiting=0)
        shop.buy("Ann")
        self.sign_in(shop, "Bob")
        self.see("status", "Sold out for now")
        self.assertEqual(self.showing(), [])
        self.screenshot("sold-out")
        shop.post("/api/order/cancel", "Ann")
        self.see("stock", "1 of 1")
        self.assertNotIn("Sold out", self.element("status").text)
        self.choose()
        shop.buy("Cy")
        shop.post("/api/order/pay", "Cy")
        self.see("status", "Sold out.")
        self.assertEqual(self.showing(), [])

    def test_a_waiting_buyer_is_handed_a_returned_pair(self):
        shop = self.servers.shop(sizes="41,42", stock=1)
        shop.buy("Ann")
        self.start(shop, "Bob")
        self.see("status", "Size 42 is sold out for now")
        self.see("send", "join the list")
        self.screenshot("join")
        self.answer()
        self.see("status", "number 1 on the waiting list")
        self.screenshot("waiting")
        shop.post("/api/order/cancel", "Ann")
        self.click("pay")
        self.click("refund")
        self.see("status", "goes back to you")
        eventually(lambda: shop.funnel()["refunds_due"] == 1, "the refund")

    def test_a_hold_expires_and_the_buyer_orders_again(self):
        shop = self.servers.shop(stock=1, pay_within="1s")
        shop.buy("Ann")
        self.sign_in(shop, "Ann")
        self.see("status", "hold expired. Choose your size")
        self.choose()
        self.answer()
        # This hold is as short, so asking to pay would make it a race.
        eventually(lambda: shop.funnel()["outcomes"]["queued"] == 2, "the one unit to sell again")

    def test_markup_in_a_name_stays_text(self):
        name = """<img src=x onerror="alert(1)"><b>'&amp;秒杀</b>"""
        shop = self.servers.shop()
        self.hold(shop, name)
        self.assertEqual(self.element("status").get_property("childElementCount"), 0)
        self.assert_reply(shop.buy(name.encode()), 200, result="duplicate")
        self.click("cancel")
        self.see("status", "You cancelled")

    def test_a_lost_reply_ends_in_the_checkout_alone(self):
        self.start(self.servers.shop(), "Ann")
        self.browser.execute_script(LOSE_REPLIES)
        self.answer()
        self.see("status", "held for Ann")
        self.assertEqual(self.showing(), ["checkout"])
        self.assertIs(self.browser.execute_script("return together"), False)

    def test_the_page_follows_the_shop_through_restarts(self):
        shop = self.servers.shop(db="shop.db")
        self.hold(shop, "Ann")
        shop.process.kill()
        self.see("outage", "not answering")
        self.screenshot("down")
        shop = self.servers.shop(db="shop.db", port=shop.port)
        eventually(lambda: not self.element("outage").text, "the notice to go")
        self.see("status", "held for Ann")
        self.click("pay")
        self.see("status", "Paid")

        shop.stop()
        self.servers.shop(port=shop.port)  # With a fresh database.
        self.see("status", "Choose your size")
        self.assertEqual(self.showing(), ["challenge"])

    def test_the_operator_sees_the_funnel_and_the_refunds(self):
        shop = self.servers.shop(stock=20, block="buyer-3,buyer-5")
        for number in range(200):
            buyer = f"buyer-{number}"
            shop.buy(buyer, way="wait" if number >= 194 else "buy")
            if number < 12:
                shop.post("/api/order/pay", buyer)
            if 10 <= number < 20:
                shop.buy(buyer)
            shop.post("/api/buy/42/guess", buyer)
        for buyer in ["buyer-0", "buyer-1"]:
            shop.post("/api/order/refund", buyer)
        self.browser.get(shop.url + "/operator")
        for text in ["200 bad tokens", "10 duplicate", "172 sold out", "2 blocked", "20 queued, 6 waiting"]:
            self.see("funnel", text)
        for name, text in [("diagnosis", "Balanced: settled"), ("paid", "8"), ("waiting", "4"),
                           ("refunds_due", "2"), ("refunds", "stand-in")]:
            self.see(name, text)
        self.screenshot("operator", tall=920)
        shop.stop()
        self.see("outage", "not answering")
