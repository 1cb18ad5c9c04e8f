"""The pages, in headless Chromium."""

import contextlib
import signal
import sqlite3
import time

from selenium.webdriver import ActionChains, Keys

from browser import BrowserTest
from servers import eventually, from_now, solve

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

# Keeps each challenge that the page is given and each that it answers. With an argument, it also
# shortens the time for which a question is good.
RECORD_CHALLENGES = """
    const [deliver, lifetime] = [fetch, arguments[0]];
    Object.assign(window, {given: [], answered: []});
    window.fetch = async (path, options) => {
      if (path === '/api/token') answered.push(JSON.parse(options.body).challenge);
      const response = await deliver(path, options);
      const turn = path === '/api/room' && await response.clone().json();
      if (!turn.challenge) return response;
      given.push(turn.challenge);
      return Response.json({...turn, retry_after_ms: lifetime ?? turn.retry_after_ms});
    };"""

# Buys, and returns when Pay appears. It makes the moment in which new buttons ignore clicks last a minute.
WAIT_FOR_PAY = """
    const done = arguments[0];
    new MutationObserver(() => checkout.hidden || done()).observe(checkout, {attributes: true});
    window.setTimeout = ((real) => (call, ms, ...rest) => real(call, ms === 700 ? 60000 : ms, ...rest))(setTimeout);
    send.click();"""


