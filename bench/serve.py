"""Time an event on its way to the stream, and each page of a large project beside that of a small one.

Exits 1 if Volery misses a target.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path
from statistics import median, quantiles
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

import journal
from model_server import event_response
from rig import VOLERY, scratch

MOST_LATENCY_MS = 20
MOST_RATIO = 2
SMALL = 1000
PATIENCE_S = 300
API = "/api/projects/bench"
JOURNAL = "projects/bench/journal.sqlite"


class Model(BaseHTTPRequestHandler):
    """Submits a report if it may. Otherwise it answers each message with one read, and then some text."""

    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        may_submit = any(tool["function"]["name"] == "completion_submit" for tool in request.get("tools", []))
        name, arguments = ("completion_submit", {"report": "# Wrens"}) if may_submit else ("file_read", {"path": "."})
        call = {"index": 0, "id": "call", "function": {"name": name, "arguments": json.dumps(arguments)}}
        is_last = request["messages"][-1]["role"] == "tool" or "tools" not in request
        delta: dict[str, object] = {"content": "I counted **three** wrens. " * 8} if is_last else {"tool_calls": [call]}
        choice = {"index": 0, "delta": delta, "finish_reason": "stop" if is_last else "tool_calls"}
        usage = {"prompt_tokens": 1000, "completion_tokens": 50}
        reply = event_response([{"choices": [choice], "usage": usage}])
        self.wfile.write(reply.replace(b"\r\n", b"\r\nconnection: close\r\n", 1))


@contextmanager
def model() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


class Server:
    def __init__(self, pid: int, url: str, token: str) -> None:
        self.pid = pid
        self.address, self.headers = urlsplit(url).netloc, {"authorization": f"Bearer {token}"}
        self.stream = self.open("GET", f"{API}/stream?after={self.last_seq()}")

    def open(self, method: str, path: str, body: object = None) -> HTTPResponse:
        connection = HTTPConnection(self.address, timeout=PATIENCE_S)
        headers = self.headers | {"content-type": "application/json", "connection": "close"}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        if response.status >= 300:
            sys.exit(f"{method} {path} gave {response.status}: {response.read()[:500]!r}")
        return response

    def post(self, path: str, **body: object) -> dict[str, Any]:
        return dict(json.load(self.open("POST", f"{API}/{path}", body)))

    def last_seq(self) -> int:
        return int(json.load(self.open("GET", f"{API}/events?limit=1"))["items"][-1]["seq"])

    def wait_for(self, kind: str) -> dict[str, Any]:
        for line in self.stream:
            if line.startswith(b"data: ") and (event := json.loads(line[6:]))["type"] == kind:
                return dict(event)
        sys.exit(f"the stream ended before {kind}")

    def load_ms(self, path: str) -> float:
        began = time.perf_counter()
        self.open("GET", path).read()
        return (time.perf_counter() - began) * 1000


@contextmanager
def served(volery: list[str], cwd: Path, env: dict[str, str]) -> Iterator[Server]:
    command = [*volery, "serve", "--json", "--port", "0"]
    with subprocess.Popen(command, cwd=cwd, env=env, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            ready = json.loads(process.stdout.readline())
            server = Server(process.pid, ready["url"], ready["token"])
            with closing(server.stream):
                yield server
        finally:
            process.terminate()


class Project:
    """One configuration, whose state may be in several homes."""

    def __init__(self, volery: Path, root: Path, model_url: str) -> None:
        self.volery, self.root = volery, root
        preset = {"provider": "bench", "model": "wren", "price": {"input": 0.01, "output": 0.05}}
        provider = {"type": "openai-compatible", "base_url": model_url}
        models = {"providers": {"bench": provider}, "presets": {"wren": preset}}
        self.agents: dict[str, object] = {name: {"tools": ["file.read"]} for name in ("pm", "scout", "tally")}
        self.settings = {"name": "bench", "backend": {"runner": {"model": "wren", "models": models}}}
        (root / ".volery/policy").mkdir(parents=True)
        (root / ".volery/policy/permissions.yaml").write_text("deny: [execute]\n")

    def env(self, home: Path) -> dict[str, str]:
        return {"PATH": os.environ["PATH"], "HOME": str(home), "VOLERY_HOME": str(home), "VOLERY_TRUST": "1"}

    def register(self, home: Path) -> None:
        (self.root / "volery.yaml").write_text(json.dumps(self.settings | {"agents": self.agents}))
        command = [str(self.volery), "init", "volery.yaml"]
        subprocess.run(command, cwd=self.root, env=self.env(home), check=True, stdout=subprocess.DEVNULL)

    def served(self, home: Path) -> AbstractContextManager[Server]:
        return served([str(self.volery)], self.root, self.env(home))


def work(project: Project, home: Path) -> tuple[list[str], dict[str, int]]:
    """Run the small project. Return its pages, and where the stretch begins that can be repeated."""
    project.register(home)
    (home / "projects/bench/artifacts/pm").mkdir(parents=True, exist_ok=True)
    (home / "projects/bench/artifacts/pm/count.md").write_text("Three wrens.\n")
    with project.served(home) as server:
        server.post("start")
        team = server.post("teams", title="Count")["team_id"]
        task = server.post("tasks", objective="Count.", agent_kind="builtin", model="wren", team_id=team)["task_id"]
        server.wait_for("task.ended")
        chat = server.post("chats", agent="pm")["chat"]
    start = journal.mark(home / JOURNAL)
    with project.served(home) as server:
        for agent in cycle([*project.agents, chat]):
            if agent == chat:
                server.post(f"chats/{chat}/messages", body="How many now?")
            else:
                server.post("messages", recipient=agent, body="Count the birds at the pond, and tell me.")
            if server.wait_for("activation.completed")["seq"] >= SMALL:
                break
    pages = ["", "/agents", "/agents/pm", "/chats", f"/chats/{chat}", "/messages", "/tasks", f"/tasks/{task}"]
    pages += ["/teams", f"/teams/{team}", "/agenda", "/tools", "/artifacts", "/artifacts/pm/count.md", "/report"]
    pages += ["/config", "/config/.volery/policy/permissions.yaml"]
    return ["/", "/approvals", *(f"/projects/bench{page}" for page in pages)], start


def submit_report(server: Server) -> None:
    server.post("messages", recipient="editor", body="Write it up.")
    server.wait_for("project.submitted")


def latency_ms(server: Server) -> float:
    """From before a message is posted until its event is read, so the request and the commit count too."""
    began = time.perf_counter()
    server.post("messages", recipient="scout", body="One more.")
    server.wait_for("message.created")
    return (time.perf_counter() - began) * 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--volery", type=Path, default=VOLERY)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=31)
    args = parser.parse_args()

    with scratch() as directory, model() as url:
        root, *homes = (directory / name for name in ("root", "small", "large"))
        project = Project(args.volery.resolve(), root, url)
        pages, start = work(project, homes[0])
        shutil.copytree(homes[0], homes[1])
        journal.grow(homes[1] / JOURNAL, start, args.events)
        project.agents["editor"] = {"tools": ["completion.submit"]}
        for home in homes:
            project.register(home)
        with project.served(homes[0]) as small, project.served(homes[1]) as large:
            servers = [small, large]
            for server in servers:
                submit_report(server)
            counts = [server.last_seq() for server in servers]
            loads = {}
            for page in pages:
                # They alternate, so that a noisy moment is shared.
                pairs = [[server.load_ms(page) for server in servers] for _ in range(args.runs)]
                loads[page] = [median(times) for times in zip(*pairs, strict=True)]
            latencies = [latency_ms(large) for _ in range(args.runs * 5)]
        size_mib = (homes[1] / JOURNAL).stat().st_size / 2**20

    typical, slow = median(latencies), quantiles(latencies, n=20)[-1]
    print(f"{os.cpu_count()} cores; medians of {args.runs} loads; the large journal has {size_mib:.0f} MiB\n")
    print(f"| Page | {counts[0]:,} events | {counts[1]:,} events | Ratio |\n|---|---|---|---|")
    for page, (few, many) in loads.items():
        print(f"| `{page}` | {few:.1f} ms | {many:.1f} ms | {many / few:.2f} |")
    worst = max(many / few for few, many in loads.values())
    print(f"\nThe worst ratio is {worst:.2f}; the target is {MOST_RATIO}.")
    print(f"An event reaches the stream in {typical:.1f} ms (95th percentile {slow:.1f}); target {MOST_LATENCY_MS}.")
    return 0 if worst <= MOST_RATIO and slow <= MOST_LATENCY_MS else 1


if __name__ == "__main__":
    sys.exit(main())
