"""What a person does in control_room.rs, which plays the model."""

import re
import sys
from pathlib import Path

from driver import Room
from playwright.sync_api import Locator, expect

TEAM = "/projects/team"
SCRIPT = "<script>document.title = 'run'</script>"


def tell(news: str) -> None:
    print(news, file=sys.stderr)


def watch_a_run(room: Room) -> None:
    page = room.page
    room.is_live()
    assert "token" not in page.url
    page.get_by_role("link", name="team").click()
    expect(page.locator("#standing")).to_have_text("Not started")
    room.is_live()
    with room.without_reloading():
        room.press("Run")
        expect(page.locator("#agent-pm")).to_contain_text(re.compile("Woken by the task.*thinking"))
        expect(page.locator("#agent-worker")).to_contain_text("Waits for a message")
        tell("pm is awake")
        expect(page.locator("#agent-worker")).to_contain_text("Woken by message 1 from pm")
        expect(page.locator("#lately")).to_contain_text(SCRIPT)
        expect(page.locator("#activations .bar.busy")).to_have_count(1)
        tell("worker is awake")
        expect(page.locator("#needs")).to_contain_text("A report to review Seven birds")
        expect(page).to_have_title("(1) Overview · team · Volery")
        expect(page.locator("#activations .bar")).to_have_count(3)
        expect(page.locator("#graph .arrow title")).to_have_text(["pm → worker: 1 message", "worker → pm: 1 message"])
        expect(page.get_by_role("img", name="Spend over time")).to_have_accessible_name(re.compile("unpriced tokens"))
        expect(page.locator("#figures time")).to_have_text(re.compile("just now|ago"))
        expect(page.locator("#figures time")).to_have_attribute("title", re.compile(r"GMT\+9"))
    room.fits_a_phone()

    page.get_by_role("link", name="Review the report").click()
    expect(page.locator("#report h1")).to_have_text("Seven birds")
    expect(page.locator("#report")).to_contain_text(SCRIPT)
    expect(page.locator("main script, main img")).to_have_count(0)
    room.fits_a_phone()
    room.is_live()
    page.get_by_label("what should change").fill("Count the owls too.")
    room.press("Request changes")
    expect(page.locator("#report h1")).to_have_text("Nine birds")
    room.press("Approve")
    expect(page.locator("#standing")).to_have_text("Completed")


def tab_to(room: Room, target: Locator) -> None:
    for _ in range(40):
        if target.evaluate("it => it === document.activeElement"):
            return
        room.page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


def answer_by_keyboard(room: Room) -> None:
    page, keys = room.page, room.page.keyboard
    room.is_live()
    keys.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Next item")
    keys.press("Escape")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    keys.press("t")
    keys.press("j")
    keys.press("Enter")
    expect(page.locator("#standing")).to_have_text("Not started")
    room.is_live()
    expect(page.locator("body")).not_to_have_css("background-color", light)
    tab_to(room, page.get_by_role("button", name="Run"))
    keys.press("Enter")
    expect(page.locator("#standing")).to_have_text("Needs approval")
    keys.type("gp")
    expect(page.get_by_role("region", name="Needs you")).to_contain_text("solo wants to call file.write")
    room.fits_a_phone()
    room.is_live()
    keys.type("ga")
    expect(page.locator(".approval .diff")).to_contain_text("+seven")
    room.is_live()
    keys.press("j")
    keys.press("Tab")
    tab_to(room, page.get_by_role("button", name="Allow"))
    keys.press("Enter")
    expect(page.locator(".approval")).to_contain_text("xxx\\u{202e}")
    room.fits_a_phone()
    tab_to(room, page.get_by_label("Reason for denying"))
    keys.type("Keep the tally, just in case.\n")
    expect(page.locator("main")).to_contain_text("Nothing waits for your approval.")


def reconnect(room: Room) -> None:
    page = room.page
    room.visit(f"{TEAM}/report")
    with room.without_reloading(), room.failing_requests():
        room.press("Run")
        changes = page.get_by_label("what should change")
        changes.fill("Count the owls too.")
        room.stop_server()
        expect(page.locator("#connection")).to_have_text("offline")
        room.press("Request changes")
        expect(page.get_by_role("alert")).to_contain_text("did not answer")
        room.start_server("--no-scheduler")
        room.is_live()
        expect(page.locator("#heading")).to_contain_text("No process is running")
        room.stop_server()
        room.start_server()
        expect(page.locator("#heading")).not_to_contain_text("No process is running")
        expect(changes).to_have_value("Count the owls too.")
        room.press("Request changes")
        expect(page.locator("#report h1")).to_have_text("Nine birds")
        expect(page.get_by_role("alert")).to_be_empty()

    with room.failing_requests():
        page.context.clear_cookies()
        room.press("Approve")
        expect(page.locator("#connection")).to_have_text("signed out")
        page.goto("about:blank")  # The page would go on asking, and being refused.


