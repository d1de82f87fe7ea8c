"""Ibrahim et al. (2021): Hancitor traffic by grey wolf and bee colony search."""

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
from threatsift.learning.recipes.c2.address_samples import address_samples, balanced
from threatsift.learning.swarm import INFEASIBLE, PrototypeClassifier
from threatsift.output.documents import Section
from threatsift.studies.study import Study, run_folds
from threatsift.traffic.address_statistics import SET_A, SET_B

_MODELS = {
    "Grey wolf": PrototypeClassifier("gwo"),
    "Bee colony": PrototypeClassifier("abc"),
    "Class means": PrototypeClassifier(None),
    "Random forest": RandomForestClassifier(random_state=0),
}
_PUBLISHED = {
    ("Grey wolf", "set A"): {"accuracy": 0.958, "false_alarms": 0.042},
    ("Grey wolf", "set B"): {"accuracy": 0.92, "false_alarms": 0.08},
    ("Bee colony", "set A"): {"accuracy": 0.972, "false_alarms": 0.028},
    ("Bee colony", "set B"): {"accuracy": 0.943, "false_alarms": 0.057},
}
_INTRODUCTION = """Ibrahim et al., CSIT 2(3), 2021, whose 3,000 samples are private. Our reading: a sample is one
address in one window of 10 s, and the infected host and its listed peers are the malicious ones. The swarm searches
for the class prototypes nearest to their training samples, and a sample takes the class of the nearer prototype. The
colony's constraint is at most 5% false alarms. Snapshot length and file length describe the recording, and are left
out. Classes are balanced, so guessing gives 50%. The paper's protocol scales min-max and splits at random, which puts
windows of one capture on both sides. The honest protocol scales by rank and holds out whole networks; where a class
comes from one network, it holds out thirds of its time."""


def run(data: Path, study: Study) -> None:
    everything = address_samples(find_captures([str(data)], Labelling(), study.say), Labelling())
    hancitor = everything.filter((pl.col("label") == 0) | pl.col("family").str.contains("(?i)hancitor"))
    for task, samples in (("Hancitor", hancitor), ("all families", everything)):
        samples = balanced(samples, 400 if study.quick else 3000)
        if samples.height < 40:
            study.say(f"{task}: skipped, because a class has fewer than 20 samples")
            continue
        labels, folds = samples["label"].to_numpy(), 1 if study.quick else 5
        _compare(study, f"paper, {task}", samples, list(splits.stratified(labels))[:folds], MinMaxScaler())
        thirds = (pl.col("first_us").rank().over("label") * 3 // (pl.len().over("label") + 1)).cast(pl.String)
        groups = pl.when(pl.col("network").n_unique().over("label") > 2).then("network").otherwise(thirds)
        held_out = list(splits.grouped(labels, samples.select(groups).to_series().to_numpy(), 3))
        held_out = [fold for fold in held_out if len(set(labels[fold.train])) == len(set(labels[fold.test])) == 2]
        if held_out:
            _compare(study, f"honest, {task}", samples, held_out[:folds], QuantileTransformer(n_quantiles=20))
    study.write(_INTRODUCTION)


def _compare(study: Study, protocol: str, samples: pl.DataFrame, folds: list[splits.Fold], scaler: object) -> None:
    pictures = {}
    for features, columns in (("set A", SET_A), ("set B", SET_B)):
        rows, costs = samples.select(columns).to_numpy(), {}
        for name, model in _MODELS.items():
            outcome = run_folds(make_pipeline(scaler, model), rows, samples["label"].to_numpy(), folds)
            published = _PUBLISHED.get((name, features)) if protocol.endswith("Hancitor") else None
            study.record(name, protocol, features, outcome.metrics, published)
            if convergence := getattr(outcome.model[-1], "convergence_", None):
                costs[name] = [cost if cost < INFEASIBLE else np.nan for cost in convergence]
        title = f"Convergence, {features}"
        pictures[title] = figures.lines(f"{title}: mean distance to the prototypes", costs, "iteration")
    study.sections.append(Section(f"Figures: {protocol} ({samples.height:,} samples)", figures=pictures))
