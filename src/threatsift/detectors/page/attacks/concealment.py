"""Pages that hide what they show or where they lead, so that a filter finds nothing to judge."""

import re
from collections.abc import Iterator
from math import inf

from threatsift._util.phrases import format_count, quote
from threatsift.detectors.page.attacks.seen import Seen
from threatsift.detectors.page.evidence import PageEvidence
from threatsift.detectors.page.parsing.document import BARE_WORDS, ParsedPage
from threatsift.detectors.page.parsing.structure import Structure

_MOVES = re.compile(r"location(?:\.href)?\s*+=(?!=)|location(?:\.(?:replace|assign)\s*+\(|\[)")
_TARGET = re.compile(rf"(?:{_MOVES.pattern})\s*+(?:[\"'`](https?://[^\"'`\s]++)|([\w$]++))")
_URL = re.compile(r"https?://[\w.-]++\.?\S*+$")
_ADDRESS = re.compile(r"[\w.+-](?:@|%40)[\w-]++\.[a-z]{2}", re.I)
# Bot filters serve obfuscated scripts too. Such a page is not judged, so a forged mark does not clear it.
_BOT_FILTERS = (
    "_cf_chl", "incapsula", "bobcmn", "awswaf", "slowaes", "sucuri_cloudproxy", "kpsdk", "__jsl_clearance",
    "acw_sc__v2", "_pxappid", "captcha-delivery", "bm-verify", "rbzns", "ddos-guard", "wsidchk", "$_ts",
)  # fmt: skip
_FEWEST_WORDS = 12


def find_redirect(document: ParsedPage, structure: Structure) -> str | None:
    """Return where a refresh tag or a script sends the visitor."""
    target = structure.evidence.get("redirects")
    if target:
        return target
    code = "\n".join(document.layers.code)
    hidden = next((text for text in document.layers.concealed if _URL.match(text)), None)
    if hidden and _MOVES.search(code):
        return hidden
    for url, name in _TARGET.findall(code)[:5]:
        if url:
            return str(url)
        given = re.search(rf"{re.escape(name[:40])}\s*+=\s*+[\"'`](https?://[^\"'`\s]++)", code)
        if given:
            return given[1]
    return None


def find_concealed_page(seen: Seen) -> Iterator[PageEvidence]:
    """Find a page that is drawn from under an encoding, or that is nothing but obfuscated script."""
    layers, name = seen.document.layers, "hides its content from filters"
    is_drawn = layers.markup_depth and (seen.decodes or any("<html" in each[:200] for each in layers.markup))
    if is_drawn and seen.document.own_words < BARE_WORDS:
        reason = f"a script draws it from under {format_count(layers.markup_depth, 'layer')} of encoding"
        if seen.structure.asks_for_secrets:
            yield PageEvidence(inf, f"{reason}, and it asks for a secret", name)
            return
        if seen.words < _FEWEST_WORDS and not is_bot_filter(seen):
            yield PageEvidence(inf, f"{reason}, and even then it shows next to nothing", name)
            return
        yield PageEvidence(4, reason, name)
    if min(seen.words, seen.document.own_words) < _FEWEST_WORDS and seen.is_obfuscated:
        if not is_bot_filter(seen) and not _is_app(seen):
            yield PageEvidence(inf, "it shows next to nothing, and its script is obfuscated", name)
    elif seen.structure.asks_for_secrets and seen.is_short and seen.is_obfuscated:
        yield PageEvidence(1.5, "it asks for a secret, and its script is obfuscated", name)


def find_concealed_redirect(seen: Seen) -> Iterator[PageEvidence]:
    """Find a near-empty page that hides where it leads, or that hands its victim's address on."""
    target = find_redirect(seen.document, seen.structure) if seen.words <= BARE_WORDS else None
    if not target:
        return
    name = "redirects in secret"
    is_encoded = seen.decodes and any(target in text for text in seen.document.layers.concealed)
    if is_encoded and not _is_app(seen) and not is_bot_filter(seen):
        yield PageEvidence(inf, f"it redirects to an address that it keeps encoded, {quote(target)}", name)
    elif _ADDRESS.search(target.partition("#")[2]):
        yield PageEvidence(inf, f"it redirects to {quote(target)}, which hands on an e-mail address", name)


def find_active_image(seen: Seen) -> Iterator[PageEvidence]:
    """Find an SVG image that acts as a page. Charts have scripts too, but those stay within the picture."""
    if not seen.document.is_svg:
        return
    name = "is an image that acts as a page"
    if seen.structure.asks_for_secrets:
        yield PageEvidence(inf, "it is an SVG image that asks for a secret", name)
    elif seen.words <= BARE_WORDS and (
        _MOVES.search(seen.code) or seen.document.layers.markup_depth or seen.is_obfuscated
    ):
        yield PageEvidence(inf, "it is an SVG image whose script redirects, or hides what it does", name)


def is_bot_filter(seen: Seen) -> bool:
    """Say whether a page has the mark of a known filter of bots."""
    return any(mark in seen.lowered or mark in seen.document.markup for mark in _BOT_FILTERS)


def _is_app(seen: Seen) -> bool:
    """Say whether a page is the shell of a web application, or is encrypted for those who know its password."""
    is_shell = seen.structure.values["describes itself"] and seen.document.script_sources
    return bool(is_shell) or "crypto.subtle" in seen.code
