"""Drives the shop's pages in headless Chromium."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from servers import BUILD, ShopTest, eventually, solve


class BrowserTest(ShopTest):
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

    def ready(self, name):
        """Waits until the button would take a click, and returns it."""
        button = self.element(name)
        eventually(lambda: button.is_displayed() and button.is_enabled() and
                   button.get_attribute("aria-disabled") == "false", f"the {name} button")
        return button

    def click(self, name):
        self.ready(name).click()

    def run_script(self, script):
        return self.browser.execute_script(script)

    def hide(self):
        """Opens another tab in front. The page's title is then read with hidden_title()."""
        self.run_script("document.onvisibilitychange = () => window.wasHidden ||= document.hidden")
        self.behind = self.browser.current_window_handle
        self.browser.switch_to.new_window("tab")

    def hidden_title(self):
        return self.browser.execute_cdp_cmd("Target.getTargetInfo", {"targetId": self.behind})["targetInfo"]["title"]

    def unhide(self):
        self.browser.close()
        self.browser.switch_to.window(self.behind)
        self.assertTrue(self.run_script("return wasHidden"))

    def showing(self):
        return [name for name in ["start", "challenge", "checkout", "leave", "return", "confirm"]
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

    def screenshot(self, name):
        """Saves the whole page at two widths, and checks that it fits both."""
        for device, width in [("phone", 375), ("desktop", 1100)]:
            self.resize(width, 667)
            self.resize(width, max(667, self.run_script("return document.body.scrollHeight")))
            self.browser.save_screenshot(str(BUILD / f"screenshots/{name}-{device}.png"))
            self.assertEqual(self.browser.execute_script("return document.body.scrollWidth"), width)
