"""Volery on its own: many streams, many quiet agents, a long journal, and ten times the work."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import journal
import serve
from model_server import DRIPS, DROP
from peers import PROMPT
from rig import TEAM, VOLERY, Run, Target, require, scratch, take_stats, timed, write_team

WAKE_ALL = [VOLERY, "run", TEAM, "-m", PROMPT, "--to", "#project"]
DEFAULT_SLOTS = 32
IDLE_S = 20


def streaming(url: str, runs: int, agents: int = 1000) -> list[Target]:
    def once() -> Run:
        with scratch() as directory:
            write_team(directory, url, "drip", agents)
            run = timed(WAKE_ALL, directory, url)
        whole = run.output.count((DROP * DRIPS).strip())
        # A failure would show as a second request.
        require(whole == run.stats["requests"] == run.stats["most_streams"] == agents, run)
        return run

    worst = max((once() for _ in range(runs)), key=lambda run: run.peak_mib)
    print(f"{agents:,} streams at once: {worst.peak_mib:.0f} MiB, {worst.cpu_s:.2f} s of CPU, {worst.wall_s:.2f} s")
    return [Target(f"MiB for {agents:,} streams", worst.peak_mib, 300)]


def cpu_ms(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def quiet(url: str, _runs: int, agents: int = 10_000) -> list[Target]:
    """The server that is measured has itself seen each agent through a message, a read and an answer."""
    with scratch() as directory:
        write_team(directory, url, "loop-1", agents, slots=DEFAULT_SLOTS)
        env = {"VOLERY_HOME": str(directory), "VOLERY_TRUST": "1"}
        subprocess.run([VOLERY, "init", TEAM], cwd=directory, env=env, check=True, capture_output=True)
        take_stats(url)
        with serve.served([VOLERY], directory, env) as server:
            server.post("start")
            server.post("messages", recipient="#project", body=PROMPT)
            for _ in range(agents):
                server.wait_for("activation.completed")
            server.stream.close()
            # Long enough for the threads that did the reads to have ended.
            time.sleep(IDLE_S)
            before = cpu_ms(server.pid)
            time.sleep(IDLE_S)
            used_ms, mib = cpu_ms(server.pid) - before, resident_mib(server.pid)
    if (stats := take_stats(url))["whole_reads"] != agents:
        raise SystemExit(f"The whole job was not done: {stats}")
    print(f"{agents:,} quiet agents: {mib:.0f} MiB, {used_ms:.2f} ms of CPU in {IDLE_S} s")
    return [Target(f"CPU of {agents:,} quiet agents, in ms", abs(used_ms), 0)]


def opening(_url: str, runs: int, events: int = 1_000_000) -> list[Target]:
    with scratch() as directory, serve.model() as url:
        root, *homes = (directory / name for name in ("root", "small", "large"))
        project = serve.Project(Path(VOLERY), root, url)
        _, start = serve.work(project, homes[0])
        shutil.copytree(homes[0], homes[1])
        journal.grow(homes[1] / serve.JOURNAL, start, events)
        os.sync()

        def command_ms(arguments: list[str], home: Path) -> float:
            began = time.perf_counter()
            subprocess.run([VOLERY, *arguments], cwd=root, env=project.env(home), check=True, capture_output=True)
            return (time.perf_counter() - began) * 1000

        targets = []
        # One reads the state, one also hosts it, and one commits to it.
        for arguments in (["status"], ["run"], ["send", "scout", "Later."]):
            pairs = [[command_ms(arguments, home) for home in homes] for _ in range(runs * 7)]
            few, many = (median(times) for times in zip(*pairs, strict=True))
            print(f"`volery {arguments[0]}`: {few:.1f} ms at {serve.SMALL:,} events, {many:.1f} ms at {events:,}")
            targets.append(Target(f"`volery {arguments[0]}` at {events:,} events, as a ratio", many / few, 2))
    return targets


def agents_cpu_s(steps: int, url: str, agents: int) -> float:
    with scratch() as directory:
        write_team(directory, url, f"loop-{steps}", agents)
        run = timed(WAKE_ALL, directory, url)
    require(run.output.count("done") == agents and run.stats["whole_reads"] == agents * steps, run)
    return run.cpu_s


def messages_cpu_s(agents: int, url: str, messages: int) -> float:
    with scratch() as directory:
        write_team(directory, url, f"ring-{agents}", agents, tool="messages.send")
        run = timed([VOLERY, "run", TEAM, "-m", f"Hops left: {messages}"], directory, url)
        latest = [VOLERY, "messages", "-p", "bench", "--json", "-n", "1"]
        last = json.loads(subprocess.check_output(latest, env={"VOLERY_HOME": str(directory)}))
    require(last["id"] == messages + 1 and last["body"] == "done", run)
    return run.cpu_s


def tenfold(url: str, runs: int) -> list[Target]:
    targets = []
    jobs: list[tuple[str, Callable[[str, int], float], int]] = [
        ("agents of 10 steps", partial(agents_cpu_s, 10), 100),
        ("agents of 1 step", partial(agents_cpu_s, 1), 1000),
        ("messages among 100 agents", partial(messages_cpu_s, 100), 1000),
        ("messages among 10 agents", partial(messages_cpu_s, 10), 200),
        ("messages between 2 agents", partial(messages_cpu_s, 2), 100),
    ]
    for name, cpu_s, count in jobs:
        pairs = [[cpu_s(url, size) for size in (count, count * 10)] for _ in range(runs)]
        few, many = (median(times) for times in zip(*pairs, strict=True))
        print(f"{count:,} {name}: {few:.2f} s of CPU; ten times as many: {many:.2f} s")
        targets.append(Target(f"CPU for ten times {count:,} {name}, as a ratio", many / few, 12))
    return targets


TRIALS: dict[str, Callable[[str, int], list[Target]]] = {
    "streaming": streaming,
    "quiet": quiet,
    "opening": opening,
    "tenfold": tenfold,
}
