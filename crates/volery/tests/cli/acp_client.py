"""Drives `volery acp` with the official client: acp_client.py SCENARIO VOLERY.

The model does what a line `DO ...` of the message says; see acp.rs.
"""

# The updates are of many types, which the assertions tell apart.
# ruff: noqa: ANN401

import asyncio
import json
import logging
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import acp
from acp.schema import AllowedOutcome, DeniedOutcome, RequestPermissionResponse

ROOT = Path.cwd()
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAIAAAADCAIAAAAA"


class Editor:
    def __init__(self) -> None:
        self.agent: Any = None
        self.process: Any = None
        self.session = ""
        self.updates: list[Any] = []
        self.questions: list[Any] = []
        self.answers: asyncio.Queue[str | None] = asyncio.Queue()
        self.news = asyncio.Event()

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        self.updates.append(update)
        self.news.set()

    async def request_permission(self, tool_call: Any, options: list[Any], **_: Any) -> RequestPermissionResponse:
        self.questions.append(tool_call)
        self.news.set()
        kind = await self.answers.get()
        if kind is None:
            return RequestPermissionResponse(outcome=DeniedOutcome(outcome="cancelled"))
        chosen = next(option.option_id for option in options if option.kind == kind)
        return RequestPermissionResponse(outcome=AllowedOutcome(outcome="selected", option_id=chosen))

    async def until(self, holds: Callable[[], object]) -> None:
        while not holds():
            self.news.clear()
            await self.news.wait()

    async def new_session(self) -> Any:
        response = await self.agent.new_session(cwd=str(ROOT))
        self.session = response.session_id
        return response

    def start(self, text: str, *blocks: Any, answers: tuple[str, ...] = ()) -> "asyncio.Task[Any]":
        self.updates.clear()
        self.questions.clear()
        for answer in answers:
            self.answers.put_nowait(answer)
        return asyncio.create_task(self.agent.prompt(self.session, [*blocks, acp.text_block("\n" + text)]))

    async def prompt(self, text: str, *blocks: Any, answers: tuple[str, ...] = ()) -> str:
        assert (await self.start(text, *blocks, answers=answers)).stop_reason == "end_turn"
        assert len(self.questions) == len(answers), self.questions
        return "".join(self.chunks())

    def of(self, kind: str) -> list[Any]:
        return [update for update in self.updates if update.session_update == kind]

    def chunks(self, kind: str = "agent_message_chunk") -> list[str]:
        return [update.content.text for update in self.of(kind)]


@asynccontextmanager
async def editor(*args: str) -> AsyncIterator[Editor]:
    client: Any = Editor()
    # The session names the project, wherever the editor has started the agent.
    spawned = acp.spawn_agent_process(
        client, sys.argv[2], "acp", *args, env=os.environ, cwd="/", transport_kwargs={"stderr": None}
    )
    async with spawned as (client.agent, client.process):
        capabilities = (await client.agent.initialize(acp.PROTOCOL_VERSION)).agent_capabilities
        assert capabilities.load_session and capabilities.prompt_capabilities.image
        yield client


def call(tool: str, **arguments: Any) -> str:
    return f"DO {tool} {json.dumps(arguments)}"


async def error_of(request: Awaitable[Any]) -> str:
    try:
        await request
    except acp.RequestError as error:
        return str(error)
    raise AssertionError("it did not fail")


async def replies_stream_and_a_failure_is_an_error() -> None:
    async with editor() as it:
        await it.new_session()
        assert await it.prompt("DO stream") == "One, two."
        assert it.of("usage_update")[0].used > 0
        assert "no such bird" in await error_of(it.start("DO fail"))
        assert "This chat: " in await it.prompt("/cost")
        await it.prompt(call("write_todos", todos=[{"content": "Count", "status": "in_progress"}]))
        assert [(entry.content, entry.status) for entry in it.of("plan")[0].entries] == [("Count", "in_progress")]
        await it.new_session()
        assert "DO stream" not in await it.prompt("DO echo")


async def calls_show_diffs_and_output_and_ask_first() -> None:
    async with editor() as it:
        await it.new_session()
        edit = call("file_patch", path="birds.txt", search="heron", replace="swift")
        assert "Denied" in await it.prompt(edit, answers=("reject_once",))
        assert it.of("tool_call_update")[-1].status == "failed"
        assert (ROOT / "birds.txt").read_text() == "wren\nheron\n"

        await it.prompt(edit, answers=("allow_always",))
        started, asked, ended = it.of("tool_call")[0], it.questions[0], it.of("tool_call_update")[-1]
        assert (started.kind, started.tool_call_id, ended.status) == ("edit", asked.tool_call_id, "completed")
        for diff in asked.content[0], ended.content[0]:
            assert (diff.path, diff.old_text, diff.new_text) == (
                str(ROOT / "birds.txt"),
                "wren\nheron\n",
                "wren\nswift\n",
            )
        await it.prompt(call("file_patch", path="birds.txt", search="wren", replace="owl"))
        assert (ROOT / "birds.txt").read_text() == "owl\nswift\n"

        command = "echo up$((1 + 1)); until [ -e go ]; do sleep 0.05; done"
        turn = it.start(call("shell_exec", command=command), answers=("allow_once",))
        await it.until(lambda: "up2" in str(it.of("tool_call_update")))
        (ROOT / "go").touch()
        await turn
        assert (it.of("tool_call")[0].kind, it.of("tool_call_update")[-1].status) == ("execute", "completed")


