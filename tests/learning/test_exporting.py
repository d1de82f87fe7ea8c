"""What a scan computes from a model folder is what the trained estimator computed."""

import numpy as np
import pytest
import torch

from threatsift.learning.estimators import KINDS, NETWORK_KINDS, Classifier
from threatsift.learning.fitting.exporting import export_weight_files
from threatsift.learning.fitting.networks import FlowTransformer
from threatsift.models.folder import Model, save_model
from threatsift.models.scorers import load_scorer


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_exported_model_agrees_with_the_trained_one(tmp_path, kind):
    random = np.random.default_rng(0)
    labels = np.arange(600) % 2
    rows = np.exp(random.normal(labels[:, None], 1, (600, 5))).astype(np.float32)
    rows[::17, 2] = np.nan
    settings = {"epochs": 8} if kind in NETWORK_KINDS else None
    classifier = Classifier(kind, settings).fit(rows[:500], labels[:500])
    model = Model(tmp_path / "model", "m", "intrusion", "rows", kind, 0.5, "row", features=list("abcde"))
    save_model(model, export_weight_files(classifier))
    scorer = load_scorer(model)
    assert classifier.score(rows[500:], labels[500:]) > 0.65
    for count in (1, 100, 600):
        assert scorer.compute_scores(rows[-count:]) == pytest.approx(classifier.compute_scores(rows[-count:]), abs=2e-4)


def test_the_folded_attention_is_plain_attention():
    torch.manual_seed(0)
    network, narrow = FlowTransformer(11), torch.randn(4, 10, 16)
    block = network.blocks[0]
    folded = block.attend_projected(narrow, network.projection)
    assert torch.allclose(folded, block.attend(network.projection(narrow)), atol=1e-5)
