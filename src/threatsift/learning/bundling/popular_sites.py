"""The list of popular sites that ships in the package."""

import gzip
from pathlib import Path

import polars as pl

from threatsift._util.files import write_file_atomically
from threatsift.names.domains import add_sites
from threatsift.names.lists import FOLDER, POPULAR_SITES

_CREDIT = """\
# The registered domains in Cisco Umbrella's top 20,000 host names and Tranco's top 10,000 (Le Pochat et al., 2019),
# as the MISP project publishes them in its warning lists under CC0. Popular does not mean safe.
"""


def rebuild_popular_sites(data: Path) -> None:
    """Write the bundled list from the public rankings in the data folder."""
    names = pl.read_parquet(data / "traffic/domains/popular-recent.parquet").select(name="domain")
    sites = add_sites(names).filter(pl.col("site") != pl.col("suffix"), pl.col("suffix") != "in-addr.arpa")
    text = _CREDIT + "\n".join(sites["site"].unique().sort()) + "\n"
    with write_file_atomically(FOLDER / POPULAR_SITES) as draft:
        draft.write_bytes(gzip.compress(text.encode(), mtime=0))
