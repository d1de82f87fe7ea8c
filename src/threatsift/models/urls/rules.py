"""What holds whatever the model says, as expressions on a URL's parts."""

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.names.likeness import WORD
from threatsift.names.lookalikes import IMITATES_BRAND, IMITATES_OWN, IS_TRUSTED, LURE

# As in https://bank.example@evil.example/, where all before the @ is ignored.
_NAME_AS_USER = r"^[^:]*\.((com|net|org|gov|co\.[a-z]{2})\b|([a-z]{2}|edu|info|bank|example)$)|^www\."
HIDES_HOST = pl.col("user").str.contains(_NAME_AS_USER).fill_null(False)
# As in bank.com-notice.example.
_FEIGNS_SUFFIX = pl.col("own").str.contains("^(com|gov|org|co|uk|de)-") & (pl.col("subdomain") != "")
# As in sites.google.com/view/bank-login.
_LURES_IN_PATH = pl.col("is_open") & (pl.col("brand in path") == WORD) & pl.col("path").str.contains(f"-{LURE}|{LURE}-")
# Honest sites keep their pictures and documents in buckets, but their pages under their own names.
_IS_STORED = pl.any_horizontal("is_stored_page", "is_on_ipfs") & ~pl.any_horizontal("is_own", "is_internal")
_HAS_TRICK = (HIDES_HOST | _FEIGNS_SUFFIX | _LURES_IN_PATH) & ~IS_TRUSTED
IS_DECEPTIVE = IMITATES_BRAND | IMITATES_OWN | _HAS_TRICK | _IS_STORED
# Those that are not trusted may be anything, but their text cannot tell.
IS_EXCUSED = IS_TRUSTED | pl.any_horizontal(
    "is_tracker", "is_shortener", "is_gateway", "is_document", "is_stored_media"
)


def apply_rules(scores: Array, parts: pl.DataFrame, threshold: float) -> Array:
    """Move each score to the side of the threshold that a rule demands, and keep the model's order there."""
    is_deceptive, is_excused, is_trusted = parts.select(a=IS_DECEPTIVE, b=IS_EXCUSED, c=IS_TRUSTED).to_numpy().T
    lowered = scores * threshold / np.where(is_trusted, 20, 2)
    raised = np.maximum(scores, threshold + (1 - threshold) * scores / 2)
    return np.where(is_deceptive, raised, np.where(is_excused, lowered, scores))
