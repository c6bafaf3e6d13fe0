"""A report in headless Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from .tools import KEYMOAT, run


@contextmanager
def report_of(results):
    """Fails if the page throws, complains, opens a dialog or asks for any other file."""
    run(KEYMOAT, "report", results)
    address, faults = (results / "report.html").as_uri(), []
    with sync_playwright() as driver:
        flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        for event in "pageerror", "console", "dialog":
            page.on(event, faults.append)
        page.on("request", lambda each: each.url.startswith(address) or faults.append(each.url))
        page.goto(address)
        yield page
        browser.close()
    assert faults == []


def go_to(page, title):
    page.locator("#pages").get_by_text(title, exact=True).click()
    page.locator("#pages [aria-current]", has_text=title).wait_for()
