"""`python -m threatsift.learning.bundling.established_sites FOLDER` rebuilds the lists of `names/established.py`.

FOLDER is `lists` in the MISP project's warning lists, which the package `pymispwarninglists` also holds.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.files import write_file_atomically
from threatsift._util.texts import Texts
from threatsift.names.brands import load_brand_table
from threatsift.names.established import ESTABLISHED, SHORTEST_FAMOUS, hash_names
from threatsift.names.lists import FOLDER, POPULAR_SITES, read_names
from threatsift.names.suffixes import split_suffixes

# A word that this many ranked sites join to others with a hyphen is an ordinary word.
_ORDINARY_USES = 12


def rebuild_established(folder: Path) -> None:
    """Write the established sites, the other ranked ones, the famous names and the counts of each suffix.

    A site is established if it is a bank, a university or in both rankings. Either ranking alone holds some phishing,
    but they were taken eleven months apart, which few such domains last.
    """
    tranco, chrome, banks, universities, dynamic = (
        _read_sites(folder / name / "list.json")
        for name in ("tranco", "google-chrome-crux-1million", "bank-website", "university_domains", "dynamic-dns")
    )
    lasting = tranco.is_in(chrome.implode())
    sites = pl.concat([tranco.filter(lasting), banks, universities])
    suffixes = pl.DataFrame({"hash": _hash(tranco.str.replace(r"^[^.]*\.", "")), "lasting": lasting})
    suffixes = suffixes.group_by("hash").agg(pl.len(), pl.col("lasting").sum()).sort("hash")
    with write_file_atomically(FOLDER / ESTABLISHED) as draft, draft.open("wb") as file:
        np.savez(
            file,
            sites=np.unique(_hash(sites.filter(~sites.is_in(dynamic.implode())))),
            ranked=np.unique(_hash(tranco.filter(~lasting & ~tranco.is_in(dynamic.implode())))),
            famous=_hash_famous_names(tranco, banks),
            suffixes=suffixes["hash"].to_numpy(),
            suffix_counts=suffixes.drop("hash").to_numpy(),
        )


def _read_sites(file: Path) -> pl.Series:
    """Return the registered domains in one list, without those under which anyone can get a name."""
    hosts = pl.Series(json.loads(file.read_bytes())["list"])
    split = split_suffixes(hosts.str.strip_prefix(".").str.to_lowercase())
    return split.site.filter(~split.is_shared).unique()


def _hash_famous_names(ranked: pl.Series, banks: pl.Series) -> Array:
    """Hash the labels of the popular sites, the brands and the banks, apart from ordinary words."""
    words = ranked.str.extract(r"^([^.]*-[^.]*)").str.extract_all("[a-z]+").explode().alias("word").value_counts()
    ordinary = words.filter(pl.col("count") >= _ORDINARY_USES)["word"]
    sites = pl.concat([pl.Series(read_names(POPULAR_SITES)), load_brand_table()["site"], banks])
    labels = sites.str.extract(rf"^([a-z]{{{SHORTEST_FAMOUS},}})\.").drop_nulls()
    return np.unique(_hash(labels.filter(~labels.is_in(ordinary.implode()))))


def _hash(names: pl.Series) -> Array:
    return hash_names(Texts.of(names))


if __name__ == "__main__":
    rebuild_established(Path(sys.argv[1]))
