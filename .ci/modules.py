"""Fails if sibling Rust modules import each other in a circle, or if a name is exported by a glob.

A name that a parent re-exports counts as coming from the child that defines it. What a parent
defines itself is open to all its children.

It also fails if two public types have the same name.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

Module = tuple[str, ...]

NOT_CODE = re.compile(r"""//[^\n]*|r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
PUBLIC_TYPE = re.compile(r"^pub (?:struct|enum|trait|type) (\w+)", re.MULTILINE)
# By convention, these are known by their crate's name.
OWN_TO_EACH_CRATE = {"Error", "Result"}
TOKEN = re.compile(r"\w+|::|\S")


def tokens_of(file: Path) -> list[str]:
    code = NOT_CODE.sub(" ", file.read_text())
    return TOKEN.findall(re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", code)[0])


def use_tree(tokens: list[str], at: int, prefix: Module) -> tuple[list[Module], int]:
    """The paths that start at this token, with braces multiplied out, and where they end."""
    if tokens[at] == "{":
        paths: list[Module] = []
        at += 1
        while tokens[at] != "}":
            more, at = use_tree(tokens, at, prefix)
            paths += more
            at += 2 * (tokens[at] == "as")
            at += tokens[at] == ","
        return paths, at + 1
    if tokens[at + 1] == "::" and tokens[at + 2] != "<":
        return use_tree(tokens, at + 2, (*prefix, tokens[at]))
    return [(*prefix, tokens[at])], at + 1


class Crate:
    def __init__(self, source: Path) -> None:
        self.files: dict[Module, Path] = {}
        for file in sorted(source.rglob("*.rs")):
            *folders, name = file.relative_to(source).with_suffix("").parts
            if name != "tests":
                is_root = name == "mod" or (not folders and name in ("lib", "main"))
                self.files[(*folders,) if is_root else (*folders, name)] = file
        self.paths = {module: list(self.read(module)) for module in self.files}

    def read(self, module: Module) -> Iterator[tuple[Module, bool]]:
        """Each path into this crate, from its root, and whether it is re-exported."""
        tokens, at = tokens_of(self.files[module]), 0
        while at + 1 < len(tokens):
            word, before = tokens[at], tokens[at - 1]
            is_own = word in ("crate", "super", "self") or (*module, word) in self.files
            if not is_own or tokens[at + 1] != "::" or before == "::":
                at += 1
                continue
            is_export = before == "use" and tokens[at - 2] in ("pub", ")")
            paths, at = use_tree(tokens, at, ())
            for path in paths:
                whole = module
                for part in path:
                    special = {"crate": (), "super": whole[:-1], "self": whole}
                    whole = special.get(part, (*whole, part))
                yield whole, is_export

    def home(self, path: Module) -> Module:
        """The module that defines what the path names."""
        module = next(path[:n] for n in range(len(path), -1, -1) if path[:n] in self.files)
        if module != path:
            for origin, _ in self.paths[module]:
                is_import = origin[-1] == path[len(module)] and origin[:-1] in self.files
                if is_import and origin[:-1] != module:
                    return self.home(origin)
        return module

    def faults(self) -> Iterator[str]:
        imports: dict[Module, dict[Module, set[str]]] = defaultdict(lambda: defaultdict(set))
        for module, paths in self.paths.items():
            for path, is_export in paths:
                if path[-1] == "*" and is_export:
                    yield f"{self.files[module]} exports by a glob"
                for depth, (own, other) in enumerate(zip(module, self.home(path), strict=False)):
                    if own != other:
                        use = f"{self.files[module]} uses {'::'.join(path)}"
                        imports[(*module[:depth], own)][(*module[:depth], other)].add(use)
                        break
        while circle := find_circle(imports):
            # The thinnest link is the likeliest mistake.
            user, used = min(pairwise(circle), key=lambda link: len(imports[link[0]][link[1]]))
            names = " > ".join(module[-1] for module in circle)
            yield f"a circle, {names}: {'; '.join(sorted(imports[user].pop(used)))}"


def find_circle(imports: Mapping[Module, Iterable[Module]]) -> list[Module]:
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def shared_names(crates: Mapping[str, Crate]) -> Iterator[str]:
    homes: dict[str, list[str]] = defaultdict(list)
    for file in (file for name, crate in crates.items() if name != "testkit" for file in crate.files.values()):
        for name in set(PUBLIC_TYPE.findall(file.read_text())) - OWN_TO_EACH_CRATE:
            homes[name].append(str(file))
    for name, files in sorted(homes.items()):
        if len(files) > 1:
            yield f"{name} names {len(files)} public types: {', '.join(files)}"


if __name__ == "__main__":
    sources = sorted(Path("crates").glob("*/src"))
    crates = {source.parent.name: Crate(source) for source in sources}
    faults = [fault for crate in crates.values() for fault in crate.faults()]
    faults += shared_names(crates)
    print(*faults, f"{len(faults)} faults in the modules of {len(sources)} crates", sep="\n")
    sys.exit(bool(faults) or not sources)
