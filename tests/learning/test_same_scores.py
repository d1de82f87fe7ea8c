"""For every kind of model, `evaluate` and `scan` give the scores that training gave."""

import numpy as np
import polars as pl
import pytest

import threatsift
from tests.synthetic.labelled import TABLES, make_states
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.learning.estimators import KINDS, NETWORK_KINDS, Classifier
from threatsift.learning.fitting import classifiers
from threatsift.learning.measuring.metrics import measure
from threatsift.learning.recipes import load_recipe
from threatsift.learning.recipes.interface import Training
from threatsift.models.folder import load_model, save_model

slow = pytest.mark.slow


def train(detector, path, **options):
    trained = load_recipe(detector).train(Training(detector, [str(path)], path.with_name("model"), print, **options))
    save_model(trained.model, trained.files)
    return load_model(str(trained.model.folder))


def evaluate(model, path):
    return load_recipe(model.detector).score(model, [str(path)], Labelling(), print)


def scan(model, path):
    return [finding.score for finding in threatsift.scan(path, models=[model.folder], include_all=True)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [pytest.param(kind, marks=[slow] if kind in NETWORK_KINDS else []) for kind in KINDS])
def test_a_row_model_with_capitals_in_a_text_column(tmp_path, monkeypatch, kind):
    fit, training_scores = classifiers.fit, []

    def fit_and_score(classifier: Classifier, rows, labels, training):
        classifier.settings = {"epochs": 3} if kind in NETWORK_KINDS else None
        fitted = fit(classifier, rows, labels, training)
        training_scores.append(fitted.compute_scores(rows))
        return fitted

    monkeypatch.setattr(classifiers, "fit", fit_and_score)
    table = make_states()
    table.write_csv(path := tmp_path / "table.csv")
    model = train("intrusion", path, kind=kind, keep=["conn_state"])
    assert sorted(model.parameters["vocabularies"]["conn_state"]) == ["-", "rej", "rsto", "s0", "s1", "sf"]
    wanted = pytest.approx(training_scores[-1], abs=3e-4)
    assert np.ptp(training_scores[-1]) > 0.01
    assert evaluate(model, path).scores == wanted
    assert scan(model, path) == wanted
    table.with_columns(pl.col("conn_state").str.to_titlecase()).write_parquet(other := tmp_path / "other.parquet")
    assert scan(model, other) == wanted


@pytest.mark.slow
@slow
@pytest.mark.parametrize(
    ("detector", "kind"),
    [("ddos", None), ("url", None), ("page", None), ("page", "logistic"), ("patch", None), ("patch", "gru")],
)
def test_a_model_of_flows_urls_pages_or_commits(tmp_path, detector, kind):
    """Their training measures other fits than the one that it saves, so the saved one must do as well as those."""
    TABLES[detector]().write_csv(path := tmp_path / "table.csv")
    (vectors := tmp_path / "vectors.txt").write_text("3 2\naccount 1 0\npassword 1 1\nthe 0 1\n")
    model = train(detector, path, kind=kind, vectors=vectors if kind == "logistic" else None)
    scored = evaluate(model, path)
    in_training = model.results[0]["metrics"]["accuracy"]
    assert in_training > 0.7
    assert measure(scored.labels, scored.scores, model.threshold)["accuracy"] >= in_training - 0.05
    assert sorted(scan(model, path)) == pytest.approx(sorted(scored.scores), abs=3e-4)


@slow
def test_a_model_of_names(tmp_path):
    TABLES["dns"]().write_csv(path := tmp_path / "table.csv")
    model = train("dns", path)
    in_training = model.results[0]["metrics"]["accuracy"]
    assert in_training > 0.95
    assert evaluate(model, path).to_result("")["metrics"]["accuracy"] == pytest.approx(in_training, abs=0.02)
