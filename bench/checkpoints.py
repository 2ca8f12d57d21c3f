"""Measures a checkpoint of a large repository, beside `git status`."""

import json
import os
import random
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path
from statistics import median

from rig import NO_LIMITS, VOLERY, scratch

STEPS = 20
TARGET = 1.5


class Model(BaseHTTPRequestHandler):
    """Reads a file `STEPS` times, then writes as many new ones, and notes when each request comes."""

    protocol_version = "HTTP/1.1"
    times: list[float]

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        step = len(self.times)
        self.times.append(time.perf_counter())
        name, arguments = "file_read", {"path": "src/0/0/0.txt", "limit": step + 1}
        if step >= STEPS:
            name, arguments = "file_write", {"path": f"src/0/0/{time.time_ns()}.txt", "content": str(step)}
        call = {"index": 0, "id": f"c{step}", "function": {"name": name, "arguments": json.dumps(arguments)}}
        delta = {"tool_calls": [call]} if step < 2 * STEPS else {"content": "Done."}
        body = f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': 'stop'}]})}\n\ndata: [DONE]\n\n"
        head = f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(body)}\r\n\r\n"
        self.wfile.write((head + body).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


class Repository:
    def __init__(self, folder: Path, files: int, url: str) -> None:
        self.root = folder / "root"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "VOLERY_HOME": str(folder / "state")}
        self.env["VOLERY_TRUST"] = "1"
        chance = random.Random(files)
        words = [chance.randbytes(4).hex() for _ in range(500)]
        for number in range(files):
            file = self.root / f"src/{number // 1000}/{number // 15 % 67}/{number}.txt"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("\n".join(chance.choices(words, k=450)))
        models = {"providers": {"bench": {"type": "openai-compatible", "base_url": url}}}
        config = {
            "name": "bench",
            "limits": NO_LIMITS,
            "backend": {"runner": {"models": models}},
            "agents": {"solo": {"model": "bench/main", "workspace": "project", "tools": ["file.*"]}},
        }
        (self.root / "volery.yaml").write_text(json.dumps(config))
        (self.root / ".gitignore").write_text("*.log\nbuild/\n")
        self.time("git", "init")
        self.time("git", "add", ".")
        self.time("git", "-c", "user.name=Bench", "-c", "user.email=b@example.org", "-c", "gc.auto=0", "commit", "-qm.")

    def time(self, *command: str | Path) -> float:
        """In milliseconds."""
        started = time.perf_counter()
        subprocess.run(command, cwd=self.root, env=self.env, check=True, capture_output=True)
        return (time.perf_counter() - started) * 1000

    def steps(self) -> tuple[float, float, float]:
        """The milliseconds of a read, of the first write, and of a later write."""
        Model.times = []
        self.time(VOLERY, "run", "--yes", "-m", "Go.")
        steps = [(later - earlier) * 1000 for earlier, later in pairwise(Model.times)]
        return median(steps[:STEPS]), steps[STEPS], median(steps[STEPS + 1 :])


def main() -> int:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    ratio = 0.0
    for files in (10, 50_000):
        with scratch() as folder:
            repository = Repository(folder, files, f"http://127.0.0.1:{server.server_port}/v1")
            _, first_ever, _ = repository.steps()
            read, first, write = repository.steps()
            status = median(repository.time("git", "status") for _ in range(STEPS))
            undo = repository.time(VOLERY, "undo", "--yes")
            stored = sum(file.stat().st_size for file in folder.glob("state/projects/bench/checkpoints/*.sqlite"))
            # A write has a checkpoint before it and one after. All else that it costs is counted too.
            ratio = write / 2 / status
            print(f"{files} files: read {read:.1f} ms; write {write:.1f} ms; git status {status:.1f} ms")
            print(f"  first write ever {first_ever:.0f} ms, and of a process {first:.0f} ms; undo {undo:.0f} ms")
            print(f"  the store has {stored / 2**20:.1f} MiB")
    print(f"A checkpoint takes {ratio:.2f} times as long as git status; the target is {TARGET}")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())
