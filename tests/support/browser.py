"""A running `zebra serve` and a browser. A test module takes them with `pytest_plugins = ["support.browser"]`."""

import csv
import os
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from support.logs import ZEBRA

PATIENCE_MS = 90_000  # the machine may be busy
_SETTLED = """() => !document.documentElement.ariaBusy && [...document.querySelectorAll("[data-src]")].every((part) => {
    const { top, bottom } = part.getBoundingClientRect();
    return top > innerHeight || bottom < 0 || !part.ariaBusy || !part.checkVisibility();
})"""


@pytest.fixture(scope="session")
def serving():
    @contextmanager
    def serving(store, *arguments, **environment):
        """The address, with no slash at its end, of `zebra serve` on the store in that folder."""
        command = [*ZEBRA, "serve", "--port", "0", "--store", store, *arguments]
        with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().strip()
                assert url.startswith("http://127.0.0.1:")
                yield url.removesuffix("/")
            finally:
                server.terminate()

    return serving


@pytest.fixture(scope="module")  # no wider, because Playwright holds the thread's event loop
def chromium(program):
    path = program("chromium")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def reader(chromium):
    """Fails its test on a script error, a dialog, a breach of the security policy or a request off loopback."""
    context = chromium.new_context(viewport={"width": 1200, "height": 1500}, locale="en")
    context.set_default_timeout(PATIENCE_MS)
    expect.set_options(timeout=PATIENCE_MS)
    reader = Reader(context.new_page())
    yield reader
    context.close()
    assert reader.faults == []


class Reader:
    """Someone at a Playwright `page`, who waits for what is on the screen to load."""

    def __init__(self, page):
        self.page, self.faults, self.requests = page, [], []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("dialog", self._on_dialog)
        page.on("console", self._on_message)
        page.on("request", self._on_request)

    def _on_dialog(self, dialog):
        self.faults.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def _on_message(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)

    def _on_request(self, request):
        self.requests.append(request.url)
        if urlsplit(request.url).hostname not in ("127.0.0.1", None):
            self.faults.append(f"request: {request.url}")

    @property
    def query(self):
        return urlsplit(self.page.url).query

    def only(self, *parts):
        """Hides every other part of the pages that are opened from now on, so that it is not loaded."""
        rule = f"[data-src]:not({', '.join(f'#{part}' for part in parts)}) {{ display: none !important }}"
        self.page.context.add_init_script(
            f"{{ const s = new CSSStyleSheet(); s.replaceSync({rule!r}); document.adoptedStyleSheets = [s]; }}"
        )

    def settle(self):
        for _ in range(PATIENCE_MS // 20):  # wait_for_function needs eval, which the policy forbids
            if self.page.evaluate(_SETTLED):
                return
            self.page.wait_for_timeout(20)
        pytest.fail("the page did not finish loading")

    def open(self, url):
        self.page.goto(url)
        self.settle()

    @contextmanager
    def moving(self):
        """Around an action that leads to another address."""
        with self.page.expect_event("framenavigated"):
            yield
        self.settle()

    def click(self, selector):
        with self.moving():
            self.page.locator(selector).first.click()

    def choose(self, panel, label):
        self.click(f'#panel-{panel} a[title="Show only {label}"]')

    def figure(self, measure):
        return float(self.page.get_attribute(f"#figure-{measure} data", "value"))

    def listed(self, panel, measure):
        """Each row's label and exact value."""
        rows = self.page.locator(f"#panel-{panel} tbody tr").evaluate_all(
            """(rows, measure) => rows.map((row) =>
                [row.querySelector(".text").textContent, row.querySelector(`[data-measure=${measure}]`).value])""",
            measure,
        )
        return [(label, float(value) if value else None) for label, value in rows]

    def plotted(self, part="#chart"):
        marks = self.page.locator(f"{part} .plot [data-value]")
        return marks.evaluate_all("(marks) => marks.map((mark) => Number(mark.dataset.value))")

    def download(self):
        with self.page.expect_download() as started:
            self.page.click("#download")
        with started.value.path().open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
