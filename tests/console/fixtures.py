"""Chromium, and tabs of the console in it. A test fails if a page logs an error or calls another host."""

import asyncio
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.harness import ROOT

# This replaces Playwright's list, so it repeats what matters of that. The address bar's two pop-ups would take a second
# of processor time for each profile.
_FEATURES_OFF = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,AimEnabled,AvoidCorsURLLoaderRestartOnRedirect,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,"
    "LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch,"
    "ThirdPartyStoragePartitioning"
)
# Chromium's own calls home, and any name that is not this machine's, lead nowhere.
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    f"--disable-features={_FEATURES_OFF}",
    "--disable-gpu",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
_PATIENCE_MS = int(os.environ.get("TEST_PATIENCE_SECONDS", 60)) * 1000
#: What a browser logs while the server is away.
OUTAGE = "WebSocket|ERR_CONNECTION|ERR_EMPTY_RESPONSE|status of 502"


class Console:
    """Each `open` is a browser profile of its own, 1280 pixels wide."""

    def __init__(self, browser):
        self._browser, self._profiles, self._allowed, self._logs = browser, [], [], {}
        self.problems = []

    def open(self, user, path="/projects", **options):
        """A Playwright page, signed in as a `Site`'s owner or a `Colleague`. `page.goto` takes paths."""
        link = user.client.sign_in_link(path).url
        if home := getattr(user, "home", None):
            self._logs.setdefault(home.server_log, home.server_log.stat().st_size)
        page = self.stranger(link.partition("/enter?")[0], **options)
        page.goto(link)
        return ready(page)

    def stranger(self, url, **options):
        """An empty tab that is not signed in."""
        profile = self._browser.new_context(base_url=url, viewport={"width": 1280, "height": 800}, **options)
        profile.set_default_timeout(_PATIENCE_MS)
        profile.on("console", lambda message: message.type == "error" and self.problems.append(message.text))
        profile.on("weberror", lambda failure: self.problems.append(f"{failure.error}\n{failure.error.stack}"))
        profile.on("request", lambda request: self._check_host(request.url))
        self._profiles.append(profile)
        return profile.new_page()

    def allow(self, pattern):
        """Errors that this test causes on purpose, such as "status of 404"."""
        self._allowed.append(pattern)

    def close(self):
        for profile in self._profiles:
            profile.close()
        assert [each for each in self.problems if not any(re.search(p, each) for p in self._allowed)] == []
        for log, start in self._logs.items():
            assert b" ERROR console: " not in (written := log.read_bytes()[start:]), written.decode()

    def _check_host(self, url):
        if urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname not in ("127.0.0.1", "localhost"):
            self.problems.append(f"A page called {url}")


def ready(page):
    """Waits until the page is connected to the console."""
    page.wait_for_function("() => window.did_handshake")
    return page


def press(page, name, role="button"):
    ready(page).get_by_role(role, name=name, exact=True).click()


def act(page, row, action):
    """Chooses from the menu of a table's row, which is named by its first cell."""
    page.get_by_role("button", name=f"Actions for {row}", exact=True).click()
    page.get_by_role("menuitem", name=action, exact=True).click()


def answer(page, button):
    page.get_by_role("dialog").get_by_role("button", name=button, exact=True).click()


def choose(page, label, option):
    page.get_by_role("combobox", name=label, exact=True).click()
    page.get_by_role("option", name=option).click()
    page.get_by_role("listbox").wait_for(state="detached")


def from_menu(page, button, entry):
    page.get_by_role("button", name=button, exact=True).click()
    page.get_by_role("menuitem", name=entry, exact=True).click()
    page.get_by_role("menuitem").first.wait_for(state="detached")


def downloaded(page, start):
    """The path of the file that `start` makes the browser fetch."""
    with page.expect_download() as started:
        start()
    return started.value.path()


def screenshot(page, name):
    """With SCREENSHOTS=FOLDER, saves NAME-light.png and NAME-dark.png there. Otherwise it does nothing."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.evaluate("() => scrollTo(0, 0)")
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.wait_for_function("(s) => document.documentElement.dataset.theme === s", arg=scheme)
            page.screenshot(path=ROOT / Path(folder) / f"{name}-{scheme}.png", full_page=True, animations="disabled")


@pytest.fixture(scope="session")
def _chromium(program):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=_PATIENCE_MS)
    path = program("chromium")
    with sync_playwright() as playwright:
        browser, loop = (
            playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS),
            asyncio.get_running_loop(),
        )
        yield browser, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def console(_chromium):
    browser, loop = _chromium
    asyncio._set_running_loop(loop)
    tabs = Console(browser)
    yield tabs
    try:
        tabs.close()
    finally:
        # Playwright leaves its loop marked as running, and `asyncio.run` in this worker's later tests would refuse.
        asyncio._set_running_loop(None)
