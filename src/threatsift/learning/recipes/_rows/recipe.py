"""Training and measuring row models, for `intrusion` and `ddos`."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors._shared.rows import features
from threatsift.detectors._shared.rows.detector import RowDetector
from threatsift.detectors.interface import Context
from threatsift.errors import InputError, UsageError
from threatsift.inputs.rows.views import FlowView, UnswView, make_view
from threatsift.inputs.table_reader import TableReader, check_present
from threatsift.inputs.tables.cells import fold_category
from threatsift.inputs.tables.times import TimeReader
from threatsift.learning.data import splits
from threatsift.learning.data.labelled_tables import (
    LabelledTable,
    Labelling,
    Say,
    list_shared_columns,
    load_tables,
    stack_tables,
)
from threatsift.learning.data.labels import explain_label_column, require_both_classes
from threatsift.learning.estimators import Classifier, check_kind
from threatsift.learning.fitting import classifiers, exporting
from threatsift.learning.fitting.selection import measure_importances
from threatsift.learning.measuring import figures
from threatsift.learning.measuring.audit import audit
from threatsift.learning.recipes.interface import Scored, Trained, Training
from threatsift.models.folder import Model
from threatsift.models.outliers import is_unfamiliar
from threatsift.output.report.documents import Section
from threatsift.records.needs import make_column_key

_FEATURE_SETS = ("portable", "eleven", "columns")


def train(training: Training) -> Trained:
    """Train a row model on labelled tables, and measure it on rows that it did not learn from."""
    classifier = Classifier(training.kind or "xgboost", smote=training.smote, random_state=training.seed)
    check_kind(classifier.kind)
    tables = load_tables(training.data, training.labelling, training.say)
    labels, families, sources = stack_tables(tables)
    require_both_classes(pl.Series(labels == 1), pl.Series(families.tolist()))
    view, frame = _read_candidate_features(tables, training)
    sections = []
    if training.audit:
        audited = audit(frame, labels, sources, training.keep, training.preset)
        if not audited.kept:
            raise InputError("the audit leaves no column to learn from; see `threatsift audit`, and --keep")
        leaks = [{"kind": leak.kind, "column": leak.column, "evidence": leak.evidence} for leak in audited.findings]
        removed = ", ".join(name for name in frame.columns if name not in audited.kept) or "nothing"
        sections.append(Section("Audit", f"Removed: {removed}. --keep COLUMN overrides this.", leaks))
        frame = frame.select(audited.kept)
    else:
        frame = _drop_label_columns(frame, pl.Series(labels == 1), training)
    frame = frame.with_columns(fold_category(column) for column in frame if column.dtype == pl.String)
    vocabularies = features.build_vocabularies(frame)
    rows = features.encode_rows(frame, vocabularies)
    unique = splits.find_distinct(rows, labels)
    training.say(f"{len(unique):,} of {len(labels):,} rows are distinct in the {frame.width} features")
    keys = _read_split_keys(tables, sources, training)[unique]
    rows, labels, families = rows[unique], labels[unique], families[unique]
    require_both_classes(pl.Series(labels == 1), pl.Series(families.tolist()))

    scored, lines = classifiers.score_held_out(
        classifier, rows, labels, families, _split_into_folds(labels, families, keys, training), training
    )
    fitted = classifiers.fit(classifier, rows, labels, training)
    names = [frame.columns[position] for position in fitted.columns]
    protocol = f"{training.split} split of distinct rows"
    model = training.describe_model(
        takes="rows",
        kind=classifier.kind,
        threshold=fitted.threshold,
        false_alarm_unit="row",
        features=names,
        parameters={"view": view, "vocabularies": {name: vocabularies[name] for name in names if name in vocabularies}},
        results=[{**scored.to_result(protocol), "settings": fitted.classifier.settings}],
    )
    ranking = dict(
        sorted(zip(frame.columns, measure_importances(rows, labels), strict=True), key=lambda item: -item[1])
    )
    sections += [
        classifiers.describe_training(
            fitted, families, f"{classifier.kind} on {', '.join(names)}. Threshold {fitted.threshold:.4f}."
        ),
        Section(
            "Feature ranking", figures={"Feature ranking": figures.draw_bars("Forest importance", {"share": ranking})}
        ),
        *scored.describe(protocol),
        *([Section("By fold", rows=lines)] if len(lines) > 1 else []),
    ]
    return Trained(model, export_files(fitted.classifier, rows[:, fitted.columns]), sections)


def export_files(classifier: Classifier, rows: Array) -> dict[str, bytes]:
    """Return a classifier's weight files, with what is needed to tell rows that are unlike its training rows."""
    return exporting.export_weight_files(
        classifier, exporting.export_outlier_arrays(classifier.scaling_.fill_gaps(rows))
    )


