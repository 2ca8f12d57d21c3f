"""What a person does in pages.rs, which plays the model."""

import json
import re
from datetime import date

from control_room import SCRIPT, TEAM, tell
from driver import Room
from playwright.sync_api import expect

GAP_BELOW = "document.documentElement.scrollHeight - innerHeight - scrollY"
BRING_FILE = """([name, kind]) => {
    const files = new DataTransfer();
    files.items.add(new File(["seven"], name));
    const init = { bubbles: true, cancelable: true, dataTransfer: files, clipboardData: files };
    const event = kind === "drop" ? new DragEvent(kind, init) : new ClipboardEvent(kind, init);
    document.querySelector("#composer textarea").dispatchEvent(event);
}"""


def stays_text(room: Room, selector: str = "main", text: str = SCRIPT) -> None:
    expect(room.page.locator(selector)).to_contain_text(text)
    expect(room.page.locator("body script")).to_have_count(0)
    room.fits_a_phone()


def transcript(room: Room) -> None:
    page = room.page
    room.visit(f"{TEAM}/agents")
    page.locator(".listing").get_by_role("link", name="solo").click()
    page.wait_for_url("**/agents/solo")
    room.is_live()
    room.press("Run")
    arriving = page.locator(".arriving")
    expect(arriving).to_contain_text("thinking")
    tell("watching")
    expect(arriving.locator(".thoughts")).to_have_text("Wrens first.")
    expect(arriving.locator("[data-kind=Text]")).to_have_text(f"Zaunkönig {SCRIPT}")
    stays_text(room)

    room.visit(f"{TEAM}/agents/solo")
    with room.without_reloading():
        tell("opened again")
        expect(arriving.locator("[data-kind=Text]")).to_have_text("… and **herons**.")
        tell("saw the rest")
        expect(page.locator(".said strong")).to_have_text("herons")
        expect(page.locator(".said")).to_have_count(1)
        expect(page.locator(".reasoning")).to_contain_text("Wrens first.")
        expect(page.locator(".ending")).to_contain_text("110 tokens")

        room.volery("send", "solo", "Go on.")
        write, shell, task = (page.locator(".call").nth(place) for place in range(3))
        expect(write.locator(".added")).to_have_text("+seven")
        expect(shell.locator(".pill")).to_have_text("exit 3")
        expect(task.locator(".pill")).to_have_text("running")
        expect(task.locator(".nested")).to_contain_text("Find the owl.")
        page.wait_for_function(f"() => scrollY > 0 && {GAP_BELOW} < 2")
        tell("the scout runs")
        expect(task.locator(".nested .said:not(.arriving)")).to_contain_text("In the barn.")
        expect(task.locator(".pill")).to_have_count(0)

        page.evaluate("scrollTo(0, 0)")
        page.wait_for_url(re.compile("after="))
        tell("scrolled up")
        expect(page.locator(".said").last).to_contain_text("Counted.")
        assert page.evaluate("scrollY") == 0
    expect(shell.locator(".part")).not_to_contain_text(SCRIPT)
    shell.get_by_role("link", name="Show all").click()
    page.wait_for_url(re.compile("only="))
    stays_text(room, ".call.bad .part")


def chat(room: Room) -> None:
    page = room.page
    room.visit(f"{TEAM}/chats")
    room.press("solo")
    page.wait_for_url("**/chats/solo*")
    room.is_live()
    for name in ["picked.txt", "unwanted.txt"]:
        with page.expect_file_chooser() as chooser:
            room.press("Attach")
        chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": b"seven"})
    page.evaluate(BRING_FILE, ["dropped.txt", "drop"])
    page.evaluate(BRING_FILE, ["pasted.txt", "paste"])
    room.press("Remove unwanted.txt")
    expect(page.locator("#attachments li:not([aria-busy])")).to_have_count(3)
    with room.without_reloading():
        field = page.get_by_role("textbox", name="Message")
        field.fill(f"*Count* {SCRIPT}")
        field.press("Enter")
        expect(page.locator(".approval")).to_contain_text("+seven")
        expect(page.locator(".yours .typed")).to_have_text(f"*Count* {SCRIPT}")
        expect(page.locator(".yours")).to_contain_text("picked.txt")
        expect(page.locator(".call .pill")).to_have_text("needs approval")
        stays_text(room, ".side")
        room.press("Allow")
        expect(page.locator(".ending")).to_have_count(1)
        expect(page.locator(".context")).to_contain_text("% context")

        field.fill("And owls? " * 400)
        room.press("Send")
        expect(page.locator(".arriving")).to_contain_text("Owls are")
        room.press("Interrupt")
        expect(page.locator("#transcript")).to_contain_text("interrupted by the user")
        room.press("Compact")
        expect(page.locator(".compaction")).to_contain_text("They counted seven.")
    room.visit(f"{TEAM}/chats")
    stays_text(room, ".listing")


def composer(room: Room) -> None:
    page = room.page
    room.visit(f"{TEAM}/messages")
    with room.without_reloading():
        for count, (to, priority, text) in enumerate([("worker", "P1", SCRIPT), ("#project", "P3", "All of you.")], 1):
            page.get_by_role("textbox", name="Message").fill(text)
            page.locator("[data-addressee]").select_option(to)
            page.locator("[name=priority]").select_option(priority)
            room.press("Send")
            expect(page.locator(".message")).to_have_count(count)
    stays_text(room)
    for link, texts in [("#project", ["All of you."]), ("worker", [SCRIPT]), ("To you", [])]:
        page.locator(".side").get_by_role("link", name=link).click()
        expect(page.locator(".side [aria-current]")).to_have_text(link)
        expect(page.locator(".message .typed")).to_have_text(texts)


