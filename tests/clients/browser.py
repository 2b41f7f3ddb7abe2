"""Uses the page in Chromium. Arguments: the server's URL and token. Pictures go to $SCREENSHOTS, if it is set."""

import os
import shutil
import sys

from playwright.sync_api import expect, sync_playwright

url, token = sys.argv[1:]
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
expect.set_options(timeout=30_000)


def look(name):
    """Asserts that the page fits the width of a phone and of a desktop, and saves a screenshot of each if asked to."""
    expect(page.locator(".loading:visible")).to_have_count(0)
    for width, scheme in [(360, "dark"), (1000, "light")]:
        page.set_viewport_size({"width": width, "height": 640})
        page.emulate_media(color_scheme=scheme)
        assert page.locator("html").bounding_box()["width"] == page.evaluate("() => document.documentElement.scrollWidth"), name
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}.png", full_page=True)


def press(role, name):
    """Activates an element with the keyboard alone: it presses Tab until the element has the focus, and then Enter."""
    target = page.get_by_role(role, name=name, exact=True).first
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {name}")


def go(view):
    press("link", view)
    expect(page.get_by_role("heading", name=view, exact=True)).to_be_visible()


def choose(profile):
    page.get_by_label("Profile").select_option(profile)
    expect(page.get_by_role("link", name="Sessions")).to_have_attribute("href", f"#/{profile}/sessions")


def post(path, body):
    assert page.request.post(f"{url}/v1/profiles/default/{path}", data=body, headers={"authorization": f"Bearer {token}"}).ok


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
    page.goto(url)
    for attempt in ["wrong", token]:
        page.get_by_label("Token").fill(attempt)
        page.keyboard.press("Enter")
        if attempt != token:
            expect(page.get_by_role("alert")).to_contain_text("wrong or revoked")
            look("sign-in")
    choose("unused")
    for view in ["Learned", "Proposals", "Memory", "Usage", "Sessions"]:
        go(view)
        expect(page.locator(".empty").first).to_be_visible()
        look(f"empty-{view}")

    choose("default")
    page.get_by_label("Goal").fill("Write greet.sh, a script that prints a greeting")
    page.get_by_label("Check").fill("./greet.sh")
    press("button", "Start goal")
    expect(page.locator(".goal")).to_contain_text("done")
    expect(page.locator(".goal")).to_contain_text("Turn 2 of 20")
    expect(page.locator(".transcript .badge")).to_have_text(["goal started", "failed", "warning", "failed", "continue", "passed", "done"])
    expect(page.locator(".goal")).to_contain_text("added greet.sh")
    look("session")
    session = page.url.rsplit("/", 1)[1]
    post(f"sessions/{session}/review", {})

    go("Proposals")
    expect(page.locator(".added")).to_contain_text("Prefers plain shell scripts")
    look("proposals")
    press("button", "Approve")
    expect(page.get_by_text("Nothing waits for approval")).to_be_visible()
    for view, text in [("Memory", "53 of 1,375 characters"), ("Skills", "+1 −0 lines"), ("Skills", "trial is stale"), ("Usage", "cache hits"), ("Learned", "Make a new script")]:
        go(view)
        expect(page.locator("main")).to_contain_text(text)
        look(view)
    press("link", "from turn 2")
    expect(page.locator(".cited h2")).to_have_text(["Turn 2"])
    go("Learned")
    page.locator("article", has_text="Make a new script").get_by_role("button", name="Undo").click()
    expect(page.get_by_text("undone", exact=True)).to_have_count(1)

    go("Sessions")
    page.get_by_label("Goal").fill("Wait for ever")
    press("button", "Start goal")
    for action, status in [("Pause", "paused"), ("Resume", "active")]:
        press("button", action)
        expect(page.locator(".goal .badge")).to_have_text(status)
    go("Sessions")
    expect(page.locator(".session").first).to_contain_text("Turn 1 of 20")
    look("sessions")

    post("memory", {"target": "memory", "text": MARKUP})
    page.goto(f"{url}/#/default/sessions/{session}")
    page.get_by_label("Message").fill(MARKUP)
    press("button", "Send")
    expect(page.get_by_text(MARKUP, exact=True)).to_have_count(2)
    for view in ["Memory", "Learned"]:
        go(view)
        expect(page.locator("main")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)

    held = []
    page.route("**/skills?*", lambda route: held.append(route))
    go("Skills")
    expect(page.get_by_text("Loading…").first).to_be_visible()
    while not held:
        page.wait_for_timeout(10)
    held[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    look("error")
    page.unroute_all(behavior="ignoreErrors")
    expect(page.get_by_text("shell-scripts", exact=True)).to_be_visible()
    assert not faults, faults
