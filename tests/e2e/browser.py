"""Headless Chromium, on pages that `mtracer html` wrote."""

import json
import os
import shutil
from urllib.parse import parse_qsl, urlsplit

from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

WIDTH, HEIGHT = 1280, 680  # what a small laptop leaves to the page


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in ("headless disable-gpu disable-quic no-first-run disable-background-networking disable-dev-shm-usage "
                     "disable-component-update disable-sync" + " no-sandbox" * (os.geteuid() == 0)).split():
            options.add_argument(f"--{flag}")
        options.add_argument(f"--window-size={WIDTH},{HEIGHT + 400}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        self.resize()

    def resize(self, width=WIDTH):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                    {"width": width, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")  # it redraws

    def open(self, tracer, *arguments, state=""):
        tracer.mtracer("html", *arguments, "-o", "page.html")
        self.driver.get("about:blank")
        self.driver.get_log("performance")
        self.url = (tracer.folder / "page.html").as_uri()
        self.driver.get(f"{self.url}#{state}")
        self.check()
        assert self.text("#caption")
        return self

    def check(self):
        """Nothing on the console, and no request but for the page."""
        assert self.driver.get_log("browser") == []
        events = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        requests = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
        assert requests <= {self.url, "data:,"}

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.one(selector).get_attribute("textContent")

    def table(self, selector="#view tbody tr"):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(row => [...row.children].map(cell => cell.textContent.trim()))", selector)

    def box(self, element):
        return self.driver.execute_script("return arguments[0].getBoundingClientRect()", element)

    def is_cut(self, element):
        return self.driver.execute_script("return arguments[0].scrollWidth > arguments[0].clientWidth", element)

    def state(self):
        return dict(parse_qsl(urlsplit(self.driver.current_url).fragment))

    def answer_needs_no_scrolling(self):
        """The first finding is on the first screen, whole, and above all else."""
        first, width = self.one("#findings .finding"), self.driver.execute_script("return innerWidth")
        box = self.box(first)
        is_whole = box["right"] <= width and not self.is_cut(first) and not self.is_cut(self.one("#findings"))
        return is_whole and box["bottom"] <= min(HEIGHT, self.box(self.one("#overview"))["top"])

    def point(self, *places, press=False):
        """Moves through places in the window, with the button held if `press`."""
        actions = ActionChains(self.driver, duration=0)
        mouse = actions.w3c_actions.pointer_action
        for number, (x, y) in enumerate(places):
            mouse.move_to_location(round(x), round(y))
            if press and not number:
                mouse.pointer_down()
        if press:
            mouse.pointer_up()
        actions.perform()

    def middle(self, element):
        box = self.box(element)
        return box["left"] + box["width"] / 2, box["top"] + box["height"] / 2

    def marks(self):
        """Where each snapshot is marked under the chart."""
        return [self.middle(mark) for mark in self.all("#chart path.tick")]

    def press(self, *keys, holding=None):
        actions = ActionChains(self.driver)
        (actions.key_down(holding).send_keys(*keys).key_up(holding) if holding else actions.send_keys(*keys)).perform()

    def flame(self, share, level):
        """A place in the flame graph, which is scrolled into view."""
        self.driver.execute_script("scrollTo(0, 400)")
        box = self.box(self.one("#flame"))
        return box["left"] + share * box["width"], box["top"] + 20 * level + 10

    def flame_colour(self, share, level):
        return self.driver.execute_script(
            "const c = document.getElementById('flame'), copy = new OffscreenCanvas(c.width, c.height).getContext('2d');"
            "copy.drawImage(c, 0, 0); return [...copy.getImageData(c.width * arguments[0], arguments[1] * 20 + 1, 1, 1).data]", share, level)[:3]