async def a_turn_is_cancelled_while_it_thinks_or_asks() -> None:
    async with editor() as it:
        await it.new_session()
        turn = it.start("DO hang")
        await it.until(lambda: it.chunks() == ["Thinking"])
        await it.agent.cancel(it.session)
        assert (await turn).stop_reason == "cancelled"

        turn = it.start(call("shell_exec", command="touch made"))
        await it.until(lambda: it.questions)
        await it.agent.cancel(it.session)
        it.answers.put_nowait(None)
        assert (await turn).stop_reason == "cancelled"
        assert it.of("tool_call_update")[-1].status == "failed"
        assert await it.prompt("Hi.") == "Hello."
        assert not (ROOT / "made").exists()


async def a_session_is_listed_and_loaded_after_a_kill() -> None:
    async with editor("--yes") as first:
        await first.new_session()
        await first.prompt("Remember the kite.")
        await first.prompt(call("file_write", path="new.txt", content="kite\n"))
        await first.agent.set_session_mode(first.session, "plan")
        first.process.kill()
        await first.process.wait()
    async with editor() as it:
        (listed,) = (await it.agent.list_sessions(cwd=str(ROOT))).sessions
        assert (listed.session_id, listed.title) == (first.session, "Remember the kite.")
        assert "no session" in await error_of(it.agent.load_session(cwd=str(ROOT), session_id="team/main"))
        it.session = listed.session_id
        loaded = await it.agent.load_session(cwd=str(ROOT), session_id=it.session)
        await it.until(lambda: it.of("available_commands_update"))
        assert loaded.modes.current_mode_id == "plan"
        assert it.chunks("user_message_chunk")[0].strip() == "Remember the kite." and it.chunks()[0] == "Hello."
        (diff,) = it.of("tool_call")[0].content
        assert (diff.old_text, diff.new_text) == (None, "kite\n")
        assert "Remember the kite." in await it.prompt("DO echo", answers=("reject_once",))


async def images_and_resources_obey_the_agents_rules() -> None:
    async with editor() as it:
        await it.new_session()
        key, diary = os.environ["MODEL_KEY"], (ROOT / "private/diary.txt").as_uri()
        for refused, why in [
            (acp.resource_link_block("diary", diary), "is denied"),
            (acp.resource_block(acp.embedded_text_resource(diary, "nest")), "is denied"),
            (acp.image_block("bm8gaW1hZ2U=", "image/png"), "is not a PNG"),
            (acp.audio_block("AAAA", "audio/wav"), "cannot hold audio"),
        ]:
            assert why in await error_of(it.start("DO echo", refused))
        blocks = [
            acp.image_block(PNG, "image/png"),
            acp.resource_link_block("birds", (ROOT / "birds.txt").as_uri() + "#L2:2"),
            acp.resource_block(acp.embedded_text_resource((ROOT / "unsaved.py").as_uri(), f"key = '{key}'")),
        ]
        _, sent = json.loads(await it.prompt("DO echo", *blocks))["messages"]
        text, image = sent["content"]
        assert image["image_url"]["url"] == f"data:image/png;base64,{PNG}"
        assert "2: heron" in text["text"] and "1: wren" not in text["text"] and "key = '[secret]'" in text["text"]


async def plan_mode_and_the_model_are_settings_of_a_session() -> None:
    async with editor("--yes") as it:
        modes = (await it.new_session()).modes
        assert (modes.current_mode_id, [mode.id for mode in modes.available_modes]) == ("default", ["default", "plan"])
        await it.agent.set_config_option("model", it.session, "big")
        assert json.loads(await it.prompt("DO echo"))["model"] == "albatross"
        assert "no mode" in await error_of(it.agent.set_session_mode(it.session, "wild"))

        await it.agent.set_session_mode(it.session, "plan")
        assert "plan mode" in await it.prompt(call("shell_exec", command="touch made"), answers=("reject_once",))
        assert it.questions[0].kind == "switch_mode" and not (ROOT / "made").exists()
        await it.prompt("Plan again.", answers=("allow_once",))
        assert it.of("current_mode_update")[-1].current_mode_id == "default"
        assert (ROOT / "planned").exists()


class Strict(logging.Handler):
    """The client only logs a message that does not fit the protocol's schema."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)
        os._exit(1)


if __name__ == "__main__":
    logging.getLogger().addHandler(Strict(logging.WARNING))
    asyncio.run(globals()[sys.argv[1]]())
