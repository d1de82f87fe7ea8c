"""Sriyanto et al. (2026): six models on UNSW-NB15, without its leaking features."""

from pathlib import Path

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors._shared.rows.features import build_vocabularies, encode_rows
from threatsift.errors import InputError
from threatsift.inputs.rows.views import UNSW_MEASURES, UnswView
from threatsift.learning.data import splits
from threatsift.learning.data.flow_data import load_unsw
from threatsift.learning.data.labelled_tables import LabelledTable
from threatsift.learning.estimators import NETWORK_KINDS, TITLES, Classifier
from threatsift.learning.measuring import figures
from threatsift.learning.measuring.audit import PRESETS
from threatsift.output.report.documents import Section
from threatsift.studies.study import Study, run_folds

_PUBLISHED = {
    "tree": (0.8751, 0.8499, 0.9390, 0.8923),
    "forest": (0.9027, 0.8819, 0.9507, 0.9150),
    "xgboost": (0.8983, 0.8755, 0.9505, 0.9115),
    "mlp": (0.8859, 0.8723, 0.9287, 0.8996),
    "cnn": (0.8683, 0.8690, 0.8959, 0.8823),
    "lstm": (0.8704, 0.8659, 0.9046, 0.8848),
}
_TRAINING_ROWS, _TESTING_ROWS = 175_341, 82_332
_KEPT = "the 29 kept"
_INTRODUCTION = """Sriyanto et al., TELKOMNIKA 24(3), 2026, on UNSW-NB15 (Moustafa and Slay, 2015). Text columns are
label-encoded, all are scaled min-max, and SMOTE (k = 5) balances the training part only. The paper's protocol is the
official split, which needs both partition files; with one, a 70/30 split of its rows stands in, and is named so. The
honest protocol first drops rows that repeat in the 29 features, and scales each by its rank in the training rows.
Our reading:
UNSW-NB15 has no ransomware class, so the label is attack or normal. The paper gives no layer sizes, so those are ours;
the networks stop early on a tenth of the training rows."""


def run(data: Path, study: Study) -> None:
    """Run the study on the UNSW-NB15 tables in a folder, and write its report."""
    tables = sorted(load_unsw(data, study.say), key=lambda table: -len(table.labels))
    # Mirrors swap the two partitions' names, so their sizes tell them apart.
    official = [table for table in tables if len(table.labels) in (_TRAINING_ROWS, _TESTING_ROWS)]
    official = list({len(table.labels): table for table in official}.values()) or tables[:1]
    if not official:
        raise InputError(f"there is no UNSW-NB15 table in {data}")
    frame, labels = _join(official)
    in_training = np.arange(len(labels)) < _TRAINING_ROWS
    if study.quick:
        some = splits.sample(len(labels), 5000)
        frame, labels, in_training = frame[some], labels[some], in_training[some]
    if len(official) == 2:
        protocol, fold = (
            "paper, official split",
            splits.Fold("", np.flatnonzero(in_training), np.flatnonzero(~in_training)),
        )
    else:
        protocol, fold = "paper, 70/30 of one partition with its duplicates", splits.hold_out(labels, 0.3)
    _compare_models(study, protocol, frame, labels, fold, by_rank=False)
    _ablate(study, protocol, frame, labels, fold)

    unique = splits.find_distinct(_encode(frame, UNSW_MEASURES, np.arange(len(labels))), labels)
    frame, labels = frame[unique], labels[unique]
    protocol, fold = "honest, deduplicated 70/30", splits.hold_out(labels, 0.3)
    _compare_models(study, protocol, frame, labels, fold, by_rank=True)
    _ablate(study, protocol, frame, labels, fold)
    if raw := [table for table in tables if table.table.find("srcip") and table not in official]:
        _test_raw_corpus(study, frame, labels, raw)
    study.write(_INTRODUCTION)


