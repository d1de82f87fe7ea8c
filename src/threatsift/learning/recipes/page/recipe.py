"""Training and measuring `page` models, on sites and designs that they have not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from threatsift._util.arrays import Array, choose_threshold
from threatsift.detectors.page.detector import PageDetector
from threatsift.detectors.page.evidence import UNDECIDED, weigh
from threatsift.detectors.page.model.ensemble import Ensemble
from threatsift.detectors.page.model.features import MeasuredPages
from threatsift.detectors.page.paper.word_vectors import TAG_VIEWS, extract_tag_text
from threatsift.detectors.page.parsing.document import parse_page
from threatsift.detectors.registry import create_detector
from threatsift.errors import UsageError
from threatsift.inputs.interface import group_into_batches
from threatsift.learning.data import splits
from threatsift.learning.data.labelled_pages import (
    LabelledPages,
    group_pages,
    load_pages,
    measure_all,
    measure_with_loads,
)
from threatsift.learning.data.labelled_tables import Labelling, Say
from threatsift.learning.data.labels import require_both_classes
from threatsift.learning.estimators import KINDS, Classifier, check_kind
from threatsift.learning.fitting import classifiers, exporting
from threatsift.learning.fitting.pretrained import load_word_vectors
from threatsift.learning.recipes.interface import Scored, Trained, Training
from threatsift.learning.recipes.page.ensemble import INPUTS, fit_ensemble
from threatsift.models.folder import WEIGHTS, Model
from threatsift.output.report.documents import Section

_LOGIN_FALSE_ALARMS, _OTHER_FALSE_ALARMS = 0.02, 0.005
_PROTOCOL = "sites and near-duplicates held out"
_ABOVE_UNDECIDED = float(np.nextafter(UNDECIDED, 1))


def train(training: Training) -> Trained:
    """Learn from the user's pages, and measure on folds that keep each site and design together."""
    check_kind(training.kind or "ensemble", ("ensemble", *KINDS))
    data = load_pages(training.data, training.labelling, training.say).drop_repeats()
    require_both_classes(data.facts["label"] == 1, data.facts["label"], least=20)
    measured = measure_all(data.pages)
    groups = group_pages(data, measured)
    training.say(f"{len(groups):,} distinct pages, in {len(set(groups)):,} groups of one site or design")
    folds = list(splits.split_by_group(data.labels, groups, max(training.folds, 3), training.seed))
    if training.kind in (None, "ensemble"):
        return _train_ensemble(data, measured, groups, folds, training)
    return _train_word_vectors(data, folds, training)


def _train_ensemble(
    data: LabelledPages, measured: MeasuredPages, groups: Array, folds: list[splits.Fold], training: Training
) -> Trained:
    training.refuse("trials", "select", "smote", "features", "vectors")
    labels = data.labels
    is_empty = _mark_empty(measured)
    is_login = measured.is_login & (labels == 0)

    def score_after(train: Array) -> Array:
        return _join_scores(
            Ensemble(fit_ensemble(measured, labels, groups, train), INPUTS).judge(measured)[0], measured
        )

    scores, thresholds = np.zeros(len(labels)), np.zeros(len(labels))
    for name, train, test in folds:
        training.say(f"{name}: training on {len(train):,} pages, testing on {len(test):,}")
        scores[test] = score_after(train)[test]

    def choose_among(among: Array) -> float:
        benign = among[labels[among] == 0]
        return choose_page_threshold(scores[benign], is_login[benign], training.false_alarms)

    for _, train, test in folds:
        thresholds[test] = choose_among(train)
    everything, files = np.arange(len(labels)), data.facts["file"].to_numpy()
    scored = _repeat_for_rows(data, is_empty, scores, thresholds, everything)
    results = [
        scored.to_result(f"{_PROTOCOL}, every row"),
        _repeat_for_rows(data, is_empty, scores, np.full(len(scores), _ABOVE_UNDECIDED), everything).to_result(
            "the same, alerting from a half"
        ),
        Scored(labels, scores, files, thresholds).to_result("each distinct page once"),
    ]
    parts = {f"the rows of {file}": files == file for file in np.unique(files)} | {"benign login pages": is_login}
    results += [
        _repeat_for_rows(data, is_empty, scores, thresholds, own.nonzero()[0]).to_result(name)
        for name, own in parts.items()
        if own.any()
    ]
    model = training.describe_model(
        takes="pages", kind="ensemble", threshold=choose_among(everything), false_alarm_unit="page",
        features=list(INPUTS), parameters={"reads_scripts": True}, results=results,
    )  # fmt: skip
    weights = exporting.pack_arrays(fit_ensemble(measured, labels, groups, everything))
    return Trained(model, {WEIGHTS: weights}, scored.describe(_PROTOCOL))


