"""The default model: linear scores of the text and of the markup, and trees on the structure."""

from collections.abc import Sequence

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors._shared.bags import VIEW_BITS, by_slot
from threatsift.detectors.page.features import DENSE, Measured
from threatsift.detectors.page.tokens import TAGS
from threatsift.models.trees import Trees

LINEAR = ("text", "markup")
# A page that is only text has trees of its own, which see no structure.
KINDS = ("full", "text only")


class Ensemble:
    """`inputs` are `LINEAR`, and then any of `DENSE`."""

    def __init__(self, arrays: dict[str, Array], inputs: Sequence[str]) -> None:
        self.inputs, self._columns = inputs, [DENSE.index(name) for name in inputs[len(LINEAR) :]]
        self._rarities, self._weights = by_slot(arrays, "rarities"), by_slot(arrays, "weights")
        self._biases = arrays["biases"]
        # For each kind, how much of each linear score is added. Without shares, only the trees weigh those scores.
        self._shares = arrays.get("shares", np.zeros((len(KINDS), len(LINEAR))))
        # Added where a page has a password field, so that one threshold suits login pages and the others.
        self._login_shift = float(arrays.get("login_shift", 0))
        self._trees = [
            Trees({key.removeprefix(f"{kind}/"): value for key, value in arrays.items()}, len(inputs)) for kind in KINDS
        ]

    def judge(self, measured: Measured) -> tuple[Array, Array, Array]:
        """The logits, each token's push on its linear score, and each page's inputs."""
        bags, slots, is_text_only = measured.bags, measured.bags.tokens["slot"], measured.is_text_only
        pushes = bags.values(self._rarities) * self._weights[slots]
        linear = np.bincount(2 * bags.owners + (slots >= TAGS << VIEW_BITS), pushes, 2 * len(bags)).reshape(-1, 2)
        rows = np.hstack([linear + self._biases, measured.dense[:, self._columns]], dtype=np.float32)
        added = (self._shares[is_text_only.astype(int)] * rows[:, : len(LINEAR)]).sum(1)
        added += self._login_shift * measured.is_login
        return np.where(is_text_only, self._trees[1].sums(rows), self._trees[0].sums(rows)) + added, pushes, rows

    def moves(self, row: Array, is_text_only: bool) -> Array:
        """How far each input moved one page's logit."""
        moved = self._trees[is_text_only].contributions(row[None])[0]
        moved[: len(LINEAR)] += self._shares[int(is_text_only)] * row[: len(LINEAR)]
        return np.asarray(moved)
