"""Measure Volery beside its peers and on its own, and print the ratios. Exits 1 if it misses a target."""

import argparse
import sys
from dataclasses import dataclass, fields
from itertools import product
from statistics import median

import scale
from peers import DATABASE, PEERS, PROMPT
from rig import HERE, TEAM, VOLERY, Target, model_server, require, scratch, timed, write_team

OURS = "volery"
BASELINE = "openai-agents"
# By agents x steps: the most that Volery may use, as a share of the baseline's.
TARGETS = {
    "1x200": {"first_request_s": 1 / 30, "cpu_s": 1 / 25, "disk_mib": 2},
    "100x10": {"first_request_s": 1 / 30, "cpu_s": 1 / 25},
}


@dataclass
class Sample:
    cpu_s: float
    wall_s: float
    first_request_s: float
    peak_mib: float
    disk_mib: float


def measure(url: str, runtime: str, scenario: str) -> Sample:
    agents, steps = map(int, scenario.split("x"))
    with scratch() as directory:
        if runtime == OURS:
            write_team(directory, url, f"loop-{steps}", agents)
            run = timed([VOLERY, "run", TEAM, "-m", PROMPT, "--to", "#project"], directory, url)
            require(run.output.count("done") == agents, run)
        else:
            job = [f"--url={url}", f"--steps={steps}", f"--agents={agents}"]
            run = timed([sys.executable, str(HERE / "peers.py"), runtime, *job], directory, url)
        require((run.stats["requests"], run.stats["whole_reads"]) == (agents * (steps + 1), agents * steps), run)
        stored = [*directory.glob(f"{DATABASE}*"), *directory.glob("projects/**/*")]
        disk_mib = sum(file.stat().st_size for file in stored if file.is_file()) / 2**20
        return Sample(run.cpu_s, run.wall_s, run.first_request_s, run.peak_mib, disk_mib)


def report(scenario: str, samples: dict[str, list[Sample]]) -> list[Target]:
    """Print one scenario's medians, each with its ratio to Volery's."""
    names = [field.name for field in fields(Sample)]
    medians = {
        runtime: {name: median(getattr(sample, name) for sample in runs) for name in names}
        for runtime, runs in samples.items()
    }
    ours = medians[OURS]
    print(f"\n{scenario:<16}", *(f"{name:>19}" for name in names))
    for runtime, row in medians.items():
        print(f"{runtime:<16}", *(f"{row[name]:>10.3f} {row[name] / ours[name]:>7.2f}x" for name in names))
    return [
        Target(f"{scenario} {name}, beside {BASELINE}", ours[name] / medians[BASELINE][name], most)
        for name, most in TARGETS.get(scenario, {}).items()
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help=f"beside {BASELINE}; default: all")
    parser.add_argument("--scenarios", nargs="*", default=TARGETS, metavar="AGENTSxSTEPS")
    parser.add_argument("--alone", nargs="*", choices=scale.TRIALS, default=scale.TRIALS, help="default: all")
    args = parser.parse_args()

    runtimes = dict.fromkeys([OURS, BASELINE, *args.peers])
    samples: dict[str, dict[str, list[Sample]]] = {name: {key: [] for key in runtimes} for name in args.scenarios}
    with model_server() as url:
        # Runs are outermost, so that a noisy minute is shared among the runtimes.
        for _, scenario, runtime in product(range(args.runs), args.scenarios, runtimes):
            samples[scenario][runtime].append(measure(url, runtime, scenario))
        targets = [target for scenario, runs in samples.items() for target in report(scenario, runs)]
        print()
        targets += [target for trial in args.alone for target in scale.TRIALS[trial](url, args.runs)]
    print()
    return 0 if all([target.report() for target in targets]) else 1


if __name__ == "__main__":
    sys.exit(main())
