"""Training and measuring `patch` models, on projects that they have not seen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from threatsift._util.arrays import Array, choose_threshold, sigmoid
from threatsift.detectors.patch.detector import CommitDetector
from threatsift.detectors.patch.model.ranker import OWN
from threatsift.detectors.patch.model.tokens import VIEWS
from threatsift.detectors.patch.paper.sequences import LENGTH, list_words
from threatsift.detectors.registry import create_detector
from threatsift.inputs.interface import group_into_batches
from threatsift.learning.data import splits
from threatsift.learning.data.labelled_commits import UNKNOWN, LabelledCommits, load_commits
from threatsift.learning.data.labelled_tables import Labelling, Say
from threatsift.learning.data.labels import require_both_classes
from threatsift.learning.estimators import check_kind
from threatsift.learning.fitting.exporting import pack_arrays
from threatsift.learning.measuring.review_queues import measure_top_tenth, measure_whole_history, score_keywords
from threatsift.learning.recipes.interface import Scored, Trained, Training
from threatsift.learning.recipes.patch.fitting import fit_model
from threatsift.learning.recipes.patch.flaws import measure_flaws
from threatsift.models.folder import NETWORK, WEIGHTS, Model
from threatsift.output.report.documents import Section
from threatsift.records.commits.history import HISTORY

# The share of commits that alert: of all for the default kind, and of the ordinary ones for the networks.
_ALERT_SHARE, _FALSE_ALARMS = 0.048, 0.04


def train(training: Training) -> Trained:
    """Learn from labelled commits, and measure on projects that are held out."""
    kind = training.kind or "ensemble"
    check_kind(kind, ("ensemble", "rnn", "lstm", "gru", "bilstm"))
    training.refuse("select", "smote", "features", *(["trials"] if kind == "ensemble" else []))
    data = load_commits(training.data, training.labelling, training.say)
    require_both_classes(data.facts["label"] == 1, data.facts["label"], least=20)
    protocol, folds = _make_folds(data, max(training.folds, 3), training.seed)
    fields, files, tested, scored = (_fit_ensemble if kind == "ensemble" else _fit_recurrent)(data, folds, training)
    results = _list_results(data.take(tested), scored, f"{protocol}, advisory ids masked")
    results[0]["notes"] = list(scored.notes)
    model = training.describe_model(kind=kind, false_alarm_unit="commit", results=results, **fields)
    queues = [{"protocol": result["protocol"], **result["queue"]} for result in results]
    return Trained(model, files, [*scored.describe(protocol), Section("Fixes thinned to 1 in 100", rows=queues)])


def _make_folds(data: LabelledCommits, count: int, seed: int) -> tuple[str, list[splits.Fold]]:
    """Spread every file's projects over the folds. Commits of no known project are only trained on."""
    projects, files, numbers = (
        data.facts["project"].to_numpy(),
        data.facts["file"].to_numpy(),
        np.full(len(data.commits), -1),
    )
    for file in np.unique(files):
        own = np.flatnonzero((files == file) & (projects != UNKNOWN))
        if len(set(projects[own])) >= count and np.bincount(data.labels[own], minlength=2).min() >= count:
            for number, fold in enumerate(splits.split_by_group(data.labels[own], projects[own], count, seed)):
                numbers[own[fold.test]] = number
    # A project that is in two files must still be in one fold.
    first = dict(zip(projects[numbers >= 0], numbers[numbers >= 0], strict=True))
    numbers = np.array([first.get(project, -1) for project in projects])
    folds = [fold for fold in splits.leave_each_out(numbers) if fold.name != "-1"]
    if len(folds) > 1 and all(np.bincount(data.labels[fold.train], minlength=2).min() >= 5 for fold in folds):
        return "projects held out", folds
    return "a random split, which flatters", list(splits.split_stratified(data.labels, count, seed))


Fit = tuple[dict[str, Any], dict[str, bytes], Array, Scored]


def _fit_ensemble(data: LabelledCommits, folds: list[splits.Fold], training: Training) -> Fit:
    fitted = fit_model(data, folds, training.false_alarms or _ALERT_SHARE, training.say)
    tested = np.concatenate([fold.test for fold in folds])
    own, words = data.take(tested), [f"words: {view}" for view in VIEWS]
    history = HISTORY if "history/left" in fitted.arrays else ()
    fields = {"takes": "commits in context", "threshold": 0.5, "features": [*words, *OWN, *history]}
    more = {
        "whole histories": measure_histories(own, sigmoid(fitted.logits[tested]), 0.5),
        "whole histories, as lone patches": measure_histories(own, sigmoid(fitted.lone_logits[tested]), 0.5),
        "fixes with a CWE": measure_flaws(own, [fitted.flaws[at] for at in tested]),
    }
    if own.has_history.any():
        drawn = tested[own.has_history]
        more["fixes with a CWE in whole histories"] = measure_flaws(
            data.take(drawn), [fitted.flaws[at] for at in drawn]
        )
    scored = _score_commits(own, sigmoid(fitted.logits[tested]), 0.5)
    return fields, {WEIGHTS: pack_arrays(fitted.arrays)}, tested, replace(scored, notes=_write_notes(more))


