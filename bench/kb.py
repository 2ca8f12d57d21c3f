"""Time whole `volery kb search` commands beside `rg`, over the same generated notes.

Exits 1 if Volery is the slower on any query.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import accumulate, product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import rig

PROJECT = "name: bench\ntools: { kb: { corpus_dir: notes } }\n"
NOTES_PER_FOLDER = 100


@dataclass
class Query:
    name: str
    words: list[str]


@dataclass
class Vocabulary:
    """Words by falling frequency, which follows Zipf's law."""

    words: list[str]
    gap: str
    stop: str

    def __post_init__(self) -> None:
        self.weights = list(accumulate(1 / rank for rank in range(1, len(self.words) + 1)))

    def phrase(self, rng: random.Random, length: int) -> str:
        return self.gap.join(rng.choices(self.words, cum_weights=self.weights, k=length))

    def note(self, rng: random.Random) -> str:
        lines = [f"# {self.phrase(rng, 3)}"]
        for _ in range(rng.randint(2, 6)):
            lines += ["", f"## {self.phrase(rng, 2)}", ""]
            lines += [self.phrase(rng, rng.randint(8, 18)) + self.stop for _ in range(rng.randint(4, 10))]
        return "\n".join(lines) + "\n"


def vocabularies(rng: random.Random) -> tuple[Vocabulary, Vocabulary]:
    syllables = ["".join(pair) for pair in product("bdfgklmnprtvz", "aiou")]
    latin = rng.sample(["".join(three) for three in product(syllables, repeat=3)], 30_000)
    han = [chr(0x4E00 + rng.randrange(3000)) + chr(0x4E00 + rng.randrange(3000)) for _ in range(10_000)]
    return Vocabulary(latin, " ", "."), Vocabulary(han, "", "。")


def timed(command: list[str], root: Path) -> tuple[float, bool]:
    """Milliseconds, and whether it printed anything."""
    env = {"PATH": os.environ["PATH"], "HOME": str(root), "VOLERY_HOME": str(root / ".state"), "VOLERY_TRUST": "1"}
    start = time.perf_counter()
    ended = subprocess.run(command, cwd=root, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    elapsed = (time.perf_counter() - start) * 1000
    if ended.returncode != 0 and ended.stderr:
        sys.exit(f"{' '.join(command)}: {ended.stderr.decode()}")
    return elapsed, bool(ended.stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--volery", type=Path, default=rig.VOLERY)
    parser.add_argument("--notes", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=21)
    args = parser.parse_args()
    kb = [str(args.volery.resolve()), "kb"]
    rng = random.Random(1)
    latin, han = vocabularies(rng)
    queries = [
        Query("a rare word", [latin.words[5000]]),
        Query("a frequent word", [latin.words[200]]),
        Query("four words, one very common", [latin.words[rank] for rank in (3, 400, 1500, 8000)]),
        Query("a Chinese word", [han.words[300]]),
        Query("the commonest word", [latin.words[0]]),
        Query("a word that no note has", ["absent"]),
    ]
    with TemporaryDirectory() as scratch:
        root, size = Path(scratch), 0
        (root / "volery.yaml").write_text(PROJECT)
        for number in range(args.notes):
            note = root / f"notes/{number // NOTES_PER_FOLDER}/{number}.md"
            note.parent.mkdir(parents=True, exist_ok=True)
            size += note.write_bytes((han if number % 10 == 0 else latin).note(rng).encode())
        first, again = (timed([*kb, "index"], root)[0] for _ in range(2))
        index_size = sum(file.stat().st_size for file in root.glob(".state/projects/bench/kb/*"))
        print(f"{args.notes} notes, {size / 2**20:.0f} MiB; {os.cpu_count()} cores; median of {args.runs} runs")
        print(f"Index: {index_size / 2**20:.0f} MiB, {first / 1000:.1f} s to build, {again:.0f} ms with no change\n")
        print("| Query | Volery (ms) | rg (ms) | rg / Volery |\n|---|---|---|---|")
        missed = []
        for query in queries:
            # Listing files is the least that rg can be asked for: it leaves each at its first match.
            rg = ["rg", "--ignore-case", "--files-with-matches", "|".join(query.words), "notes"]
            pairs = [(timed([*kb, "search", *query.words], root), timed(rg, root)) for _ in range(args.runs)]
            if any(ours[1] != theirs[1] for ours, theirs in pairs):
                sys.exit(f"only one of the two found {query.name}")
            volery_ms, rg_ms = (median(pair[side][0] for pair in pairs) for side in (0, 1))
            print(f"| {query.name} | {volery_ms:.1f} | {rg_ms:.1f} | {rg_ms / volery_ms:.1f} |")
            if volery_ms >= rg_ms:
                missed.append(query.name)
    if missed:
        print(f"\nSlower than rg on: {', '.join(missed)}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
