"""The pictures in reports. Each function returns a PNG file."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_auc_score, roc_curve

from threatsift._util.arrays import Array
from threatsift.output.safe_text import make_printable

Scored = Mapping[str, tuple[Array, Array]]


def _make_axes(title: str, width: float = 5.2, height: float = 3.8, **labels: Any) -> Axes:
    axes = Figure(figsize=(width, height), layout="constrained").subplots()
    axes.set(title=_escape_label(title), **labels)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _escape_label(text: str) -> str:
    """Keep a label as plain text. Matplotlib would read text between dollar signs as a formula."""
    return make_printable(str(text))[:60].replace("$", r"\$")


def _save_png(axes: Axes) -> bytes:
    if len(axes.get_legend_handles_labels()[0]) > 1:
        axes.legend(fontsize=8, frameon=False)
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # about each letter that the font lacks
        axes.get_figure(root=True).savefig(file, format="png", dpi=96)  # type: ignore[union-attr]
    return file.getvalue()


def draw_bars(title: str, series: Mapping[str, Mapping[str, float]]) -> bytes:
    """Draw a bar for each name in each series, for the first 30 names."""
    names = list(dict.fromkeys(name for values in series.values() for name in values))[:30]
    axes = _make_axes(title, height=max(2.2, 1 + 0.22 * len(names) * len(series)))
    for number, (label, values) in enumerate(series.items()):
        places = np.arange(len(names)) + number * 0.8 / len(series)
        drawn = axes.barh(places, [values.get(name, 0) for name in names], 0.8 / len(series), label=label)
        axes.bar_label(
            drawn, fmt=lambda value: f"{value:,.0f}" if value >= 10 else f"{value:.2g}", fontsize=8, padding=2
        )
    axes.set_yticks(np.arange(len(names)) + 0.4 - 0.4 / len(series), list(map(_escape_label, names)), fontsize=8)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    return _save_png(axes)


def draw_lines(title: str, series: Mapping[str, Sequence[float]], step: str) -> bytes:
    """Draw each series against its steps, which count from 1."""
    axes = _make_axes(title, xlabel=step)
    for label, values in series.items():
        axes.plot(np.arange(len(values)) + 1, values, marker="." if len(values) < 30 else "", label=label)
    return _save_png(axes)


def draw_histograms(title: str, series: Mapping[str, Array], unit: str) -> bytes:
    """Draw how each series is distributed, on a logarithmic axis."""
    axes = _make_axes(title, xlabel=unit, xscale="log")
    edges = np.geomspace(1, max(2, *(values.max() for values in series.values())), 40).tolist()
    for label, values in series.items():
        axes.hist(np.maximum(values, 1), edges, histtype="step", label=label)
    return _save_png(axes)


def draw_confusion(
    title: str, counts: Sequence[Sequence[int]], classes: tuple[str, str] = ("benign", "attack")
) -> bytes:
    """Draw a confusion matrix whose rows are the actual classes."""
    axes = _make_axes(title, 3.4, 3.0, xlabel="predicted", ylabel="actual")
    axes.imshow(counts, cmap="Blues", vmin=0)
    axes.set(xticks=[0, 1], yticks=[0, 1], xticklabels=classes, yticklabels=classes)
    for (row, column), count in np.ndenumerate(np.array(counts)):
        axes.text(
            column,
            row,
            f"{count:,}",
            ha="center",
            va="center",
            color="white" if count > np.max(counts) / 2 else "black",
        )
    return _save_png(axes)


def draw_curves(scored: Scored) -> dict[str, bytes]:
    """Draw the ROC and precision-recall curves of each named pair of labels and scores."""
    roc = _make_axes("ROC", xlabel="false alarms", ylabel="recall")
    precision = _make_axes("Precision and recall", xlabel="recall", ylabel="precision")
    for name, (labels, scores) in scored.items():
        roc.plot(*roc_curve(labels, scores)[:2], label=_escape_label(f"{name} ({roc_auc_score(labels, scores):.3f})"))
        precision.plot(*precision_recall_curve(labels, scores)[1::-1], label=_escape_label(name))
    return {"ROC curves": _save_png(roc), "Precision-recall curves": _save_png(precision)}


def draw_training_curves(name: str, history: Sequence[Mapping[str, float]]) -> dict[str, bytes]:
    """Draw a network's loss and its accuracy by epoch."""
    return {
        f"{name}: {measure} by epoch": draw_lines(
            f"{name}: {measure}",
            {side: [epoch[f"{side} {measure}"] for epoch in history] for side in ("training", "validation")},
            "epoch",
        )
        for measure in ("loss", "accuracy")
    }
