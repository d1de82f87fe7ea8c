"""Ibrahim et al. (2021): Hancitor traffic by grey wolf and bee colony search."""

from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer

from threatsift.learning.data import splits
from threatsift.learning.data.labelled_captures import find_captures
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.learning.measuring import figures
from threatsift.learning.recipes.c2.address_samples import balance_classes, collect_address_samples
from threatsift.learning.swarm import INFEASIBLE, PrototypeClassifier
from threatsift.output.report.documents import Section
from threatsift.studies.study import Study, run_folds
from threatsift.traffic.address_statistics import SET_A, SET_B

_MODELS = {
    "Grey wolf": PrototypeClassifier("gwo"),
    "Bee colony": PrototypeClassifier("abc"),
    "Class means": PrototypeClassifier(None, prototypes=1),
    "k-means, no search": PrototypeClassifier(None),
    "Random forest": RandomForestClassifier(random_state=0),
}
_SCALERS = {"min-max": MinMaxScaler(), "rank": QuantileTransformer(n_quantiles=30)}
_PUBLISHED = {
    ("Grey wolf", "set A"): {"accuracy": 0.958, "false_alarms": 0.042},
    ("Grey wolf", "set B"): {"accuracy": 0.92, "false_alarms": 0.08},
    ("Bee colony", "set A"): {"accuracy": 0.972, "false_alarms": 0.028},
    ("Bee colony", "set B"): {"accuracy": 0.943, "false_alarms": 0.057},
}
_INTRODUCTION = """Ibrahim et al., CSIT 2(3), 2021, whose 3,000 samples are private. Our reading: a sample is one
address in one window of 10 s, and the infected host and its listed peers are the malicious ones. Snapshot length and
file length describe the recording, and are left out. Features are scaled by rank. A sample takes the class of the
nearest of up to 16 prototypes a class, which start as k-means. The swarm moves them so that each training sample is
nearer, by Euclidean distance, to its own class than to the other. The colony's constraint is at most 5% false alarms.
The ablation tries plainer readings: min-max scaling, one prototype a class, and the distance to a sample's own class
alone. Classes are balanced, so guessing gives 50%. The paper's protocol splits at random, which puts windows of one
capture on both sides. The honest protocol holds out whole benign networks, and whole Hancitor infections or whole
families; where a class has fewer than three of those, it holds out thirds of its time."""


def run(data: Path, study: Study) -> None:
    """Run the study on the labelled captures in a folder, and write its report."""
    listings = [] if (data / "labels.csv").is_file() else sorted(data.glob("*/labels.csv"))
    captures = find_captures([str(path) for path in listings or [data]], Labelling(), study.say)
    everything = collect_address_samples(captures, Labelling())
    hancitor = everything.filter((pl.col("label") == 0) | pl.col("family").str.contains("(?i)hancitor"))
    for task, samples, unit in (("Hancitor", hancitor, "path"), ("all families", everything, "family")):
        samples = balance_classes(samples, 400 if study.quick else 3000)
        if samples.height < 40:
            study.say(f"{task}: skipped, because a class has fewer than 20 samples")
            continue
        most_folds = 1 if study.quick else 5
        at_random = list(splits.split_stratified(samples["label"].to_numpy()))[:most_folds]
        _compare(study, f"paper, {task}", samples, at_random)
        if held_out := _make_honest_folds(samples, unit)[:most_folds]:
            _compare(study, f"honest, {task}", samples, held_out)
        if task == "Hancitor":
            _ablate(study, samples, at_random)
    study.write(_INTRODUCTION)


def _make_honest_folds(samples: pl.DataFrame, malware_unit: str) -> list[splits.Fold]:
    labels = samples["label"].to_numpy()
    samples = samples.with_columns(group=pl.when(label=0).then("network").otherwise(malware_unit))
    thirds = (pl.col("first_us").rank().over("label") * 3 // (pl.len().over("label") + 1)).cast(pl.String)
    groups = pl.when(pl.col("group").n_unique().over("label") > 2).then("group").otherwise(thirds)
    folds = splits.split_by_group(labels, samples.select(groups).to_series().to_numpy(), 3)
    return [fold for fold in folds if len(set(labels[fold.train])) == len(set(labels[fold.test])) == 2]


def _ablate(study: Study, samples: pl.DataFrame, folds: list[splits.Fold]) -> None:
    rows, labels = samples.select(SET_A).to_numpy(), samples["label"].to_numpy()
    for scaling, fitness, count in product(_SCALERS, ("distance", "margin"), (1, 16)):
        model = make_pipeline(_SCALERS[scaling], PrototypeClassifier("gwo", prototypes=count, fitness=fitness))
        name = f"Grey wolf, {scaling}, {fitness}, {count} a class"
        study.record(name, "ablation, Hancitor", "set A", run_folds(model, rows, labels, folds).metrics)


def _compare(study: Study, protocol: str, samples: pl.DataFrame, folds: list[splits.Fold]) -> None:
    pictures = {}
    for features, columns in (("set A", SET_A), ("set B", SET_B)):
        rows, costs = samples.select(columns).to_numpy(), {}
        for name, model in _MODELS.items():
            outcome = run_folds(make_pipeline(_SCALERS["rank"], model), rows, samples["label"].to_numpy(), folds)
            published = _PUBLISHED.get((name, features)) if protocol.endswith("Hancitor") else None
            study.record(name, protocol, features, outcome.metrics, published)
            if convergence := getattr(outcome.model[-1], "convergence_", None):
                costs[name] = [cost if cost < INFEASIBLE else np.nan for cost in convergence]
        title = f"Convergence, {features}"
        pictures[title] = figures.draw_lines(f"{title}: smoothed share of training errors", costs, "iteration")
    study.sections.append(Section(f"Figures: {protocol} ({samples.height:,} samples)", figures=pictures))
