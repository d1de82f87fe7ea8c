"""Whether rows resemble those that a model was trained on."""

import numpy as np

from threatsift._util.arrays import Array, signed_log, squared_distances


def standardised(rows: Array, arrays: dict[str, Array]) -> Array:
    return np.asarray((signed_log(rows) - arrays["familiar_means"]) / arrays["familiar_deviations"])


def distances(rows: Array, arrays: dict[str, Array]) -> Array:
    """From each row, gaps filled, to the nearest centre of a cluster of training rows."""
    return np.asarray(squared_distances(standardised(rows, arrays), arrays["familiar_centres"]).min(1))


def is_unfamiliar(rows: Array, arrays: dict[str, Array]) -> Array:
    """True for rows that are farther out than 99% of the training rows."""
    return np.asarray(distances(rows, arrays) > arrays["familiar_reach"])
