"""An executable tool: its arguments come on stdin, and what it prints goes to the model."""

import json
import sys
from pathlib import Path


def main() -> None:
    path = Path(json.load(sys.stdin)["path"])
    if not path.is_file():
        sys.exit(f"{path} is not a file")
    print(len(path.read_text(encoding="utf-8-sig").split()), "words")


main()
