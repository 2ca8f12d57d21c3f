"""Time work in the sandbox and through the proxy, each beside the same work without Volery.

Exits 1 if Volery misses a target. Needs bubblewrap, curl, openssl, GNU time, and the Python that
`.ci/run` makes, which has both coding CLIs.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

import rig
from proxy_servers import PACKAGES, Index, Model

KEY = "sk-dummy-0123456789"
PROGRAMS = {
    "claude-code": ("claude_agent_sdk", "_bundled/claude"),
    "codex": ("codex_cli_bin", "bin/codex"),
}
# As people run each with no questions: Claude Code with no sandbox, and Codex in its own.
ALONE = {
    "claude-code": ["-p", "Go.", "--allowedTools", "Bash", "--model", "claude-sonnet-4-5"],
    "codex": ["exec", "--sandbox", "workspace-write", "Go."],
}
QUIET = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"]
CODEX_CONFIG = """model = "gpt-5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
"""
# Stands in for a CLI, and makes nothing but model calls, of a usual size.
CALLER = """#!/usr/bin/python3
import http.client, json, os, statistics, time
server = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
turns = [{"role": ["user", "assistant"][n % 2], "content": f"Line {n} of the talk.\\n" * 50} for n in range(99)]
body = json.dumps({"model": "claude-sonnet-4-5", "max_tokens": 32000, "stream": True, "messages": turns}).encode()
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
times = []
for _ in range(200):
    started = time.perf_counter()
    server.request("POST", "/v1/messages", body, headers)
    assert b"message_stop" in server.getresponse().read()
    times.append(time.perf_counter() - started)
    time.sleep(0.005)
open("median", "w").write(str(statistics.median(times) * 1000))
"""


def run(words: list[str], folder: Path, env: dict[str, str], check: bool = True) -> str:
    ended = subprocess.run(words, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if check and ended.returncode:
        raise SystemExit(f"{words[:3]} failed:\n{ended.stderr[-2000:]}")
    return ended.stdout.strip()


def machine(scratch: Path, config: dict[str, object], model: Model | None = None) -> tuple[Path, dict[str, str]]:
    """A repository with this configuration, and the whole environment of a user who has both CLIs."""
    root, home = scratch / "root", scratch / "home"
    for folder in (root, home / ".codex"):
        folder.mkdir(parents=True)
    url = f"http://127.0.0.1:{model.server_port if model else 1}"
    (home / ".codex/config.toml").write_text(CODEX_CONFIG.format(url=url))
    (root / "volery.yaml").write_text(json.dumps({"name": "bench"} | config))
    path = [str(program(kind).parent) for kind in PROGRAMS]
    env = {"PATH": ":".join([*path, "/usr/bin", "/bin"]), "HOME": str(home), "VOLERY_TRUST": "1"}
    # With no SHELL, Claude Code alone would take zsh where it is installed.
    env["SHELL"] = "/bin/bash"
    env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY} | dict.fromkeys(QUIET, "1")
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        run(["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.org", *words], root, env)
    return root, env


def program(kind: str) -> Path:
    package, name = PROGRAMS[kind]
    found = importlib.util.find_spec(package)
    if not found or not found.origin:
        raise SystemExit(f"This Python lacks {package}.")
    return Path(found.origin).parent / name


def cli_seconds(kind: str, steps: int, with_volery: bool) -> float:
    """From the start of the command until the model has seen the last step's result."""
    with rig.scratch() as scratch, Model(steps) as model:
        root, env = machine(scratch, {}, model)
        name = ["--model", "claude-sonnet-4-5"] if kind == "claude-code" else []
        started = time.perf_counter()
        if with_volery:
            task = run([rig.VOLERY, "task", "submit", "Go.", "--agent", kind, "--worktree", *name], root, env)
            model.finished.wait(rig.LIMIT_S)
            run([rig.VOLERY, "task", "wait", task], root, env, check=False)
            run([rig.VOLERY, "stop"], root, env, check=False)
        else:
            run([str(program(kind)), *ALONE[kind]], root, env)
        model.shutdown()
        if [file.read_text() for file in scratch.rglob("step")] != [f"{steps}\n"]:
            raise SystemExit(f"{kind} did not do all its steps")
        return model.finished_at - started


