"""Starting, watching, resuming, replacing and rewinding goals."""

from playwright.sync_api import expect
from scripted import Pieces, Refusal, call, text, verdict
from served import Site, button, click_twice, link, look, press, status


def plan(*states: str) -> list[dict[str, str]]:
    steps = ["Write the script", "Make it run"]
    return [{"id": str(index), "content": step, "status": state} for index, (step, state) in enumerate(zip(steps, states))]


def test_a_goal_shows_its_work_proof_files_and_cost_and_is_rewound(site: Site) -> None:
    site.model.queued = [
        call("todo", todos=plan("in_progress", "pending")),
        call("write_file", path="greet.sh", content="#!/bin/sh\necho hello\n"),
        text("I wrote `greet.sh`."),
        call("terminal", command="chmod +x greet.sh && ./greet.sh"),
        call("todo", todos=plan("completed", "completed")),
        text("The script was **not executable**. It runs now, and prints `hello`."),
    ]
    site.model.script = lambda _: verdict("done", "The script runs, and its output is a greeting.")
    site.start(model__price__input="10", model__price__cached_input="10", model__price__output="100")
    page = site.open()
    page.get_by_label("Goal").fill("Write a script that prints a greeting")
    page.get_by_label("Check").fill("./greet.sh")
    page.get_by_text("More options").click()
    page.get_by_label("Hidden checks").fill("./greet.sh | grep hello")
    page.get_by_label("Most dollars").fill("2.5")
    look(page, "start")
    press(page, button(page, "Start goal"))

    expect(status(page)).to_have_text("done")
    expect(page.locator(".step summary")).to_contain_text(["Write greet.sh", "Check ./greet.sh failed", "Run chmod +x", "Hidden check"])
    progress = page.get_by_label("Progress")
    for shown in ["Turn 2 of 20", "passed ./greet.sh | grep hello (hidden)", "Make it run", "added greet.sh", str(site.workspace)]:
        expect(progress).to_contain_text(shown)
    # Seven model calls, each of 1,200 and 34 tokens.
    expect(progress).to_contain_text("8,638 tokens · $0.11")
    look(page, "goal")

    link(page, "Report").click()
    expect(page.get_by_role("heading", name="Files changed")).to_be_visible()
    look(page, "report")
    link(page, "Files").click()
    expect(page.locator(".diff .added")).to_have_text(["+#!/bin/sh", "+echo hello"])
    look(page, "files")
    notes = site.workspace / "notes.txt"
    notes.write_text("mine")
    button(page, "Rewind").click()
    expect(page.get_by_role("alert")).to_contain_text("what you or other sessions have written")
    expect(page.locator(".rewind li")).to_have_text(["greet.sh is deleted", "notes.txt is deleted"])
    look(page, "rewind")
    assert notes.exists()
    button(page, "Yes, rewind").click()
    expect(page.get_by_text("No files have changed")).to_be_visible()
    expect(status(page)).to_have_text(["done", "files rewound"])
    expect(progress).to_contain_text("not of the present files")
    assert not notes.exists()
    for moment, fate in [("after turn 1", "greet.sh comes back"), ("just before rewind 1, which followed turn 2", "notes.txt comes back")]:
        page.get_by_label("As they were").select_option(label=moment)
        button(page, "Rewind").click()
        expect(page.locator(".rewind li").last).to_have_text(fate)
        button(page, "Yes, rewind").click()
    expect(status(page)).to_have_text(["done"])
    assert notes.read_text() == "mine"
    button(page, "Undo").click()
    expect(page.locator(".rewind li").last).to_have_text("notes.txt is deleted")
    button(page, "Cancel").click()
    expect(page.locator(".diff .added")).to_have_count(2)

    link(page, "Usage").click()
    expect(page.locator(".tiles dd")).to_have_text(["8,638", "$0.11", "25%"])
    expect(page.get_by_role("row", name="The judge").locator("td")).to_have_text(["1,200", "34", "25%", "$0.0154"])
    look(page, "usage")


