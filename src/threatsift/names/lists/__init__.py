"""The lists that ship in the package. Each file says at its top what it holds and where that comes from."""

import gzip
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
POPULAR_SITES = "popular-sites.txt.gz"


def read_text(file: str) -> str:
    """Return the text of a list, which may be compressed."""
    content = (FOLDER / file).read_bytes()
    return (gzip.decompress(content) if file.endswith(".gz") else content).decode()


def read_lines(file: str) -> list[str]:
    """Return the lines of a list that are not comments."""
    return [line for line in read_text(file).splitlines() if not line.startswith("#")]


@cache
def read_names(file: str) -> tuple[str, ...]:
    """Return the names in a list, which stand between spaces or on lines of their own."""
    return tuple(" ".join(read_lines(file)).split())


@cache
def read_table(file: str) -> dict[str, Any]:
    """Return the content of a TOML file."""
    return tomllib.loads(read_text(file))


def place_pattern(kind: str) -> str:
    """Return one regular expression for a kind of host or link in places.toml."""
    return "|".join(read_table("places.toml")[kind])
