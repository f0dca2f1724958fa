import os
import shutil

import pytest

from omk_runtime.cli.export import export
from omk_runtime.store.folder import RUNS, find_run
from tests.conftest import Omk

HOSTILE = (
    "</script><b>bold</b> <img src=x> <!--",
    "=2+3",
    "@octocat [a](https://example.com) www.example.com #12 | `tick` \\| **loud**",
    "\x1b[2J\x00\x9b\u202e\ud800 end",
    "-5",
    " +SUM(A1)\r\nsecond line",
)
METRIC = "a _right_ GH-1"
OLD, NEW = "<i>@old</i>|`", "=new\u202e[x](y)"


def latest(omk):
    return find_run("latest", omk.folder / RUNS)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """A REGRESSION whose outputs, ids, slices, metric and target names all try to be more than text."""
    omk = Omk(tmp_path_factory.mktemp("hostile"))
    texts = [HOSTILE[n % len(HOSTILE)] for n in range(30)]
    rows = [
        {
            "id": f"=<u>{n:02}</u> @it's",
            "input": f"Question {n}",
            "=topic": ("__proto__", "<b>@b\x1b</b>")[n % 2],
            "a": "right answer",
            "b": text if n < 18 else "right answer",
        }
        for n, text in enumerate(texts)
    ]
    targets = {OLD: {"column": "a"}, NEW: {"column": "b"}}
    assertions = [{"name": METRIC, "type": "contains", "value": "right"}]
    decision = {"primary": METRIC, "slices": ["=topic"]}
    omk.write({"targets": targets, "assertions": assertions, "decision": decision}, rows)
    omk("run", exits=1)
    return omk


@pytest.fixture(scope="module")
def browser():
    """Not for longer than a module: Playwright keeps an event loop running in this thread."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs `chromium` on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def visit(browser):
    """Open a page, by default the latest run's report. It must log nothing, and request nothing else."""
    context, noise = browser.new_context(viewport={"width": 1280, "height": 800}), []
    context.set_default_timeout(30_000)

    def open_page(omk, address="", path=None):
        if path is None:
            export(latest(omk), "html", str(path := omk.folder / "report.html"))
        page = context.new_page()
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", noise.append)
        page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    context.close()
    assert not noise
