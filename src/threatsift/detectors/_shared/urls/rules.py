"""What holds whatever the model says, as expressions on a URL's parts."""

import polars as pl

from threatsift.detectors._shared.urls.lookalikes import DISGUISED

# As in https://bank.example@evil.example/, where all before the @ is ignored.
HIDES_HOST = pl.col("user").str.contains(r"^[^:]*\.(com|net|org|gov|co\.[a-z]{2})\b|^www\.").fill_null(False)
IS_EXCUSED = pl.col("is_known") | pl.col("is_tracker") | pl.col("is_internal") | pl.col("is_shortener")
_IS_DISGUISED = (pl.col("brand in own") == DISGUISED) | (pl.col("brand in subdomain") == DISGUISED)
IS_DECEPTIVE = (HIDES_HOST | _IS_DISGUISED) & ~pl.col("is_known") & ~pl.col("is_internal")
