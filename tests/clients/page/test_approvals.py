"""Deciding on the calls that wait for approval."""

import re

from playwright.sync_api import expect
from scripted import Answer, Asked, call, text
from served import Site, button, click_twice, link, look, press, until


def run_what_is_asked(asked: Asked) -> Answer:
    return text("Finished.") if asked.follows_tool else call("terminal", command=f"touch {asked.last.split()[-1]}")


def test_approvals_show_everywhere_keep_their_order_and_act_once(site: Site) -> None:
    site.model.script = run_what_is_asked
    site.start(approvals__ask="terminal,write_file")
    page = site.open("skills")
    cards = page.get_by_label("Waiting calls").locator("article")
    names = ["one", "two", "three", "four"]
    for count, name in enumerate(names, 1):
        site.session(f"Make {name}", wait=False)
        until(page, lambda: len(site.api("approvals")["items"]) == count)
        if count > 1:
            # Coming back to the tab spares the wait for the next poll.
            page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        expect(cards.locator("pre")).to_have_text([f"touch {name}" for name in names[:count]])
    expect(page).to_have_title(re.compile(r"^\(4\) Approval needed"))
    expect(cards.first).to_contain_text(f"Make oneRun in {site.workspace}")

    link(cards, "Make two").click()
    expect(page.locator(".session-head")).to_contain_text("needs approval")
    look(page, "approvals")
    click_twice(page, button(cards.first, "Allow"), lambda: expect(cards).to_have_count(3))
    until(page, (site.workspace / "one").exists)
    assert len(site.api("approvals")["items"]) == 3

    press(page, button(cards.first, "Deny"))
    expect(page.locator(".step .badge")).to_have_text("denied")
    expect(cards).to_have_count(2)
    page.keyboard.press("Tab")
    expect(link(cards, "Make three")).to_be_focused()
    assert [path.name for path in site.workspace.iterdir()] == ["one"]

    site.model.queued = [call("write_file", path="one", content="new text")]
    site.session("Overwrite it", wait=False)
    expect(cards.last).to_contain_text("replaces any file at that path whole")
    expect(cards.last.locator("pre")).to_have_text(["one", "new text"])
    expect(cards.locator(".added")).to_have_count(0)
