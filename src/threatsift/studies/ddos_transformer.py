"""Kanagaraj et al. (2026): a feature-guided transformer for CIC-DDoS2019."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.errors import InputError
from threatsift.inputs.rows import cic
from threatsift.learning.data import splits
from threatsift.learning.data.flow_data import keep_flood_rows, load_cic
from threatsift.learning.data.labelled_tables import LabelledTable
from threatsift.learning.estimators import Classifier
from threatsift.learning.fitting.selection import measure_importances
from threatsift.learning.fitting.tuning import apply_settings, search_settings
from threatsift.learning.measuring import figures
from threatsift.learning.measuring.metrics import average_folds
from threatsift.output.report.documents import Section
from threatsift.records.needs import make_column_key
from threatsift.studies.study import Study, run_folds

_ELEVEN = (
    "bwd_max", "fwd_min", "bwd_bytes", "fwd_bytes", "packet_rate", "fwd_packets", "ack_flags", "idle_mean",
    "packet_mean", "bwd_min", "duration",
)  # fmt: skip
_SPELLINGS = {**cic.SPELLINGS, "packet_mean": "packet_length_mean pkt_len_mean"}
_NOT_MEASURES = {"unnamed0", "sourceport", "destinationport", "simillarhttp"}
_PUBLISHED = {
    "logistic": {"accuracy": 0.921, "precision": 0.91, "recall": 0.90, "f1": 0.90},
    "the eleven": {"accuracy": 0.9995, "precision": 0.9997, "recall": 0.9995, "f1": 0.9996},
    "all columns": {"accuracy": 0.9972, "f1": 0.9970},
    "eleven at random": {"accuracy": 0.9840, "f1": 0.9810},
}
_PAPERS_NETWORK = {"head_size": 256, "heads": 2, "feed_forward": 2, "blocks": 1, "dropout": 0.3, "units": 128}
_INTRODUCTION = """Kanagaraj et al., IJ-AI 15(4), 2026, on CIC-DDoS2019 (Sharafaldin et al., 2019). The paper's protocol
drops rows that repeat in every column, so rows that the model cannot tell apart still land on both sides of a split.
The honest protocol drops rows that repeat in the model's own inputs. The first of the five folds is the 80/20 split.
Our reading: a dense layer maps the features to 10 steps of 16 values; only missing and infinite values are imputed,
since a zero means "no reply". "Rank inputs" is our variant: the same network, with each feature scaled by its rank
among the training rows, and 12 epochs whose learning rate falls by a quarter each."""


@dataclass(frozen=True)
class _Data:
    columns: list[str]
    rows: Array
    labels: Array
    families: Array

    def select(self, columns: list[str]) -> "_Data":
        return _Data(columns, self.rows[:, [self.columns.index(name) for name in columns]], self.labels, self.families)

    def take(self, positions: Array) -> "_Data":
        return _Data(self.columns, self.rows[positions], self.labels[positions], self.families[positions])

    def drop_repeats(self) -> "_Data":
        return self.take(splits.find_distinct(self.rows, self.labels))


def run(data: Path, study: Study) -> None:
    """Run the study on the CIC tables in a folder, and write its report."""
    recent, older = load_cic(data, study.say)
    if not recent:
        raise InputError(f"there is no CIC-DDoS2019 table in {data}")
    # The cleaned edition is the paper's; the other samples in the shared folder overlap it.
    everything = _read_measures([table for table in recent if "dhoogla" in table.source] or recent)
    everything = everything.take(splits.sample(len(everything.labels), 4000 if study.quick else 150_000)).drop_repeats()
    chosen = np.random.default_rng(0).choice(everything.columns, 11, replace=False).tolist()
    sets = {
        "the eleven": everything.select(list(_ELEVEN)),
        "all columns": everything,
        "eleven at random": everything.select(chosen),
    }
    network = Classifier("transformer", {"epochs": 2 if study.quick else 50, "patience": 2}, by_rank=False)
    ours = apply_settings(network, {"slowdown": 0.75, "epochs": 2 if study.quick else 12, "patience": 12}).set_params(
        by_rank=True
    )
    ranking = zip(everything.columns, measure_importances(everything.rows, everything.labels), strict=True)
    counts = dict(Counter(everything.families.tolist()).most_common())
    pictures = {
        "Class counts": figures.draw_bars("Rows by class", {"rows": counts}),
        "Feature ranking": figures.draw_bars(
            "Forest importance", {"share": dict(sorted(ranking, key=lambda item: -item[1])[:20])}
        ),
    }
    study.sections.append(Section("Data", f"The eleven at random: {', '.join(chosen)}.", figures=pictures))
    _compare(study, "paper", sets, {"Transformer": (network, 5)})
    _ablate(study, sets["the eleven"], network, ours)
    sets = {name: part.drop_repeats() for name, part in sets.items()}
    _compare(study, "honest", sets, {"Transformer, rank inputs": (ours, 5), "Transformer": (network, 1)})
    _test_unseen_attacks(study, sets["the eleven"], [table for table in older if len(table.labels) >= 1000], ours)
    _search_at_random(study, sets["the eleven"], ours)
    study.write(_INTRODUCTION)


def _read_measures(tables: list[LabelledTable]) -> _Data:
    """Read the numeric columns that all tables share, with the eleven under their roles."""
    frames = []
    for table in tables:
        roles = {table.table.find(*_SPELLINGS[role].split()): role for role in _ELEVEN}
        if None in roles:
            raise InputError(f"{table.source} lacks one of the paper's eleven columns")
        numbers = (column for column in table.convert_cells() if column.dtype == pl.Float64)
        frames.append(
            pl.DataFrame({roles.get(column.name, make_column_key(column.name)): column for column in numbers})
        )
    columns = [
        name for name in frames[0].columns if name not in _NOT_MEASURES and all(name in frame for frame in frames)
    ]
    rows = pl.concat(frame.select(columns) for frame in frames).to_numpy()
    labels, families = (
        np.concatenate([getattr(table, name).to_numpy() for table in tables]) for name in ("labels", "families")
    )
    return _Data(columns, rows, labels.astype(int), families)


def _compare(study: Study, protocol: str, sets: dict[str, _Data], networks: dict[str, tuple[Classifier, int]]) -> None:
    """Measure the baseline and each network. The first network also tries the other sets of features."""
    first = next(iter(networks))
    runs = [("Logistic regression", "the eleven", Classifier("logistic", by_rank=False), 5)]
    runs += [(name, "the eleven", network, folds) for name, (network, folds) in networks.items()]
    runs += [(first, features, networks[first][0], 1) for features in ("all columns", "eleven at random")]
    scored, pictures = {}, {}
    for name, features, classifier, count in runs:
        data, folds = sets[features], list(splits.split_stratified(sets[features].labels))[:count]
        outcome = run_folds(classifier, data.rows, data.labels, folds)
        published = _PUBLISHED["logistic" if classifier.kind == "logistic" else features]
        study.record(name, f"{protocol}, {'5-fold' if count > 1 else '80/20'}", features, outcome.metrics, published)
        scored[f"{name}, {features}"] = outcome.scored
        if (name, features) == (first, "the eleven"):
            pictures = figures.draw_training_curves(name, outcome.model.history_)
            pictures["Confusion matrix"] = figures.draw_confusion(name, outcome.metrics["confusion"])
    study.sections.append(Section(f"Figures: {protocol} protocol", figures={**figures.draw_curves(scored), **pictures}))


def _ablate(study: Study, data: _Data, network: Classifier, ours: Classifier) -> None:
    """Measure what lies between the paper's network and its figure, on the 80/20 split."""
    whole, epochs = next(splits.split_stratified(data.labels)), 1 if study.quick else 20
    runs = {
        "Transformer": (network, 1),
        "Transformer, no early stopping": (apply_settings(network, {"epochs": epochs, "patience": epochs}), 1),
        "Transformer, rank inputs": (ours, 1),
        **{f"XGBoost, 1/{part} of the training rows": (Classifier("xgboost"), part) for part in (8, 4, 2)},
        "XGBoost": (Classifier("xgboost"), 1),
    }
    for name, (classifier, part) in runs.items():
        fold = whole._replace(train=whole.train[splits.sample(len(whole.train), len(whole.train) // part)])
        outcome = run_folds(classifier, data.rows, data.labels, [fold])
        study.record(name, "paper, ablations on 80/20", "the eleven", outcome.metrics)
    ceiling = splits.find_highest_accuracy(data.rows, data.labels)
    text = (
        f"Some rows have the same eleven values and different labels, so that no model can get more than "
        f"{ceiling:.2%} of these {len(data.labels):,} rows right."
    )
    study.sections.append(Section("Ceiling", text))


def _test_unseen_attacks(study: Study, data: _Data, older: list[LabelledTable], network: Classifier) -> None:
    least = 500 * len(data.labels) // 60_000
    most = 8000
    baseline = Classifier("xgboost")
    for name, classifier in (("XGBoost", baseline), ("Transformer, rank inputs", network)):
        measured = []
        for family, train, test in splits.leave_families_out(data.labels, data.families, max(least, 20)):
            fold = splits.Fold(family, train[splits.sample(len(train), most)], test)
            measured.append(run_folds(classifier, data.rows, data.labels, [fold]).metrics)
            study.record(f"{name}, without {family}", "one family left out", "the eleven", measured[-1])
        if len(measured) > 1:
            study.record(f"{name}, mean", "one family left out", "the eleven", average_folds(measured))
        if older:
            other = _read_measures(older).select(list(_ELEVEN))
            other = other.take(np.flatnonzero(keep_flood_rows(other.labels, other.families))).drop_repeats()
            both = np.concatenate([data.rows, other.rows]), np.concatenate([data.labels, other.labels])
            fold = splits.Fold("2017", splits.sample(len(data.labels), most), np.arange(len(data.labels), len(both[1])))
            study.record(
                name,
                "trained on 2019, tested on the floods of 2017",
                "the eleven",
                run_folds(classifier, *both, [fold]).metrics,
            )


def _search_at_random(study: Study, data: _Data, network: Classifier) -> None:
    trials = study.trials or (2 if study.quick else 6)
    train = next(splits.split_stratified(data.labels)).train
    train = train[splits.sample(len(train), 1000 if study.quick else 6000)]
    short = apply_settings(network, {"epochs": 1 if study.quick else 5})
    search = search_settings(short, data.rows[train], data.labels[train], trials, first=[_PAPERS_NETWORK])
    rows = [{**trial.params, "validation loss": trial.value} for trial in search.trials]
    text = f"{trials} short trials on {len(train):,} training rows. The first is the paper's choice, used above."
    study.sections.append(Section("Random search", text, rows))
