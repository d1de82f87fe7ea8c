"""A quick first look at one host, without Polars. Most hosts are plainly not worth a call of the whole model."""

from functools import partial

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.texts import Texts
from threatsift.models.folder import Model
from threatsift.models.scorers import load_arrays
from threatsift.models.urls import grams

# Of the hosts that the bundled model alerts on, 99% score more than this by naive Bayes. Of the ordinary ones, 15% do.
_LEAST_SCORE = 1.5


def may_alert(host: str, model: Model) -> bool:
    """Say whether a host is spelled enough like phishing for the model to come near an alert."""
    weights, scale = model.load_once("weights of n-grams", partial(_load_weights, model))
    subdomain, own, suffix = ["", "", *host.removeprefix("www.").rsplit(".", 2)][-3:]
    sums = grams.sum_views(Texts.of_strings([subdomain, own, suffix, ""]), weights) * scale
    return bool(sums[0, : grams.PATH, 1].sum() > _LEAST_SCORE)


def _load_weights(model: Model) -> tuple[Array, Array]:
    arrays = load_arrays(model)
    return arrays["weights"].astype(np.int8), arrays["scale"]
