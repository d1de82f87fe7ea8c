"""Pages that are refused before they are parsed. The parser's time grows with the square of the nesting."""

import re
from collections import Counter

MAX_PAGE_BYTES = 20 << 20
MAX_DEPTH, MAX_TAG_ATTRIBUTES = 5000, 5000
_TAG = re.compile(rb"""<!--.*?(?:-->|\Z)|<(/?)([a-z][^\s/>]*)((?:=\s*"[^"]*"|=\s*'[^']*'|[^>])*+)""", re.S)
_RAW_TEXT = (b"script", b"style", b"textarea", b"title")
# These have no content, or end where the next one begins.
_FLAT = frozenset(
    b"area base br col embed hr img input link meta param source track wbr p li dd dt td th tr option a path".split()
)
_QUOTED = re.compile(rb""""[^"]*"|'[^']*'""")


def excess(html: str | bytes) -> str | None:
    """Which limit the page is past, if any."""
    if len(html) > MAX_PAGE_BYTES:
        return f"larger than {MAX_PAGE_BYTES >> 20} MB"
    data = html.encode(errors="replace") if isinstance(html, str) else html
    if data.count(b"<") < MAX_DEPTH and len(data) < 400_000:
        return None
    data, at, depth, unclosed = data.replace(b"\0", b"").lower(), 0, 0, Counter[bytes]()
    while tag := _TAG.search(data, at):
        at, (closes, name, attributes) = tag.end(), tag.groups(b"")
        if len(attributes) > MAX_TAG_ATTRIBUTES and len(_QUOTED.sub(b" ", attributes).split()) > MAX_TAG_ATTRIBUTES:
            return f"given more than {MAX_TAG_ATTRIBUTES:,} attributes in one tag"
        if name in _RAW_TEXT and not closes:
            at = max(at, end) if (end := data.find(b"</" + name, at)) >= 0 else len(data)
        elif name and name not in _FLAT and not (attributes.endswith(b"/") and unclosed[b"svg"]):
            step = -min(1, unclosed[name]) if closes else 1
            unclosed[name], depth = unclosed[name] + step, depth + step
            if depth > MAX_DEPTH:
                return f"nested more than {MAX_DEPTH:,} deep"
    return None
