"""Training and measuring the model of URLs, on tables of labelled URLs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.errors import InputError
from threatsift.learning.data.labelled_tables import Labelling, Say, load_tables
from threatsift.learning.data.labels import require_both_classes
from threatsift.learning.estimators import check_kind
from threatsift.learning.recipes.interface import Scored, Trained, Training
from threatsift.learning.recipes.url import fitting
from threatsift.models.folder import Model
from threatsift.models.urls.features import FEATURES
from threatsift.models.urls.scoring import score_urls
from threatsift.names.defanging import refang_all

_FEWEST_SITES = 100


def train(training: Training) -> Trained:
    """Learn from the user's tables, and measure on a fifth of their registered domains."""
    check_kind(training.kind or "xgboost", ("xgboost",))
    training.refuse("trials", "select", "smote", "features", "split_column")
    examples = fitting.UrlExamples.of(
        _load_labelled_urls(training.data, training.labelling, training.say).unique(
            "url", keep="first", maintain_order=True
        )
    )
    table, rate = examples.table, training.false_alarms or fitting.FALSE_ALARMS
    require_both_classes(table["label"], table["family"])
    if min(table.filter(label=label)["site"].n_unique() for label in (False, True)) < _FEWEST_SITES:
        raise InputError(f"learning needs URLs on at least {_FEWEST_SITES} registered domains of each class")
    sites = table["site"].rank("dense").to_numpy()
    is_test = np.random.default_rng(training.seed + 1).random(sites.max() + 1)[sites] < 0.2
    held_out, protocol = score_left_out(examples, is_test, rate), "a fifth of the registered domains held out"
    fitted = fitting.fit(examples, np.arange(table.height), rate)
    model = training.describe_model(**list_model_fields(fitted), results=[held_out.to_result(protocol)])
    return Trained(model, fitted.export_files(), held_out.describe(protocol))


def score(model: Model, data: Sequence[str], labelling: Labelling, say: Say) -> Scored:
    """Score labelled URLs as a scan would."""
    urls = _load_labelled_urls(data, labelling, say)
    scores = score_urls(urls["url"], model).scores
    return Scored(urls["label"].to_numpy(), scores, urls["family"].to_numpy(), model.threshold)


def score_left_out(examples: fitting.UrlExamples, is_test: Array, false_alarms: float = fitting.FALSE_ALARMS) -> Scored:
    """Score some URLs by a model that knows neither them nor their sites."""
    return score_fitted(fit_without(examples, is_test, false_alarms), examples, is_test)


def fit_without(
    examples: fitting.UrlExamples, is_test: Array, false_alarms: float = fitting.FALSE_ALARMS
) -> fitting.FittedUrlModel:
    """Fit a model and its threshold without these URLs, and without any other on their sites."""
    table = examples.table
    is_learned = table["is_learned"] & ~table["site"].is_in(table["site"].filter(is_test).implode())
    return fitting.fit(examples, is_learned.arg_true().to_numpy(), false_alarms)


def score_fitted(fitted: fitting.FittedUrlModel, examples: fitting.UrlExamples, is_test: Array) -> Scored:
    """Score some of the examples as a scan would, rules included."""
    test = examples.table.filter(is_test, ~pl.col("is_added"))
    return Scored(test["label"].to_numpy(), fitted.score(test["url"]), test["family"].to_numpy(), fitted.threshold)


def list_model_fields(fitted: fitting.FittedUrlModel) -> dict[str, Any]:
    """Return what `model.json` says of a fitted model."""
    fields = {"takes": "urls", "kind": "xgboost", "false_alarm_unit": "URL", "features": list(FEATURES)}
    return {**fields, "threshold": fitted.threshold}


def _load_labelled_urls(data: Sequence[str], labelling: Labelling, say: Say) -> pl.DataFrame:
    frames = []
    for each in load_tables(data, labelling, say):
        if not each.table.find("url"):
            raise InputError(f"{each.source} has no column `url`; docs/research/training.md says what url needs")
        urls, sources = (each.table.read_texts(each.cells, name) for name in ("url", "source"))
        frame = {
            "url": refang_all(urls),
            "label": each.labels,
            "family": each.families,
            "source": each.source + sources,
        }
        frames.append(pl.DataFrame(frame).filter(pl.col("url") != ""))
    return pl.concat(frames)
