"""`scan` of a list of URLs, beside only hashing their character n-grams with scikit-learn."""

import sys

import polars as pl

from benchmarks.measuring import THREATSIFT, expect, measure, report
from tests.support import SHARED
from threatsift.models.urls.scoring import score_urls

_PEER = """
import sys
from sklearn.feature_extraction.text import HashingVectorizer
HashingVectorizer(analyzer="char", ngram_range=(3, 5)).transform(open(sys.argv[1], encoding="utf-8"))
"""


def sample_urls(count):
    urls = pl.read_parquet(SHARED / "pages/urls.parquet")["url"]
    urls = urls.filter(~urls.str.starts_with("https."))  # a line that is no URL would make the scan partial
    return urls.sample(count, with_replacement=True, seed=0)


def run(folder, scale):
    if not SHARED.is_dir():
        print("urls: skipped, as the real URLs in ../shared are not here")
        return
    count, listed = scale * 100_000, folder / "urls.txt"
    listed.write_text("\n".join(sample_urls(count)), encoding="utf-8")
    peers = {"HashingVectorizer": measure([sys.executable, "-c", _PEER, listed], repeats=1)}
    alerts = int(score_urls(listed.read_text(encoding="utf-8").split("\n")).alerts.sum())
    checks = {"table": None, "jsonl": lambda output, _: expect("alerts", output.count('"finding"'), alerts)}
    for format, check in checks.items():
        ours = measure([THREATSIFT, "scan", listed, "--format", format], check=check)
        report(f"scan, {count:,} URLs, about half of them phishing, as {format}", ours, peers)
        print(f"    {count / ours.seconds:,.0f} URLs a second", flush=True)
