"""Measure Volery beside its peers on the same scripted model server, and print the ratios.

Exits 1 if Volery misses its CPU target against the OpenAI Agents SDK.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass, fields
from http.client import HTTPConnection
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from peers import DATABASE, INSTRUCTIONS, NOTE, PEERS, PROMPT

HERE = Path(__file__).resolve().parent
TARGET = HERE.parent / "target"
VOLERY = "volery"
BASELINE = "openai-agents"
SCENARIOS = ["1x200", "100x10"]  # Agents x steps.
LEAST_CPU_RATIO = 20
LIMIT_S = 300


@dataclass
class Sample:
    cpu_s: float
    wall_s: float
    first_request_s: float
    peak_mib: float
    disk_mib: float


def take_stats(url: str) -> dict[str, Any]:
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=10)) as connection:
        connection.request("GET", "/stats")
        return dict(json.load(connection.getresponse()))


def prepare_volery(directory: Path, url: str, agents: int, steps: int) -> list[str]:
    """Write the same job as the peers get, and return the command that runs it."""
    provider = {"type": "openai-compatible", "base_url": f"{url}/v1"}
    models = {"providers": {"bench": provider}, "presets": {"loop": {"provider": "bench", "model": f"loop-{steps}"}}}
    team = {
        "name": "bench",
        "limits": {"concurrent_activations": 0, "usd": 0, "tokens": 0, "repeated_calls": 0},
        "backend": {"runner": {"model": "loop", "models": models}},
        "agents": {"reader": {"count": agents, "prompt": INSTRUCTIONS, "workspace": "project", "tools": ["file.read"]}},
    }
    root = directory / "root"
    root.mkdir()
    (root / "note.txt").write_bytes(NOTE)
    (root / "team.yaml").write_text(json.dumps(team))
    return [str(TARGET / "release/volery"), "run", "root/team.yaml", "-m", PROMPT, "--to", "#project"]


def measure(url: str, runtime: str, scenario: str) -> Sample:
    agents, steps = map(int, scenario.split("x"))
    # Beside the build, because /tmp may be in memory, where a sync costs nothing.
    with TemporaryDirectory(dir=TARGET) as name:
        directory = Path(name)
        if runtime == VOLERY:
            command = prepare_volery(directory, url, agents, steps)
        else:
            command = [sys.executable, str(HERE / "peers.py"), runtime, f"--url={url}"]
            command += [f"--steps={steps}", f"--agents={agents}"]
        # Bash gives CPU time to the millisecond; GNU time gives a peak that excludes this process.
        timed = ["bash", "-c", 'TIMEFORMAT="%U %S"; { time /usr/bin/time -o peak -f %M "$@" 2> log; } 2> cpu', "-"]
        take_stats(url)
        started = time.time()
        ended = subprocess.run(
            timed + command, cwd=directory, env={"VOLERY_HOME": name}, stdout=subprocess.PIPE, timeout=LIMIT_S
        )
        wall_s = time.time() - started
        if ended.returncode or (runtime == VOLERY and ended.stdout.count(b"done") != agents):
            raise SystemExit(f"{runtime} failed:\n{(directory / 'log').read_text()[-2000:]}")
        stats = take_stats(url)
        if (stats["requests"], stats["gaps"]) != (agents * (steps + 1), agents * steps):
            raise SystemExit(f"{runtime} did not do the whole job: {stats}")
        stored = [*directory.glob(f"{DATABASE}*"), *directory.glob("projects/**/*")]
        return Sample(
            cpu_s=sum(map(float, (directory / "cpu").read_text().split())),
            wall_s=wall_s,
            first_request_s=stats["first_request_unix_s"] - started,
            peak_mib=int((directory / "peak").read_text()) / 1024,
            disk_mib=sum(file.stat().st_size for file in stored if file.is_file()) / 2**20,
        )


def report(scenario: str, samples: dict[str, list[Sample]]) -> bool:
    """Print one scenario's medians. Return whether Volery met its target."""
    names = [field.name for field in fields(Sample)]
    medians = {
        runtime: {name: median(getattr(sample, name) for sample in runs) for name in names}
        for runtime, runs in samples.items()
    }
    ratios = {name: medians[BASELINE][name] / medians[VOLERY][name] for name in names}
    print(f"\n{scenario:<24}", *(f"{name:>16}" for name in names))
    for label, row in [*medians.items(), (f"{BASELINE} / {VOLERY}", ratios)]:
        print(f"{label:<24}", *(f"{value:>16.3f}" for value in row.values()))
    return bool(ratios["cpu_s"] >= LEAST_CPU_RATIO)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=[], help=f"beside {BASELINE}")
    parser.add_argument("--scenarios", nargs="+", default=SCENARIOS)
    args = parser.parse_args()

    runtimes = dict.fromkeys([VOLERY, BASELINE, *args.peers])
    samples: dict[str, dict[str, list[Sample]]] = {name: {key: [] for key in runtimes} for name in args.scenarios}
    with subprocess.Popen([sys.executable, HERE / "model_server.py"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            url = server.stdout.readline().strip()
            # Runs are outermost, so that a noisy minute is shared among the runtimes.
            for _, scenario, runtime in product(range(args.runs), args.scenarios, runtimes):
                samples[scenario][runtime].append(measure(url, runtime, scenario))
        finally:
            server.terminate()
    missed = [scenario for scenario, runs in samples.items() if not report(scenario, runs) and scenario in SCENARIOS]
    if missed:
        raise SystemExit(f"\nMore than 1/{LEAST_CPU_RATIO} of the baseline's CPU at: {', '.join(missed)}")


if __name__ == "__main__":
    main()
