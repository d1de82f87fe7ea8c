"""The default model: linear scores of the text and of the markup, which trees weigh with the structure."""

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors._shared.bags import VIEW_BITS, by_slot
from threatsift.detectors.page.features import DENSE, Measured
from threatsift.detectors.page.tokens import TAGS
from threatsift.models.trees import Trees

INPUTS = ("text", "markup", *DENSE)
# A page that is only text has trees of its own, which see no structure.
KINDS = ("full", "text only")


class Ensemble:
    def __init__(self, arrays: dict[str, Array]) -> None:
        self._rarities, self._weights = by_slot(arrays, "rarities"), by_slot(arrays, "weights")
        self._biases = arrays["biases"]
        self.trees = [
            Trees({key.removeprefix(f"{kind}/"): value for key, value in arrays.items()}, len(INPUTS)) for kind in KINDS
        ]

    def judge(self, measured: Measured) -> tuple[Array, Array, Array]:
        """The logits, each token's push on its linear score, and each page's `INPUTS`."""
        bags, slots = measured.bags, measured.bags.tokens["slot"]
        pushes = bags.values(self._rarities) * self._weights[slots]
        linear = np.bincount(2 * bags.owners + (slots >= TAGS << VIEW_BITS), pushes, 2 * len(bags)).reshape(-1, 2)
        rows = np.hstack([linear + self._biases, measured.dense], dtype=np.float32)
        return np.where(measured.is_text_only, self.trees[1].sums(rows), self.trees[0].sums(rows)), pushes, rows
