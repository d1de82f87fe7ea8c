"""What holds whatever the model says, as expressions on a URL's parts."""

import polars as pl

from threatsift.models.urls.lookalikes import DISGUISED, MISSPELT, WORD

_LURE = r"(log[io]n|sign-?in|verif(y|ication)|secure|unlock|recover|suspended|billing)"
# These are too common in honest paths to count there.
_HOST_LURE = rf"{_LURE}|alert|support|refund|deliver|parcel|account|update|wallet|confirm|claim|reward"
_own, _subdomain, _path = (pl.col(f"brand in {view}") for view in ("own", "subdomain", "path"))

# As in https://bank.example@evil.example/, where all before the @ is ignored.
HIDES_HOST = pl.col("user").str.contains(r"^[^:]*\.(com|net|org|gov|co\.[a-z]{2})\b|^www\.").fill_null(False)
_IS_DISGUISED = (_own == DISGUISED) | (_subdomain == DISGUISED)
# As in bank.com.evil.example. Content networks, which are shared hosting, name their customers so.
_FEIGNS_DOMAIN = (
    (_subdomain == WORD) & pl.col("subdomain").str.contains(r"\.(com|co\.[a-z]{2})($|\.)") & ~pl.col("is_shared")
)
# As in bank.com-notice.example.
_FEIGNS_SUFFIX = pl.col("own").str.contains("^(com|gov|org|co|uk|de)-") & (pl.col("subdomain") != "")
_IS_MISSPELT = (_own == MISSPELT) & pl.col("own").str.contains("^[a-z]+$") & ~pl.col("is_shared")
_LURES = (_own.is_in([MISSPELT, WORD]) & pl.col("own").str.contains(_HOST_LURE)) | (
    pl.col("is_open") & (_path == WORD) & pl.col("path").str.contains(f"-{_LURE}|{_LURE}-")
)
IS_TRUSTED = pl.col("is_known") | pl.col("is_internal")
# The rest may be anything, but their text cannot tell.
IS_EXCUSED = IS_TRUSTED | pl.col("is_tracker") | pl.col("is_shortener") | pl.col("is_document")
IS_DECEPTIVE = (HIDES_HOST | _IS_DISGUISED | _IS_MISSPELT | _FEIGNS_DOMAIN | _FEIGNS_SUFFIX | _LURES) & ~IS_TRUSTED
