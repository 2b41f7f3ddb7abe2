"""Tests the web page in Chromium, against the binary that $SEDULO_BINARY names."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, expect, sync_playwright

pytest.register_assert_rewrite("served")
from served import Site  # noqa: E402

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def site(browser: Browser, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    """Gives a server that has yet to start. A script's error, a breach of the page's policy or a request elsewhere fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, locale="en-US")
    site = Site(Path(tmp_path_factory.mktemp("site")).resolve(), context)
    faults: list[object] = []
    context.on("weberror", lambda error: faults.append(error.error.stack))
    context.on("console", lambda line: faults.append(line.text) if "Content Security Policy" in line.text else None)
    context.on("request", lambda request: None if request.url.startswith(site.url) else faults.append(request.url))
    yield site
    context.close()
    site.kill()
    site.model.http.shutdown()
    assert not faults
