"""Training and measuring the model of generated names, on tables of labelled domains."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from threatsift.detectors.dns.bursts import NameThresholds
from threatsift.detectors.dns.spelling import FEATURES, Spelling
from threatsift.errors import InputError
from threatsift.learning.data.labelled_tables import Labelling, Say, load_tables
from threatsift.learning.data.labels import require_both_classes
from threatsift.learning.estimators import check_kind
from threatsift.learning.recipes.dns import fitting
from threatsift.learning.recipes.interface import Scored, Trained, Training
from threatsift.models.folder import Model

_FEWEST_NAMES = 100


def train(training: Training) -> Trained:
    """Learn from labelled names, and measure on families that are held out if there are enough."""
    check_kind(training.kind or "xgboost", ("xgboost",))
    training.refuse("trials", "select", "smote", "features")
    names = _load_names(training.data, training.labelling, training.say)
    require_both_classes(names["label"], names["family"], least=_FEWEST_NAMES)
    families = names.filter("label")["family"].unique().sort()
    is_test, protocol = pl.int_range(pl.len()).over("label") % 5 == 0, "a random fifth held out, which flatters"
    if len(families) >= 3:
        is_test = pl.when("label").then(pl.col("family").is_in(families[::3].to_list())).otherwise(is_test)
        protocol = "a third of the families and a fifth of the benign names held out"
    rate = training.false_alarms or fitting.FALSE_ALARMS
    held_out = score_names(fitting.fit(names.filter(~is_test), rate), names.filter(is_test))
    fitted = fitting.fit(names, rate)
    model = training.describe_model(**list_model_fields(fitted), results=[held_out.to_result(protocol)])
    return Trained(model, fitted.export_files(), held_out.describe(protocol))


def score(model: Model, data: Sequence[str], labelling: Labelling, say: Say) -> Scored:
    """Score labelled names with a model."""
    names = _load_names(data, labelling, say)
    scores, threshold = (
        Spelling.of(model).compute_scores(names["own"]),
        model.read_parameters(NameThresholds).generated_name,
    )
    return Scored(names["label"].to_numpy(), scores, names["family"].to_numpy(), threshold)


def score_names(fitted: fitting.FittedSpelling, names: pl.DataFrame) -> Scored:
    """Score labelled names with a model that was just fitted."""
    return Scored(names["label"].to_numpy(), fitted.score(names), names["family"].to_numpy(), fitted.generated_name)


def list_model_fields(fitted: fitting.FittedSpelling) -> dict[str, Any]:
    """Return what `model.json` says of a fitted model."""
    fields = {"takes": "dns", "kind": "xgboost", "false_alarm_unit": "host-day", "features": FEATURES}
    return {**fields, "threshold": 0.5, "parameters": fitted.list_parameters()}


def _load_names(data: Sequence[str], labelling: Labelling, say: Say) -> pl.DataFrame:
    frames = []
    for each in load_tables(data, labelling, say):
        column = each.table.find("domain", "name", "query", "host")
        if not column:
            raise InputError(
                f"{each.source} has no column `domain`; dns learns from labelled names (docs/research/training.md)"
            )
        names = each.cells[column].cast(pl.String)
        frames.append(pl.DataFrame({"name": names, "label": each.labels, "family": each.families}))
    return fitting.keep_distinct_labels(pl.concat(frames))
