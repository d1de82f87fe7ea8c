"""Migrations of `weights.npz`."""

import numpy as np

from threatsift._util.arrays import Array


def migrate_weights(arrays: dict[str, Array]) -> dict[str, Array]:
    """Give a handicap of 0 to a swarm's model from the time when each class had one prototype."""
    if "prototypes" in arrays:
        return {"handicap": np.zeros(()), **arrays}
    return arrays
