#!/usr/bin/env python3
"""Rewrites the built-in table of models' windows and prices from a checkout of models.dev.

    git clone https://github.com/anomalyco/models.dev /tmp/models.dev
    scripts/refresh_catalog.py /tmp/models.dev

It needs Python 3.11 and git. Nothing is written unless every file could be read.
"""

import argparse
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

CATALOG = Path(__file__).resolve().parent.parent / "src/model/catalog"

PROVIDERS = (
    "anthropic azure cerebras deepseek fireworks-ai google groq mistral moonshotai openai openrouter togetherai xai"
).split()

# OpenRouter lists hundreds of models, and the table is compiled into every binary.
OPENROUTER_MAKERS = (
    "amazon anthropic cohere deepseek google meta-llama minimax mistralai moonshotai nvidia openai qwen x-ai z-ai"
).split()

Table = dict[str, object]


class BadSource(Exception):
    """The checkout is not laid out as this script expects."""


class Prices(NamedTuple):
    """Dollars per million tokens. None stands for unknown, and zero for free."""

    input: Decimal | None = None
    output: Decimal | None = None
    cached_input: Decimal | None = None
    cache_write: Decimal | None = None


class Row(NamedTuple):
    """One line of the table, whose columns are these fields in order."""

    provider: str
    model: str
    window: int
    output: int | None
    images: int
    input: Decimal | None
    output_price: Decimal | None
    cached_input: Decimal | None
    cache_write: Decimal | None
    long_from: int | None
    long_input: Decimal | None
    long_output: Decimal | None
    long_cached_input: Decimal | None
    long_cache_write: Decimal | None


def as_table(value: object) -> Table:
    if not isinstance(value, dict):
        raise BadSource(f"expected a table, found {value!r}")
    return value


def as_list(value: object) -> list[object]:
    if not isinstance(value, list):
        raise BadSource(f"expected a list, found {value!r}")
    return value


def tokens(value: object) -> int | None:
    """The source writes a limit that it does not know as zero."""
    if value is not None and not (isinstance(value, int) and value >= 0):
        raise BadSource(f"expected a number of tokens, found {value!r}")
    return value or None


def dollars(value: object) -> Decimal | None:
    if value is None:
        return None
    if not (isinstance(value, int | Decimal) and value >= 0):
        raise BadSource(f"expected a price, found {value!r}")
    return Decimal(value)


def prices(cost: Table) -> Prices:
    """A zero beside a price that is not zero is a placeholder, as for a router whose charge depends on its choice."""
    input_price, output_price = dollars(cost.get("input")), dollars(cost.get("output"))
    if input_price == output_price == 0:
        return Prices(input_price, output_price)
    if not input_price or not output_price:
        return Prices()
    cache_read, cache_write = dollars(cost.get("cache_read")), dollars(cost.get("cache_write"))
    return Prices(input_price, output_price, cache_read or None, cache_write or None)


def long_context(cost: Table) -> tuple[int | None, Prices]:
    tiers = as_list(cost.get("tiers", []))
    if not tiers:
        return None, Prices()
    if len(tiers) > 1:
        raise BadSource("it has several price tiers, and the table has columns for one")
    tier = as_table(tiers[0])
    return tokens(as_table(tier.get("tier")).get("size")), prices(tier)


def merged(base: Table, overrides: Table) -> Table:
    """Tables are merged key by key, and any other value is replaced whole."""
    result = dict(base)
    for key, value in overrides.items():
        inherited = result.get(key)
        result[key] = merged(inherited, value) if isinstance(inherited, dict) and isinstance(value, dict) else value
    return result


def omit(table: Table, dotted_key: str) -> None:
    key, _, rest = dotted_key.partition(".")
    if not rest:
        table.pop(key, None)
    elif isinstance(inner := table.get(key), dict):
        omit(inner, rest)


def read_toml(path: Path) -> Table:
    return tomllib.loads(path.read_text(encoding="utf-8"), parse_float=Decimal)


def read_model(checkout: Path, path: Path) -> Table:
    """A provider's file may inherit from a file under `models`, less the keys that it omits."""
    model = read_toml(path)
    if base := model.get("base_model"):
        model = merged(read_toml(checkout / "models" / f"{base}.toml"), model)
        for dotted_key in as_list(model.get("base_model_omit", [])):
            omit(model, str(dotted_key))
    return model


def row(provider: str, name: str, model: Table) -> Row | None:
    """Gives None for a model that cannot drive an agent, or that is being withdrawn."""
    modalities, limit, cost = (as_table(model.get(key, {})) for key in ("modalities", "limit", "cost"))
    window = tokens(limit.get("input")) or tokens(limit.get("context"))
    writes_text = "text" in as_list(modalities.get("output"))
    if not (window and writes_text and model.get("tool_call")) or model.get("status") == "deprecated":
        return None
    images = int("image" in as_list(modalities.get("input")))
    long_from, long_prices = long_context(cost)
    return Row(provider, name, window, tokens(limit.get("output")), images, *prices(cost), long_from, *long_prices)


def rows(checkout: Path, provider: str) -> Iterator[Row]:
    folder = checkout / "providers" / provider / "models"
    paths = list(folder.rglob("*.toml"))
    if not paths:
        raise BadSource(f"{folder} holds no models; give the root of a checkout of models.dev")
    for path in paths:
        name = path.relative_to(folder).as_posix().removesuffix(".toml")
        # A leading tilde marks OpenRouter's alias for a maker's latest model.
        if provider == "openrouter" and name.partition("/")[0].removeprefix("~") not in OPENROUTER_MAKERS:
            continue
        try:
            if found := row(provider, name, read_model(checkout, path)):
                yield found
        except (BadSource, OSError, tomllib.TOMLDecodeError) as cause:
            raise BadSource(f"{path}: {cause}") from cause


def cell(value: str | int | Decimal | None) -> str:
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    return "" if value is None else str(value)


def table_text(checkout: Path) -> str:
    found = sorted(each for provider in PROVIDERS for each in rows(checkout, provider))
    git_log = ["git", "-C", str(checkout), "log", "-1", "--format=%H of %cs"]
    commit = subprocess.check_output(git_log, text=True).strip()
    lines = [
        "# Written by scripts/refresh_catalog.py, so an edit here is lost at the next refresh.",
        f"# The data is from models.dev (see LICENSE-models.dev), commit {commit}.",
        "# Limits are in tokens, and prices in dollars per million tokens. An empty field is unknown.",
        "# The long_ prices hold for a prompt of more than long_from tokens.",
        "# " + "\t".join(Row._fields),
        *("\t".join(map(cell, each)) for each in found),
    ]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help="a git checkout of models.dev")
    checkout: Path = parser.parse_args().checkout
    try:
        table, licence = table_text(checkout), (checkout / "LICENSE").read_bytes()
        (CATALOG / "models.tsv").write_bytes(table.encode())
        (CATALOG / "LICENSE-models.dev").write_bytes(licence)
    except (BadSource, OSError, subprocess.CalledProcessError) as cause:
        sys.exit(f"error: {cause}")


if __name__ == "__main__":
    main()
