"""The traits of an HTTP request. None depends on a browser's or a system's version, which only tells the year."""

import polars as pl

from threatsift.traffic.bounded import Combination

col = pl.col
_AGENT, _HEADERS = col("user_agent"), "," + col("header_names").str.to_lowercase() + ","
_TARGET = col("uri").str.replace(r"^(?i)https?://[^/]*", "")
_PATH = _TARGET.str.replace(r"\?.*", "")
_IS_UNPROMPTED = col("referrer").fill_null("") == ""
_IS_POST = col("method").is_in(["POST", "PUT"])
_AS_BROWSER = _AGENT.str.contains(r"^Mozilla/")


def _lacks(header: str) -> pl.Expr:
    return ~_HEADERS.str.contains(f",{header},", literal=True)


TRAITS = {
    "unprompted": _IS_UNPROMPTED,
    "post": _IS_POST & _IS_UNPROMPTED,
    "script": _PATH.str.contains(r"(?i)\.php$") & _IS_UNPROMPTED,
    "false_browser": _AS_BROWSER & _lacks("accept-language") & _IS_UNPROMPTED,
    "no_agent": _AGENT == "",
}
SUMMARISED: dict[str, Combination] = {**dict.fromkeys(TRAITS, "sum"), "request": "max", "user_agent": "max"}


def traits(requests: pl.DataFrame, name: pl.Expr) -> pl.DataFrame:
    counted = {
        trait: (test & (col("method") != "CONNECT")).fill_null(False).cast(pl.Int64) for trait, test in TRAITS.items()
    }
    # Without the query, which may hold a secret. The greatest of these is kept as an example, so a POST wins.
    example = (col("method") + " " + _PATH.fill_null("")).str.head(80)
    return (
        requests.lazy().with_columns(**counted, name=name, request=example, user_agent=_AGENT.str.head(120)).collect()
    )
