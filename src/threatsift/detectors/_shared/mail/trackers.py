"""Click trackers, whose long random URLs look hostile and say nothing of where they lead."""

import re
from urllib.parse import SplitResult, unquote, urlsplit

from threatsift.names.lists import read_names

_TRACKERS = read_names("trackers.txt")
# Gateways that keep the real link to themselves.
_GATEWAYS = (r"mimecastprotect\.com", r"protect-\w\w\.mimecast\.com", r"secure-web\.cisco\.com")
_SERVICES = re.compile(rf"(^|\.)({'|'.join([*map(re.escape, _TRACKERS), *_GATEWAYS])})$")
# The same services under a customer's own domain.
_HOST = re.compile(r"(clicks?|clickthru|links?|ablink|track|tracking|trk|url\d+|e?mails?|em|news|newsletters?)\.")
_PATH = re.compile(r"/(ls|wf|uni/ls|track)/click|/(ss/c|f/a|e/c|e3t|CL0)/")
_TOKEN = re.compile(r"(?=[a-z_-]{0,24}\d)[\w-]{16,}", re.I | re.A)
_ONWARD = re.compile(r"[=/*](https?(?::|%3a)(?:/|%2f){2}[^&]+)", re.I)


def is_service(url: SplitResult) -> bool:
    return bool(_SERVICES.search(url.hostname or ""))


def looks_like_one(url: SplitResult) -> bool:
    has_token = bool(_TOKEN.search(f"{url.path}?{url.query}"))
    return has_token and "@" not in url.netloc and bool(_HOST.match(url.hostname or "") or _PATH.match(url.path))


def onward(url: SplitResult) -> str | None:
    """The destination, where it is written out."""
    found = _ONWARD.search(f"{url.path}?{url.query}".removesuffix("?"))
    return unquote(found[1]) if found else None


def places(url: str) -> tuple[str, ...]:
    """The link, and then its destination if that is written out."""
    return tuple(filter(None, (url, onward(urlsplit(url)))))
