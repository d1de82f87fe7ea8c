"""What a recipe is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from threatsift._util.arrays import Array
from threatsift.errors import UsageError
from threatsift.learning.data.labelled_tables import Labelling, Say
from threatsift.learning.measuring import figures, metrics
from threatsift.models.folder import Model
from threatsift.output.report.documents import Section


@dataclass(frozen=True)
class Training:
    """The options of `threatsift train`."""

    detector: str
    data: Sequence[str]
    folder: Path
    say: Say
    labelling: Labelling = field(default_factory=Labelling)
    kind: str | None = None
    trials: int = 0
    split: str = "random"
    split_column: str | None = None
    folds: int = 1
    false_alarms: float | None = None
    features: str | None = None
    select: str | None = None
    smote: bool = False
    audit: bool = True
    preset: str | None = None
    keep: Sequence[str] = ()
    seed: int = 0
    vectors: Path | None = None

    def refuse(self, *options: str) -> None:
        """Stop if one of these options is set, which this kind of model would silently ignore."""
        for option in options:
            if getattr(self, option):
                raise UsageError(f"--{'tune' if option == 'trials' else option} does not apply to this kind of model")

    def describe_model(self, **fields: Any) -> Model:
        """Describe the model that this training makes, with the recipe's own `fields`."""
        sources = [
            {"name": Path(name).name, "credit": "supplied by the user", "terms": "unknown"} for name in self.data
        ]
        name = self.folder.resolve().name
        return Model(folder=self.folder, name=name, detector=self.detector, training_data=sources, **fields)


@dataclass(frozen=True)
class Trained:
    """A new model, the files of its weights, and the sections of its report."""

    model: Model
    files: dict[str, bytes]
    sections: list[Section]


@dataclass(frozen=True)
class Scored:
    """Labelled items with their scores, and the threshold or thresholds that they are judged by."""

    labels: Array
    scores: Array
    families: Array
    threshold: float | Array
    notes: Sequence[str] = ()

    def to_result(self, protocol: str) -> dict[str, Any]:
        """Return the figures as an entry of a model's `results`."""
        return {
            "protocol": protocol,
            "metrics": metrics.measure(self.labels, self.scores, self.threshold),
            "families": metrics.count_by_family(self.families, self.labels, self.scores >= self.threshold),
            "notes": list(self.notes),
        }

    def describe(self, protocol: str, draw: bool = True) -> list[Section]:
        """Return the figures as sections of a report, with pictures if `draw` is set."""
        result = self.to_result(protocol)
        pictures = {}
        if draw:
            pictures["Confusion matrix"] = figures.draw_confusion("Decisions", result["metrics"]["confusion"])
            if "roc_auc" in result["metrics"]:
                pictures |= figures.draw_curves({"model": (self.labels, self.scores)})
        return [
            Section(f"Results: {protocol}", " ".join(self.notes), tabulate_metrics(result["metrics"]), pictures),
            Section("Alerts by class", rows=result["families"][:60]),
        ]


def tabulate_metrics(measured: metrics.Metrics) -> list[dict[str, Any]]:
    """Return a row of a report's table for each figure that is known."""
    words = {"majority_accuracy": "baseline: always the larger class"}
    return [
        {
            "measure": words.get(name, name.replace("_", " ").replace("pct", "%")),
            "value": value,
            "95% interval": measured["intervals"].get(name),
        }
        for name, value in measured.items()
        if name not in ("intervals", "confusion") and value is not None
    ]
