"""The traits of an HTTP request. None depends on a browser's or a system's version, which only tells the year."""

import polars as pl

from threatsift.tables.factorize import Combination

col = pl.col
_AGENT, _HEADERS = col("user_agent"), "," + col("header_names").str.to_lowercase() + ","
_TARGET = col("uri").str.replace(r"^(?i)https?://[^/]*", "")
_PATH = _TARGET.str.replace(r"\?.*", "")
_IS_UNPROMPTED = col("referrer").fill_null("") == ""
_AS_BROWSER = _AGENT.str.contains(r"^(\W*|User-Agent: *)Mozilla/")
# What a library calls itself when its user has set nothing.
_LIBRARY = r"(?i)^(Go-http-client|python|curl|wget|libcurl|Java/|WinHTTP|AutoIt|NSIS|.*PowerShell)"
# A product that borrows a browser's prefix and then gives its own name and version: "Mozilla/4.0 (compatible; FCT 5.4".
_NAMES_ITSELF = _AGENT.str.extract(r"\(compatible; ([A-Za-z][A-Za-z .-]*)[ /]v?\d").str.contains("(?i)MSIE|^Win").not_()
# Asking whether a certificate is revoked is a POST too.
_IS_POST = col("method").is_in(["POST", "PUT"]) & ~col("request_type").str.contains("ocsp").fill_null(False)
_PROGRAM = r"(?i)\.(exe|dll|scr|ps1|bat|vbs|hta|jar)$"
_STANDARD_HEADER = (
    r"^(accept(-\w+)?|content-\w+|host|user-agent|(proxy-)?connection|keep-alive|cache-control|pragma|referer|cookie"
    r"|expect|dnt|ua-cpu|)$"
)


def _lacks(header: str) -> pl.Expr:
    """Tell whether a request lacks a header. This is null where the log does not list the headers."""
    return ~_HEADERS.str.contains(f",{header},", literal=True)


TRAITS = {
    "posts": _IS_POST & (_IS_UNPROMPTED | _lacks("accept-language")),
    "to_scripts": _PATH.str.contains(r"(?i)\.php$") & _IS_UNPROMPTED,
    "to_root": _IS_POST & (_TARGET == "/"),
    "with_tokens": _IS_UNPROMPTED & _TARGET.str.contains(r"[A-Za-z0-9_%+/=-]{80}") & (_AS_BROWSER | (_AGENT == "")),
    "as_false_browser": _AS_BROWSER & _lacks("accept-language"),
    "without_agent": _AGENT == "",
    "without_accept": _lacks("accept"),
    "in_http_1_0": col("version") == "1.0",
    "to_bad_host": col("host").str.contains(r"[^\w.:\[\]-]"),
    "for_programs": _IS_UNPROMPTED & _PATH.str.contains(_PROGRAM),
    "by_product": (~_AS_BROWSER & (_AGENT != "") & ~_AGENT.str.contains(_LIBRARY)) | _NAMES_ITSELF,
    "with_own_headers": ~_HEADERS.str.split(",").list.eval(pl.element().str.contains(_STANDARD_HEADER)).list.all(),
    "referred": ~_IS_UNPROMPTED & ~_lacks("accept-language").fill_null(_IS_POST),
}
TOTALS: dict[str, Combination] = {**dict.fromkeys(TRAITS, "sum"), "request": "max", "user_agent": "max"}


def add_traits(requests: pl.DataFrame, name: pl.Expr) -> pl.DataFrame:
    """Add each request's `name`, a 0 or 1 for each trait, and the words by which a finding shows it."""
    counted = {
        trait: (test & (col("method") != "CONNECT")).fill_null(False).cast(pl.Int64) for trait, test in TRAITS.items()
    }
    # Without the query, which may hold a secret. The greatest of these is kept as an example, so a POST wins.
    example = (col("method") + " " + _PATH.fill_null("")).str.head(80)
    return (
        requests.lazy()
        .with_columns(**counted, name=name, request=example, user_agent=_AGENT.str.head(120))
        .collect(engine="in-memory")
    )
