"""Auditing tables as they are stored, and saying what difference it makes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors._shared.rows.features import build_vocabularies, encode_rows
from threatsift.learning.data import splits
from threatsift.learning.data.labelled_tables import Labelling, Say, list_shared_columns, load_tables, stack_tables
from threatsift.learning.data.labels import require_both_classes
from threatsift.learning.estimators import Classifier
from threatsift.learning.measuring.audit import audit
from threatsift.learning.measuring.metrics import measure
from threatsift.output.report.documents import Document, Section


def audit_tables(
    names: Sequence[str], labelling: Labelling, keep: Sequence[str], preset: str | None, say: Say
) -> tuple[Document, dict[str, Any]]:
    """Audit these tables as one. Return a report for people, and the same as a record."""
    tables = load_tables(names, labelling, say)
    labels, families, sources = stack_tables(tables)
    if labels.all() and not labelling.benign and len(set(families)) > 1:
        commonest = pl.Series(families.tolist()).mode().min()
        say(f"no label means benign, so {commonest!r} is set against the rest; --benign chooses another")
        labels = (families != commonest).astype(int)
    require_both_classes(pl.Series(labels == 1), pl.Series(families.tolist()), least=2)
    frame = list_shared_columns(tables, say)
    audited = audit(frame, labels, sources, keep, preset)
    findings = [{"kind": leak.kind, "column": leak.column, "evidence": leak.evidence} for leak in audited.findings]
    removed = [name for name in frame.columns if name not in audited.kept]
    scores = {
        "before": _score_trial(frame, labels, False),
        "after": _score_trial(frame.select(audited.kept), labels, True),
    }
    sections = [
        Section("Findings", "" if findings else "Nothing gives the label away.", findings),
        Section("Columns that `train` would remove", ", ".join(removed) or "None."),
        Section(
            "Score before and after removing them and the duplicates",
            "Boosted trees on a random 70/30 split.",
            [
                {"when": when, **{name.replace("_", " "): value for name, value in score.items()}}
                for when, score in scores.items()
                if score
            ],
        ),
    ]
    record = {"findings": findings, "rows": len(labels), "removed": removed, "kept": audited.kept, "scores": scores}
    return Document(f"Audit of {', '.join(names)} ({len(labels):,} rows)", sections), record


def _score_trial(frame: pl.DataFrame, labels: Array, deduplicate: bool) -> dict[str, float] | None:
    """Measure boosted trees on a random 70/30 split, or return None if too little is left to try."""
    if not frame.width:
        return None
    rows = encode_rows(frame, build_vocabularies(frame))
    chosen = splits.find_distinct(rows, labels) if deduplicate else np.arange(len(labels))
    chosen = chosen[splits.sample(len(chosen), 100_000)]
    rows, labels = rows[chosen], labels[chosen]
    if np.bincount(labels, minlength=2).min() < 5:
        return None
    _, train, test = splits.hold_out(labels, 0.3)
    trees = Classifier("xgboost", {"n_estimators": 60, "learning_rate": 0.3}, by_rank=False).fit(
        rows[train], labels[train]
    )
    metrics = measure(labels[test], trees.compute_scores(rows[test]))
    return {
        "columns": frame.width,
        "rows": len(labels),
        **{name: metrics[name] for name in ("accuracy", "roc_auc", "majority_accuracy")},
    }
