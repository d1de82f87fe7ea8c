"""`python -m benchmarks.accuracy DATA [JOB...]`: the default models' alerts on data that did not guide their design."""

import argparse
import tempfile
from pathlib import Path

import polars as pl
from scipy.stats import binomtest

import threatsift

ORDINARY_COMMITS = 3000
TRAINING_PAGES = ("html2022", "phishintention_text", "formasaurus_benign")
TRAINING_COMMITS = ("patchrnn_c", "advisory_multilang")


def show(name, alerts, total):
    low, high = binomtest(alerts, total).proportion_ci(method="wilson")
    print(f"{name:68} {alerts:5} of {total:5} {alerts / total:6.1%}  ({low:.1%} to {high:.1%})", flush=True)


def scan_table(table):
    """Every finding for the rows of a table, alert or not."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.parquet"
        table.write_parquet(path)
        return list(threatsift.scan(path, include_all=True))


def traffic(data):
    """`ddos` on captures that share no packets with those it was designed on."""
    labels = pl.read_csv(data / "traffic/labels.csv").filter(pl.col("same_as").is_null())
    for (label,), group in labels.sort("label").group_by("label", maintain_order=True):
        alerts = [bool(list(threatsift.scan(data / "traffic" / path, detectors=["ddos"]))) for path in group["path"]]
        show(f"ddos, {label}", sum(alerts), len(alerts))


def patches(data):
    """Every fix, and a sample of the other commits, of the projects that have no commit in the training data."""
    older = pl.concat(pl.read_parquet(data / f"patches/{name}.parquet")["project_group"] for name in TRAINING_COMMITS)
    history = pl.read_parquet(data / "patches/advisory_history.parquet")
    seen = pl.col("project_group").is_in(older.unique().to_list()) | pl.col("in_older_files")
    unseen = history.filter(~seen.any().over("project_group"))
    print(unseen["project_group"].n_unique(), "projects")
    fixes = unseen.filter(label=1)
    announced = pl.col("message").str.contains(r"(?i)CVE-\d|GHSA-")
    groups = {
        "fixes that name an advisory": fixes.filter(announced),
        "fixes that name none": fixes.filter(~announced),
        "other commits": unseen.filter(label=0).sample(ORDINARY_COMMITS, seed=0),
    }
    for name, commits in groups.items():
        findings = scan_table(commits.select("message", "diff", commit_id="commit"))
        # Commits that change the same lines are listed both together and singly.
        alerted = {finding.subject for finding in findings if finding.alert}
        assert {finding.subject for finding in findings} == set(commits["commit"])
        show(f"patch, {name}", commits["commit"].is_in(alerted).sum(), len(commits))


def pages(data):
    """Other collectors' pages, without the hosts that occur in the training data."""
    hosts = pl.concat(pl.read_parquet(data / f"pages/{name}.parquet", columns=["host"]) for name in TRAINING_PAGES)
    host = pl.col("host").str.strip_prefix("www.")
    seen = host.is_in(hosts.select(host).drop_nulls().to_series().to_list()).fill_null(False)
    for name in ("phishblitz2024", "fathom_benign", "deep_benign"):
        table = pl.read_parquet(data / f"pages/{name}.parquet").filter(~seen)
        # One collector dropped the scheme.
        url = pl.col("url").str.replace(r"^(https?://)?", "https://")
        for columns in (["html"], ["html", "url"]):
            findings = scan_table(table.with_columns(url).select(columns))
            assert len(findings) == len(table)
            show(f"page, {name}, {' and '.join(columns)}", sum(finding.alert for finding in findings), len(table))


JOBS = {"traffic": traffic, "patches": patches, "pages": pages}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Count the default models' alerts on data that is new to them.")
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; all by default")
    arguments = parser.parse_args()
    for job in arguments.jobs or JOBS:
        JOBS[job](arguments.data)