def choose_page_threshold(benign_scores: Array, is_login: Array, rate: float | None = None) -> float:
    """Return the threshold at which the rate of false alarms holds both for login pages and for the others.

    A page on which a rule decides has the score 1 and alerts at any threshold, so it has no part in the choice.
    """
    benign_scores, is_login = benign_scores[benign_scores < 1], is_login[benign_scores < 1]
    kinds = ((benign_scores[is_login], _LOGIN_FALSE_ALARMS), (benign_scores[~is_login], _OTHER_FALSE_ALARMS))
    return min(1.0, max(_ABOVE_UNDECIDED, *(choose_threshold(own, rate or usual) for own, usual in kinds if len(own))))


def _mark_empty(measured: MeasuredPages) -> Array:
    pages = zip(measured.no_content, measured.behaviours, strict=True)
    return np.array([bool(weigh(0, why, behaviours, 1).no_content) for why, behaviours in pages])


def _join_scores(logits: Array, measured: MeasuredPages) -> Array:
    """Join the logits with the rules. Evidence that decides by itself scores 1, which is past any threshold."""
    return np.array(
        [weigh(*page, 1).score for page in zip(logits, measured.no_content, measured.behaviours, strict=True)]
    )


def _repeat_for_rows(data: LabelledPages, is_empty: Array, scores: Array, thresholds: Array, pages: Array) -> Scored:
    rows = np.repeat(pages, data.facts["copies"].to_numpy()[pages])
    labels, is_empty = data.labels[rows], is_empty[rows]
    notes = (
        [f"{is_empty[labels == 1].mean():.1%} of the malicious rows have no content, and count as missed."]
        if labels.any()
        else []
    )
    return Scored(
        labels, scores[rows], data.facts["file"].to_numpy()[rows], np.where(is_empty, 2, thresholds[rows]), notes
    )


def _train_word_vectors(data: LabelledPages, folds: list[splits.Fold], training: Training) -> Trained:
    training.refuse("select")
    tags = training.features or "all"
    if tags not in TAG_VIEWS:
        raise UsageError(f"there is no tag view {tags!r}; choose from {', '.join(TAG_VIEWS)}")
    vectors = load_word_vectors(training.vectors, training.data)
    rows = vectors.compute_means([extract_tag_text(parse_page(page).tree, tags) for page in data.pages])
    classifier = Classifier(str(training.kind), smote=training.smote, by_rank=False, random_state=training.seed)
    files = data.facts["file"].to_numpy()
    scored, _ = classifiers.score_held_out(classifier, rows, data.labels, files, folds, training)
    fitted = classifiers.fit(classifier, rows, data.labels, training)
    fields: dict[str, Any] = {"features": [f"the mean word vector of the tags: {tags}"], "parameters": {"tags": tags}}
    model = training.describe_model(
        takes="page words", kind=classifier.kind, threshold=fitted.threshold, false_alarm_unit="page",
        results=[scored.to_result(_PROTOCOL)], **fields,
    )  # fmt: skip
    sections = [Section("Model", f"{classifier.kind} on {model.features[0]}."), *scored.describe(_PROTOCOL)]
    return Trained(model, exporting.export_weight_files(fitted.classifier, vectors.arrays), sections)


def score(model: Model, data: Sequence[str], labelling: Labelling, say: Say) -> Scored:
    """Score labelled pages without their URLs, since in most data only one class has those."""
    loaded, detector = load_pages(data, labelling, say).drop_repeats(), create_detector(model)
    assert isinstance(detector, PageDetector)
    scores, no_content = list[float](), list[bool]()
    # A few at a time, since parsed documents are large.
    for some in group_into_batches(iter(loaded.pages), 256):
        measured, documents, structures = measure_with_loads(some, detector.reads_scripts)
        scores.extend(_join_scores(detector.judge(measured, documents, structures)[0], measured))
        no_content.extend(_mark_empty(measured))
    thresholds = np.full(len(scores), model.threshold)
    return _repeat_for_rows(loaded, np.array(no_content), np.array(scores), thresholds, np.arange(len(scores)))