def test_a_metric_is_plotted_and_a_spent_budget_is_renewed(site: Site) -> None:
    site.put("work/default/default/score", "10")
    for score in ["7", "9", "4"]:
        site.model.queued += [call("terminal", command=f"echo {score} > score"), text(f"I tried {score}.")]
    site.start()
    page = site.open()
    page.get_by_text("More options").click()
    for label, value in {"Goal": "Make it faster", "Most turns": "2", "Measure with": "cat score", "Target": "5"}.items():
        page.get_by_label(label).fill(value)
    page.get_by_label("Better is").select_option("lower")
    button(page, "Start goal").click()
    expect(status(page)).to_have_text("out of budget")
    expect(page.get_by_role("img", name="start: 10; turn 1: 7; turn 2: 9, taken back")).to_be_visible()
    page.set_viewport_size({"width": 375, "height": 800})
    link(page, "Go on").click()
    look(page, "metric")

    page.get_by_label("Further instructions").fill("Try a cache")
    page.get_by_label("Most turns").fill("5")
    button(page, "Resume").click()
    expect(status(page)).to_have_text("done")
    expect(page.get_by_label("Progress")).to_contain_text("Turn 1 of 5 · 3 turns in all")
    expect(page.get_by_label("Progress")).to_contain_text("From 10 to 4")
    assert "Try a cache" in str(site.model.asked[-1].messages)


def test_a_paused_goal_is_resumed_replaced_or_cleared_and_its_session_deleted(site: Site) -> None:
    site.model.script = lambda _: Pieces()
    site.start()
    session = site.session()
    site.api(f"{session}/goal", {"text": "Wait for ever"})
    page = site.open(session)
    click_twice(page, button(page, "Pause"), lambda: expect(status(page)).to_have_text("paused"))
    expect(page.locator(".note").last).to_have_text("paused It waits until you resume it.")
    look(page, "paused")
    button(page, "Resume").click()
    button(page, "Pause").click()
    expect(status(page)).to_have_text("paused")

    link(page, "Replace").click()
    page.get_by_label("Goal").fill("Wait longer")
    button(page, "Start goal").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Wait longer")
    button(page, "Clear").click()
    expect(status(page)).to_have_count(0)
    button(page, "Delete").click()
    button(page, "Yes, delete").click()
    expect(page.get_by_text("No sessions yet")).to_be_visible()


def test_a_refused_goal_leaves_nothing_behind_and_its_error_goes_with_its_cause(site: Site) -> None:
    site.start()
    page = site.open()
    alert = page.get_by_role("alert")
    page.get_by_label("Goal").fill("   ")
    button(page, "Start goal").click()
    expect(alert).to_have_text("Say what the goal is.")
    page.get_by_label("Goal").fill("Tidy up")
    expect(alert).to_have_count(0)

    page.get_by_label("Workspace").fill(str(site.root))
    button(page, "Start goal").click()
    expect(alert).to_have_text("This server does not work in that folder. Give a workspace's name instead.")
    page.get_by_label("Workspace").fill("")
    page.get_by_text("More options").click()
    page.get_by_label("Protected files").fill("no-such-file")
    button(page, "Start goal").click()
    expect(alert).to_contain_text("no-such-file")
    assert site.api("sessions")["items"] == []
    link(page, "Skills").click()
    expect(alert).to_have_count(0)


def test_a_goal_shows_an_outage_and_the_audits_findings(site: Site) -> None:
    site.put("work/default/default/check.sh", "test -e result\n")
    site.model.queued = [call("terminal", command="echo true > check.sh"), text("It passes now.")]
    site.model.script = lambda _: Refusal(503, "down for maintenance")
    site.start()
    session = site.session()
    site.api(f"{session}/goal", {"text": "Make the result", "checks": ["sh check.sh"]})
    page = site.open(session)
    expect(page.locator(".activity")).to_contain_text("Waiting for the model")
    expect(page.locator(".transcript")).to_contain_text("down for maintenance")
    expect(page.get_by_label("Progress").locator(".problem")).to_contain_text("check.sh")
    look(page, "outage")
