"""Pages that are refused before they are parsed, since small ones can cost the parser minutes or gigabytes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

MAX_PAGE_BYTES = 20 << 20
MAX_TAGS, MAX_DEPTH, MAX_TAG_ATTRIBUTES, MAX_OPTIONS = 1_000_000, 5000, 5000, 20_000
# At a tag, the parser may look through all open elements, and copy all formatting that was left open.
_MAX_LOOKS, _MAX_COPIES = 100_000_000, 500_000
_TAG = re.compile(rb"""<!--.*?(?:-->|\Z)|<(/?)([a-z][^\s/>]*)((?:=\s*"[^"]*"|=\s*'[^']*'|[^>])*+)""", re.S)
_RAW_TEXT = (b"script", b"style", b"textarea", b"title")
# These have no content, or end where the next one begins.
_FLAT = frozenset(b"area base br col embed hr img input link meta param source track wbr p td th tr option a".split())
_LIST_ITEMS = {b"li": b"li", b"dd": b"dd", b"dt": b"dd"}
_FORMATTING = frozenset(b"b big code em font i nobr s small strike strong tt u".split())
_FORMATTING_TAG = re.compile(rb"<(?:%s)[\s/]" % b"|".join(sorted(_FORMATTING)), re.I)
_QUOTED = re.compile(rb""""[^"]*"|'[^']*'""")


def excess(html: str) -> str | None:
    """Which limit the page is past, if any."""
    if len(html) > MAX_PAGE_BYTES:
        return f"larger than {MAX_PAGE_BYTES >> 20} MB"
    data = html.encode(errors="replace").replace(b"\0", b"")
    if (tags := data.count(b"<")) > MAX_TAGS:
        return f"made of more than {MAX_TAGS:,} tags"
    is_small = tags < MAX_DEPTH and len(data) < 120_000
    if is_small and (tags * tags < _MAX_COPIES or tags * len(_FORMATTING_TAG.findall(data)) < _MAX_COPIES):
        return None
    depth = looks = copies = options = 0
    unclosed, item, formatting = Counter[bytes](), b"", defaultdict[bytes, dict[bytes, None]](dict)
    for closes, name, attributes in _tags(data.lower()):
        if len(attributes) > MAX_TAG_ATTRIBUTES and len(_QUOTED.sub(b" ", attributes).split()) > MAX_TAG_ATTRIBUTES:
            return f"given more than {MAX_TAG_ATTRIBUTES:,} attributes in one tag"
        if name in _FORMATTING and not closes:
            formatting[name][attributes] = None
        elif formatting.get(name):
            formatting[name].popitem()
        is_flat = name in _FLAT or (attributes.endswith(b"/") and unclosed[b"svg"])
        if name in _LIST_ITEMS and not closes:
            is_flat, item = _LIST_ITEMS[name] == item, _LIST_ITEMS[name]
        step = 0 if is_flat else -min(1, unclosed[name]) if closes else 1
        unclosed[name], depth, options = (
            unclosed[name] + step,
            depth + step,
            options + (name == b"option" and not closes),
        )
        looks, copies = looks + depth, copies + sum(map(len, formatting.values()))
        if depth > MAX_DEPTH or looks > _MAX_LOOKS or copies > _MAX_COPIES:
            return f"nested more than {MAX_DEPTH:,} deep" if depth > MAX_DEPTH else "nested too deeply for its length"
        if options > MAX_OPTIONS:
            return f"given more than {MAX_OPTIONS:,} options to select"
    return None


def _tags(data: bytes) -> Iterator[tuple[bytes, ...]]:
    """Whether each tag closes, its name and its attributes. Comments and scripts hold no tags."""
    at = 0
    while tag := _TAG.search(data, at):
        at = tag.end()
        if tag[2] in _RAW_TEXT and not tag[1]:
            at = end if (end := data.find(b"</" + tag[2], at)) >= 0 else len(data)
        elif tag[2]:
            yield tag.groups()
