"""Where a URL leads on to, if that is written in it."""

import base64
import re
from collections.abc import Callable
from urllib.parse import unquote

import polars as pl

from threatsift.names.link_wrappers import unwrap

_MAY_LEAD_ON = r".(?i:https?[:%]|urldefense|safelinks|/amp/|\.translate\.goog)|aHR0c"
_Forms = tuple[tuple[re.Pattern[str], Callable[[re.Match[str]], str]], ...]


def _from_translation(link: re.Match[str]) -> str:
    """The host's dots became hyphens, and its hyphens were doubled."""
    return "-".join(part.replace("-", ".") for part in link[1].split("--")) + re.sub("[?&]_x_tr_[^&]*", "", link[2])


def _from_base64(link: re.Match[str]) -> str:
    text = link[1][:-1] if len(link[1]) % 4 == 1 else link[1]
    return base64.urlsafe_b64decode(text + "==").decode(errors="replace")


# These show another site's page under their own name.
_MIRRORS: _Forms = (
    (re.compile(r"(?i)(?:https?://)?([\w-]+)\.translate\.goog(/.*|$)"), _from_translation),
    (re.compile(r"(?i)(?:https?://)?(?:www\.)?google\.com/amp/(?:s/)?(.+)"), lambda link: unquote(link[1])),
)
# A URL in a query or a path, as redirectors and click trackers carry it.
_CARRIED: _Forms = (
    (re.compile(r"(?i)[=/_](https?(:|%3a|%253a)(/|%2f|%252f){2}[^&]+)"), lambda link: unquote(unquote(link[1]))),
    (re.compile(r"(aHR0c(?:HM6Ly|DovL)[\w-]{6,})", re.A), _from_base64),
)


def targets_of(urls: pl.Series) -> pl.DataFrame:
    """For each URL that leads on: `at`, its `target`, and whether it `only_wraps` that, with no page of its own."""
    places = urls.str.contains(_MAY_LEAD_ON).arg_true()
    found = [(at, *target) for at, url in zip(places, urls.gather(places), strict=True) if (target := _target(url))]
    return pl.DataFrame(found, {"at": pl.Int64, "target": pl.String, "only_wraps": pl.Boolean}, orient="row")


def _target(url: str) -> tuple[str, bool] | None:
    inner, wrappers = unwrap(url)
    if wrappers:
        return inner, True
    for pattern, undo in _MIRRORS:
        if link := pattern.match(url):
            return undo(link), True
    for pattern, undo in _CARRIED:
        if link := pattern.search(url):
            return undo(link), False
    return None
