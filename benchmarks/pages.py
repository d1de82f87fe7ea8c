"""`scan` of saved pages, beside extracting their text with BeautifulSoup and lxml."""

import sys
from pathlib import Path

import polars as pl

from benchmarks.measuring import THREATSIFT, measure, report
from tests.support import SHARED

_PEER = """
import pathlib, sys, bs4
for path in pathlib.Path(sys.argv[1]).iterdir():
    bs4.BeautifulSoup(path.read_bytes(), "lxml").get_text()
"""


def run(folder, scale):
    if not SHARED.is_dir():
        print("pages: skipped, as the real pages in ../shared are not here")
        return
    pages = pl.concat(pl.read_parquet(SHARED / f"pages/{name}.parquet") for name in ("html2022", "formasaurus_benign"))
    for number, html in enumerate(pages["html"].sample(scale * 1000, with_replacement=True, seed=0)):
        Path(folder, f"{number}.html").write_text(html, encoding="utf-8")
    peers = {"BeautifulSoup": measure([sys.executable, "-W", "ignore", "-c", _PEER, folder])}
    report(f"scan, {scale * 1000:,} saved pages", measure([THREATSIFT, "scan", folder]), peers)