def _join(tables: list[LabelledTable]) -> tuple[pl.DataFrame, Array]:
    frames = []
    for table in tables:
        measures = table.read_view(UnswView(table.table))
        others = table.convert_cells().select(pl.col("^(id|ct_.*|is_.*)$"))
        frames.append(measures.hstack(others))
    return pl.concat(frames, how="diagonal"), np.concatenate([table.labels.to_numpy() for table in tables]).astype(int)


def _encode(frame: pl.DataFrame, columns: tuple[str, ...], training: Array) -> Array:
    frame = frame.select(name for name in columns if name in frame)
    return encode_rows(frame, build_vocabularies(frame[training]))


def _compare_models(
    study: Study, protocol: str, frame: pl.DataFrame, labels: Array, fold: splits.Fold, by_rank: bool
) -> None:
    rows, scored, pictures = _encode(frame, UNSW_MEASURES, fold.train), {}, {}
    curves: dict[str, bytes] = {}
    for kind, published in _PUBLISHED.items():
        settings = (
            {"batch_size": 32, "epochs": 2 if study.quick else 50, "patience": 5} if kind in NETWORK_KINDS else {}
        )
        outcome = run_folds(Classifier(kind, settings, smote=True, by_rank=by_rank), rows, labels, [fold])
        reported = dict(zip(("accuracy", "precision", "recall", "f1"), published, strict=True))
        study.record(TITLES[kind], protocol, _KEPT, outcome.metrics, reported)
        scored[TITLES[kind]] = outcome.scored
        pictures[f"{TITLES[kind]}: confusion matrix"] = figures.draw_confusion(
            TITLES[kind], outcome.metrics["confusion"]
        )
        if kind in NETWORK_KINDS:
            curves |= figures.draw_training_curves(TITLES[kind], outcome.model.history_)
        elif kind == "tree":
            counts = {"before SMOTE": np.bincount(labels[fold.train]), "after SMOTE": outcome.model.class_counts_}
            balance = figures.draw_bars(
                "Training rows", {when: {"normal": pair[0], "attack": pair[1]} for when, pair in counts.items()}
            )
    study.sections.append(
        Section(
            f"Figures: {protocol}",
            figures={"Class counts": balance, **figures.draw_curves(scored), **pictures, **curves},
        )
    )


def _ablate(study: Study, protocol: str, frame: pl.DataFrame, labels: Array, fold: splits.Fold) -> None:
    """Measure what the removed columns are worth, and what the 29 still lean on."""
    with_seven = (*UNSW_MEASURES, *PRESETS["sriyanto"])
    for name, columns in {
        "the 29 and the 7 removed": with_seven,
        "the 29, the 7 and id": (*with_seven, "id"),
        "the 29 without sttl and dttl": tuple(name for name in UNSW_MEASURES if not name.endswith("ttl")),
    }.items():
        outcome = run_folds(Classifier("xgboost", smote=True), _encode(frame, columns, fold.train), labels, [fold])
        study.record("XGBoost", protocol, name, outcome.metrics)


def _test_raw_corpus(study: Study, frame: pl.DataFrame, labels: Array, raw: list[LabelledTable]) -> None:
    """Train on the partition, and test on the raw corpus's rows that are not in it."""
    raw_frame, raw_labels = _join(raw)
    train = np.arange(len(labels))
    both = pl.concat([frame.select(UNSW_MEASURES), raw_frame.select(UNSW_MEASURES)])
    labels = np.concatenate([labels, raw_labels])
    identity = pl.struct("proto", "sbytes", "dbytes", "spkts", "dpkts", "stcpb", pl.col("dur").cast(pl.Float32))
    test = np.flatnonzero(both.select(identity.is_first_distinct()).to_series().to_numpy())
    fold = splits.Fold("raw", train, test[test >= len(train)])
    for kind in ("tree", "forest", "xgboost"):
        outcome = run_folds(Classifier(kind, smote=True), _encode(both, UNSW_MEASURES, train), labels, [fold])
        study.record(TITLES[kind], "trained on the partition, tested on the raw corpus", _KEPT, outcome.metrics)
