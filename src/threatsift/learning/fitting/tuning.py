"""Searching for settings with Optuna, on validation rows taken from the training side only."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import optuna
from sklearn.base import clone
from sklearn.metrics import log_loss

from threatsift._util.arrays import Array
from threatsift.learning.data import splits
from threatsift.learning.estimators import Classifier

# A list is a choice; a pair is a range, searched on a logarithmic scale.
Space = Mapping[str, Sequence[Any]]

_NETWORK: Space = {"units": [32, 64, 128, 256], "dropout": [0.0, 0.1, 0.3], "learning_rate": (3e-4, 5e-3)}
SPACES: dict[str, Space] = {
    "logistic": {"C": (0.01, 1000.0)},
    "tree": {"max_depth": (3, 40), "min_samples_leaf": (1, 30)},
    "forest": {"max_depth": (6, 40), "min_samples_leaf": (1, 10), "max_features": ["sqrt", 0.5]},
    "boosting": {"max_depth": (2, 6), "learning_rate": (0.03, 0.4), "n_estimators": (50, 300)},
    "xgboost": {
        "max_depth": (2, 10),
        "learning_rate": (0.03, 0.4),
        "n_estimators": (50, 400),
        "min_child_weight": (0.1, 20.0),
    },
    "gwo": {"random_state": (1, 1000)},
    "abc": {"random_state": (1, 1000)},
    "svm": {"C": (0.1, 100.0)},
    "knn": {"n_neighbors": (1, 15)},
    **dict.fromkeys(("mlp", "cnn", "lstm"), _NETWORK),
    "transformer": {
        "head_size": [64, 128, 256],
        "heads": [1, 2, 4],
        "feed_forward": [2, 4, 16, 64],
        "blocks": [1, 2],
        "dropout": [0.1, 0.2, 0.3],
        "units": [64, 128, 256],
    },
}


def search(
    loss: Callable[[dict[str, Any]], float],
    space: Space,
    trials: int,
    first: Sequence[Mapping[str, Any]] = (),
    at_random: bool = False,
    journal: Path | None = None,
    name: str = "search",
) -> optuna.Study:
    """Run trials until `trials` are complete, beginning with the settings in `first`.

    With a `journal` file, a search that was stopped goes on where it was.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = f"sqlite:///{journal}" if journal else None
    study = optuna.create_study(storage=storage, study_name=name, load_if_exists=True)
    done = sum(trial.state == optuna.trial.TrialState.COMPLETE for trial in study.trials)
    for number in range(done, trials):
        # Seeded by its number, so that a resumed search does not draw its earlier trials again.
        tpe = optuna.samplers.TPESampler(seed=number, n_startup_trials=5)
        study.sampler = optuna.samplers.RandomSampler(number) if at_random else tpe
        if number < len(first):
            study.enqueue_trial(dict(first[number]))
        study.optimize(lambda trial: loss({key: _suggest(trial, key, values) for key, values in space.items()}), 1)
    return study


def _suggest(trial: optuna.Trial, name: str, values: Sequence[Any]) -> Any:
    if isinstance(values, list):
        return trial.suggest_categorical(name, values)
    low, high = values
    return (
        trial.suggest_int(name, low, high, log=True)
        if isinstance(low, int)
        else trial.suggest_float(name, low, high, log=True)
    )


def search_settings(classifier: Classifier, rows: Array, labels: Array, trials: int, **options: Any) -> optuna.Study:
    """Lower the validation log loss. The transformer's search is random, as in its paper."""
    _, train, validation = splits.hold_out(labels)

    def compute_loss(settings: dict[str, Any]) -> float:
        candidate = apply_settings(classifier, settings).fit(rows[train], labels[train])
        return float(log_loss(labels[validation], candidate.compute_scores(rows[validation]).clip(1e-6, 1 - 1e-6)))

    return search(compute_loss, SPACES[classifier.kind], trials, at_random=classifier.kind == "transformer", **options)


def apply_settings(classifier: Classifier, settings: Mapping[str, Any]) -> Classifier:
    """Return an unfitted copy of the classifier, with these settings added to its own."""
    changed: Classifier = clone(classifier).set_params(settings={**(classifier.settings or {}), **settings})
    return changed
