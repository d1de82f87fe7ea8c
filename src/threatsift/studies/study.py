"""What every study collects, and how it is written out."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sklearn.base import clone

from threatsift._util.arrays import Array
from threatsift._util.files import write_file_atomically
from threatsift.errors import InputError
from threatsift.learning.data.splits import Fold
from threatsift.learning.measuring.metrics import Metrics, average_folds, measure
from threatsift.output.report.documents import Document, Section

_SHOWN = ("precision", "recall", "f1", "specificity", "false_alarms", "roc_auc")
_QUICK_WARNING = "QUICK RUN on a sample, with short training: these figures show that it works, not how well."


@dataclass(frozen=True)
class Outcome:
    """The metrics over all folds, and for the figures the first fold's model, labels and scores."""

    metrics: Metrics
    model: Any
    scored: tuple[Array, Array]


def run_folds(estimator: Any, rows: Array, labels: Array, folds: Iterable[Fold]) -> Outcome:
    """Fit a fresh copy of the estimator for each fold, and average what it measures."""
    measured = []
    first: list[Any] = []
    for _, train, test in folds:
        model = clone(estimator).fit(rows[train], labels[train])
        scores = model.predict_proba(rows[test])[:, 1]
        measured.append(measure(labels[test], scores))
        first = first or [model, (labels[test], scores)]
    return Outcome(average_folds(measured), *first)


@dataclass
class Study:
    """The options of one run of a study, and the results that it has gathered."""

    name: str
    folder: Path
    quick: bool
    say: Callable[[str], None]
    # The budget of the study's search for settings, if the user gave one.
    trials: int | None = None
    vectors: Path | None = None
    sentence_embeddings: bool = False
    rows: list[dict[str, Any]] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)

    def record(
        self, model: str, protocol: str, features: str, metrics: Metrics, published: dict[str, float] | None = None
    ) -> None:
        """Add one model's result, beside the published figures if there are any."""
        self.rows.append(
            {"model": model, "protocol": protocol, "features": features, "metrics": metrics, "published": published}
        )
        self.say(
            f"{model}, {features}, {protocol}: accuracy {metrics['accuracy']:.4f}, recall {metrics['recall'] or 0:.4f}"
        )

    def write(self, introduction: str) -> None:
        """Write `results.json` and `report.html` into the study's folder."""
        if not self.rows:
            raise InputError("the data is too small for any part of the study")
        title = f"Study: {self.name}"
        if self.quick:
            title, introduction = f"{title} (quick run)", f"{_QUICK_WARNING} {introduction}"
        sections = [Section("Method", introduction.replace("\n", " "))]
        for protocol in dict.fromkeys(row["protocol"] for row in self.rows):
            rows = [_show(row) for row in self.rows if row["protocol"] == protocol]
            sections.append(Section(f"Results: {protocol}", rows=rows))
        page = Document(title, sections + self.sections).to_html()
        results = json.dumps({"study": self.name, "quick": self.quick, "rows": self.rows}, indent=1)
        for name, text in (("results.json", results), ("report.html", page)):
            with write_file_atomically(self.folder / name) as draft:
                draft.write_text(text + "\n", encoding="utf-8")


def _show(row: dict[str, Any]) -> dict[str, Any]:
    metrics, published = row["metrics"], row["published"] or {}
    return {
        "model": row["model"],
        "features": row["features"],
        "accuracy": metrics["accuracy"],
        "95% interval": metrics["intervals"].get("accuracy"),
        **{name.replace("_", " "): metrics.get(name) for name in _SHOWN},
        "always the larger class": metrics["majority_accuracy"],
        **(
            {"published": ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in published.items())}
            if published
            else {}
        ),
    }
