"""Headless Chromium, driven by Playwright."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from tests.programs import require

# The browser looks up no name, so it can reach only the loopback address that it is given.
_FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
_FLAGS.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")


@contextmanager
def chromium():
    require("chromium")
    with sync_playwright() as playwright:
        program = shutil.which("chromium")
        with closing(playwright.chromium.launch(executable_path=program, args=_FLAGS)) as browser:
            yield browser


@contextmanager
def tab(browser, **options):
    """A page in a context of its own. A script's error or a breach of its policy fails the test."""
    with closing(browser.new_context(**{"locale": "en-GB"} | options)) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda it: "Failed to load" in it.text or faults.append(it.text))
        yield page
        assert not faults
