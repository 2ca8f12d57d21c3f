#!/usr/bin/env python3
"""Prints crates/models/src/prices/newer.json: the main vendors' models that the Python package of
genai-prices has and its crate, which is released less often, does not.

    pip install genai-prices
    packaging/prices.py PATH/TO/THE/CRATE/data/prices.json
"""

import importlib
import json
import sys
from datetime import date, time
from decimal import Decimal
from pathlib import Path

VENDORS = ["anthropic", "aws", "deepseek", "google", "openai", "x-ai"]
KEPT = ["id", "match", "context_window", "prices", "price_variants"]


def plain(value: object) -> object:
    """For `json.dumps`: the form that the package's own data files have."""
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return {k.rstrip("_"): v for k, v in vars(value).items() if v is not None and k[0] != "_"}


def entry(model: object) -> str:
    fields = {key: value for key, value in json.loads(json.dumps(model, default=plain)).items() if key in KEPT}
    # Volery makes no batch calls.
    fields["price_variants"] = [it for it in fields.get("price_variants", []) if "processing" not in it["when"]]
    return json.dumps(fields, separators=(",", ":"))


def main() -> None:
    known = {(it["id"], model["id"]) for it in json.loads(Path(sys.argv[1]).read_text()) for model in it["models"]}
    lists = []
    for vendor in importlib.import_module("genai_prices.data").providers:
        if vendor.id in VENDORS:
            head = json.dumps({"id": vendor.id, "name": vendor.name, "api_pattern": vendor.api_pattern})
            models = ",\n".join(entry(model) for model in vendor.models if (vendor.id, model.id) not in known)
            lists.append(f'{head[:-1]}, "models": [\n{models}\n]}}')
    print("[" + ",\n".join(lists) + "]")


main()