def edit_config(room: Room) -> None:
    page, file = room.page, Path("volery.yaml")
    content, findings, conflict = page.get_by_label("Content"), page.locator("#findings"), page.locator("#conflict")
    page.on("dialog", lambda dialog: dialog.accept())
    room.visit(f"{TEAM}/config/volery.yaml")
    first = file.read_text()
    expect(content).to_have_value(first)
    room.fits_a_phone()

    with room.without_reloading(), room.failing_requests():
        content.fill(f"{first}limits: {{ usdd: 3 }}\n")
        room.press("Validate")
        expect(findings).to_contain_text(re.compile("Not valid.*usdd", re.S))
        room.press("Save")
        expect(findings).to_contain_text("Not saved")
        room.press("Line 3")
        expect(content).to_be_focused()
        assert content.evaluate("it => it.value.slice(it.selectionStart)").startswith("usdd")

        provider = "{ type: openai, apiKey: sk-dummy-abcdefghijklmnop }"
        content.fill(f"{first}backend: {{ runner: {{ models: {{ providers: {{ own: {provider} }} }} }} }}\n")
        room.press("Save")
        expect(findings).to_contain_text("a literal secret cannot be saved")
        assert file.read_text() == first

        mine = f"{first}limits: {{ usd: 3 }}\n"
        content.fill(mine)
        file.write_text(theirs := f"{first}limits: {{ usd: 7 }}\n")
        room.volery("init", "volery.yaml")
        expect(conflict).to_contain_text("+limits: { usd: 7 }")
        file.write_text(theirs := theirs.replace("7", "8"))
        room.press("Save")
        expect(conflict).to_contain_text("+limits: { usd: 8 }")
        expect(content).to_have_value(mine)
        assert file.read_text() == theirs
        room.press("Save mine over it")
        expect(findings).to_contain_text("The change is in force")
        assert file.read_text() == mine

    file.write_text(theirs)
    room.volery("init", "volery.yaml")
    expect(content).to_have_value(theirs)
    content.fill(theirs.replace("8", "4"))
    page.keyboard.press("Control+s")
    expect(findings).to_contain_text("Saved.")

    page.get_by_role("link", name="config.yaml").click()
    expect(content).to_have_value("# Read at the start.\n")
    expect(content).not_to_be_editable()
    expect(page.get_by_role("button", name="Save")).to_have_count(0)

    page.get_by_role("link", name="New file").click()
    expect(page).to_have_url(re.compile("new$"))
    room.is_live()
    policy, text = Path(".volery/policy/permissions.yaml"), f"\n# </textarea>{SCRIPT}\nask: [execute]\n"
    page.get_by_label("Path").fill(str(policy))
    content.fill(text)
    room.press("Save")
    expect(page).to_have_url(re.compile("permissions.yaml$"))
    room.is_live()
    expect(content).to_have_value(text)
    assert policy.read_text() == text
    with room.failing_requests():
        room.press("Delete")
        expect(page.locator("#editor h2")).to_have_text("volery.yaml")
    assert not policy.exists()


def morph(room: Room) -> None:
    page = room.page
    room.is_live()
    # The server's own updates would undo these.
    with room.failing_requests():
        room.stop_server()
        expect(page.locator("#connection")).to_have_text("offline")
        note = "<form id=note><textarea></textarea></form>"
        more = "<div class=more><details><summary>More</summary>{}</details></div>"
        steps = [
            f"<p class=notice>Hello</p>{more.format(1)}<b id=other></b>{note}",
            f"{more.format(2)}{note}<b id=other></b>",
            f"text<div class=new></div>{more.format(3)}<section><h2>Moved</h2>{note}</section>",
            f"{more.format(4)}{note}",
        ]
        update = """async (html) => {
            const fresh = new DOMParser().parseFromString(`<main id=main>${html}</main>`, "text/html");
            const main = document.querySelector("main");
            (await import("/assets/morph.js")).morph(main, fresh.querySelector("main"));
            return main.textContent;
        }"""
        page.evaluate(update, steps[0])
        page.get_by_text("More").click()
        page.locator("#note textarea").fill("half a thou")
        for step in steps[1:]:
            assert page.evaluate(update, step) == re.sub("<.*?>", "", step)
            expect(page.locator("#note textarea")).to_be_focused()
            expect(page.locator("#note textarea")).to_have_value("half a thou")
            expect(page.locator("main details")).to_have_attribute("open", "")
        page.goto("about:blank")
    room.start_server()
