"""What holds whatever the model says, as expressions on a URL's parts."""

import polars as pl

from threatsift.detectors._shared.urls.lookalikes import DISGUISED, WORD

_LURE = r"(log[io]n|sign-?in|verif(y|ication)|secure|unlock|recover|suspended|billing)"
_own, _subdomain, _path = (pl.col(f"brand in {view}") for view in ("own", "subdomain", "path"))

# As in https://bank.example@evil.example/, where all before the @ is ignored.
HIDES_HOST = pl.col("user").str.contains(r"^[^:]*\.(com|net|org|gov|co\.[a-z]{2})\b|^www\.").fill_null(False)
_IS_DISGUISED = (_own == DISGUISED) | (_subdomain == DISGUISED)
# As in bank.com.evil.example. Content networks, which are shared hosting, name their customers so.
_FEIGNS_DOMAIN = (
    (_subdomain == WORD) & pl.col("subdomain").str.contains(r"\.(com|co\.[a-z]{2})($|\.)") & ~pl.col("is_shared")
)
_LURES = ((_own == WORD) & pl.col("own").str.contains(_LURE)) | (
    pl.col("is_open") & (_path == WORD) & pl.col("path").str.contains(f"-{_LURE}|{_LURE}-")
)
IS_EXCUSED = pl.col("is_known") | pl.col("is_tracker") | pl.col("is_internal") | pl.col("is_shortener")
IS_DECEPTIVE = (HIDES_HOST | _IS_DISGUISED | _FEIGNS_DOMAIN | _LURES) & ~pl.col("is_known") & ~pl.col("is_internal")
