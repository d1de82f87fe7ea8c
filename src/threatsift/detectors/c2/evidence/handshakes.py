"""The traits of a TLS handshake and of the server's certificate."""

import polars as pl

from threatsift.tables.factorize import Combination

col = pl.col
_SUBJECT = col("subject")
_COMMON_NAME = _SUBJECT.str.extract(r"(?:^|[,/] ?)CN=([^,/]*)")
_DEFAULTS = r"(?i)Internet Widgits|Some-?(State|Organization|City)|Default (City|Company)|My Company|CN=example\."

CERTIFICATE_TRAITS = {
    "signs_itself": col("issuer") == _SUBJECT,
    # A server's certificate names a host, and its owner has changed what the tool filled in.
    "odd_subject": _SUBJECT.is_not_null()
    & (_SUBJECT.str.contains(_DEFAULTS) | ~_COMMON_NAME.str.contains(r"^[\w*.-]+\.[A-Za-z-]+$").fill_null(False)),
}
CERTIFICATE_TOTALS: dict[str, Combination] = dict.fromkeys((*CERTIFICATE_TRAITS, "subject"), "max")
TOTALS: dict[str, Combination] = {
    **CERTIFICATE_TOTALS,
    **dict.fromkeys(("hellos", "nameless"), "sum"),
    **dict.fromkeys(("ja3", "ja4"), "max"),
}


def add_certificate_traits(events: pl.DataFrame) -> pl.DataFrame:
    """Add the `CERTIFICATE_TRAITS`, and cut each subject to the length that is kept."""
    return events.with_columns(**CERTIFICATE_TRAITS, subject=_SUBJECT.str.head(200))


def add_traits(handshakes: pl.DataFrame, name: pl.Expr) -> pl.DataFrame:
    """Add each handshake's `name`, its certificate's traits, and a 0 or 1 for `hellos` and `nameless`."""
    counts = {"hellos": col("server_name").is_not_null(), "nameless": (col("server_name") == "").fill_null(False)}
    counts = {name: flag.cast(pl.Int64) for name, flag in counts.items()}
    return add_certificate_traits(handshakes).with_columns(**counts, name=name)