def call_milliseconds(with_volery: bool) -> float:
    with rig.scratch() as scratch, Model(0) as model:
        caller = scratch / "bin/caller"
        caller.parent.mkdir()
        caller.write_text(CALLER)
        caller.chmod(0o755)
        root, env = machine(scratch, {"adapters": {"claude-code": {"command": str(caller)}}}, model)
        task = [rig.VOLERY, "task", "submit", "Go.", "--agent", "claude-code", "--wait"]
        run(task if with_volery else [str(caller)], root, env, check=False)
        model.shutdown()
        return float((root / "median").read_text())


def in_shell(
    index: Index, first: str, command: str, with_volery: bool, kept_in: Path | None = None
) -> tuple[float, float]:
    """The seconds that the command takes after `first`, in a new project with an empty cache, and the peak in MiB."""
    script = f"{first}; TIMEFORMAT=%R; {{ time {command} 2>&1; }} 2> seconds"
    call = {"tool": "shell.exec", "args": {"command": script}}
    replies = [{"calls": [call]}, {"expect": "[exit code 0]", "text": "Done."}]
    models = {
        "providers": {"script": {"type": "script", "script": {"worker": replies}}},
        "presets": {"scripted": {"provider": "script", "model": "scripted"}},
    }
    network = {"download": [f"localhost:{index.server_port}"]}
    backend = {"network": network, "runner": {"model": "scripted", "models": models}}
    config: dict[str, object] = {"backend": backend, "agents": {"worker": {"tools": ["shell.exec"]}}}
    with nullcontext(Path(mkdtemp(dir=kept_in))) if kept_in else rig.scratch() as scratch:
        root, env = machine(scratch, config | {"tools": {"toolpacks": ["shell"]}})
        bundle = scratch / "bundle.pem"
        bundle.write_text(Path("/etc/ssl/certs/ca-certificates.crt").read_text() + index.certificate.read_text())
        env |= dict.fromkeys(["SSL_CERT_FILE", "PIP_CERT"], str(bundle))
        words = [rig.VOLERY, "run", "-m", "Go."] if with_volery else ["bash", "-c", script]
        run(["/usr/bin/time", "-o", "peak", "-f", "%M", *words], root, env)
        return float(next(scratch.rglob("seconds")).read_text()), int((root / "peak").read_text()) / 1024


def side_by_side(name: str, unit: str, runs: int, measure: Callable[[bool], float]) -> tuple[float, float]:
    pairs = [(measure(False), measure(True)) for _ in range(runs)]
    alone, ours = (median(side) for side in zip(*pairs, strict=True))
    print(f"{name:<40} alone {alone:8.2f} {unit:<3} with Volery {ours:8.2f} {unit}", flush=True)
    return alone, ours


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    targets = []
    for kind in PROGRAMS:
        name = f"{kind}, {options.steps} steps"
        alone, ours = side_by_side(name, "s", options.runs, partial(cli_seconds, kind, options.steps))
        targets.append(rig.Target(f"{name}, as a ratio", ours / alone, 1.15))
    alone, ours = side_by_side("A model call of 100 KB", "ms", options.runs, call_milliseconds)
    targets.append(rig.Target("Milliseconds added to a model call", ours - alone, 2))
    with rig.scratch() as scratch, Index(scratch) as index:
        url = f"https://localhost:{index.server_port}"
        install = f"v/bin/pip install -q --disable-pip-version-check -i {url}/simple {' '.join(PACKAGES)}"
        # On ext4 with no journal, new files are slow to make after many were deleted. So each run's stay.
        venv = "python3 -m venv v"
        alone, ours = side_by_side(
            "pip install", "s", options.runs, lambda ours: in_shell(index, venv, install, ours, scratch)[0]
        )
        targets.append(rig.Target("An install, as a ratio", ours / alone, 1.2))
        download = f"curl -fsS -o /dev/null {url}/mib/1024"
        side_by_side("A download of 1 GiB", "s", options.runs, lambda ours: in_shell(index, ":", download, ours)[0])
        idle, busy = (in_shell(index, ":", command, True)[1] for command in (":", download))
        print(f"Volery's peak is {idle:.1f} MiB with no download, and {busy:.1f} MiB with that one")
        targets.append(rig.Target("MiB added by a download of 1 GiB", busy - idle, 16))
    return int(not all([target.report() for target in targets]))


if __name__ == "__main__":
    sys.exit(main())