class Pages(BrowserTest):
    def test_the_early_wait_until_the_servers_clock_says_so(self):
        wrong_clock = self.browser.execute_cdp_cmd(
            "Page.addScriptToEvaluateOnNewDocument", {"source": "Date.now = ((real) => () => real() + 4e10)(Date.now)"})
        self.addCleanup(self.browser.execute_cdp_cmd, "Page.removeScriptToEvaluateOnNewDocument", wrong_clock)
        self.sign_in(self.servers.shop(opens_at=from_now(2.5 * 3600)), "Ann")
        self.see("countdown", "02:29:")
        self.see("status", "Not open yet")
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
        self.ready("send")
        self.browser.execute_async_script(DOUBLE_CLICK)
        self.ready("pay")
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
        self.see("status", "Answer the question")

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
        self.click("return")
        self.click("refund")
        self.see("status", "goes back to you")
        eventually(lambda: shop.funnel()["refunds_due"] == 1, "the refund")

    def test_a_hold_expires_and_the_buyer_orders_again(self):
        shop = self.servers.shop(stock=1, pay_within="1s")
        shop.buy("Ann")
        self.sign_in(shop, "Ann")
        self.see("status", "hold expired. Answer the question")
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
        self.see("status", "Your order is cancelled")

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
        self.see("status", "Answer the question")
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
        for text in ["Bad token: 200", "Repeated: 10", "Sold out: 172", "Blocked: 2",
                     "Ordered: 20 · Joined the waiting list: 6"]:
            self.see("funnel", text)
        for name, text in [("diagnosis", "Every pair is accounted for"), ("paid", "8"), ("waiting", "4"),
                           ("refunds_due", "2"), ("refunds", "stand-in")]:
            self.see(name, text)
        self.screenshot("operator")
        self.assertFalse(self.element("more_refunds").is_displayed())
        shop.stop()
        self.see("outage", "not answering")

    def test_a_return_asks_first(self):
        shop = self.servers.shop(refund_time=0)
        self.hold(shop, "Ann")
        ActionChains(self.browser).click(self.ready("pay")).perform()
        self.ready("return")
        ActionChains(self.browser).click().perform()
        self.see("status", "Return size 42?")
        self.ready("keep")
        self.screenshot("return")
        self.click("keep")
        self.see("status", "Paid")
        shop.audit_with(paid=1)
        self.click("return")
        self.click("refund")
        self.see("status", "goes back to you")
        eventually(lambda: shop.refunds() == [], "the refund to clear")

    def test_a_list_that_is_full_or_fills_says_so(self):
        shop = self.servers.shop(stock=1, max_waiting=1)
        shop.buy("Ann")
        self.sign_in(shop, "Bob")
        self.see("send", "join")
        shop.buy("Cy", way="wait")
        self.see("status", "The waiting list is full")
        self.screenshot("list-full")
        shop.post("/api/order/cancel", "Cy")

        self.see("send", "join")
        self.element("answer").send_keys(solve(self.element("question").text))
        self.run_script("""
            const deliver = fetch, held = new Promise((resolve) => window.release = resolve);
            window.fetch = async (path, options) => {
              if (path.startsWith('/api/wait/')) await held;
              return deliver(path, options);
            };""")
        self.click("send")
        shop.buy("Dee", way="wait")
        self.run_script("release()")
        self.see("status", "did not go through. Sold out. The waiting list is full")

    def test_the_only_size_is_joined_without_choosing_it_and_can_be_left(self):
        shop = self.servers.shop(stock=1)
        shop.buy("Ann")
        self.sign_in(shop, "Bob")
        self.see("send", "join")
        self.answer()
        self.see("status", "number 1 on the waiting list")
        self.click("leave")
        self.see("status", "You are no longer on the waiting list")

    def test_a_waiter_is_told_when_only_a_return_can_help(self):
        shop = self.servers.shop(sizes="41,42", stock=1)
        shop.buy("Ann")
        shop.buy("Cy", size=41)
        self.sign_in(shop, "Bob")
        self.see("send", "join")
        self.choose()
        self.answer()
        self.see("status", "not paid for in time")
        shop.post("/api/order/pay", "Ann")
        self.see("status", "only a return")
        self.screenshot("only-a-return")

    def test_a_paused_or_closed_sale_offers_nothing(self):
        self.start(self.servers.shop(), "Ann")
        self.run_script("""
            const deliver = fetch;
            window.fetch = async (path, options) => {
              const response = await deliver(path, options);
              return path === '/api/sale' ? Response.json({...await response.json(), ...window.amended}) : response;
            };""")
        for field, words in [("paused", "The sale is paused"), ("closed", "The sale has ended")]:
            self.run_script(f"window.amended = {{{field}: true}}")
            self.see("status", words)
            self.assertEqual(self.showing(), [])

    def test_a_hidden_waiter_sees_their_pair_in_the_title(self):
        shop = self.servers.shop(stock=1)
        shop.buy("Ann")
        self.start(shop, "Bob")
        self.answer()
        self.see("status", "on the waiting list")
        self.hide()
        time.sleep(2)  # A tab that lets go of its stream has done so by now.
        self.assertNotIn("Pay now", self.hidden_title())
        shop.post("/api/order/cancel", "Ann")
        eventually(lambda: "Pay now" in self.hidden_title(), "the title")
        self.unhide()
        self.click("pay")
        eventually(lambda: "Pay now" not in self.browser.title, "the usual title")

    def test_the_countdown_is_true_after_a_sleep_or_a_change_of_the_clock(self):
        shop = self.servers.shop(pay_within="10m")
        self.hold(shop, "Ann")
        deadline = shop.events("Ann").next()["order"]["deadline"]

        def is_true():
            _, minutes, seconds = map(int, self.element("countdown").text.split(":"))
            return abs(deadline - time.time() - (60 * minutes + seconds)) < 3
        # In a sleep, performance.now() falls behind the real time.
        for clock, behind in [("performance", 30_000), ("Date", 100_000)]:
            self.run_script(f"const real = {clock}.now.bind({clock}); {clock}.now = () => real() - {behind}")
            time.sleep(0.3)  # The page has been drawn again by now.
            eventually(is_true, "the true time")

    def test_a_click_outlasts_the_death_of_the_shop(self):
        shop = self.servers.shop(db="shop.db", pay_within="1h")
        self.start(shop, "Ann")
        self.element("answer").send_keys(solve(self.element("question").text))
        for button, result in [("send", "held for Ann"), ("pay", "Paid")]:
            self.die_during(shop, button)
            shop = self.servers.shop(db="shop.db", pay_within="1h", port=shop.port)
            self.see("status", result)
        shop.audit_with(paid=1, available=4)

    def test_a_click_that_cannot_go_through_says_so(self):
        shop = self.servers.shop(db="old.db")
        self.hold(shop, "Ann")
        self.die_during(shop, "pay")
        self.screenshot("retrying")
        self.servers.shop(port=shop.port)  # With a fresh database, which has no such order.
        self.see("status", "Your payment did not go through. Answer the question")

    def die_during(self, shop, button):
        ready = self.ready(button)
        shop.process.send_signal(signal.SIGSTOP)
        self.addCleanup(shop.process.kill)
        ready.click()
        shop.process.kill()
        self.see("outage", "not answering")
        self.see("status", "Trying again")

    def test_an_answer_goes_through_in_a_hidden_tab(self):
        shop = self.servers.shop(think_time="5s")
        self.start(shop, "Ann")
        self.answer()
        self.see("status", "Checking your answer")
        self.hide()
        eventually(lambda: "Pay now" in self.hidden_title(), "the title")
        self.unhide()
        self.see("status", "held for Ann")

    def test_a_pair_that_returns_comes_with_a_fresh_question(self):
        shop = self.servers.shop(stock=1, max_waiting=0)
        self.start(shop, "Bob")
        shop.buy("Ann")
        self.see("status", "Sold out for now")
        self.browser.execute_script(RECORD_CHALLENGES)
        shop.post("/api/order/cancel", "Ann")
        self.choose()
        self.answer()
        self.see("status", "held for Bob")
        self.assertTrue(self.run_script("return given.includes(answered[0])"))

    def test_a_question_is_replaced_before_it_is_too_old(self):
        shop = self.servers.shop()
        self.assertLess(shop.visit("Bob").json["retry_after_ms"], 120_000)
        self.visit(shop)
        self.browser.execute_script(RECORD_CHALLENGES, 500)
        self.ready("enter")
        self.element("buyer").send_keys("Ann", Keys.ENTER)
        eventually(lambda: self.run_script("return new Set(given).size") > 1, "a second question")

    def test_a_double_click_on_a_wrong_answer_costs_one_try(self):
        shop = self.servers.shop()
        self.start(shop, "Ann")
        self.element("answer").send_keys("1")
        ActionChains(self.browser).click(self.ready("send")).perform()
        self.see("status", "not the answer")
        ActionChains(self.browser).click().perform()
        self.element("answer").send_keys(Keys.ENTER)
        self.answer()
        self.see("status", "held for Ann")
        self.assertEqual(shop.funnel()["front"]["failed_challenges"], 1)

    def test_a_restart_with_a_later_opening_takes_the_button_away(self):
        for first, second in [("same.db", "same.db"), ("one.db", "other.db")]:
            shop = self.servers.shop(db=first)
            self.start(shop, "Ann")
            shop.stop()
            shop = self.servers.shop(db=second, port=shop.port, opens_at=from_now(3600))
            self.see("status", "Not open yet")
            self.assertEqual(self.showing(), [])
            shop.stop()
            self.servers.shop(db=second, port=shop.port, opens_at=from_now(0))
            self.ready("send")

    def test_a_new_database_in_the_same_folder_starts_a_new_sale(self):
        old = self.servers.shop(db="old.db", stock=1)
        old.buy("Ann")
        old.stop()
        self.hold(self.servers.shop(db="new.db", stock=1), "Bob")
        self.servers.shop(db="old.db", stock=1).events("Ann").order_with(state="placed")

    def test_tab_reaches_pay_as_soon_as_it_appears(self):
        self.start(self.servers.shop(), "Ann")
        self.element("answer").send_keys(solve(self.element("question").text))
        self.ready("send")
        self.browser.execute_async_script(WAIT_FOR_PAY)
        ActionChains(self.browser).send_keys(Keys.TAB).perform()
        self.assertEqual(self.run_script("return [document.activeElement.id, pay.ariaDisabled]"), ["pay", "true"])

    def test_the_operator_sees_visitors_and_not_their_polls(self):
        shop = self.servers.shop(stock=9, admit=3, max_waiting=0)
        tickets = dict.fromkeys(map(str, range(9)), "")

        def all_are_in():
            for buyer in list(tickets):
                turn = shop.visit(buyer, tickets[buyer]).json
                tickets[buyer] = turn.get("ticket")
                if turn["standing"] == "admitted":
                    del tickets[buyer]
                    shop.buy(buyer)
            return not tickets
        eventually(all_are_in, "all nine to get in")
        self.assertGreater(shop.funnel()["front"]["kept_waiting"], 9)
        for count, buyer in [(1, "Ann"), (2, "Bob"), (2, "Bob"), (3, "Cy")]:
            self.sign_in(shop, buyer)
            self.see("status", "Sold out")
            eventually(lambda: shop.funnel()["visitors"]["found_sold_out"] == count, "the visit")
        self.browser.get(shop.url + "/operator")
        self.see("funnel", "Ordered: 9")
        self.assertEqual([self.element(name).text for name in ["arrived", "let_in", "ordered", "found_sold_out"]],
                         ["12", "9", "9", "3"])
        self.assertEqual(self.element("funnel").text.count("None stopped here"), 5)

    def test_the_operator_is_told_of_more_refunds_and_of_a_failing_database(self):
        shop = self.servers.shop(db="shop.db")
        shop.buy("Ann")
        order = shop.events("Ann").order_with(state="placed")["order"]["id"]
        for payment in range(22):
            shop.notify("paid", order, f"payment-{payment}")
        self.browser.get(shop.url + "/operator")
        self.see("refunds_due", "21")
        self.see("more_refunds", "oldest 20")
        with contextlib.closing(sqlite3.connect(self.servers.folder / "shop.db", 30)) as db:
            db.execute("BEGIN IMMEDIATE")
            shop.buy("Bob")
            self.see("diagnosis", "The database is not saving orders")
            self.screenshot("operator-failing")
