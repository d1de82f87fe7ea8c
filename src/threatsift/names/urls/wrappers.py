"""Where a link leads, as far as its text tells: mail gateways and redirectors often carry their target inside."""

import base64
import re
import string
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from urllib.parse import unquote

from threatsift.names.lists import place_pattern, read_names, read_table

# Every link that `unwrap` or `find_carried` can open matches this, which is quick on a whole column.
MAY_LEAD_ON = (
    r"(?i).https?[:%-]|aHR0c|[?&;](url|domain|a|u)=|/url\?|/amp(/|%2f)|=amp|translate\.goog|urldefense|pstmrk\.it"
)
_MOST_LAYERS = 8
_HOST = re.compile(r"(?:https?://)?([\w.-]{1,253})", re.I | re.A)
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
    """Restore a link in which `*` stands for the next byte of the base64 tail, and `**A`, `**B` for runs of 2, 3."""
    tail, used = base64.urlsafe_b64decode(encoded_tail + "=="), 0

    def restore(mark: re.Match[bytes]) -> bytes:
        nonlocal used
        start, used = used, used + (_RUN_LENGTHS[mark[1].decode()] if mark[1] else 1)
        return tail[start:used] or mark[0]

    url = re.sub(rb"\*(?:\*([\w-]))?", restore, text.encode()).decode(errors="replace")
    return re.sub(r"^(\w+:/)(?!/)", r"\1/", url)  # some clients fold the two slashes into one


def _decode_translation(host: str, rest: str) -> str:
    """Restore a link whose host had its dots turned into hyphens, and its hyphens doubled."""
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
    """A row of `lists/wrappers.toml`."""

    name: str
    host: str
    rest: str
    encoding: str = "percent"
    lacks_path: bool = False

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        rest = self.rest.replace("QUERY", _EARLIER_PARAMETERS)
        return re.compile(rf"(?:https?://)?(?:{self.host})(?::\d+)?(?=[/?]|$){rest}", re.I | re.A)


_WRAPPERS = [_Wrapper(**row) for row in read_table("wrappers.toml")["wrappers"]]


@lru_cache(1 << 12)
def _find_wrappers(host: str) -> list[_Wrapper]:
    """Return the wrappers that a lower-case host may be. Most hosts are none, and are spared the longer patterns."""
    return [wrapper for wrapper in _WRAPPERS if re.fullmatch(wrapper.host, host, re.A)]


def unwrap(url: str) -> tuple[str, tuple[str, ...]]:
    """Return where a link leads once its wrappers are taken off, and their names from the outside in."""
    names: list[str] = []
    for _ in range(_MOST_LAYERS):
        opened = _open_wrapper(url)
        if not opened:
            break
        name, url = opened
        names.append(name)
    return url, tuple(names)


def _open_wrapper(url: str) -> tuple[str, str] | None:
    host = _HOST.match(url)
    for wrapper in _find_wrappers(host[1].lower()) if host else ():
        link = wrapper.pattern.match(url)
        if link and wrapper.lacks_path:
            if _is_open_to_anyone(link[1].lower()):
                return None
            if _is_forwarder(link[1].lower()):
                return wrapper.name, f"http://{link[1]}/..."  # a short link, and not the shortener's own page
        if link:
            with suppress(ValueError):
                target = _DECODERS[wrapper.encoding](*link.groups()).strip()
                # Google's redirect also takes a path on its own site, which is how AMP links are reached.
                target = re.sub(r"^/?amp/", "www.google.com/amp/", target)
                return wrapper.name, target if re.match(r"(?i)\w+://|mailto:|tel:", target) else f"http://{target}"
    return None


def _is_open_to_anyone(host: str) -> bool:
    """Tell whether anyone can publish on this host, so that its name alone says nothing."""
    return any(re.search(place_pattern(kind), host) for kind in ("buckets", "open_hosts"))


def _is_forwarder(host: str) -> bool:
    return f".{host}".endswith(
        tuple(f".{site}" for site in (*read_names("shorteners.txt"), *read_names("trackers.txt")))
    )


def find_carried(url: str) -> str | None:
    """Return a URL that stands in this one's path or query. Unlike a wrapper, such a link may show its own page."""
    written = _WRITTEN_OUT.search(url)
    if written:
        return unquote(unquote(written[1]))
    encoded = _IN_BASE64.search(url)
    if encoded:
        return _decode_base64(encoded[0])
    return None
