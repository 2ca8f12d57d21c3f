"""What a person does in backlog_pages.rs, where workers.rs plays the model."""

import subprocess
from pathlib import Path

from control_room import TEAM
from driver import Room
from pages import stays_text
from playwright.sync_api import expect


def worktree(room: Room, task: str) -> Path:
    return Path(room.volery("task", "status", task)[0]["worktree"]["path"])


def run_and_mend(room: Room) -> None:
    page = room.page
    room.visit(f"{TEAM}/backlogs")
    page.get_by_label("Branch").fill("night")
    page.locator("#new-backlog").get_by_role("button", name="Run").click()
    page.wait_for_url("**/backlogs/tm_*")
    backlog = page.url
    expect(page.get_by_role("group", name="Did not land").locator("b")).to_have_text(["broken", "follower"])
    expect(page.get_by_role("group", name="At work").locator("b")).to_have_text(["slow"])
    stays_text(room, "#failed .code", "BUG <script>")
    expect(page.locator("#failed")).to_contain_text("It holds up follower.")
    with room.without_reloading():
        hint = page.locator("#failed textarea")
        hint.fill("There are seven. DO<<echo seven > wrens.txt >>;")
        slow = next(it for it in room.volery("task", "list") if it.get("name") == "slow")
        (worktree(room, slow["task_id"]) / "go").touch()
        expect(page.locator("#backlog .pill")).to_have_text("incomplete")
        expect(page.locator("#next")).to_contain_text("git log --stat HEAD..night")
        expect(hint).to_be_focused()
        page.get_by_role("searchbox").fill("OWLS")
        expect(page.locator(".account .name")).to_have_text(["slow"])
        page.get_by_role("searchbox").fill("")
        page.get_by_label("Status").select_option("held_up")
        expect(page.locator(".account .name")).to_have_text(["follower"])
        expect(hint).to_have_value("There are seven. DO<<echo seven > wrens.txt >>;")

    room.visit(f"{TEAM}/tasks")
    stays_text(room, "#Need-you b", "Count <script>wrens.")
    expect(page.locator("#Queued .pill")).to_have_text("held up")
    expect(page.locator("#Ended .pill")).to_have_text(["landed"])
    page.get_by_role("checkbox", name="Reviews").check()
    expect(page.locator("#Ended .item")).to_have_count(2)
    page.get_by_role("searchbox").fill("broken")
    expect(page.locator(".listing .item")).to_have_count(1)
    page.locator(".listing .item").click()
    page.locator("#tries summary").first.click()
    stays_text(room, "#tries", "BUG <script>")

    page.goto(backlog.replace("/backlogs/", "/teams/"))
    assert page.url == backlog
    room.is_live()
    hint.fill("There are seven. DO<<echo seven > wrens.txt >>;")
    room.press("Continue")
    expect(page.locator("#failed")).to_have_count(0)
    expect(page.locator("#backlog h2")).to_have_text("2 of 3 tasks have landed on night.")
    expect(page.get_by_role("group", name="At work").locator("b")).to_have_text(["follower"])
    follower = next(it for it in room.volery("task", "list") if it.get("name") == "follower")
    (worktree(room, follower["task_id"]) / "go").touch()
    expect(page.locator("#backlog h2")).to_have_text("3 of 3 tasks have landed on night.")
    page.get_by_role("link", name="follower").click()
    expect(page.locator("#task .landing")).to_contain_text("Landed on night")
    expect(page.locator("#reviews .pill")).to_have_text("approved")
    expect(page.locator(".file")).to_have_count(1)
    expect(page.get_by_role("button", name="Merge")).to_have_count(0)

    page.on("dialog", lambda question: question.accept())
    page.get_by_role("link", name="backlog.yaml into night").click()
    page.wait_for_url(backlog)
    room.is_live()
    room.press("Clean up")
    expect(page.locator(".account a")).to_have_count(0)


def cancel_and_retry(room: Room) -> None:
    page = room.page
    page.on("dialog", lambda question: question.accept())
    backlog = room.volery("backlog", "run", "--detach")[0]
    room.visit(f"{TEAM}/backlogs/{backlog['team_id']}")
    expect(page.locator(".account .pill")).to_have_text("working")
    room.press("Cancel")
    expect(page.locator("#backlog .pill")).to_have_text("incomplete")
    Path("backlog.yaml").write_text("tasks: { owls: 'Count them. DO<<touch owls >>;' }")
    room.press("Retry failed")
    expect(page.locator("#backlog .pill")).to_have_text("landed")
    with page.expect_download() as download:
        page.get_by_role("link", name="Markdown").click()
    assert "| owls | landed |" in download.value.path().read_text()


def comment_and_merge(room: Room) -> None:
    page = room.page
    page.on("dialog", lambda question: question.accept())
    task = room.volery("task", "list")[0]["task_id"]
    room.visit(f"{TEAM}/tasks/{task}")
    for line, text in [("removed line 1", "Keep the crow."), ("line 1", "Never mind."), ("line 2", "Which")]:
        room.press(f"Comment on {line}")
        page.keyboard.type(text)
    stays_text(room, ".file .added >> nth=1", "+<script>wren")
    expect(page.locator(".conflict")).to_have_count(0)

    # The line of the comment that is being typed goes away.
    room.volery("task", "continue", task, "DO<<printf 'owl\\nheron\\n' > birds.txt >>;", "--wait")
    expect(page.locator(".file")).to_contain_text("+heron")
    page.keyboard.type(" wren?")
    expect(page.locator(".outdated textarea")).to_have_value("Which wren?")
    expect(page.locator(".outdated code")).to_contain_text("<script>wren")

    room.visit(f"{TEAM}/diffs/{task}")
    expect(page.locator(".removed textarea")).to_have_value("Keep the crow.")
    page.locator(".added").get_by_role("button", name="Discard").click()
    page.locator(".removed textarea").fill("Keep the crow. DO<<true >>;")
    room.press("Send 2 comments")
    expect(page.locator(".comment")).to_have_count(0)
    room.volery("task", "wait", task)

    Path("birds.txt").write_text("rook\n")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "commit", "-qam", "Name the rook"], check=True)
    room.visit(f"{TEAM}/tasks/{task}")
    expect(page.locator(".conflict")).to_contain_text("conflicts with your branch, in birds.txt")
    with room.without_reloading():
        room.press("Merge")
        expect(page.locator(".landing")).to_contain_text("Back with its agent.")
        (worktree(room, task) / "go").touch()
        expect(page.locator(".landing")).to_contain_text("Landed in your checkout")
        expect(page.get_by_role("button", name="Merge")).to_have_count(0)


def merge_a_team(room: Room) -> None:
    page = room.page
    page.on("dialog", lambda question: question.accept())
    room.visit(f"{TEAM}/teams")
    page.get_by_role("link", name="Census").click()
    expect(page.locator("#members .pill")).to_have_text(["landed", "landed"])
    expect(page.locator("#team .facts")).to_contain_text("Branch")
    room.is_live()
    room.fits_a_phone()
    room.press("Merge the team's work")
    expect(page.locator("#team .landing")).to_contain_text("Landed in your checkout")
    expect(page.get_by_role("button", name="Merge the team's work")).to_have_count(0)