def measure_histories(data: LabelledCommits, scores: Array, threshold: float) -> dict[str, float]:
    """Measure on the commits that were drawn from whole histories. Return nothing if no fix was."""
    is_counted = ~data.facts["found_by_copy"].to_numpy()
    if not data.labels[data.has_history & is_counted].any():
        return {}
    weights = data.facts["weight"].to_numpy()
    return measure_whole_history(
        data.labels, scores, scores >= threshold, weights, data.group_by_repository(), is_counted
    )


def _write_notes(results: dict[str, dict[str, float]]) -> list[str]:
    return [
        f"Of {subject}: {', '.join(f'{name} {value:.1%}' for name, value in values.items())}."
        for subject, values in results.items()
        if values
    ]


def _fit_recurrent(data: LabelledCommits, folds: list[splits.Fold], training: Training) -> Fit:
    """Fit one network. One fold sets its threshold with one half, and measures it with the other."""
    from threatsift.learning.fitting.network_training import export_onnx
    from threatsift.learning.recurrent import DEFAULTS, RecurrentClassifier, search_settings

    _, train, test = min(folds, key=lambda fold: abs(len(fold.test) - len(data.commits) / 8))
    texts, labels, kind = [list_words(commit) for commit in data.commits], data.labels, str(training.kind)
    learned, settings = ([texts[at] for at in train], labels[train]), DEFAULTS
    if training.trials:
        journal = training.folder.resolve().with_name(f"{training.folder.resolve().name}.search.db")
        journal.parent.mkdir(parents=True, exist_ok=True)
        training.say(f"the search is kept in {journal}, and goes on from there if it is stopped")
        settings = search_settings(kind, *learned, training.trials, first=[DEFAULTS], journal=journal).best_params
    model = RecurrentClassifier(kind, settings, training.seed).fit(*learned)
    scores = model.predict_proba([texts[at] for at in test])[:, 1]
    ordinary = scores[::2][labels[test[::2]] == 0]
    threshold = min(1.0, choose_threshold(ordinary, training.false_alarms or _FALSE_ALARMS)) if len(ordinary) else 0.5
    files = {
        WEIGHTS: pack_arrays({"vocabulary": np.array(model.vocabulary_)}),
        NETWORK: export_onnx(model.network_, np.zeros((2, LENGTH), np.int64)),
    }
    fields = {"takes": "commit words", "threshold": threshold, "features": [f"the first {LENGTH} words"]}
    return fields, files, test[1::2], _score_commits(data.take(test[1::2]), scores[1::2], threshold)


def _score_commits(data: LabelledCommits, scores: Array, threshold: float) -> Scored:
    return Scored(data.labels, scores, data.facts["file"].to_numpy(), threshold)


def _list_results(data: LabelledCommits, scored: Scored, protocol: str) -> list[dict[str, Any]]:
    results = []
    for file in np.unique(scored.families):
        own = np.flatnonzero(scored.families == file)
        part = data.take(own)
        result = _score_commits(part, scored.scores[own], float(np.max(scored.threshold))).to_result(
            f"{file}: {protocol}"
        )
        results.append({**result, "queue": _measure_queue(part, scored.scores[own])})
    return results


def _measure_queue(data: LabelledCommits, scores: Array) -> dict[str, float]:
    if len(set(data.labels)) < 2:
        return {}
    keywords = score_keywords(data.commits)
    return {
        "fixes in the top tenth": measure_top_tenth(data.labels, scores),
        "by keyword search": measure_top_tenth(data.labels, keywords),
        "AUC of the keyword search": float(roc_auc_score(data.labels, keywords)),
    }


def score(model: Model, data: Sequence[str], labelling: Labelling, say: Say) -> Scored:
    """Score labelled commits with a model, each among the others of its repository."""
    loaded, detector = load_commits(data, labelling, say), create_detector(model)
    assert isinstance(detector, CommitDetector)
    batches = group_into_batches(iter(loaded.attach_peers()), 256)
    scored = _score_commits(
        loaded, sigmoid(np.concatenate([detector.compute_logits(batch) for batch in batches])), model.threshold
    )
    queue = "; ".join(f"{name}: {value:.2f}" for name, value in _measure_queue(loaded, scored.scores).items())
    notes = _write_notes({"whole histories": measure_histories(loaded, scored.scores, model.threshold)})
    notes += [f"Advisory ids are masked. With fixes thinned to 1 in 100, {queue or 'nothing to rank'}."]
    return replace(scored, notes=notes)
