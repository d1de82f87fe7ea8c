"""Each study runs all its models and writes its two files."""

import json

import pytest

from tests.support import run

MODELS = {
    ("ddos-transformer", "flows"): {"Logistic regression", "Transformer"},
    ("decontamination", "flows"): {"Decision tree", "Random forest", "XGBoost", "MLP", "1D-CNN", "LSTM"},
    ("swarm", "captures"): {"Grey wolf", "Bee colony"},
    ("patch-rnn", "patches"): {"RNN", "LSTM", "GRU", "Bi-LSTM"},
    ("page-word2vec", "pages"): {"Logistic regression", "SVM", "k-NN", "Random forest", "Gradient boosting", "XGBoost"},
}
LEAST_AUC = {"ddos-transformer": 0.95, "decontamination": 0.8, "swarm": 0.85, "patch-rnn": 0.6, "page-word2vec": 0.85}


@pytest.mark.slow
@pytest.mark.parametrize(("study", "folder"), MODELS)
def test_a_quick_run(data, tmp_path, study, folder):
    assert run("reproduce", study, "--data", data / folder, "-o", tmp_path, "--quick").returncode == 0
    results = json.loads((tmp_path / "results.json").read_text())
    published = [row for row in results["rows"] if row["published"]]
    assert results["quick"] and MODELS[study, folder] <= {row["model"] for row in published}
    # In the two epochs of a quick run, the plain RNN learns nothing.
    for model in MODELS[study, folder] - {"RNN"}:
        assert max(row["metrics"]["roc_auc"] for row in published if row["model"] == model) > LEAST_AUC[study], model
    assert len({row["protocol"] for row in results["rows"]}) > 1
    page = (tmp_path / "report.html").read_text()
    assert "QUICK RUN" in page and "data:image/png" in page
