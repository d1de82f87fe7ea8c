"""Splits share nothing, and figures are what their names say."""

import numpy as np
import pytest

from threatsift._util.arrays import choose_threshold
from threatsift.learning.data import splits
from threatsift.learning.estimators import Classifier
from threatsift.learning.fitting.selection import select_features
from threatsift.learning.fitting.tuning import search
from threatsift.learning.measuring import metrics

LABELS = np.arange(200) % 2


def test_metrics_of_a_known_case():
    measured = metrics.measure(np.array([1, 1, 1, 0, 0]), np.array([0.9, 0.8, 0.2, 0.6, 0.1]))
    expected = {"accuracy": 0.6, "recall": 2 / 3, "precision": 2 / 3, "false_alarms": 0.5, "roc_auc": 5 / 6}
    assert {name: measured[name] for name in expected} == pytest.approx(expected)
    assert measured["intervals"]["recall"] == pytest.approx([0.2077, 0.9385], abs=1e-3)


def test_ties_never_push_false_alarms_past_the_rate():
    scores = np.array([0.9] * 5 + [0.1] * 95)
    assert not (scores >= choose_threshold(scores, 0.02)).any()
    assert (scores >= choose_threshold(scores, 0.05)).sum() == 5


def test_no_group_family_or_time_is_on_both_sides():
    groups = np.arange(200) // 10
    for _, train, test in splits.split_by_group(LABELS, groups):
        assert not set(groups[train]) & set(groups[test])
    for family, train, test in splits.leave_families_out(LABELS, groups % 3):
        assert set(groups[test][LABELS[test] == 1] % 3) == {int(family)}
        assert int(family) not in groups[train][LABELS[train] == 1] % 3
    _, train, test = splits.split_by_time(groups)
    assert groups[train].max() < groups[test].min()


def test_repeated_rows_keep_their_majority_label():
    rows = np.array([[1.0], [1.0], [1.0], [np.nan], [np.nan]])
    assert splits.find_distinct(rows, np.array([0, 1, 1, 0, 0])).tolist() == [1, 3]
    assert splits.find_highest_accuracy(rows, np.array([0, 1, 1, 0, 0])) == 0.8


def test_smote_balances_the_rows_that_are_fitted():
    labels = (np.arange(200) < 20).astype(int)
    fitted = Classifier("tree", smote=True).fit(np.random.default_rng(0).random((200, 3)), labels)
    assert fitted.class_counts_.tolist() == [180, 180]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["2", "gwo", "abc"])
def test_selection_keeps_the_telling_features(method):
    rows = np.random.default_rng(0).normal(size=(600, 8))
    chosen = select_features(rows, (rows[:, 2] + rows[:, 5] > 0).astype(int), method)
    assert {2, 5} <= set(chosen) and len(chosen) <= 4


def test_a_stopped_search_goes_on_where_it_was(tmp_path):
    tried = []

    def loss(settings):
        if len(tried) == 2 and budget == 9:
            raise KeyboardInterrupt
        tried.append(settings["x"])
        return settings["x"]

    budget = 9
    with pytest.raises(KeyboardInterrupt):
        search(loss, {"x": (1.0, 9.0)}, budget, journal=tmp_path / "search.db")
    budget = 5
    study = search(loss, {"x": (1.0, 9.0)}, budget, journal=tmp_path / "search.db")
    assert len(set(tried)) == len(tried) == 5 and study.best_value == min(tried)
