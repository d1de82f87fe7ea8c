"""Pages that are refused before they are parsed, since small ones can cost the parser minutes or gigabytes."""

import re

MAX_PAGE_BYTES = 20 << 20
MAX_TAGS, MAX_DEPTH, MAX_TAG_ATTRIBUTES, MAX_OPTIONS = 1_000_000, 5000, 5000, 20_000
_MAX_COPIES = 500_000
# For each of the costs that `nesting` counts, its limit and what a page past that is.
_LIMITS = {
    "attributes": (MAX_TAG_ATTRIBUTES, f"given more than {MAX_TAG_ATTRIBUTES:,} attributes in one tag"),
    "comparisons": (100_000_000, "given too many attributes for its length"),
    "depth": (MAX_DEPTH, f"nested more than {MAX_DEPTH:,} deep"),
    "looks": (100_000_000, "nested too deeply for its length"),
    "copies": (_MAX_COPIES, "nested too deeply for its length"),
    "options": (MAX_OPTIONS, f"given more than {MAX_OPTIONS:,} options to select"),
}
FORMATTING = "b big code em font i nobr s small strike strong tt u"
_FORMATTING_TAG = re.compile(rf"<(?:{FORMATTING.replace(' ', '|')})[\s/]".encode())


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
    from threatsift.inputs.pages.nesting import costs_of

    costs = costs_of(data, tags)
    return next((problem for cost, (most, problem) in _LIMITS.items() if costs[cost] > most), None)
