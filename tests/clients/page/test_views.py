"""Signing in, the list of sessions, search, memory, skills, proposals and changes."""

import sqlite3
from contextlib import closing

from playwright.sync_api import expect
from scripted import Answer, Asked, call, text
from served import TOKEN, Site, button, click_twice, link, look, press, status


def test_wrong_tokens_profiles_and_sessions_are_named_and_a_foreign_session_is_read_only(site: Site) -> None:
    site.run("ask", "From a terminal", folder="elsewhere")
    site.start()
    page = site.context.new_page()
    page.goto(f"{site.url}/#/carefull/memory")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("wrong or revoked")
    look(page, "sign-in")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("There is no such profile")

    page.get_by_label("Profile").select_option("default")
    press(page, page.get_by_role("link", name="From a terminal"))
    expect(page.get_by_text("This session is read-only")).to_be_visible()
    expect(page.locator(".turn .markdown")).to_have_text("Understood.")
    expect(page.get_by_label("Message")).to_have_count(0)
    page.goto(f"{site.url}/#/default/sessions/0123")
    expect(page.get_by_role("heading", level=1)).to_have_text("There is no such session")
    button(page, "Sign out").click()
    page.get_by_label("Token").fill(site.run("tokens", "create", "--profile", "ann", folder="elsewhere").strip())
    page.keyboard.press("Enter")
    expect(page.get_by_label("Profile")).to_have_value("ann")
    expect(page.get_by_role("heading", level=1)).to_have_text("Sessions")


def test_a_damaged_session_names_the_remedy_and_takes_no_message(site: Site) -> None:
    site.start()
    chat, goal = site.session("Hello"), site.session()
    site.api(f"{goal}/goal", {"text": "Greet"})
    page = site.open(goal)
    expect(status(page)).to_have_text("done")
    page.close()
    site.kill()
    with closing(sqlite3.connect(site.root / "home/state.db")) as database, database:
        database.execute("UPDATE records SET lines = replace(lines, 'Understood.', char(34))")
    site.start()
    for session in [chat, goal]:
        page = site.open(session)
        expect(page.locator("main pre")).to_have_text(f"sedulo sessions export {session.split('/')[1]} --salvage")
        expect(page.locator("main")).to_contain_text("sedulo doctor")
        expect(page.locator("main button")).to_have_text(["Delete"])
    look(page, "damaged")


def test_sessions_are_in_order_of_use_back_keeps_the_place_and_search_finds_the_turn(site: Site) -> None:
    site.start()
    oldest = site.session("Plan the garden")
    for _ in range(35):
        site.session()
    site.model.queued = [call("terminal", command='echo "crocus"', timeout=5)]
    site.api(f"{oldest}/messages", {"text": "Where do the tulips go?", "wait": True})
    page = site.open()
    rows = page.locator(".session")
    expect(rows.first).to_contain_text("Plan the garden")
    look(page, "sessions")
    button(page, "Show more").click()
    expect(rows).to_have_count(36)
    rows.last.click()
    expect(page.get_by_label("Message")).to_be_visible()
    page.go_back()
    expect(rows.last).to_be_in_viewport()

    link(page, "Search").click()
    page.get_by_label("Words to find").fill("echo crocus")
    page.keyboard.press("Enter")
    expect(rows.locator(".prose")).to_have_text('command: echo "crocus" · timeout: 5')
    expect(rows.locator("strong")).to_have_text("Plan the garden")
    page.get_by_label("Words to find").fill("tulips")
    page.keyboard.press("Enter")
    expect(page.locator("mark")).to_have_text("tulips")
    look(page, "search")
    page.locator("mark").click()
    expect(page.locator(".cited h2")).to_have_text(["Turn 2"])


def test_memory_is_added_edited_removed_and_undone_and_any_skill_is_read(site: Site) -> None:
    site.put("home/skills/deploy/SKILL.md", "---\nname: deploy\ndescription: Ships the site.\n---\n1. Push the **tag**.\n")
    site.model.queued = [call("skill_manage", action="patch", name="deploy", old_string="1. Push", new_string="1. Test.\n1. Push")]
    site.start()
    for entry in ["Likes tea.", "Lives in <b>Oslo</b>."]:
        site.api("memory", {"target": "user", "text": entry})
    page = site.open("memory")
    card = page.locator("article", has_text="About the user")
    entries = card.locator("li .prose")
    card.get_by_label("New entry").fill("Has a cat.")
    button(card, "Add").click()
    button(card, "Edit").nth(2).click()
    page.get_by_label("Edited entry").fill("Has two cats.")
    button(page, "Save").click()
    expect(entries).to_have_text(["Likes tea.", "Lives in <b>Oslo</b>.", "Has two cats."])
    click_twice(page, button(card, "Remove").first, lambda: expect(entries).to_have_count(2))
    assert len(site.api("memory")["items"]) == 2
    expect(page.locator("p.entry")).to_contain_text(["Likes tea.", "Has a cat."])
    look(page, "memory")

    link(page, "Learned").click()
    click_twice(page, button(page, "Undo").first, lambda: expect(page.get_by_text("undone", exact=True)).to_be_visible())
    assert len(site.api("memory")["items"]) == 3
    look(page, "learned")

    link(page, "Skills").click()
    button(page, "Archive").click()
    expect(button(page, "Restore")).to_be_visible()
    page.get_by_text("Read it").click()
    expect(page.locator(".markdown strong")).to_have_text("tag")
    button(page, "Restore").click()
    expect(button(page, "Pin")).to_be_visible()

    site.session("Improve the skill")
    page.reload()
    page.get_by_text("Compare it with its original").click()
    expect(page.locator(".diff .added")).to_have_text("+1. Test.")
    look(page, "skills")


def propose(asked: Asked) -> Answer:
    if asked.purpose != "review" or asked.follows_tool:
        return text("Noted.")
    if "tea" in str(asked.messages[1]):
        return call("memory", action="add", target="user", content="Likes green tea.")
    return call("memory", action="add", target="memory", content="The tests run with make.")


def test_proposals_are_decided_one_by_one(site: Site) -> None:
    site.model.script = propose
    site.start(learning__approval="true")
    site.api(f"{site.session('I like green tea')}/review", {})
    page = site.open("usage")
    expect(page.locator(".views .badge")).to_have_text("1")
    site.api(f"{site.session('Use make')}/review", {})
    page.get_by_role("link", name="Proposals").click()
    cards = page.locator("main article")
    expect(cards).to_have_count(2)
    expect(page.locator(".views .badge")).to_have_text("2")
    look(page, "proposals")
    button(cards.filter(has_text="green tea"), "Approve").click()
    expect(cards).to_have_count(1)
    button(cards, "Reject").click()
    expect(page.get_by_text("Nothing waits for approval")).to_be_visible()
    assert [entry["text"] for entry in site.api("memory")["items"]] == ["Likes green tea."]
