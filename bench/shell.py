"""Time a shell call in bubblewrap and in Docker, beside the same command under `bwrap` and `docker exec`.

Exits 1 if Volery misses a target. Needs Linux, bubblewrap, a Docker engine and a static /bin/busybox.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from statistics import median

import rig

MOST_RATIO = 1.5
LIMIT_S = 300
SYSTEM = ["/usr", "/bin", "/lib", "/lib64"]


def output(*words: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    ended = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, timeout=LIMIT_S)
    if ended.returncode:
        raise SystemExit(f"{words[0]} {words[1]} failed:\n{ended.stderr[-2000:]}")
    return ended.stdout.strip()


def time_process(words: list[str], calls: int) -> float:
    """Milliseconds for each. With a timeout, Python would poll for the exit and add its own delay."""
    started = time.perf_counter()
    for _ in range(calls):
        subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return (time.perf_counter() - started) * 1000 / calls


def write_project(root: Path, backend: dict[str, object], commands: list[str]) -> None:
    calls = [{"tool": "shell.exec", "args": {"command": command}} for command in commands]
    replies = [{"calls": calls}, {"expect": "[exit code 0]", "text": "done"}]
    models = {
        "providers": {"script": {"type": "script", "script": {"worker": replies}}},
        "presets": {"scripted": {"provider": "script", "model": "scripted"}},
    }
    team = {
        "name": "bench",
        "limits": {"repeated_calls": 0},
        "tools": {"toolpacks": ["shell"]},
        "backend": {**backend, "runner": {"model": "scripted", "models": models}},
        "agents": {"worker": {"tools": ["shell.exec"]}},
    }
    root.mkdir(exist_ok=True)
    (root / "volery.yaml").write_text(json.dumps(team))


def time_tool(volery: Path, scratch: Path, backend: dict[str, object], command: str, calls: int) -> tuple[float, float]:
    """Milliseconds for an activation's first call, and for each later one with its commit."""
    root, env = scratch / "root", {**os.environ, "VOLERY_HOME": str(scratch / "state"), "VOLERY_TRUST": "1"}
    write_project(root, backend, [command] * (calls + 1))
    output(volery, "run", "--new", "-m", "Go.", cwd=root, env=env)
    events = [
        json.loads(line) for line in output(volery, "events", "--json", "-n", "9999", cwd=root, env=env).splitlines()
    ]
    called, completed = (
        [datetime.fromisoformat(event["at"]).timestamp() * 1000 for event in events if event["type"] == kind]
        for kind in ("tool.called", "tool.completed")
    )
    if len(completed) != calls + 1:
        raise SystemExit(f"{len(completed)} of {calls + 1} calls completed")
    return completed[0] - called[0], (completed[-1] - completed[0]) / calls


def bwrap_with_volerys_mounts(volery: Path, scratch: Path) -> list[str]:
    """Read the `bwrap` command line of a call that is held open."""
    root, env = scratch / "root", {**os.environ, "VOLERY_HOME": str(scratch / "state"), "VOLERY_TRUST": "1"}
    # The folder of the proxy's socket would be gone with the process.
    write_project(root, {"sandbox": "bubblewrap", "network": "off"}, ["sleep 60"])
    quiet = subprocess.DEVNULL
    with subprocess.Popen([volery, "run", "--new", "-m", "Go."], cwd=root, env=env, stdout=quiet, stderr=quiet) as host:
        while host.poll() is None:
            for line in Path("/proc").glob("[0-9]*/cmdline"):
                try:
                    words = line.read_text(errors="replace").split("\0")
                except OSError:
                    continue
                if words[0].endswith("/bwrap") and any(str(scratch) in word for word in words):
                    host.terminate()
                    return words[: words.index("--")]
    raise SystemExit("the call never reached bubblewrap")


def least_bwrap(workspace: Path) -> list[str]:
    words = ["bwrap", "--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    for folder in filter(os.path.exists, SYSTEM):
        words += ["--symlink", os.readlink(folder), folder] if os.path.islink(folder) else ["--ro-bind", folder, folder]
    return [*words, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", str(workspace), "/workspace"]


@contextmanager
def running_container(scratch: Path) -> Iterator[tuple[str, str]]:
    """The name of a BusyBox image, and a container of it."""
    image, programs = f"volery-bench:{os.getpid()}", scratch / "image/bin"
    programs.mkdir(parents=True)
    output("cp", "/bin/busybox", programs)
    for name in set(output("/bin/busybox", "--list").split()) - {"busybox"}:
        (programs / name).symlink_to("busybox")
    output("tar", "-cf", scratch / "image.tar", "-C", programs.parent, "bin")
    output("docker", "import", scratch / "image.tar", image)
    try:
        container = output("docker", "run", "--detach", image, "sleep", "3600")
        try:
            yield image, container
        finally:
            output("docker", "rm", "--force", container)
    finally:
        output("docker", "rmi", image)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--volery", type=Path, default=rig.VOLERY)
    parser.add_argument("--command", default="true")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    volery, command = args.volery.resolve(), args.command

    with rig.scratch() as scratch, running_container(scratch) as (image, container):
        bash = ["--", "/bin/bash", "-c", command]
        same, least = bwrap_with_volerys_mounts(volery, scratch) + bash, least_bwrap(scratch) + bash
        rounds = [
            (
                *time_tool(volery, scratch, {"sandbox": "bubblewrap"}, command, 50),
                time_process(same, 50),
                time_process(least, 50),
                *time_tool(volery, scratch, {"image": image}, command, 15),
                time_process(["docker", "exec", container, "sh", "-c", command], 15),
            )
            for _ in range(args.runs)
        ]
    local_first, local, same_ms, least_ms, first, docker, exec_ms = map(median, zip(*rounds, strict=True))

    print(f"{os.cpu_count()} cores; `{command}`; median of {args.runs} runs\n")
    print("| Back end | A call | Beside | Its time | Ratio |\n|---|---|---|---|---|")
    for backend, ours, peer, theirs in [
        ("bubblewrap", local, "`bwrap` with the same mounts", same_ms),
        ("bubblewrap", local, "`bwrap` with only `/usr` and a workspace", least_ms),
        ("Docker", docker, "`docker exec`", exec_ms),
    ]:
        print(f"| {backend} | {ours:.1f} ms | {peer} | {theirs:.1f} ms | {ours / theirs:.2f} |")
    print("\nAn activation's first call, without its commit:")
    print(f"- in bubblewrap, where it starts the sandbox: {local_first:.0f} ms")
    print(f"- in Docker, where it starts the container: {first:.0f} ms")
    return int(max(local / least_ms, docker / exec_ms) > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
