"""From a model's weights to scores, and to the features that moved each score."""

import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields

import numpy as np

from threatsift._util.arrays import Array, measure_square_distances, sigmoid, take_log_odds
from threatsift.models.folder import NETWORK, WEIGHTS, Model
from threatsift.models.migrations.weights import migrate_weights
from threatsift.models.scaling import Scaling

MAX_WEIGHTS_BYTES = 2 << 30
_CHUNK_ROWS = 512


class Scorer(ABC):
    """What scores rows of features. A subclass gives the logits of rows that are already scaled."""

    def __init__(self, model: Model, arrays: dict[str, Array]) -> None:
        self.arrays = arrays
        self.scaling = Scaling(*(arrays[field.name] for field in fields(Scaling)))
        # The median benign training row.
        self.ordinary = arrays["ordinary"]

    @abstractmethod
    def _compute_scaled_logits(self, scaled: Array) -> Array: ...

    def compute_logits(self, rows: Array) -> Array:
        """Return the logit of each row."""
        scaled = self.scaling.apply(rows)
        chunks = [
            self._compute_scaled_logits(scaled[start : start + _CHUNK_ROWS])
            for start in range(0, len(rows), _CHUNK_ROWS)
        ]
        return np.concatenate([np.empty(0), *chunks])

    def compute_scores(self, rows: Array) -> Array:
        """Return the score of each row, from 0 to 1."""
        return sigmoid(self.compute_logits(rows))

    def compute_contributions(self, rows: Array) -> Array:
        """Return, for each row and feature, how much lower the logit would be with an ordinary value there."""
        logits, moved = self.compute_logits(rows), np.empty(rows.shape, np.float32)
        for feature in range(rows.shape[1]):
            changed = rows.copy()
            changed[:, feature] = self.ordinary[feature]
            moved[:, feature] = logits - self.compute_logits(changed)
        return moved


class LinearScorer(Scorer):
    """A logistic regression."""

    def _compute_scaled_logits(self, scaled: Array) -> Array:
        return np.asarray(scaled @ self.arrays["coefficients"] + self.arrays["bias"])


class TreeScorer(Scorer):
    """Boosted trees, whose leaves sum to a logit."""

    def __init__(self, model: Model, arrays: dict[str, Array]) -> None:
        from threatsift.models.trees import Trees

        super().__init__(model, arrays)
        self._trees = Trees(arrays, len(self.ordinary))

    def _compute_scaled_logits(self, scaled: Array) -> Array:
        return np.asarray(self._trees.sum_leaves(scaled) + self.arrays["bias"])

    def compute_logits(self, rows: Array) -> Array:
        return self._compute_scaled_logits(self.scaling.apply(rows))

    def compute_contributions(self, rows: Array) -> Array:
        return self._trees.compute_contributions(self.scaling.apply(rows))


class ForestScorer(TreeScorer):
    """Trees whose leaves sum to a probability."""

    def _compute_scaled_logits(self, scaled: Array) -> Array:
        return take_log_odds(self._trees.sum_leaves(scaled), margin=1e-6)


class NetworkScorer(Scorer):
    """A neural network, in ONNX."""

    def __init__(self, model: Model, arrays: dict[str, Array]) -> None:
        from threatsift.models.onnx_runtime import Network

        super().__init__(model, arrays)
        self._network = Network((model.folder / NETWORK).read_bytes())

    def _compute_scaled_logits(self, scaled: Array) -> Array:
        return self._network.run(inputs=scaled)


class KernelScorer(Scorer):
    """A support vector machine with a Gaussian kernel."""

    def _compute_scaled_logits(self, scaled: Array) -> Array:
        similarity = np.exp(-self.arrays["gamma"] * measure_square_distances(scaled, self.arrays["points"]))
        return np.asarray(similarity @ self.arrays["coefficients"] + self.arrays["bias"])


class NeighbourScorer(Scorer):
    """The share of attacks among the nearest training rows."""

    def _compute_scaled_logits(self, scaled: Array) -> Array:
        count = int(self.arrays["neighbours"])
        nearest = np.argpartition(measure_square_distances(scaled, self.arrays["points"]), count - 1)[:, :count]
        return take_log_odds(self.arrays["labels"][nearest].mean(1), margin=1e-6)


class PrototypeScorer(Scorer):
    """How much nearer a row is to a malicious prototype than to a benign one."""

    def _compute_scaled_logits(self, scaled: Array) -> Array:
        handicap = float(self.arrays["handicap"])
        to_benign, to_malicious = measure_class_distances(scaled, self.arrays["prototypes"], handicap)
        return np.asarray(to_benign - to_malicious)


def measure_class_distances(rows: Array, prototypes: Array, handicap: float) -> tuple[Array, Array]:
    """Return each row's distances to the nearest benign and malicious prototypes. The first half are benign."""
    benign, malicious = np.split(measure_square_distances(prototypes, rows), 2)
    return np.sqrt(benign.min(0)), np.sqrt(malicious.min(0)) + handicap


_SCORERS: dict[str, type[Scorer]] = {
    "logistic": LinearScorer,
    "svm": KernelScorer,
    "knn": NeighbourScorer,
    **dict.fromkeys(("gwo", "abc"), PrototypeScorer),
    **dict.fromkeys(("tree", "forest"), ForestScorer),
    **dict.fromkeys(("xgboost", "boosting"), TreeScorer),
    **dict.fromkeys(("mlp", "cnn", "lstm", "transformer"), NetworkScorer),
}


@contextmanager
def explain_load_errors(model: Model) -> Iterator[None]:
    """Turn whatever a damaged folder causes into one clear error."""
    try:
        yield
    except OSError as error:
        raise model.explain_damage(f"a file cannot be read ({error})") from None
    except KeyError as error:
        raise model.explain_damage(f"it lacks or does not know {error}") from None
    except (ValueError, TypeError, IndexError, AttributeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise model.explain_damage(f"its weights are not valid ({str(error).partition('. ')[0]})") from None


def load_arrays(model: Model) -> dict[str, Array]:
    """Read a model's weights, which can hold no code."""
    with zipfile.ZipFile(model.folder / WEIGHTS) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WEIGHTS_BYTES:
            raise ValueError(f"they unpack to more than {MAX_WEIGHTS_BYTES >> 30} GB")
    with np.load(model.folder / WEIGHTS, allow_pickle=False) as arrays:
        return migrate_weights(dict(arrays))


def load_scorer(model: Model, features: int | None = None) -> Scorer:
    """Load a model's scorer. `features` is the width of a row, where that is not the number of named features."""
    return model.load_once("scorer", lambda: _load_and_check(model, features))


def _load_and_check(model: Model, features: int | None) -> Scorer:
    with explain_load_errors(model):
        scorer = _SCORERS[model.kind](model, load_arrays(model))
        trial = np.zeros((2, features or len(model.features)), np.float32)
        if scorer.ordinary.shape != trial.shape[1:] or not np.isfinite(scorer.compute_scores(trial)).all():
            raise ValueError("they do not fit its features")
        return scorer
