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


def judge_capture(folder, row):
    """Whether each detector alerted at all, and whether it named the labelled host and one of its controllers."""
    findings = list(threatsift.scan(folder / row["path"], detectors=["c2", "ddos"]))
    c2 = [finding for finding in findings if finding.detector == "c2"]
    on_host = [finding for finding in c2 if finding.subject in (row["infected_host"] or "").split()]
    peers = {finding.peer.rpartition(":")[0].strip("[]") for finding in on_host if finding.peer}
    controllers = set((row["c2_addresses"] or "").split())
    return row | {
        "c2, any alert": bool(c2),
        "c2, on the host": bool(on_host),
        "c2, and a listed controller": bool(peers & controllers if controllers else on_host),
        "ddos, any alert": any(finding.detector == "ddos" for finding in findings),
    }


def traffic(data):
    """Captures that share no packets with those the two models were designed on."""
    older = pl.read_csv(data / "captures/labels.csv")
    labels = pl.read_csv(data / "traffic/labels.csv").filter(pl.col("same_as").is_null())
    rows = [judge_capture(data / "traffic", row) for row in labels.iter_rows(named=True)]
    captures = pl.DataFrame(rows, infer_schema_length=None)
    # The older infections from malware-traffic-analysis.net came through other repositories.
    known = pl.col("repo").is_in(older["repo"].to_list()) | (pl.col("publisher") == "malware-traffic-analysis.net")
    for name, subset in {"all": captures, "new publishers": captures.filter(~known)}.items():
        for label, group in subset.sort("label").group_by("label", maintain_order=True):
            for result in group.select("^(c2|ddos), .*$"):
                show(f"{label[0]}, {name}: {result.name}", result.sum(), len(result))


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
