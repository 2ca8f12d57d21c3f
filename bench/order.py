"""Write the linker script that puts the code of `run`, and then of `serve`, together, so that few pages are mapped.

It traces a release build with a Valgrind that knows `openat2`. A pattern names a crate and the start of a function's
name, without the hash that changes from build to build. So a stale script only gains less.
"""

import re
import shutil
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from os.path import commonprefix
from pathlib import Path

from peers import PROMPT
from rig import HERE, TEAM, VOLERY, model_server, scratch, write_team
from serve import served

SCRIPT = HERE.parent / "crates/volery/link/hot.ld"
# A pattern is worth its line if it keeps out this much code that was not run.
LINE_BYTES = 600
SECTION = re.compile(r"^ *\w+ +\w+ +(\w+) +\d+ +(\S+):\((\.text\.(?:unlikely\.)?(\S+))\)$", re.MULTILINE)
CRATE = re.compile(r"\.(\w+)\.[0-9a-f]+-cgu\.")
HASH = re.compile(r"(?<=17h)[0-9a-f]{16}E.*|\.llvm\.\d+$")
# The standard library's names hold hashes in the middle.
INNER_HASH = re.compile(r"(?<=Cs)[0-9a-zA-Z]{9,11}_|(?<=B)[0-9a-zA-Z]{1,2}_")


@dataclass
class Function:
    name: str
    size: int
    was_run: bool


def build(link_map: Path) -> None:
    flags = ["-Cstrip=none", f"-Clink-arg=-Wl,-Map={link_map}"]
    subprocess.run(
        ["cargo", "rustc", "--release", "--locked", "--bin=volery", "-p", "volery", "--", *flags], check=True
    )


def tracer(directory: Path) -> list[str]:
    options = ["--demangle=no", "--compress-strings=no", f"--callgrind-out-file={directory}/trace.%p"]
    return [shutil.which("valgrind") or "valgrind", "--tool=callgrind", "--quiet", *options, VOLERY]


def traced(directory: Path) -> set[str]:
    traces = "".join(file.read_text() for file in directory.glob("trace.*"))
    return set(re.findall(r"^fn=([^'\n]+)", traces, re.MULTILINE))


def environment(directory: Path) -> dict[str, str]:
    return {"VOLERY_HOME": str(directory), "VOLERY_TRUST": "1", "PATH": "/usr/bin:/bin"}


def run(directory: Path, command: list[str]) -> None:
    subprocess.run(command, cwd=directory, env=environment(directory), check=True, capture_output=True)


def running(url: str) -> set[str]:
    names: set[str] = set()
    jobs = [("loop-200", "file.read", [PROMPT, "--to", "#project"]), ("ring-2", "messages.send", ["Hops left: 9"])]
    for model, tool, message in jobs:
        with scratch() as directory:
            write_team(directory, url, model, 2, tool)
            run(directory, [*tracer(directory), "run", TEAM, "-m", *message])
            names |= traced(directory)
    return names


def serving(url: str) -> set[str]:
    with scratch() as directory:
        write_team(directory, url, "loop-1", 1)
        run(directory, [VOLERY, "init", TEAM])
        with served(tracer(directory), directory, environment(directory)) as server:
            server.post("start")
            server.post("messages", recipient="peer", body=PROMPT)
            server.wait_for("activation.completed")
            server.load_ms("/projects/bench")
        return traced(directory)


def cover(functions: list[Function]) -> tuple[int, list[str]]:
    """The cheapest starts of names that take in all that was run, and their cost."""
    if not any(it.was_run for it in functions):
        return 0, []
    start = commonprefix([it.name for it in functions])
    whole = LINE_BYTES + sum(it.size for it in functions), [start]
    parts = [list(part) for _, part in groupby(functions, lambda it: it.name[len(start) : len(start) + 1])]
    if len(parts) == 1:
        return whole
    covers = [cover(part) for part in parts]
    return min(whole, (sum(cost for cost, _ in covers), [start for _, starts in covers for start in starts]))


def write_script(link_map: str, tiers: list[set[str]]) -> None:
    """Each tier has the functions that it ran and that no earlier one has placed."""
    sections = SECTION.findall(link_map)
    lines = ["/* Written by bench/order.py. */", "SECTIONS { .text.hot : {"]
    placed: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for names_run in tiers:
        by_files = defaultdict(list)
        for size, file, section, symbol in sections:
            crate = CRATE.search(file)
            files, name = f"*.{crate[1]}.*" if crate else "*", HASH.sub("", section)
            name = INNER_HASH.sub("*", name) if symbol.startswith("_R") else name
            if not name.startswith(placed[files]):
                by_files[files].append(Function(name, int(size, 16), symbol in names_run))
        for files, functions in sorted(by_files.items()):
            if starts := cover(sorted(functions, key=lambda it: it.name))[1]:
                lines += [f"{files}(", *(f" {start}*" for start in starts), ")"]
                placed[files] += tuple(starts)
    SCRIPT.write_text("\n".join([*lines, "} } INSERT BEFORE .text;", ""]))


if __name__ == "__main__":
    with scratch() as folder, model_server() as model_url:
        build(folder / "link.map")
        write_script((folder / "link.map").read_text(), [running(model_url), serving(model_url)])
