"""Prints the licence notices of every crate that is linked into `volery` on this machine."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

NOTICE_NAMES = ("licen", "unlicen", "copying", "copyright", "notice")
RULE = "=" * 78
PREFACE = """\
Volery is linked with the crates below, unchanged. Each one's source is at the address given, and
`cargo vendor` in Volery's source fetches the very versions. It is also linked with Rust's standard
library (MIT OR Apache-2.0, The Rust Project Developers), and with SQLite and the IANA time zone
database, which are in the public domain.
"""


def cargo(*args: str) -> str:
    return subprocess.check_output(["cargo", *args], text=True)


def linked_crates() -> list[dict[str, Any]]:
    tree = cargo("tree", "--locked", "--package=volery", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(cargo("metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"))
    return [it for it in metadata["packages"] if it["source"] and (it["name"], f"v{it['version']}") in linked]


def notice_files(folder: Path) -> list[Path]:
    """Also those of C code that a crate bundles."""

    def is_notice(path: Path) -> bool:
        steps = path.relative_to(folder).parts
        is_named = any(step.lower().startswith(NOTICE_NAMES) for step in steps)
        return is_named and path.suffix != ".rs" and path.is_file()

    return sorted(filter(is_notice, folder.rglob("*")))


def main() -> None:
    parts = [PREFACE]
    first_seen: dict[str, str] = {}
    for crate in linked_crates():
        title, folder = f"{crate['name']} {crate['version']}", Path(crate["manifest_path"]).parent
        facts = [title, crate["license"], crate["repository"], ", ".join(crate["authors"])]
        parts.append("\n".join([RULE, *filter(None, facts), RULE]))
        files = notice_files(folder)
        if not files:
            parts.append("It comes with no notice of its own. The licence's standard text is elsewhere in this file.")
        for file in files:
            name, text = file.relative_to(folder), file.read_text("utf-8", "replace").strip("\n")
            here = f"{name} of {title}"
            first = first_seen.setdefault(" ".join(text.split()), here)
            parts.append(f"--- {name}\n\n{text}" if first == here else f"--- {name}: the same as {first}")
    sys.stdout.buffer.write("\n\n".join(parts).encode() + b"\n")


if __name__ == "__main__":
    main()
