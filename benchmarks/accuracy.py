"""`python -m benchmarks.accuracy DATA [JOB...]`: the default models' alerts on data that did not guide their design."""

import argparse
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import binomtest

import threatsift
from threatsift._util.arrays import sigmoid
from threatsift.detectors.registry import create_detector
from threatsift.learning.data.labelled_commits import load_commits
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.learning.measuring.review_queues import measure_whole_history
from threatsift.learning.recipes import load_recipe
from threatsift.learning.recipes.interface import Training
from threatsift.learning.recipes.patch.flaws import measure_flaws
from threatsift.learning.recipes.patch.recipe import measure_histories
from threatsift.models.folder import WEIGHTS
from threatsift.records.commits.history import HISTORY, HISTORY_PARTS

# GitHub gives the last of these subjects to the merge of an advisory's private fork.
ANNOUNCING = r"(?i)CVE-\d|GHSA-|^Merge commit from fork"
TRAINING_COMMITS = ("advisory_history", "advisory_multilang", "patchrnn_c")


def show(name, alerts, total):
    low, high = binomtest(alerts, total).proportion_ci(method="wilson")
    print(f"{name:68} {alerts:5} of {total:5} {alerts / total:6.1%}  ({low:.1%} to {high:.1%})", flush=True)


def traffic(data):
    """`ddos` on captures that share no packets with those it was designed on."""
    labels = pl.read_csv(data / "traffic/labels.csv").filter(pl.col("same_as").is_null())
    for (label,), group in labels.sort("label").group_by("label", maintain_order=True):
        alerts = [bool(list(threatsift.scan(data / "traffic" / path, detectors=["ddos"]))) for path in group["path"]]
        show(f"ddos, {label}", sum(alerts), len(alerts))


def patches(data):
    """The default model, trained again without a fifth of the project groups, and measured on that fifth."""
    is_aside = pl.col("project_group").map_elements(
        lambda name: name != "unknown" and zlib.crc32(name.lower().encode()) % 5 == 0, pl.Boolean
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for table in TRAINING_COMMITS:
            pl.read_parquet(data / f"patches/{table}.parquet").filter(~is_aside).write_parquet(
                folder / f"{table}.parquet"
            )
        aside = pl.read_parquet(data / "patches/advisory_history.parquet").filter(is_aside)
        aside.write_parquet(folder / "aside.parquet")
        tables = [str(folder / f"{table}.parquet") for table in TRAINING_COMMITS]
        trained = load_recipe("patch").train(Training("patch", tables, folder, print, folds=5))
        (folder / WEIGHTS).write_bytes(trained.files[WEIGHTS])
        detector = create_detector(trained.model)
        tested = load_commits([str(folder / "aside.parquet")], Labelling(), print)
    print(aside["project_group"].n_unique(), "project groups,", tested.labels.sum(), "fixes")
    commits = tested.attach_peers()
    is_later = np.isin(HISTORY, [*HISTORY_PARTS["release"], *HISTORY_PARTS["backports"]])
    for name, shown in {
        "with their history": commits,
        "as the newest commits": [replace(c, history=np.where(is_later, np.nan, c.history)) for c in commits],
        "as lone patches": [replace(commit, peers=None) for commit in commits],
    }.items():
        print(
            f"patch, {name}:",
            measure_histories(tested, sigmoid(detector.compute_logits(shown)), trained.model.threshold),
        )
    judged = detector.judge(commits)
    announced = set(aside.filter(pl.col("message").str.contains(ANNOUNCING))["commit"])
    is_silent = ~tested.facts["found_by_copy"].to_numpy() & [commit.id not in announced for commit in commits]
    scores, weights = sigmoid(judged.logits), tested.facts["weight"].to_numpy()
    alerts = scores >= trained.model.threshold
    results = measure_whole_history(tested.labels, scores, alerts, weights, tested.group_by_repository(), is_silent)
    print(f"patch, {tested.labels[is_silent].sum()} fixes that name no advisory:", results)
    flaws = [judged.explain(at).cwe if label else None for at, label in enumerate(tested.labels)]
    print(f"patch, {(tested.facts['cwe'] != '').sum()} fixes with a CWE:", measure_flaws(tested, flaws))


JOBS = {"traffic": traffic, "patches": patches}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Count the default models' alerts on data that is new to them.")
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; all by default")
    arguments = parser.parse_args()
    for job in arguments.jobs or JOBS:
        JOBS[job](arguments.data)
