"""Measures the merge queue and a whole backlog, with a scripted model on the built-in loop."""

import ctypes
import json
import os
import re
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import Any

from rig import NO_LIMITS, VOLERY, Target, scratch

PR_SET_CHILD_SUBREAPER = 36
READY_TOGETHER = 16
FILES = 200
CHECK = "! ls clash-a clash-b"
WANTED = re.compile(r"(Create|Change) ([\w/.-]+) now")


class Model(BaseHTTPRequestHandler):
    """Writes the file that the objective names, and reports. It gives up on work that comes back."""

    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        wanted = WANTED.search(messages[1]["content"])
        assert wanted
        steps: list[tuple[str, dict[str, str]]] = [("file_read", {"path": wanted[2]})] * (wanted[1] == "Change")
        steps.append(("file_write", {"path": wanted[2], "content": messages[1]["content"].splitlines()[0]}))
        steps += [("report_task_event", {"type": kind, "message": "Done."}) for kind in ("completed", "failed")]
        name, arguments = steps[min(len(messages) // 2, len(steps)) - 1]
        call = {"index": 0, "id": f"c{len(messages)}", "function": {"name": name, "arguments": json.dumps(arguments)}}
        event = {"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}
        body = f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n".encode()
        head = f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


class Repository:
    def __init__(self, folder: Path, url: str, checks: list[str]) -> None:
        self.root = folder / "root"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "VOLERY_HOME": str(folder / "state")}
        self.env["VOLERY_TRUST"] = "1"
        (folder / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.org\n")
        (self.root / "src").mkdir(parents=True)
        for number in range(FILES):
            (self.root / f"src/{number}.txt").write_text(f"{number}\n" * 100)
        models = {"providers": {"bench": {"type": "openai-compatible", "base_url": url}}}
        config = {
            "limits": NO_LIMITS | {"concurrent_activations": 32},
            "backend": {"runner": {"models": models}},
            "submit": {"agent": "builtin", "model": "bench/main"},
            "checks": checks,
        }
        (self.root / "volery.yaml").write_text(json.dumps(config))
        self.git("init", "-q")
        self.commit()

    def run(self, *command: str, codes: tuple[int, ...] = (0,)) -> str:
        ended = subprocess.run(command, cwd=self.root, env=self.env, capture_output=True, text=True)
        if ended.returncode not in codes:
            raise SystemExit(f"{command[:4]} failed:\n{ended.stderr[-2000:]}{ended.stdout[-2000:]}")
        return ended.stdout.strip()

    def git(self, *args: str) -> str:
        return self.run("git", *args)

    def commit(self) -> None:
        self.git("add", "-A")
        self.git("commit", "-qm", "More")

    def completed(self, files: list[str]) -> list[str]:
        tasks = [self.run(VOLERY, "task", "submit", f"Create {file} now.", "--worktree") for file in files]
        self.run(VOLERY, "task", "wait", *tasks)
        return tasks

    def events(self, kind: str) -> list[dict[str, Any]]:
        lines = self.run(VOLERY, "events", "--json", "-n", "1000000").splitlines()
        return [event for event in map(json.loads, lines) if event["type"] == kind]


def await_hosts() -> None:
    """Background hosts become children of this process, so their time counts once they have left."""
    with suppress(ChildProcessError):
        while True:
            os.wait()


@contextmanager
def repository(url: str, checks: list[str]) -> Iterator[Repository]:
    with scratch() as folder:
        yield Repository(folder, url, checks)
        await_hosts()


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def check_runs(url: str, bad: int | None) -> int:
    """The queue's runs of the checks. A failure is followed by one on the branch alone, which is cached."""
    with repository(url, [CHECK]) as repo:
        tasks = repo.completed(["clash-a" if place == bad else f"file{place}" for place in range(READY_TOGETHER)])
        (repo.root / "clash-b").touch()
        repo.commit()
        repo.run(VOLERY, "task", "merge", *tasks, codes=(0 if bad is None else 1,))
        assert len(repo.events("merge.landed")) == READY_TOGETHER - (bad is not None)
        return len(repo.events("merge.checked")) + (bad is not None)


def merge_by_hand(repo: Repository, folders: list[str]) -> None:
    """Looks for edits in each worktree, merges it aside and looks for markers; then moves the checkout."""
    top = repo.git("rev-parse", "HEAD")
    for folder in folders:
        work = repo.git("-C", folder, "status", "--porcelain=v2", "--branch").split()[2]
        content = repo.git("merge-tree", "--write-tree", top, work)
        repo.git("diff-tree", "-r", "--name-only", "-G^<<<<<<< ", top, content)
        top = repo.git("commit-tree", content, "-p", top, "-p", work, "-m", "Merge")
    repo.git("merge", "-q", "--ff-only", top)


def landing_times(url: str) -> tuple[float, float]:
    with repository(url, []) as repo:
        tasks, start = (
            repo.completed([f"file{place}" for place in range(READY_TOGETHER)]),
            repo.git("rev-parse", "HEAD"),
        )
        folders = [json.loads(repo.run(VOLERY, "task", "status", task, "--json"))["worktree"]["path"] for task in tasks]
        by_hand = seconds(lambda: merge_by_hand(repo, folders))
        repo.git("reset", "-q", "--hard", start)
        await_hosts()
        return seconds(lambda: repo.run(VOLERY, "task", "merge", *tasks)), by_hand


def backlog_cost(url: str, size: int) -> tuple[float, float]:
    """Wall and CPU time. The repository keeps its size, and each task from the fiftieth on follows another."""
    with repository(url, [CHECK]) as repo:
        tasks = {
            f"t{place}": {
                "objective": f"Change src/{place % FILES}.txt now, to {place}.",
                "after": [f"t{place - 50}"] if place >= 50 else [],
            }
            for place in range(size)
        }
        file = repo.root.parent / "backlog.yaml"
        file.write_text(json.dumps({"tasks": tasks}))
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        wall = seconds(lambda: repo.run(VOLERY, "backlog", "run", str(file), "--into", "night", "--unattended"))
        await_hosts()
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert repo.git("rev-list", "--count", "HEAD..night") == str(size)
        return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> int:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    server = Server(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    ours, by_hand = map(median, zip(*(landing_times(url) for _ in range(5)), strict=True))
    print(f"Merging {READY_TOGETHER} tasks: {ours * 1000:.0f} ms, and {by_hand * 1000:.0f} ms with Git alone")
    targets = [
        Target("Runs of the checks for 16 good tasks", check_runs(url, None), 2),
        Target("The same with one bad task, at worst", max(check_runs(url, bad) for bad in (0, 5, 10, 15)), 10),
        Target("Merging, as a multiple of Git alone", ours / by_hand, 2),
    ]
    small, large = backlog_cost(url, 100), backlog_cost(url, 1000)
    for size, (wall, cpu) in ((100, small), (1000, large)):
        print(f"A backlog of {size} tasks: {wall:.1f} s, and {cpu:.1f} s of CPU")
    targets.append(Target("1,000 tasks as a multiple of 100, in time", large[0] / small[0], 12))
    targets.append(Target("1,000 tasks as a multiple of 100, in CPU", large[1] / small[1], 12))
    return not all([target.report() for target in targets])


if __name__ == "__main__":
    sys.exit(main())