def task_with_a_diff(room: Room) -> None:
    page = room.page
    page.on("dialog", lambda question: question.accept())
    room.visit(f"{TEAM}/teams")
    page.get_by_text("Create an empty task team").click()
    page.locator("#new-team [name=title]").fill(SCRIPT)
    page.locator("#new-team [name=worktree]").check()
    room.press("Create")
    page.wait_for_url("**/teams/tm_*")
    team = page.url
    page.get_by_text("Add a task").click()
    report = f"{room.program} task report --type blocked --message '<script>Which?'"
    page.get_by_label("Objective").fill(f": ; echo '<script>seven' > count.txt; {report}")
    page.get_by_label("Engine").select_option("sh")
    room.press("Submit")
    page.wait_for_url("**/tasks/t_*")
    task = page.url
    stays_text(room, "#task .notice", "<script>Which?")
    room.visit(f"{TEAM}/tasks")
    stays_text(room, "#Need-you", "<script>Which?")
    room.visit(f"{TEAM}/teams")
    stays_text(room, "#teams")

    page.goto(task)
    with room.without_reloading():
        page.get_by_role("textbox").fill("The wrens.")
        room.press("Steer")
        expect(page.locator("#result")).to_contain_text("The wrens.")
        expect(page.locator(".file .removed")).to_have_text("-six")
        stays_text(room, ".file .added", "+<script>seven")
    page.get_by_role("link", name="Transcript", exact=True).click()
    stays_text(room, "#transcript", "<script>seven")
    page.goto(team)
    stays_text(room, ".file .added", "+<script>seven")
    room.press("Merge")
    expect(page.locator("[data-changes] .landing")).to_contain_text("Landed in your checkout")
    room.press("Clean up")
    expect(page.locator("#members")).to_contain_text("This team has no tasks.")


def toolpack(room: Room) -> None:
    page = room.page
    runs: list[str] = []
    page.on("request", lambda it: runs.append(it.url.rpartition("/")[2]) if it.method == "POST" else None)
    room.visit(f"{TEAM}/tools")
    expect(page.locator(".metrics")).to_have_text("<b>Birds7")
    room.press("Log it")
    page.locator("[name=bird]").fill("wren")
    page.locator("[name=size]").select_option(label="2")
    page.locator("[name=places]").fill("hedge\nbarn")
    page.locator("[name=nest]").fill('{"eggs": 5}')
    room.press("Log it")
    sent = json.loads(page.locator("[data-entry=action] pre").inner_text())
    typed = {"bird": "wren", "size": 2, "places": ["hedge", "barn"], "nest": {"eggs": 5}}
    assert sent == {**typed, "count": 3, "ringed": True}, sent
    with page.expect_response(page.url):
        room.volery("send", "pm", "News.")
    stays_text(room)
    assert runs == ["tally", "log"], runs


def agenda(room: Room) -> None:
    page = room.page
    page.on("dialog", lambda question: question.accept())
    room.visit(f"{TEAM}/agenda")
    with room.without_reloading():
        page.get_by_text("Make a plan").click()
        page.get_by_label("Title").fill("Census")
        page.locator("#new-plan [name=itemsText]").fill(f"Wrens\n{SCRIPT}")
        room.press("Create")
        page.get_by_label("New items").fill("Owls")
        room.press("Add")
        items = page.locator("#plan li")
        expect(items).to_have_count(3)
        stays_text(room, "#plan")
        for place, button in enumerate(["Done", "Skip", "Done"]):
            items.nth(place).get_by_role("button", name=button).click()
            expect(page.locator("#plan")).to_contain_text(f"{place + 1} of 3 closed")
        room.press("Close as done")
        expect(page.locator("#past-plan-1 .pill")).to_have_text("done")

        forms = [("once", "at", f"{date.today().year + 2}-01-02T03:04"), ("recurring", "time", "09:30")]
        for count, (form, name, when) in enumerate(forms, 1):
            page.locator(f"#{form} summary").click()
            page.locator(f"#{form} [name=body]").fill(SCRIPT)
            page.locator(f"#{form} [name={name}]").fill(when)
            page.locator(f"#{form} button").click()
            expect(page.locator("#schedules article")).to_have_count(count)
        stays_text(room, "#schedules")
        # The browser is in Tokyo.
        assert room.volery("schedule", "list")[0]["timezone"] == "Asia/Tokyo"
        page.locator("#schedule-1").get_by_role("button", name="Cancel").click()
        expect(page.locator("#past-schedules .pill")).to_have_text("cancelled")


def artifacts(room: Room) -> None:
    page = room.page
    room.visit(f"{TEAM}/artifacts")
    page.locator(".listing").get_by_role("link", name="worker").click()
    page.get_by_role("link", name="notes #1.md").click()
    expect(page.locator("#preview h1")).to_have_text("Seven")
    stays_text(room, "#preview")
    page.go_back()
    page.get_by_role("link", name="<script>.html").click()
    stays_text(room, "#preview")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_text() == SCRIPT
    page.go_back()
    page.get_by_role("link", name="dot.gif").click()
    expect(page.locator("#preview img")).to_have_js_property("naturalWidth", 1)
