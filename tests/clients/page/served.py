"""Runs `sedulo serve` for a test, and uses its page as a person would."""

import json
import os
import subprocess
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from playwright.sync_api import BrowserContext, Locator, Page, expect
from scripted import Model

TOKEN = "the-owners-own-token"


class Site:
    def __init__(self, root: Path, context: BrowserContext) -> None:
        self.root, self.context, self.model = root, context, Model()
        self.address = "127.0.0.1:0"
        self.process: subprocess.Popen[bytes] | None = None
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(root), "SEDULO_HOME": str(root / "home"), "SEDULO_LOG": "error"}
        self.set(model__base_url=self.model.url, model__name="scripted", model__context_length="100000", model__retry_delay="1ms")
        self.set(server__token=TOKEN, learning__schedule="on_request", storage__fsync="false")
        self.workspace = root / "work/default/default"

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    def set(self, **settings: str) -> None:
        self.environment |= {f"SEDULO_{key.upper()}": value for key, value in settings.items()}

    def put(self, path: str, text: str) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def run(self, *arguments: str, folder: str) -> str:
        """Runs a command of sedulo's beside the server, and gives what it prints."""
        (self.root / folder).mkdir(exist_ok=True)
        command = [os.environ["SEDULO_BINARY"], *arguments]
        return subprocess.check_output(command, env=self.environment, cwd=self.root / folder, text=True, timeout=60)

    def start(self, **settings: str) -> None:
        self.set(**settings)
        command = [os.environ["SEDULO_BINARY"], "serve", "--json", "--listen", self.address, "--workspace-root", str(self.root / "work")]
        self.process = subprocess.Popen(command, env=self.environment, cwd=self.root, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        assert self.process.stdout
        self.address = json.loads(self.process.stdout.readline())["url"].removeprefix("http://")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def api(self, path: str, body: object = None) -> Any:
        """Sends a request to the default profile: a POST if there is a body, and otherwise a GET."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/v1/profiles/default/{path}", data, {"authorization": f"Bearer {TOKEN}"})
        with urllib.request.urlopen(request, timeout=30) as response:
            return json.loads(response.read() or "null")

    def session(self, message: str = "", wait: bool = True) -> str:
        """Opens a session, and gives its path in both the API and the page."""
        path = f"sessions/{self.api('sessions', {})['id']}"
        if message:
            self.api(f"{path}/messages", {"text": message, "wait": wait})
        return path

    def open(self, view: str = "sessions", profile: str = "default") -> Page:
        """Opens a view in a new tab, and signs in."""
        page = self.context.new_page()
        page.goto(f"{self.url}/#/{profile}/{view}")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_label("Profile")).to_be_visible()
        return page


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def link(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("link", name=name, exact=True)


def status(page: Page) -> Locator:
    return page.locator(".session-head .badge")


def say(page: Page, text: str) -> None:
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def press(page: Page, target: Locator) -> None:
    """Activates an element with the keyboard alone."""
    expect(target).to_be_enabled()
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {target}")


def until(page: Page, holds: Callable[[], object]) -> None:
    """Waits for a state that the page does not show."""
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        page.wait_for_timeout(20)


def click_twice(page: Page, target: Locator, between: Callable[[], object]) -> None:
    """Double-clicks, so slowly that the page has changed under the pointer before the second click."""
    target.click()
    between()
    expect(page.locator("button[aria-disabled=true]")).to_have_count(0)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.locator("button[aria-busy=true]")).to_have_count(0)


def axe_source() -> str:
    """Finds axe-core beside the npm programs that are on PATH."""
    found = [path for folder in os.get_exec_path() if (path := Path(folder).parent / "axe-core/axe.min.js").exists()]
    assert found, "axe-core is not installed; run `source .ci/tools`"
    return found[0].read_text()


def look(page: Page, name: str) -> None:
    """Checks that the view fits a phone and a desktop and is accessible. Pictures go to $SCREENSHOTS, if it is set."""
    expect(page.locator(".loading")).to_have_count(0)
    if not page.evaluate("'axe' in window"):
        page.evaluate(axe_source())
    folder = os.environ.get("SCREENSHOTS")
    looks: list[tuple[int, Any]] = [(375, "dark"), (1280, "light")]
    only_pictured: list[tuple[int, Any]] = [(375, "light"), (1280, "dark")] if folder else []
    for width, scheme in only_pictured + looks:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        if folder:
            page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png")
        if (width, scheme) in looks:
            assert page.evaluate("document.documentElement.scrollWidth") <= width, f"{name} is wider than {width}"
            violations = page.evaluate("axe.run({resultTypes: ['violations'], preload: false}).then(result => result.violations)")
            assert not [(found["id"], [node["html"] for node in found["nodes"]]) for found in violations], (name, width)
