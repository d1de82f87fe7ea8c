"""`scan` of the same pages as files, a table and a WARC, beside extracting their text with BeautifulSoup and lxml."""

import re
import sys
from functools import partial

import polars as pl

import threatsift
from benchmarks.measuring import THREATSIFT, expect, measure, report
from tests.support import SHARED
from tests.synthetic.pages import warc_record

_PEER = """
import pathlib, sys, bs4
for path in pathlib.Path(sys.argv[1]).iterdir():
    print(len(bs4.BeautifulSoup(path.read_bytes(), "lxml").get_text()))
"""
_SUMMARY = re.compile(r"(\d+) alerts in \d+ inputs? \((\d+) records")


def run(folder, scale):
    if not SHARED.is_dir():
        print("pages: skipped, as the real pages in ../shared are not here")
        return
    count, files, table, archive = scale * 1000, folder / "files", folder / "pages.parquet", folder / "pages.warc"
    pages = sample_pages(count)
    pages.write_parquet(table)
    files.mkdir()
    with archive.open("wb") as records:
        for number, (html, url) in enumerate(pages.iter_rows()):
            (files / f"{number}.html").write_text(html, encoding="utf-8")
            records.write(warc_record(url, html.encode(), headers="Content-Type: text/html; charset=utf-8"))
    command = [sys.executable, "-W", "ignore", "-c", _PEER, files]
    peers = {"BeautifulSoup": measure(command, check=lambda output, _: expect("pages", len(output.split()), count))}
    # The library reads the files in one process, and the archive must give what the table does.
    bare, with_urls = (sum(1 for _ in threatsift.scan(path)) for path in (files, table))
    for what, path, alerts in (
        ("saved pages", files, bare),
        ("pages with URLs in a table", table, with_urls),
        ("pages in a WARC", archive, with_urls),
    ):
        report(
            f"scan, {count:,} {what}", measure([THREATSIFT, "scan", path], check=partial(_check, alerts, count)), peers
        )


def sample_pages(count):
    """Most of these pages were collected without their URL, so each gets another real one."""
    sets = (pl.read_parquet(SHARED / f"pages/{name}.parquet") for name in ("html2022", "formasaurus_benign"))
    html = pl.concat(sets)["html"].sample(count, with_replacement=True, seed=0)
    urls = pl.read_parquet(SHARED / "pages/urls.parquet")["url"].unique(maintain_order=True)
    return pl.DataFrame([html, urls.filter(urls.str.contains(r"^https?://[!-~]+$")).sample(count, seed=0)])


def _check(alerts, count, output, _):
    summary = _SUMMARY.search(output.replace(",", ""))
    expect("alerts and pages", summary and tuple(map(int, summary.groups())), (alerts, count))
