"""Where a link leads, as far as its text tells: mail gateways and redirectors often carry their target inside."""

import base64
import re
import string
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from urllib.parse import unquote

from threatsift.names.lists import read_table

# Every link that `unwrap` or `find_carried` can open matches this, which is quick on a whole column.
MAY_LEAD_ON = (
    r"(?i).https?[:%-]|aHR0c|[?&;](url|domain|a|u)=|/url\?|/amp(/|%2f)|=amp|translate\.goog|urldefense|pstmrk\.it"
)
_MOST_LAYERS = 8
_EARLIER_PARAMETERS = r"\?(?:[^#]*?[&;])?"
_RUN_LENGTHS = {mark: at for at, mark in enumerate(string.ascii_uppercase + string.ascii_lowercase + "0123456789-_", 2)}
_WRITTEN_OUT = re.compile(r"[=/_*](https?(?::|%3a|%253a)(?:/|%2f|%252f){2}[^&]+)", re.I)
_IN_BASE64 = re.compile(r"aHR0c(?:HM6Ly|DovL|HMlM0El|CUzQSU)[\w-]{6,}", re.A)


def _decode_base64(text: str) -> str:
    whole_bytes = text[:-1] if len(text) % 4 == 1 else text
    return unquote(base64.urlsafe_b64decode(whole_bytes + "==").decode(errors="replace"))


def _decode_proofpoint_v2(text: str) -> str:
    return unquote(text.replace("-", "%").replace("_", "/"))


def _decode_proofpoint_v3(text: str, encoded_tail: str) -> str:
    """A `*` stands for the next byte of the base64 tail, and `**A`, `**B` and so on for runs of 2, 3 and more."""
    tail, used = base64.urlsafe_b64decode(encoded_tail + "=="), 0

    def restore(mark: re.Match[bytes]) -> bytes:
        nonlocal used
        start, used = used, used + (_RUN_LENGTHS[mark[1].decode()] if mark[1] else 1)
        return tail[start:used] or mark[0]

    url = re.sub(rb"\*(?:\*([\w-]))?", restore, text.encode()).decode(errors="replace")
    return re.sub(r"^(\w+:/)(?!/)", r"\1/", url)  # some clients fold the two slashes into one


def _decode_translation(host: str, rest: str) -> str:
    """The host's dots became hyphens, and its hyphens were doubled."""
    return "-".join(part.replace("-", ".") for part in host.split("--")) + re.sub("[?&]_x_tr_[^&]*", "", rest)


_DECODERS: dict[str, Callable[..., str]] = {
    "percent": unquote,
    "plain": str,
    "base64": _decode_base64,
    "proofpoint v2": _decode_proofpoint_v2,
    "proofpoint v3": _decode_proofpoint_v3,
    "translation": _decode_translation,
}


@dataclass(frozen=True)
class _Wrapper:
    name: str
    pattern: re.Pattern[str]
    decode: Callable[..., str]


@cache
def _load_wrappers() -> tuple[re.Pattern[str], list[_Wrapper]]:
    """Return a pattern for the hosts of all wrappers, which spares most links the rest, and then the wrappers."""

    def compile_link(host: str, rest: str) -> re.Pattern[str]:
        rest = rest.replace("QUERY", _EARLIER_PARAMETERS)
        return re.compile(rf"(?:https?://)?(?:{host})(?::\d+)?(?=[/?]|$){rest}", re.I | re.A)

    rows = read_table("wrappers.toml")["wrappers"]
    wrappers = [
        _Wrapper(row["name"], compile_link(row["host"], row["rest"]), _DECODERS[row.get("encoding", "percent")])
        for row in rows
    ]
    return compile_link("|".join(row["host"] for row in rows), ""), wrappers


def unwrap(url: str) -> tuple[str, tuple[str, ...]]:
    """Return where a link leads once its wrappers are taken off, and their names from the outside in."""
    names: list[str] = []
    while len(names) < _MOST_LAYERS and (opened := _open_wrapper(url)):
        name, url = opened
        names.append(name)
    return url, tuple(names)


def _open_wrapper(url: str) -> tuple[str, str] | None:
    any_host, wrappers = _load_wrappers()
    for wrapper in wrappers if any_host.match(url) else ():
        if link := wrapper.pattern.match(url):
            with suppress(ValueError):
                target = wrapper.decode(*link.groups()).strip()
                # Google's redirect also takes a path on its own site, which is how AMP links are reached.
                target = re.sub(r"^/?amp/", "www.google.com/amp/", target)
                return wrapper.name, target if re.match(r"(?i)\w+://|mailto:|tel:", target) else f"http://{target}"
    return None


def find_carried(url: str) -> str | None:
    """Return a URL that stands in this one's path or query. Unlike a wrapper, such a link may show its own page."""
    if written := _WRITTEN_OUT.search(url):
        return unquote(unquote(written[1]))
    if encoded := _IN_BASE64.search(url):
        return _decode_base64(encoded[0])
    return None