def _read_candidate_features(tables: list[LabelledTable], training: Training) -> tuple[str, pl.DataFrame]:
    """Return the view that the model will read, and every feature that all the tables can give in it."""
    wanted = training.features or "portable"
    if wanted not in _FEATURE_SETS:
        raise UsageError(f"there is no feature set {wanted!r}; choose from {', '.join(_FEATURE_SETS)}")
    if wanted == "portable" and all(UnswView.fits(table.table) for table in tables):
        view, frames = "unsw", [table.read_view(UnswView(table.table)) for table in tables]
    elif wanted != "columns" and all(FlowView.fits(table.table) for table in tables):
        names = features.ELEVEN if wanted == "eleven" else list(features.FLOW_FEATURES)
        views = (table.read_view(FlowView(table.table, training.labelling.read.dialect)) for table in tables)
        view, frames = "flow", [features.compute_features(measures, "flow", names) for measures in views]
    elif wanted == "eleven":
        raise InputError("the eleven features need CICFlowMeter tables or the output of `threatsift flows`")
    else:
        frame = list_shared_columns(tables, training.say)
        return "columns", frame.drop(tables[0].table.find(training.split_column or "") or [], strict=False)
    present = [name for name in frames[0].columns if all(frame[name].count() for frame in frames)]
    absent = [name for name in frames[0].columns if name not in present]
    if absent:
        training.say(f"leaving out what not every table has: {', '.join(absent)}")
    return view, pl.concat(frame.select(present) for frame in frames)


def _drop_label_columns(frame: pl.DataFrame, labels: pl.Series, training: Training) -> pl.DataFrame:
    """Drop any further columns of labels, even without an audit, since new data does not have them."""
    wanted = set(map(make_column_key, training.keep))
    names = [
        column.name
        for column in frame
        if make_column_key(column.name) not in wanted and explain_label_column(column, labels)
    ]
    if len(names) == frame.width:
        raise InputError("there is no column to learn from besides the labels")
    if names:
        training.say(f"leaving out further labels: {', '.join(names)}")
    return frame.drop(names)


def _read_split_keys(tables: list[LabelledTable], sources: Array, training: Training) -> Array:
    """Return what the split goes by: each row's table, group or time."""
    if training.split not in ("grouped", "temporal"):
        return sources
    usual = (
        ("src_ip", "source_ip", "srcip")
        if training.split == "grouped"
        else ("start", "timestamp", "ts", "stime", "time")
    )
    keys = []
    for table in tables:
        name = table.table.find(*([training.split_column] if training.split_column else usual))
        if not name:
            raise InputError(f"{table.source}: name the column for the {training.split} split with --by")
        if training.split == "grouped":
            keys.append(table.cells[name].cast(pl.String).fill_null(""))
        else:
            reader = TimeReader(training.labelling.read.date_order, "dmy" if FlowView.fits(table.table) else None)
            keys.append(reader.read(table.cells[name]).forward_fill().fill_null(0))
    return pl.concat(keys).to_numpy()


def _split_into_folds(labels: Array, families: Array, keys: Array, training: Training) -> Iterable[splits.Fold]:
    if training.split == "grouped":
        return splits.split_by_group(labels, keys, training.folds if training.folds > 1 else 5, training.seed)
    if training.split == "temporal":
        return [splits.split_by_time(keys)]
    if training.split == "family":
        return splits.leave_families_out(labels, families, least_rows=10, seed=training.seed)
    if training.split == "dataset":
        return splits.leave_each_out(keys)
    if training.folds > 1:
        return splits.split_stratified(labels, min(training.folds, int(np.bincount(labels).min())), training.seed)
    return [splits.hold_out(labels, seed=training.seed)]


def score(model: Model, data: Sequence[str], labelling: Labelling, say: Say) -> Scored:
    """Score labelled tables with a row model."""
    if model.takes != "rows":
        raise UsageError(f"{model.name} judges whole captures, and cannot be measured on labelled rows")
    detector = RowDetector(model, Context())
    tables = load_tables(data, labelling, say, most_rows=2_000_000)
    rows = np.concatenate([_encode_table(detector, table, labelling) for table in tables])
    labels, families, _ = stack_tables(tables)
    notes = [
        f"{len(splits.find_distinct(rows, labels)):,} of the {len(rows):,} rows are distinct in the model's features."
    ]
    unfamiliar = is_unfamiliar(
        detector.scorer.scaling.fill_gaps(rows[:: len(rows) // 20_000 + 1]), detector.scorer.arrays
    )
    notes.append(f"{unfamiliar.mean():.0%} are far from its training data.")
    return Scored(labels, detector.scorer.compute_scores(rows), families, model.threshold, notes)


def _encode_table(detector: RowDetector, table: LabelledTable, labelling: Labelling) -> Array:
    model = detector.model
    if not detector.request.fits(TableReader(table.table, None, labelling.read).offer()):
        raise InputError(f"{table.source}: it lacks the columns that {model.name} needs")
    view = make_view(detector.request, table.table, labelling.read.dialect)
    measures = table.read_view(view)
    try:
        check_present(measures, detector.request.measures, view)
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from None
    return detector.compute_features(measures)[1]
