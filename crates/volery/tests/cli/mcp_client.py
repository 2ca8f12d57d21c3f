"""Drives `volery mcp` through the official Python SDK. Arguments: the program, and a second project's root."""

import asyncio
import json
import os
import sys
from typing import Any

from mcp import ClientSession, StdioServerParameters, stdio_client

VOLERY, ELSEWHERE = sys.argv[1:]


async def main() -> None:
    server = StdioServerParameters(command=VOLERY, args=["mcp"], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:

        async def call(tool: str, **arguments: object) -> dict[str, Any]:
            result: Any = await session.call_tool(tool, arguments)
            answer = json.loads(result.content[0].text)
            assert bool(result.is_error) == ("error" in answer), answer
            return answer

        async def refusal(tool: str, **arguments: object) -> str:
            return (await call(tool, **arguments))["error"]["code"]

        assert "submit_task" in str((await session.initialize()).instructions)
        assert len((await session.list_tools()).tools) == 19
        assert (await call("list", kind="tasks"))["rows"] == []
        assert "sh" in [row["agent_kind"] for row in (await call("list", kind="adapters"))["rows"]]
        assert os.listdir(os.environ["VOLERY_HOME"] + "/projects") == ["far"], "it made state before there was work"

        assert await refusal("get_task_result", task_id="t_0123456789ab") == "task_not_found"
        assert await refusal("submit_task", objective="Go.", agent="sh") == "invalid_input"
        assert await refusal("submit_task", objective="Go.", agent_kind="shh") == "adapter_not_found"
        assert await refusal("start_team_strategy", strategy="none", objective="Go.") == "strategy_not_found"
        bypass = {"dangerously_skip_permissions": True}
        assert await refusal("submit_task", objective="Go.", adapter_options=bypass) == "permission_denied"

        team = (await call("create_team", title="Census"))["team_id"]
        tasks = [{"objective": ": ; sleep 600", "timeout_ms": None}, {"objective": "Count.", "position": "worker"}]
        made = await call("submit_team_tasks", team_id=team, tasks=tasks)
        slow, quick = (task["task_id"] for task in made["accepted"])
        assert [warning["code"] for warning in made["warnings"]] == ["missing_team_position"]
        assert (await call("get_status", kind="task", task_id=slow))["timeout_ms"] is None
        assert (await call("get_status", kind="task", task_id=quick))["timeout_ms"] == 600_000

        # Other calls are served while this one waits.
        waiting = asyncio.create_task(call("wait", kind="team", team_id=team, include_events=True))
        assert "Count." in (await call("wait", kind="tasks", task_ids=[quick]))["tasks"][0]["summary"]
        assert (await call("wait", kind="tasks", task_ids=[slow], timeout_ms=1))["timed_out"]
        assert await refusal("get_task_result", task_id=slow) == "invalid_state"
        assert await refusal("steer", kind="task", task_id=slow, message_file=VOLERY) == "invalid_input"
        assert (await call("report", kind="team_event", team_id=team, event_type="note", message="Hi."))["event_id"]
        await call("report_task_event", task_id=slow, type="failed", message="Too slow.")
        waited = await waiting
        assert (waited["done"], waited["status"]) == (True, "mixed"), waited
        assert "Hi." in [event.get("message") for event in waited["events"]]
        assert (await call("get_team_result", team_id=team))["final_summary"] == "Too slow."
        assert "Count." in (await call("get_task_snapshot", task_id=quick))["transcript_tail"]

        first = await call("list", kind="tasks", limit=1)
        second = await call("list", kind="tasks", limit=1, cursor=first["next_cursor"])
        assert [(page["rows"][0]["task_id"], page["has_more"]) for page in (first, second)] == [
            (slow, True),
            (quick, False),
        ]

        far = await call("submit_task", objective=": ; sleep 600", agent_kind="sh", cwd=ELSEWHERE)
        assert far["session_id"] == "far", far
        assert await refusal("cancel_tasks", task_ids=[far["task_id"], slow]) == "invalid_input"
        assert (await call("cancel_tasks", task_ids=[far["task_id"]]))["results"][0]["ok"]
        assert (await call("delete", kind="sessions", session_ids=["far"]))["removed"] == [far["task_id"]]
        assert sorted((await call("cleanup", kind="team", team_id=team))["removed"]) == sorted([slow, quick])
        assert (await call("delete", kind="team", team_id=team))["teams_removed"] == [team]


asyncio.run(main())
