"""`threatsift.train`, `evaluate` and `audit`, and the steps that they share with the commands of those names.

Their data are paths, or Polars or pandas frames. The training libraries are imported only when they are called.
"""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

from threatsift._util.files import PathLike
from threatsift.errors import UsageError
from threatsift.inputs.objects import Input, name_inputs
from threatsift.inputs.sources import expand
from threatsift.models.folder import REPORT, Model, check_destination, load_model, save_model
from threatsift.output.report.documents import Document
from threatsift.records.settings import DateOrder, Settings

if TYPE_CHECKING:
    from threatsift.learning.data.labelled_tables import Labelling
    from threatsift.learning.recipes.interface import Training

Data = Input | Iterable[Input]
_SPLITS = ("random", "grouped", "temporal", "family", "dataset")
_LOG = logging.getLogger("threatsift")


def train(
    detector: str,
    *data: Data,
    output: PathLike,
    label: str | None = None,
    benign: str | Sequence[str] = (),
    tune: int = 0,
    by: str | None = None,
    dialect: str | None = None,
    date_order: DateOrder | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train a model as `threatsift train` does, and write it to the folder `output`.

    The keywords are the command's options. It returns the model's `folder`, its `threshold`, and its `results` on the
    data that were held out. Messages go to the logger `threatsift`.
    """
    from threatsift.learning.recipes.interface import Training

    check_destination(Path(output))
    if options.get("split", "random") not in _SPLITS:
        raise UsageError(f"there is no split {options['split']!r}; choose from {', '.join(_SPLITS)}")
    if options.get("false_alarms") is not None and not 0 < options["false_alarms"] < 1:
        raise UsageError("false_alarms takes a share between 0 and 1, such as 0.01")
    options |= {"keep": _make_list(options.get("keep", ())), "trials": tune, "split_column": by}
    options["vectors"] = options.get("vectors") and Path(options["vectors"])
    labelling = _describe_labels(label, benign, dialect, date_order)
    with _save_frames(data) as paths:
        model, _ = train_and_save(Training(detector, paths, Path(output), _LOG.warning, labelling, **options))
    return {"folder": os.fspath(output), "threshold": model.threshold, "results": list(model.results)}


def evaluate(
    model: PathLike,
    *data: Data,
    label: str | None = None,
    benign: str | Sequence[str] = (),
    dialect: str | None = None,
    date_order: DateOrder | None = None,
) -> dict[str, Any]:
    """Measure a bundled model or a model folder on labelled data. Return what `evaluate --format json` writes."""
    loaded, labelling = load_model(os.fspath(model)), _describe_labels(label, benign, dialect, date_order)
    with _save_frames(data) as paths:
        return measure_model(loaded, paths, labelling, _LOG.warning, draw=False)[1]


def audit(
    *tables: Data,
    label: str | None = None,
    benign: str | Sequence[str] = (),
    preset: str | None = None,
    keep: str | Sequence[str] = (),
) -> dict[str, Any]:
    """Find what gives a table's labels away. Return what `audit --format json` writes."""
    from threatsift.learning.measuring.audit_report import audit_tables

    with _save_frames(tables) as paths:
        return audit_tables(paths, _describe_labels(label, benign), _make_list(keep), preset, _LOG.warning)[1]


def train_and_save(training: "Training") -> tuple[Model, Document]:
    """Train a model, write its folder, and return it with the report that is in that folder."""
    from threatsift.learning.recipes import load_recipe

    trained = load_recipe(training.detector).train(training)
    report = Document(f"Model {trained.model.name} for {training.detector}", trained.sections)
    save_model(trained.model, {**trained.files, REPORT: report.to_html().encode()})
    return trained.model, report


def measure_model(
    model: Model, data: Sequence[str], labelling: "Labelling", say: Callable[[str], None], draw: bool
) -> tuple[Document, dict[str, Any]]:
    """Return a model's results at its own threshold, as a report for people and as a record."""
    from threatsift.learning.recipes import load_recipe

    scored = load_recipe(model.detector).score(model, data, labelling, say)
    trained_on = {part for entry in model.training_data for part in entry.get("files", entry["name"]).split()}
    seen = sorted(trained_on & {Path(source.name).name for source in expand(data)})
    if seen:
        warning = f"The model was trained on a file named {seen[0]}, so these figures may flatter it."
        scored = replace(scored, notes=[*scored.notes, warning])
    protocol = f"threshold {model.threshold:.4f}"
    document = Document(f"{model.name} on {', '.join(data)}", scored.describe(protocol, draw=draw))
    return document, {"model": model.name, "threshold": model.threshold, **scored.to_result(protocol)}


def _describe_labels(
    label: str | None, benign: str | Sequence[str], dialect: str | None = None, date_order: DateOrder | None = None
) -> "Labelling":
    from threatsift.learning.data.labelled_tables import Labelling

    return Labelling(label, _make_list(benign), Settings(dialect=dialect, date_order=date_order))


def _make_list(values: str | Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(map(str, values))


@contextmanager
def _save_frames(data: Sequence[Data]) -> Iterator[list[str]]:
    """Yield a path for each piece of data. What is in memory goes into a temporary file, named after its content."""
    given = name_inputs(data)
    if not given:
        raise UsageError("give at least one labelled table, folder or frame")
    with tempfile.TemporaryDirectory() as folder:
        paths: list[str] = []
        for each in given:
            if not isinstance(each, str):
                assert each.content
                content = b"".join(each.content.pieces())
                path = Path(folder, f"frame-{len(paths) + 1}-{crc32(content):08x}")
                path.write_bytes(content)
            paths.append(each if isinstance(each, str) else str(path))
        yield paths
