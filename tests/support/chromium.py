"""The console in Chromium.

With FEDWORTH_SCREENSHOTS set to a folder, every page that is checked is saved there.
"""

import os
from pathlib import Path

from playwright.sync_api import expect

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
PATIENCE_MILLISECONDS = 90_000

expect.set_options(timeout=PATIENCE_MILLISECONDS)


class Person:
    def __init__(self, browser, address, key):
        self.page = page = browser.new_page(
            viewport=DESK, base_url=address, ignore_https_errors=True
        )
        page.set_default_timeout(PATIENCE_MILLISECONDS)
        self.complaints, self.address = [], address
        page.on("pageerror", lambda error: self.complaints.append(error))
        page.on("console", self._said)
        page.on("request", self._requested)
        page.goto("/")
        self.check("sign-in")
        self.sign_in(key)

    def sign_in(self, key):
        self.page.get_by_label("Your key").fill(key)
        self.page.keyboard.press("Enter")
        self.page.get_by_role("button", name="Sign out").wait_for()

    def follow(self, *links):
        for link in links:
            self.page.get_by_role("link", name=link, exact=True).first.click()

    def press(self, *buttons):
        for button in buttons:
            self.page.get_by_role("button", name=button, exact=True).first.click()

    def fill(self, **fields):
        for name, text in fields.items():
            self.page.locator(f"#{name}").fill(text)

    def sees(self, text):
        expect(self.page.locator("main")).to_contain_text(text)

    def secret(self):
        return self.page.locator("#secret").inner_text()

    def download(self, link):
        with self.page.expect_download() as arriving:
            self.follow(link)
        return Path(arriving.value.path())

    def check(self, name):
        """The page fits a desk's screen and a phone's, labels its fields, and raised no error."""
        self.page.wait_for_load_state()
        for suffix, size in (("-phone", PHONE), ("", DESK)):
            self.page.set_viewport_size(size)
            assert self.page.evaluate("document.documentElement.scrollWidth") <= size["width"], name
            if folder := os.environ.get("FEDWORTH_SCREENSHOTS"):
                self.page.screenshot(path=f"{folder}/{name}{suffix}.png", full_page=True)
        fields = self.page.locator("input:not([type=hidden]), select, textarea")
        assert fields.evaluate_all("all => all.every(field => field.labels.length)"), name
        assert self.complaints == [], name

    def _said(self, message):
        if message.type in ("warning", "error"):
            self.complaints.append(message.text)

    def _requested(self, request):
        if not request.url.startswith((self.address, "file:", "data:")):
            self.complaints.append(request.url)
