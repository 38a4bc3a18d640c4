"""A real browser, and a server that can be stopped and started again at one address."""

import shutil
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from bench.serve.listening import address_of, listen, server_for

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PHONE = {"viewport": {"width": 375, "height": 553}, "is_mobile": True, "has_touch": True}
AFTER_A_DOUBLE_TAP_MS = 450

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    if not BROWSER:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=BROWSER, args=QUIET) as browser:
        yield browser


@contextmanager
def new_page(browser, **options):
    """No script on it may raise."""
    with browser.new_context(**options) as context:
        errors = []
        context.on("weberror", lambda error: errors.append(error.error.stack))
        yield context.new_page()
        assert not errors


class Server:
    def __init__(self):
        self.port, self._server = 0, None

    def start(self, app):
        self.stop()
        listener = listen("127.0.0.1", self.port)
        self.address, self.port, self._server = address_of(listener), listener.getsockname()[1], server_for(app)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self):
        if self._server:
            self._server.should_exit = True
            self._thread.join()
            self._server = None


def tap(page, target, **options):
    """As one deliberate tap, which the page doesn't take for the second of two."""
    page.wait_for_timeout(AFTER_A_DOUBLE_TAP_MS)
    (page.locator(target) if isinstance(target, str) else target).click(**options)


def press(page, selector):
    """By the keyboard, which needs no such pause."""
    target = page.locator(selector).first
    expect(target).to_be_visible()
    expect(target).to_be_enabled()
    target.press("Enter")


def downloaded(page, button, folder):
    if page.locator("nav").is_visible():
        press(page, "[data-view=result]")
    with page.expect_download() as download:
        press(page, button)
    download.value.save_as(file := folder / download.value.suggested_filename)
    return file
