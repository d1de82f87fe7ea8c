"""The recurrent networks of Alam and Fitrianah (2025), as a scikit-learn classifier of word lists."""

import zlib
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Self

import numpy as np
import optuna
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import check_consistent_length, check_is_fitted
from torch import Tensor, nn

from threatsift._util.arrays import Array, sigmoid
from threatsift.detectors.patch.paper.sequences import encode_words
from threatsift.learning.binary import BinaryClassifier
from threatsift.learning.data import splits
from threatsift.learning.fitting.network_training import Schedule, compute_logits, fit_network
from threatsift.learning.fitting.tuning import Space, search

TITLES = {"rnn": "RNN", "lstm": "LSTM", "gru": "GRU", "bilstm": "Bi-LSTM"}
DEFAULTS = {"embedding": 64, "units": 64, "learning_rate": 0.001, "layers": 1, "batch_size": 64, "epochs": 4}
SPACE: Space = {
    "embedding": (32, 300),
    "units": (32, 256),
    "learning_rate": (1e-4, 1e-2),
    "layers": [1, 2],
    "batch_size": [32, 64, 128],
    "epochs": (2, 4),
}
_VOCABULARY = 8000
Texts = Sequence[Sequence[str]]


class RecurrentNetwork(nn.Module):
    """An embedding of words, recurrent layers, and one logit from their last state."""

    def __init__(self, kind: str, words: int, embedding: int, units: int, layers: int) -> None:
        super().__init__()
        self.directions = 2 if kind == "bilstm" else 1
        self.embedding = nn.Embedding(words + 1, embedding)
        nn.init.uniform_(self.embedding.weight, -0.05, 0.05)
        layer = {"rnn": nn.RNN, "gru": nn.GRU}.get(kind, nn.LSTM)
        self.recurrent = layer(embedding, units, layers, batch_first=True, bidirectional=self.directions == 2)
        self.output = nn.Linear(self.directions * units, 1)
        # Orthogonal, or a plain RNN forgets all but its last few words.
        for name, weights in self.recurrent.named_parameters():
            if name.startswith("weight_hh"):
                nn.init.orthogonal_(weights)

    def forward(self, numbers: Tensor) -> Tensor:
        state = self.recurrent(self.embedding(numbers))[1]
        last = (state[0] if isinstance(state, tuple) else state)[-self.directions :]
        logits: Tensor = self.output(last.transpose(0, 1).flatten(1)).flatten()
        return logits


class RecurrentClassifier(BinaryClassifier):
    """A classifier of word lists. It picks its vocabulary by TF-IDF and oversamples, from the training texts only."""

    def __init__(self, kind: str = "gru", settings: dict[str, Any] | None = None, random_state: int = 0) -> None:
        self.kind = kind
        self.settings = settings
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags

    def fit(self, X: Texts, y: Array, validation: tuple[Texts, Array] | None = None) -> Self:
        """Learn from these texts. Without `validation`, a tenth of them decides when to stop."""
        if self.kind not in TITLES:
            raise ValueError(f"there is no kind {self.kind!r}; choose from {', '.join(TITLES)}")
        X, labels = _check_word_lists(X), self._fit_classes(y)
        check_consistent_length(X, labels)
        if validation is None:
            _, train, held = splits.hold_out(labels, 0.1, self.random_state)
            X, validation, labels = [X[at] for at in train], ([X[at] for at in held], labels[held]), labels[train]
        else:
            validation = _check_word_lists(validation[0]), np.asarray(validation[1]) == self.classes_[1]
        weighting = TfidfVectorizer(analyzer=list)
        weights = np.asarray(weighting.fit_transform(X).sum(0)).ravel()
        self.vocabulary_ = weighting.get_feature_names_out()[np.argsort(-weights, kind="stable")[:_VOCABULARY]].tolist()
        counts = np.bincount(labels)
        extra = np.random.default_rng(self.random_state).choice(
            np.flatnonzero(labels == counts.argmin()), np.ptp(counts)
        )
        chosen = np.concatenate([np.arange(len(labels)), extra])

        settings: dict[str, Any] = {**DEFAULTS, "patience": 1, "slowdown": 0.6, "clip": 1, **(self.settings or {})}
        schedule = Schedule(**{field.name: settings.pop(field.name) for field in fields(Schedule)})
        torch.manual_seed(self.random_state)
        self.network_ = RecurrentNetwork(self.kind, len(self.vocabulary_), **settings)
        training, held_out = (self._encode(X)[chosen], labels[chosen]), (self._encode(validation[0]), validation[1])
        self.history_ = fit_network(self.network_, training, held_out, schedule)
        return self

    def predict_proba(self, X: Texts) -> Array:
        """Return the probability of each class for each text."""
        check_is_fitted(self, "network_")
        scores = sigmoid(compute_logits(self.network_, self._encode(_check_word_lists(X))))
        return np.stack([1 - scores, scores], axis=1)

    def _encode(self, texts: Texts) -> Array:
        return encode_words(texts, {word: number for number, word in enumerate(self.vocabulary_, 1)})


def _check_word_lists(texts: Texts) -> Texts:
    if any(isinstance(text, str) for text in texts):
        raise ValueError("each text must be a list of words: a string would be read letter by letter")
    return list(texts)


def search_settings(kind: str, texts: Texts, labels: Array, trials: int, **options: Any) -> optuna.Study:
    """Search for the settings that give the highest AUC on a quarter of the texts."""
    _, train, held = splits.hold_out(labels, 0.25)
    validation = [texts[at] for at in held], labels[held]

    def compute_loss(settings: dict[str, Any]) -> float:
        model = RecurrentClassifier(kind, settings).fit([texts[at] for at in train], labels[train], validation)
        return float(1 - roc_auc_score(validation[1], model.predict_proba(validation[0])[:, 1]))

    # Named after the data too, so that a journal is never resumed on other texts.
    return search(compute_loss, SPACE, trials, name=f"{kind}-{zlib.crc32(repr(texts).encode()):x}", **options)
