"""Time the `grep` tool beside `rg` on one large tree, and print the ratios.

A call's time runs from its `tool.called` event to its `tool.completed`, so it includes a commit.
Exits 1 if a query misses the target.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Any

import rig

MOST_RATIO = 1.5
LIMIT_S = 600
MOST_LINES = 2000
# The files that the tool searches.
SAME_FILES = ["--no-config", "--hidden", "--glob=!.git", "--no-require-git", "--no-ignore-global", "--no-ignore-parent"]


@dataclass
class Query:
    name: str
    pattern: str
    arguments: dict[str, Any]
    flags: list[str]


# Each has few results, so that the tool cannot stop at a full page and must read all that rg does.
QUERIES = [
    Query("literal, files", "ManuallyDrop::take", {}, ["-l"]),
    Query("regex, lines", r"fn \w+_unchecked_mut\(", {"output_mode": "content"}, ["-n"]),
    Query("any case, count", "deadlock detect", {"output_mode": "count", "-i": True}, ["-c", "-i"]),
    Query("one type", "lto = ", {"type": "toml"}, ["-l", "--type=toml"]),
]


def time_rg(tree: Path, query: Query) -> tuple[float, list[str]]:
    started = time.perf_counter()
    command = ["rg", *SAME_FILES, *query.flags, "-e", query.pattern, str(tree)]
    ended = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=LIMIT_S)
    elapsed = time.perf_counter() - started
    if ended.returncode > 1:
        raise SystemExit(f"rg failed:\n{ended.stderr}")
    return elapsed, ended.stdout.splitlines()


def time_tool(volery: Path, tree: Path, query: Query, lines: list[str]) -> float:
    """Time one call in a new host. The script fails the run unless the result has rg's last line."""
    arguments = {"pattern": query.pattern, "path": str(tree), "head_limit": MOST_LINES, **query.arguments}
    last = max(lines)[:300] if lines else "[no matches]"
    replies = [{"calls": [{"tool": "grep", "args": arguments}]}, {"expect": last, "text": "done"}]
    models = {
        "providers": {"script": {"type": "script", "script": {"searcher": replies}}},
        "presets": {"scripted": {"provider": "script", "model": "scripted"}},
    }
    team = {
        "name": "bench",
        "backend": {"runner": {"model": "scripted", "models": models}},
        "agents": {"searcher": {"tools": ["grep"], "mounts": [{"source": str(tree), "target": "/mnt/tree"}]}},
    }
    with rig.scratch() as scratch:
        root = scratch / "root"
        root.mkdir()
        (root / "volery.yaml").write_text(json.dumps(team))

        def output(*words: str) -> str:
            home = {"VOLERY_HOME": str(scratch), "VOLERY_TRUST": "1"}
            ended = subprocess.run(
                [volery, *words], cwd=root, env=home, capture_output=True, text=True, timeout=LIMIT_S
            )
            if ended.returncode:
                raise SystemExit(f"volery {words[0]} failed:\n{ended.stderr[-2000:]}")
            return ended.stdout

        output("run", "-m", "Search.")
        events = map(json.loads, output("events", "--json").splitlines())
        times = {event["type"]: datetime.fromisoformat(event["at"]) for event in events}
    return (times["tool.completed"] - times["tool.called"]).total_seconds()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", nargs="?", type=Path, default=Path.home() / ".cargo/registry/src")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--volery", type=Path, default=rig.VOLERY)
    options = parser.parse_args()
    tree, volery = options.tree.resolve(), options.volery.resolve()

    files = subprocess.check_output(["rg", *SAME_FILES, "--files", tree], text=True).splitlines()
    size = sum(Path(file).stat().st_size for file in files)
    version = subprocess.check_output(["rg", "--version"], text=True).splitlines()[0]
    print(f"{len(files)} files, {size / 2**20:.0f} MiB; {version}; median of {options.runs}\n")
    print("| Query | Lines | `grep` | `rg` | Ratio |\n|---|---|---|---|---|")
    worst = 0.0
    for query in QUERIES:
        _, lines = time_rg(tree, query)  # Also fills the page cache.
        if len(lines) > MOST_LINES or sum(map(len, lines)) > 39_000:
            raise SystemExit(f"{query.name}: the results fill more than a page, so the work would differ")
        pairs = [(time_tool(volery, tree, query, lines), time_rg(tree, query)[0]) for _ in range(options.runs)]
        tool_s, rg_s = (median(times) for times in zip(*pairs, strict=True))
        worst = max(worst, tool_s / rg_s)
        print(f"| {query.name} | {len(lines)} | {tool_s * 1000:.0f} ms | {rg_s * 1000:.0f} ms | {tool_s / rg_s:.2f} |")
    return int(worst > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
