"""The default model: linear scores of the text and of the markup, and trees on the structure."""

from collections.abc import Sequence

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel
from threatsift.detectors._shared.bags import VIEW_BITS, spread_over_slots
from threatsift.detectors.page.model.features import DENSE, MeasuredPages
from threatsift.detectors.page.model.tokens import TAGS
from threatsift.models.trees import Trees

LINEAR = ("text", "markup")
# A page that is only text has trees of its own, which see no structure.
KINDS = ("full", "text only")


class Ensemble:
    """The weights of a trained model. Its `inputs` are `LINEAR`, and then any of `DENSE`."""

    def __init__(self, arrays: dict[str, Array], inputs: Sequence[str]) -> None:
        self.inputs, self._columns = inputs, np.array([DENSE.index(name) for name in inputs[len(LINEAR) :]], int)
        self._rarities, self._weights = spread_over_slots(arrays, "rarities"), spread_over_slots(arrays, "weights")
        self._biases = arrays["biases"]
        # For each kind, how much of each linear score is added. Without shares, only the trees weigh those scores.
        self._shares = arrays.get("shares", np.zeros((len(KINDS), len(LINEAR))))
        # Added where a page has a password field, so that one threshold suits login pages and the others.
        self._login_shift = float(arrays.get("login_shift", 0))
        self._trees = [
            Trees({key.removeprefix(f"{kind}/"): value for key, value in arrays.items()}, len(inputs)) for kind in KINDS
        ]

    def judge(self, measured: MeasuredPages) -> tuple[Array, Array, Array]:
        """Return the logits, each token's push on its linear score, and each page's inputs."""
        bags, linear = measured.bags, np.zeros((len(measured.bags), len(LINEAR)))
        pushes = bags.weigh_tokens(self._rarities)
        _weigh(bags.tokens, bags.starts, self._weights, pushes, linear)
        rows = np.concatenate([linear + self._biases, measured.dense.take(self._columns, 1)], 1, dtype=np.float32)
        kinds = measured.is_text_only.astype(int)
        logits = (self._shares[kinds] * rows[:, : len(LINEAR)]).sum(1) + self._login_shift * measured.is_login
        for kind in set(kinds.tolist()):
            np.add(logits, self._trees[kind].sum_leaves(rows), logits, where=kinds == kind)
        return logits, pushes, rows

    def apportion(self, row: Array, is_text_only: bool) -> Array:
        """Return how far each input moved one page's logit."""
        moved = self._trees[is_text_only].compute_contributions(row[None])[0]
        moved[: len(LINEAR)] += self._shares[int(is_text_only)] * row[: len(LINEAR)]
        return np.asarray(moved)


@kernel
def _weigh(tokens: Array, starts: Array, weights: Array, values: Array, linear: Array) -> None:
    """Turn each token's value into its push, and add that to one of its page's `LINEAR` scores."""
    for page in range(len(linear)):
        for at in range(starts[page], starts[page + 1]):
            values[at] *= weights[tokens[at].slot]
            linear[page, int(tokens[at].slot >= TAGS << VIEW_BITS)] += values[at]
