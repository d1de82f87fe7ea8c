"""Training and measuring `c2`: the weights of its signs, or a classifier of address windows."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import polars as pl

from threatsift.detectors.c2.signs import SIGNS
from threatsift.detectors.c2.weights import Weights
from threatsift.errors import InputError, UsageError
from threatsift.learning.data import splits
from threatsift.learning.data.labelled_captures import LabelledCapture, find_captures
from threatsift.learning.data.labelled_tables import Labelling, Say
from threatsift.learning.data.labels import require_both_classes
from threatsift.learning.estimators import KINDS, Classifier, check_kind
from threatsift.learning.fitting import classifiers, exporting
from threatsift.learning.recipes.c2 import channel_weights, folds
from threatsift.learning.recipes.c2.address_samples import balance_classes, collect_address_samples
from threatsift.learning.recipes.c2.cases import load_cases
from threatsift.learning.recipes.interface import Scored, Trained, Training
from threatsift.models.folder import Model
from threatsift.models.scorers import load_scorer
from threatsift.output.report.documents import Section
from threatsift.traffic.address_statistics import SET_A, SET_B

FALSE_ALARMS = 0.03
PROTOCOL = "whole families and benign networks held out, per capture"
_SETS = {"a": SET_A, "b": SET_B, "both": (*SET_A, *SET_B[1:])}


def train(training: Training) -> Trained:
    """Learn the weights of the signs, or another kind of model on address windows."""
    check_kind(training.kind or "signs", ("signs", *KINDS))
    captures = find_captures(training.data, training.labelling, training.say)
    infected, families = ([getattr(capture, name) for capture in captures] for name in ("infected", "family"))
    require_both_classes(pl.Series(infected, dtype=pl.Boolean), pl.Series(families, dtype=pl.String), least=1)
    if training.kind not in (None, "signs"):
        return _train_on_windows(captures, training)
    training.refuse("trials", "select", "smote", "features")
    cases, rate = load_cases(captures, training.labelling), training.false_alarms or FALSE_ALARMS
    weights, threshold = channel_weights.fit(cases, rate)
    weights = replace(weights, families=channel_weights.list_family_profiles(cases))
    scored = folds.summarise(folds.cross_validate(cases, rate))
    model = training.describe_model(**list_model_fields(weights, threshold), results=[scored.to_result(PROTOCOL)])
    rows = [{"sign": name, "weight": weight} for name, weight in weights.weights.items()]
    return Trained(model, {}, [Section("Model", f"Threshold {threshold:.4f}.", rows), *scored.describe(PROTOCOL)])


def list_model_fields(weights: Weights, threshold: float) -> dict[str, object]:
    """Return what `model.json` says of a model with these weights."""
    fields = {"takes": "traffic", "kind": "signs", "false_alarm_unit": "host-day", "features": list(SIGNS)}
    return {**fields, "threshold": threshold, "parameters": asdict(weights)}


def _train_on_windows(captures: Sequence[LabelledCapture], training: Training) -> Trained:
    if (names := _SETS.get((training.features or "a").lower())) is None:
        raise UsageError(f"there is no attribute set {training.features!r}; choose from {', '.join(_SETS)}")
    samples = balance_classes(collect_address_samples(captures, training.labelling), 20_000)
    if samples.height < 40:
        raise InputError("the captures give fewer than 20 address windows of one class")
    rows, labels, families = samples.select(names).to_numpy(), samples["label"].to_numpy(), samples["family"].to_numpy()
    classifier = Classifier(str(training.kind), smote=training.smote, random_state=training.seed)
    if samples.group_by("label").agg(pl.col("network").n_unique())["network"].gt(1).all():
        protocol, parts = "networks held out", list(splits.split_by_group(labels, samples["network"].to_numpy(), 3))
    else:
        protocol, parts = "a random fifth held out, which flatters", [splits.hold_out(labels)]
    scored, _ = classifiers.score_held_out(classifier, rows, labels, families, parts, training)
    fitted = classifiers.fit(classifier, rows, labels, training)
    model = training.describe_model(
        takes="packets",
        kind=classifier.kind,
        threshold=fitted.threshold,
        false_alarm_unit="host-day",
        features=[names[position] for position in fitted.columns],
        results=[scored.to_result(f"{protocol}, per address window")],
    )
    section = classifiers.describe_training(fitted, families, f"{classifier.kind} on {', '.join(model.features)}.")
    return Trained(model, exporting.export_weight_files(fitted.classifier), [section, *scored.describe(protocol)])


def score(model: Model, data: Sequence[str], labelling: Labelling, say: Say) -> Scored:
    """Score labelled captures with a model."""
    captures = find_captures(data, labelling, say)
    if model.takes == "packets":
        samples = collect_address_samples(captures, labelling)
        scores = load_scorer(model).compute_scores(samples.select(model.features).to_numpy())
        return Scored(samples["label"].to_numpy(), scores, samples["family"].to_numpy(), model.threshold)
    if not (cases := load_cases(captures, labelling)):
        raise InputError(f"there is no labelled capture or flow log in {', '.join(data)}")
    return folds.summarise(folds.judge_cases(model.read_parameters(Weights), model.threshold, cases))
