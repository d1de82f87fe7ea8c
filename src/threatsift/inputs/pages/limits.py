"""Pages that are refused before they are parsed, since small ones can cost the parser minutes or gigabytes."""

import re
from collections import defaultdict

from threatsift.inputs.pages.nesting import ATTRIBUTE, FORMATTING, Nesting

MAX_PAGE_BYTES = 20 << 20
MAX_TAGS, MAX_DEPTH, MAX_TAG_ATTRIBUTES, MAX_OPTIONS = 1_000_000, 5000, 5000, 20_000
# At a tag, the parser may look through all open elements, and copy all formatting that was left open.
_MAX_LOOKS, _MAX_COPIES = 100_000_000, 500_000
# It compares each attribute with the element's earlier ones, and a repeated <html> or <body> adds to the first.
_MAX_COMPARISONS, _SHORT_ATTRIBUTES = 100_000_000, 300
_FORMATTING_TAG = re.compile(rb"<(?:%s)[\s/]" % b"|".join(sorted(FORMATTING)))


def excess(html: str) -> str | None:
    """Which limit the page is past, if any."""
    if len(html) > MAX_PAGE_BYTES:
        return f"larger than {MAX_PAGE_BYTES >> 20} MB"
    if (tags := html.count("<")) > MAX_TAGS:
        return f"made of more than {MAX_TAGS:,} tags"
    is_small = tags < MAX_DEPTH and len(html) < 120_000
    if is_small and tags * tags < _MAX_COPIES:
        return None
    data = html.encode(errors="replace").lower()
    if is_small and tags * len(_FORMATTING_TAG.findall(data)) < _MAX_COPIES:
        return None
    looks = copies = left_open = options = comparisons = on_body = 0
    nesting, formatting = Nesting(), defaultdict[bytes, dict[bytes, None]](dict)
    for closes, name, attributes in nesting.tags(data):
        if len(attributes) > _SHORT_ATTRIBUTES or name in (b"html", b"body"):
            count = ATTRIBUTE.subn(b"", attributes, MAX_TAG_ATTRIBUTES + 1)[1]
            comparisons, on_body = comparisons + count * count, on_body + count * (name in (b"html", b"body"))
            if max(count, on_body) > MAX_TAG_ATTRIBUTES:
                return f"given more than {MAX_TAG_ATTRIBUTES:,} attributes in one tag"
            if comparisons > _MAX_COMPARISONS:
                return "given too many attributes for its length"
        if name in FORMATTING and not closes:
            left_open += attributes not in formatting[name]
            formatting[name][attributes] = None
        elif formatting.get(name):
            left_open -= 1
            formatting[name].popitem()
        looks, copies = looks + nesting.depth, copies + left_open
        if nesting.depth > MAX_DEPTH:
            return f"nested more than {MAX_DEPTH:,} deep"
        if looks > _MAX_LOOKS or copies > _MAX_COPIES:
            return "nested too deeply for its length"
        if (options := options + (name == b"option" and not closes)) > MAX_OPTIONS:
            return f"given more than {MAX_OPTIONS:,} options to select"
    return None
