"""Talking with the agent: streaming, steering, drafts, failures, restarts and many tabs."""

from playwright.sync_api import Route, expect
from scripted import Pieces, Refusal, text
from served import Site, button, link, look, say, until

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def test_a_reply_streams_as_markdown_and_can_be_steered_and_stopped(site: Site) -> None:
    first, second = Pieces(), Pieces()
    site.model.queued = [first, second, Pieces()]
    site.start()
    page = site.open()
    button(page, "New chat").click()
    first.write("## Tides\nThey are ")
    say(page, f"Explain {MARKUP}")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Explain {MARKUP}")
    expect(page.get_by_label("Message")).to_be_focused()
    first.write("**mostly")
    expect(page.locator(".draft")).to_contain_text("They are **mostly")
    expect(page.locator(".gap")).to_have_count(0)
    first.write(" lunar**.\n\n| Body | Share |\n|---|--:|\n| Moon | 68% |\n\n```sh\ntide --at noon\n```\n\n")
    first.write(f"- {MARKUP} [run](javascript:alert(1)) ![a chart](https://example.com/chart.png) and so on\n")
    expect(page.locator(".draft strong")).to_have_text("mostly lunar")
    expect(page.locator(".draft li")).to_contain_text(f"{MARKUP} [run](javascript:alert(1))")
    expect(page.locator(".draft a")).to_have_text(["a chart"])
    expect(page.locator("main img, main b")).to_have_count(0)

    say(page, "Be brief")
    expect(page.locator(".queued")).to_contain_text("Be brief")
    look(page, "chat")
    first.end()
    second.write("In short")
    expect(page.locator(".queued")).to_have_count(0)
    until(page, lambda: len(site.model.asked) == 2)
    assert "Be brief" in site.model.asked[1].last
    expect(page.locator(".turn h2")).to_have_text(["Turn 1"])

    expect(page.locator(".draft")).to_contain_text("In sho")
    link(page, "Sessions").click()
    expect(page.locator(".session .badge")).to_have_text(["running", "chat"])
    with page.expect_response(lambda response: "stored_only=false" in response.url):
        page.go_back()
    second.write(", the moon.")
    expect(page.locator(".gap")).to_contain_text("The start of this reply may be missing")

    page.get_by_label("Add images").set_input_files({"name": "shore.png", "mimeType": "image/png", "buffer": button(page, "Send").screenshot()})
    page.get_by_label("Message").fill("And this?")
    button(page, "Queue").click()
    expect(page.locator(".queued")).to_contain_text("This waits for its turn.")
    second.end()
    expect(page.locator(".turn").last).to_contain_text("And this?Image: shore.png")
    expect(page.get_by_text("In short, the moon.", exact=True)).to_be_visible()
    expect(page.locator(".gap")).to_have_count(0)
    button(page, "Stop").click()
    expect(page.get_by_text("The turn was stopped.")).to_be_visible()


def test_what_is_typed_is_never_lost(site: Site) -> None:
    site.start()
    page = site.open(site.session())
    held: list[Route] = []
    page.route("**/messages", lambda route: held.append(route))
    box = page.get_by_label("Message")
    say(page, "first")
    page.keyboard.type("second")
    until(page, lambda: held)
    held.pop().continue_()
    expect(page.get_by_text("Understood.", exact=True)).to_be_visible()
    expect(box).to_have_value("second")
    link(page, "Usage").click()
    expect(box).to_have_count(0)
    page.go_back()
    page.reload()
    expect(box).to_have_value("second")

    box.press("Enter")
    page.keyboard.type("third")
    until(page, lambda: held)
    held.pop().abort()
    expect(box).to_have_value("second\nthird")


def test_a_providers_error_is_shown_and_a_restart_of_the_server_loses_nothing(site: Site) -> None:
    site.model.queued = [Refusal(400, "the model is retired"), text("Before."), text("After.")]
    site.start()
    page = site.open(site.session())
    say(page, "one")
    expect(page.locator(".note")).to_contain_text("the model is retired")
    say(page, "two")
    expect(page.get_by_role("status")).to_contain_text("The agent answered: Before.")

    site.kill()
    expect(page.get_by_role("status")).to_contain_text("cannot be reached")
    say(page, "three")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    site.start()
    expect(page.get_by_text("cannot be reached")).to_have_count(0)
    button(page, "Send").click()
    expect(page.locator(".turn .markdown")).to_have_text(["Before.", "After."])
    expect(page.locator(".said p")).to_have_text(["one", "two", "three"])


def test_seven_tabs_all_work(site: Site) -> None:
    site.start()
    sessions = [site.session() for _ in range(7)]
    pages = []
    for session in sessions:
        pages.append(site.open(session))
        expect(pages[-1].get_by_text("Nothing has been said yet")).to_be_visible()
    site.api(f"{sessions[0]}/messages", {"text": "to the first"})
    say(pages[-1], "from the last")
    for page in [pages[-1], pages[0]]:
        expect(page.locator(".turn .markdown")).to_have_text("Understood.")

    another = site.context.new_page()
    another.goto(site.url)
    button(another, "Continue as in your other tab").click()
    expect(another.locator(".session")).to_have_count(7)
