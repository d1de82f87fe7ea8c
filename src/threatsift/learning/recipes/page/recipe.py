"""Training and measuring `page` models, on sites and designs that they have not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from threatsift._util.arrays import Array, sigmoid, threshold_for
from threatsift.detectors.page.detector import UNDECIDED, PageDetector
from threatsift.detectors.page.document import parsed
from threatsift.detectors.page.ensemble import INPUTS, Ensemble
from threatsift.detectors.page.features import DENSE, Measured, measure
from threatsift.detectors.page.word_vectors import TAG_VIEWS, tag_text
from threatsift.detectors.registry import create_detector
from threatsift.errors import UsageError
from threatsift.inputs.interface import in_batches
from threatsift.learning.data import splits
from threatsift.learning.data.labelled_pages import LabelledPages, groups_of, load_pages, measure_all
from threatsift.learning.data.labelled_tables import Labelling, Say
from threatsift.learning.data.labels import require_both_classes
from threatsift.learning.estimators import KINDS, Classifier, check_kind
from threatsift.learning.fitting import classifiers, exporting
from threatsift.learning.fitting.pretrained import load_word_vectors
from threatsift.learning.recipes.interface import Scored, Trained, Training
from threatsift.learning.recipes.page.ensemble import fit_ensemble
from threatsift.models.folder import WEIGHTS, Model
from threatsift.output.documents import Section

_FALSE_ALARMS = 0.02
_PROTOCOL = "sites and near-duplicates held out"
_ABOVE_UNDECIDED = float(np.nextafter(UNDECIDED, 1))


def train(training: Training) -> Trained:
    check_kind(training.kind or "ensemble", ("ensemble", *KINDS))
    data = load_pages(training.data, training.labelling, training.say).distinct()
    require_both_classes(data.facts["label"] == 1, data.facts["label"], least=20)
    measured = measure_all(data.pages)
    groups = groups_of(data, measured)
    training.say(f"{len(groups):,} distinct pages, in {len(set(groups)):,} groups of one site or design")
    folds = list(splits.grouped(data.labels, groups, max(training.folds, 3), training.seed))
    if training.kind in (None, "ensemble"):
        return _ensemble(data, measured, groups, folds, training)
    return _word_vectors(data, folds, training)


def _ensemble(
    data: LabelledPages, measured: Measured, groups: Array, folds: list[splits.Fold], training: Training
) -> Trained:
    training.refuse("trials", "select", "smote", "features", "vectors")
    labels, rate = data.labels, training.false_alarms or _FALSE_ALARMS
    is_empty = _is_empty(measured)
    is_login = (measured.dense[:, DENSE.index("password fields")] > 0) & (labels == 0)

    def scores_after(train: Array) -> Array:
        return _scores(Ensemble(fit_ensemble(measured, labels, groups, train)).judge(measured)[0], measured)

    scores, thresholds = np.zeros(len(labels)), np.zeros(len(labels))
    for name, train, test in folds:
        training.say(f"{name}: training on {len(train):,} pages, testing on {len(test):,}")
        scores[test] = scores_after(train)[test]

    def threshold_from(among: Array) -> float:
        """The rate must hold for all benign pages, and for the login pages among them."""
        kinds = (among[labels[among] == 0], among[is_login[among]])
        return min(1.0, max(_ABOVE_UNDECIDED, *(threshold_for(scores[own], rate) for own in kinds if len(own))))

    for _, train, test in folds:
        thresholds[test] = threshold_from(train)
    everything, files = np.arange(len(labels)), data.facts["file"].to_numpy()
    scored = _per_row(data, is_empty, scores, thresholds, everything)
    results = [
        scored.result(f"{_PROTOCOL}, every row"),
        _per_row(data, is_empty, scores, _ABOVE_UNDECIDED + 0 * scores, everything).result(
            "the same, alerting from a half"
        ),
        Scored(labels, scores, files, thresholds).result("each distinct page once"),
    ]
    parts = {f"the rows of {file}": files == file for file in np.unique(files)} | {"benign login pages": is_login}
    results += [
        _per_row(data, is_empty, scores, thresholds, own.nonzero()[0]).result(name)
        for name, own in parts.items()
        if own.any()
    ]
    for file in np.unique(files):
        rest, own = np.flatnonzero(files != file), np.flatnonzero(files == file)
        if measured.is_text_only[own].mean() > 0.9 and np.bincount(labels[rest], minlength=2).min() >= 100:
            across = _per_row(data, is_empty, scores_after(rest), thresholds, own)
            results.append(across.result(f"{file}, which is only text, left out of training"))
    model = training.model(
        takes="pages", kind="ensemble", threshold=threshold_from(everything), false_alarm_unit="page",
        features=list(INPUTS), parameters={"reads_scripts": True}, results=results,
    )  # fmt: skip
    weights = exporting.packed(fit_ensemble(measured, labels, groups, everything))
    return Trained(model, {WEIGHTS: weights}, scored.sections(_PROTOCOL))


def _is_empty(measured: Measured) -> Array:
    return np.array(list(map(bool, measured.no_content)))


def _scores(logits: Array, measured: Measured) -> Array:
    return np.where(_is_empty(measured), UNDECIDED, sigmoid(logits))


def _per_row(data: LabelledPages, is_empty: Array, scores: Array, thresholds: Array, pages: Array) -> Scored:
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


def _word_vectors(data: LabelledPages, folds: list[splits.Fold], training: Training) -> Trained:
    training.refuse("select")
    if (tags := training.features or "all") not in TAG_VIEWS:
        raise UsageError(f"there is no tag view {tags!r}; choose from {', '.join(TAG_VIEWS)}")
    vectors = load_word_vectors(training.vectors, training.data)
    rows = vectors.means([tag_text(parsed(page).tree, tags) for page in data.pages])
    classifier = Classifier(str(training.kind), smote=training.smote, by_rank=False, random_state=training.seed)
    files = data.facts["file"].to_numpy()
    scored, _ = classifiers.held_out(classifier, rows, data.labels, files, folds, training)
    fitted = classifiers.fit(classifier, rows, data.labels, training)
    fields: dict[str, Any] = {"features": [f"the mean word vector of the tags: {tags}"], "parameters": {"tags": tags}}
    model = training.model(
        takes="page words", kind=classifier.kind, threshold=fitted.threshold, false_alarm_unit="page",
        results=[scored.result(_PROTOCOL)], **fields,
    )  # fmt: skip
    sections = [Section("Model", f"{classifier.kind} on {model.features[0]}."), *scored.sections(_PROTOCOL)]
    return Trained(model, exporting.weight_files(fitted.classifier, vectors.arrays), sections)


def score(model: Model, data: Sequence[str], labelling: Labelling, say: Say) -> Scored:
    """The learned model alone: the URL rules are left out, as in most data only one class has URLs."""
    loaded, detector = load_pages(data, labelling, say).distinct(), create_detector(model)
    assert isinstance(detector, PageDetector)
    scores, no_content = list[float](), list[bool]()
    # A few at a time, since parsed documents are large.
    for measured, documents, structures in map(measure, in_batches(iter(loaded.pages), 256)):
        scores.extend(_scores(detector.judge(measured, documents, structures)[0], measured))
        no_content.extend(_is_empty(measured))
    thresholds = np.full(len(scores), model.threshold)
    return _per_row(loaded, np.array(no_content), np.array(scores), thresholds, np.arange(len(scores)))
