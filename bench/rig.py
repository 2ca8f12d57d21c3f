"""What the benchmarks of whole runs share: the model server, a team's file, and a timed process."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from peers import INSTRUCTIONS, NOTE

HERE = Path(__file__).resolve().parent
TARGET = HERE.parent / "target"
VOLERY = str(TARGET / "release/volery")
TEAM = "root/team.yaml"
LIMIT_S = 600
NO_LIMITS = dict.fromkeys(["concurrent_activations", "usd", "tokens", "repeated_calls", "hops_without_progress"], 0)


@contextmanager
def model_server() -> Iterator[str]:
    with subprocess.Popen([sys.executable, HERE / "model_server.py"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


@contextmanager
def scratch() -> Iterator[Path]:
    """Beside the build, because /tmp may be in memory, where a sync costs nothing."""
    with TemporaryDirectory(dir=TARGET) as name:
        yield Path(name)


def take_stats(url: str) -> dict[str, Any]:
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=10)) as connection:
        connection.request("GET", "/stats")
        return dict(json.load(connection.getresponse()))


def write_team(directory: Path, url: str, model: str, agents: int, tool: str = "file.read", slots: int = 0) -> None:
    provider = {"type": "openai-compatible", "base_url": f"{url}/v1"}
    models = {"providers": {"bench": provider}, "presets": {"main": {"provider": "bench", "model": model}}}
    team = {
        "name": "bench",
        "limits": NO_LIMITS | {"concurrent_activations": slots},
        "backend": {"runner": {"model": "main", "models": models}},
        "agents": {"peer": {"count": agents, "prompt": INSTRUCTIONS, "workspace": "project", "tools": [tool]}},
    }
    (directory / "root").mkdir()
    (directory / "root/note.txt").write_bytes(NOTE)
    (directory / TEAM).write_text(json.dumps(team))


@dataclass
class Run:
    cpu_s: float
    wall_s: float
    first_request_s: float
    peak_mib: float
    output: str
    stats: dict[str, Any]


def timed(command: list[str], directory: Path, url: str) -> Run:
    """Run a command that must succeed, with its state in the directory."""
    # Bash gives CPU time to the millisecond; GNU time gives a peak that excludes this process.
    timer = ["bash", "-c", 'TIMEFORMAT="%U %S"; { time /usr/bin/time -o peak -f %M "$@" 2> log; } 2> cpu', "-"]
    take_stats(url)
    started = time.time()
    env = {"VOLERY_HOME": str(directory), "VOLERY_TRUST": "1"}
    ended = subprocess.run(timer + command, cwd=directory, env=env, stdout=subprocess.PIPE, timeout=LIMIT_S, text=True)
    wall_s = time.time() - started
    if ended.returncode:
        raise SystemExit(f"{command} failed:\n{(directory / 'log').read_text()[-2000:]}")
    stats = take_stats(url)
    return Run(
        cpu_s=sum(map(float, (directory / "cpu").read_text().split())),
        wall_s=wall_s,
        first_request_s=stats["first_request_unix_s"] - started,
        peak_mib=int((directory / "peak").read_text()) / 1024,
        output=ended.stdout,
        stats=stats,
    )


def require(is_done: bool, run: Run) -> None:
    if not is_done:
        raise SystemExit(f"The whole job was not done: {run.stats}\n{run.output[-500:]}")


@dataclass
class Target:
    name: str
    value: float
    most: float

    def report(self) -> bool:
        def show(value: float) -> str:
            return f"1/{1 / value:.3g}" if 0 < self.most < 1 else f"{value:.3g}"

        is_met = self.value <= self.most
        print(f"{self.name:<64} {show(self.value):>8}  at most {show(self.most):<5} {'met' if is_met else 'MISSED'}")
        return is_met
