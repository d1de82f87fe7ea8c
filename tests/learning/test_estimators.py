"""The estimators keep scikit-learn's conventions."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import validate_data

from threatsift.learning import swarm
from threatsift.learning.estimators import Classifier
from threatsift.learning.recurrent import RecurrentClassifier
from threatsift.learning.swarm import PrototypeClassifier

SMALL = {"embedding": 4, "units": 4, "epochs": 4, "learning_rate": 0.1}
LABELS = np.arange(40) % 2
TEXTS = [["fix", "overflow" if label else "typo"] for label in LABELS]


class RowsAsWords(RecurrentClassifier):
    """The checks make only tables of numbers, so each rounded cell becomes a word."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = True, False
        return tags

    def fit(self, X, y):
        return super().fit(self.words(X, reset=True), y)

    def predict_proba(self, X):
        return super().predict_proba(self.words(X, reset=False))

    def words(self, X, reset):
        return [[f"{at}:{cell:.0f}" for at, cell in enumerate(row)] for row in validate_data(self, X, reset=reset)]


def expected_failures(estimator):
    reason = {
        "xgboost": "XGBoost computes in float32, so the scores differ by 6e-8, just past the check's tolerance",
        "logistic": "scaling by rank counts each row once, whatever its weight",
    }.get(getattr(estimator, "kind", None))
    return {"check_sample_weight_equivalence_on_dense_data": reason} if reason else {}


@pytest.mark.slow
@parametrize_with_checks(
    [
        Classifier("xgboost", {"n_estimators": 10, "n_jobs": 1}),
        Classifier("logistic"),
        Classifier("tree"),
        PrototypeClassifier(),
        RowsAsWords("rnn", SMALL),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(swarm, "ITERATIONS", 10)
    check(estimator)


@pytest.mark.parametrize("classifier", [Classifier("mlp"), Classifier("knn"), Classifier("tree", smote=True)])
def test_weights_that_cannot_be_used_are_refused(classifier):
    with pytest.raises(ValueError, match="sample_weight cannot be used"):
        classifier.fit(LABELS[:, None], LABELS, sample_weight=np.ones(40))


@pytest.mark.slow
def test_a_validation_set_may_name_its_classes():
    names = np.array(["ordinary", "security"])[LABELS]
    fitted = RecurrentClassifier("gru", SMALL).fit(TEXTS, names, (TEXTS, names))
    assert fitted.history_ == RecurrentClassifier("gru", SMALL).fit(TEXTS, LABELS, (TEXTS, LABELS)).history_
    assert fitted.predict(TEXTS).tolist() == names.tolist()


@pytest.mark.parametrize(
    ("estimator", "inputs", "cause"),
    [
        (RecurrentClassifier(), [" ".join(words) for words in TEXTS], "a list of words"),
        (RecurrentClassifier("GRU"), TEXTS, "no kind 'GRU'"),
        (PrototypeClassifier("pso"), LABELS[:, None], "no swarm 'pso'"),
    ],
)
def test_a_mistake_does_not_fit_some_other_model(estimator, inputs, cause):
    with pytest.raises(ValueError, match=cause):
        estimator.fit(inputs, LABELS)
