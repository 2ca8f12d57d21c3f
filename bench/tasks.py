"""Time a child's report on its way to `wait`, both over MCP, and read the memory of `volery mcp` and its host.

Exits 1 if Volery misses a target. Linux only.
"""

import argparse
import json
import os
import select
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import rig

MOST_LATENCY_MS = 20
IDLE_S = 0.2
PATIENCE_S = 30
# The child must find the parent already waiting, and nothing says when it is.
SETTLE_S = 0.2


class Server:
    """One `volery mcp`, spoken to in plain JSON-RPC so that no SDK's time is counted."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.pid, self.input, self.output, self.last_id = process.pid, process.stdin, process.stdout, 0
        client = {"name": "bench", "version": "1"}
        self.send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        self.receive()
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=self.input, flush=True)
        self.send("tools/list", {})
        self.tool_list_bytes = len(json.dumps(self.receive(), separators=(",", ":")))

    def send(self, method: str, params: dict[str, Any]) -> None:
        self.last_id += 1
        request = {"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}
        print(json.dumps(request), file=self.input, flush=True)

    def receive(self) -> dict[str, Any]:
        return dict(json.loads(self.output.readline())["result"])

    def start(self, tool: str, **arguments: object) -> None:
        self.send("tools/call", {"name": tool, "arguments": arguments})

    def finish(self) -> dict[str, Any]:
        result = self.receive()
        if result.get("isError"):
            sys.exit(result["content"][0]["text"])
        return dict(json.loads(result["content"][0]["text"]))


@contextmanager
def serve(volery: str, root: Path, env: dict[str, str]) -> Iterator[Server]:
    pipe = subprocess.PIPE
    with subprocess.Popen([volery, "mcp"], cwd=root, env=env, stdin=pipe, stdout=pipe, text=True) as process:
        yield Server(process)


def be_child(volery: str, root: Path) -> None:
    """The task's engine. It reports when told to, and then says at what time it began to."""
    with serve(volery, root, dict(os.environ)) as server, socket.socket(socket.AF_UNIX) as parent:
        parent.connect("cue")
        parent.recv(1)
        began = time.monotonic()
        server.start("report_task_event", type="completed", message="done")
        server.finish()
        parent.sendall(struct.pack("d", began))


def one_report(server: Server, cue: socket.socket) -> float:
    """Milliseconds from just before the child's call to the waiter's reply."""
    server.start("submit_task", objective="Report.", agent_kind="child")
    task = server.finish()["task_id"]
    child, _ = cue.accept()
    with child:
        server.start("wait", kind="tasks", task_ids=[task])
        time.sleep(SETTLE_S)
        child.sendall(b"!")
        waited = server.finish()
        arrived = time.monotonic()
        if not (waited["done"] and waited["tasks"][0]["reported"]):
            sys.exit(f"the report did not arrive: {waited}")
        return float(arrived - struct.unpack("d", child.recv(8))[0]) * 1000


def memory_mib(pid: int, field: str = "VmRSS") -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":")) / 1024


def idle_memory(pid: int) -> str:
    time.sleep(IDLE_S)
    resident, private, peak = (memory_mib(pid, field) for field in ("VmRSS", "RssAnon", "VmHWM"))
    return f"{resident:.1f} MiB ({private:.1f} private; peak {peak:.1f})"


def host_pid(state: Path) -> int:
    with socket.socket(socket.AF_UNIX) as host:
        host.connect(json.loads((state / "projects/bench/host.json").read_text())["socket"])
        return int(struct.unpack("3i", host.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--volery", type=Path, default=rig.VOLERY)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    volery = str(args.volery.resolve())
    if args.child:
        be_child(volery, Path.cwd())
        return 0

    with rig.scratch() as scratch, socket.socket(socket.AF_UNIX) as cue:
        root, state = scratch / "root", scratch / "state"
        root.mkdir()
        arguments = [str(Path(__file__).resolve()), "--child", "--volery", volery]
        child = {"protocol": "command", "command": sys.executable, "args": arguments, "sandbox": False}
        (root / "volery.yaml").write_text(json.dumps({"name": "bench", "adapters": {"child": child}}))
        # A socket's whole path may be too long.
        os.chdir(root)
        cue.bind("cue")
        cue.listen()
        cue.settimeout(PATIENCE_S)
        with serve(
            volery,
            root,
            {"PATH": os.environ["PATH"], "HOME": str(scratch), "VOLERY_HOME": str(state), "VOLERY_TRUST": "1"},
        ) as server:
            fresh = idle_memory(server.pid)
            latencies = [one_report(server, cue) for _ in range(args.runs)]
            host = host_pid(state)
            used, hosting = idle_memory(server.pid), idle_memory(host)
        # The host leaves by itself, and needs its folder until then.
        select.select([os.pidfd_open(host)], [], [], PATIENCE_S)

    typical, slow = median(latencies), quantiles(latencies, n=20)[-1]
    print(f"{os.cpu_count()} cores; {args.runs} tasks\n\n| Measure | Volery | Target |\n|---|---|---|")
    print(f"| A report reaches `wait`, median | {typical:.1f} ms | under {MOST_LATENCY_MS} ms |")
    print(f"| The same, 95th percentile | {slow:.1f} ms | |")
    print(f"| `volery mcp`, idle after listing its tools | {fresh} | |")
    print(f"| `volery mcp`, idle after the tasks | {used} | |")
    print(f"| The background host, after the tasks | {hosting} | |")
    print(f"| The tool list | {server.tool_list_bytes / 1000:.1f} KB | under 15 KB |")
    return 0 if typical < MOST_LATENCY_MS else 1


if __name__ == "__main__":
    sys.exit(main())
