"""The models of the first release: an expert for C and one for other languages, each a linear model plus trees."""

from dataclasses import dataclass

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors._shared.bags import SLOTS, spread_over_slots
from threatsift.detectors.patch.model.features import DENSE, MeasuredCommits
from threatsift.models.trees import Trees

EXPERTS = ("other", "c")


@dataclass(frozen=True)
class Pushes:
    """How far each token, and each commit's dense features, moved the logit."""

    tokens: Array
    dense: Array


class Expert:
    """The linear model and the trees for one group of languages."""

    def __init__(self, arrays: dict[str, Array], name: str) -> None:
        self._weights = spread_over_slots(arrays, f"{name}/weights")
        self._arrays = arrays = {key.removeprefix(f"{name}/"): value for key, value in arrays.items()}
        # The trees see the dense features, and then whether each of their tokens is there.
        self._columns = np.zeros(SLOTS, np.int16)
        self._columns[arrays["tree_slots"]] = len(DENSE) + np.arange(len(arrays["tree_slots"]))
        self._width = len(DENSE) + len(arrays["tree_slots"])
        self._trees = Trees(arrays, self._width)

    def judge(
        self, measured: MeasuredCommits, values: Array, chosen: Array, explain_from: float
    ) -> tuple[Array, Pushes]:
        """Return the logits of the `chosen` commits, and pushes that are exact from the logit `explain_from` up."""
        slots, owners = measured.bags.tokens["slot"], measured.bags.owners
        pushes = Pushes(
            values * self._weights[slots], (measured.dense - self._arrays["means"]) * self._arrays["slopes"]
        )
        logits = np.bincount(owners, pushes.tokens, len(chosen)) + pushes.dense.sum(1) + self._arrays["bias"]
        columns = self._columns[slots]
        seen = np.flatnonzero((columns > 0) & (values > 0))
        rows = np.zeros((len(chosen), self._width), np.float32)
        rows[:, : len(DENSE)], rows[owners[seen], columns[seen]] = measured.dense, 1
        logits[chosen] += self._trees.sum_leaves(rows[chosen])
        moved, explained = np.zeros_like(rows), chosen & (logits >= explain_from)
        moved[explained] = self._trees.compute_contributions(rows[explained])
        pushes.tokens[seen] += moved[owners[seen], columns[seen]]
        return logits, Pushes(pushes.tokens, pushes.dense + moved[:, : len(DENSE)])


class CommitEnsemble:
    """Both experts. Each commit goes to the one for its language."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self._rarities = spread_over_slots(arrays, "rarities")
        self._experts = [Expert(arrays, name) for name in EXPERTS]

    def judge(self, measured: MeasuredCommits, explain_from: float = np.inf) -> tuple[Array, Pushes]:
        """Return each commit's logit, and what moved it."""
        values, logits = measured.bags.weigh_tokens(self._rarities), np.zeros(len(measured.dense))
        pushes = Pushes(np.zeros_like(values), np.zeros_like(measured.dense))
        for expert, chosen in zip(self._experts, (~measured.is_c, measured.is_c), strict=True):
            if chosen.any():
                own_logits, own = expert.judge(measured, values, chosen, explain_from)
                logits[chosen], pushes.dense[chosen] = own_logits[chosen], own.dense[chosen]
                np.copyto(pushes.tokens, own.tokens, where=chosen[measured.bags.owners])
        return logits, pushes
