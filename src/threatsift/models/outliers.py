"""Whether rows resemble those that a model was trained on."""

import numpy as np

from threatsift._util.arrays import Array, measure_square_distances, take_signed_log


def standardise(rows: Array, arrays: dict[str, Array]) -> Array:
    """Put rows on the scale in which the training rows were clustered."""
    return np.asarray((take_signed_log(rows) - arrays["familiar_means"]) / arrays["familiar_deviations"])


def measure_distances(rows: Array, arrays: dict[str, Array]) -> Array:
    """Return the squared distance from each row, without gaps, to the nearest cluster of training rows."""
    return np.asarray(measure_square_distances(standardise(rows, arrays), arrays["familiar_centres"]).min(1))


def is_unfamiliar(rows: Array, arrays: dict[str, Array]) -> Array:
    """Mark the rows that are farther out than 99% of the training rows."""
    return np.asarray(measure_distances(rows, arrays) > arrays["familiar_reach"])
