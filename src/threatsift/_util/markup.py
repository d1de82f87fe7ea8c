"""A bound on what parsing HTML may cost, since a small page can take the parser minutes or gigabytes.

Nothing here follows the parser's steps. A page with so few tags and bytes that even the worst case is cheap passes at
once. Any other is first parsed by the real parser in a child process, under limits on time and memory.
"""

import re

from threatsift._util.sandbox import SandboxError, run_sandboxed

MAX_PAGE_BYTES = 20 << 20
MAX_TAGS, MAX_DEPTH = 1_000_000, 5000
# The worst case grows with the square of the tags, and of the attributes, which the length bounds.
_FEW_TAGS, _FEW_CHARACTERS, _FEW_COPIED_CHARACTERS = 4000, 120_000, 6_000_000
# A start tag of a formatting element. One that is not written plainly is taken to reach to the end of the page.
_FORMATTING_TAG = re.compile(
    r"<(a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)(?=[\s/])"
    r"""((?:\s++[\w:.@-]++(?:="[^"<]*+"|='[^'<]*+'|=[^\s<>"']++)?)*+\s*+/?>|.*)""",
    re.I | re.S | re.A,
)
# Ordinary pages take a tenth of this time.
_LEAST_SECONDS, _CHARACTERS_A_SECOND = 1.0, 2_000_000
_TOO_COSTLY = "nested or crowded too much to be parsed within the limits on time and memory"


def find_excess(html: str) -> str | None:
    """Return which limit a page is past, as words that follow "the page is", or None if it is safe to parse."""
    if len(html) > MAX_PAGE_BYTES:
        return f"larger than {MAX_PAGE_BYTES >> 20} MB"
    tags = html.count("<")
    if tags > MAX_TAGS:
        return f"made of more than {MAX_TAGS:,} tags"
    if tags <= _FEW_TAGS and len(html) <= _FEW_CHARACTERS and not _may_grow(html, tags):
        return None
    try:
        seconds = _LEAST_SECONDS + len(html) / _CHARACTERS_A_SECOND
        return run_sandboxed(_try_parsing, html.encode(errors="replace"), tags, cpu_seconds=seconds)
    except SandboxError:
        return _TOO_COSTLY


def _may_grow(html: str, tags: int) -> bool:
    """Say whether the tree could be far larger than the page.

    That happens in one way only: at each tag, HTML opens again all formatting that was left open, and one link.
    """
    if tags * len(html) <= _FEW_COPIED_CHARACTERS:
        return False
    formatting, longest_link = 0, 0
    for name, attributes in _FORMATTING_TAG.findall(html):
        if name in "aA":
            longest_link = max(longest_link, len(attributes))
        else:
            formatting += len(attributes)
    return tags * (formatting + longest_link) > _FEW_COPIED_CHARACTERS


def _try_parsing(page: bytes, tags: int) -> str | None:
    """Parse a page, and check the tree that comes of it. This runs in the child process."""
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(page)
    if tags > _FEW_TAGS and tree.css_first("body" + " > *" * (MAX_DEPTH + 1)):
        return f"nested more than {MAX_DEPTH:,} deep"
    # Escapes and implied tags make an honest page a few times as long when it is written out.
    if len(tree.html or "") > 6 * len(page) + _FEW_COPIED_CHARACTERS:
        return _TOO_COSTLY
    return None
