"""Signs in a page's markup that hold in any language: of a copy, of a free site builder, and of a working site."""

import re

from threatsift.detectors.page.parsing.document import ParsedPage
from threatsift.detectors.page.parsing.structure import Structure

SIGNS = (
    "copied", "site builder", "marks in the title", "forms posting to PHP", "distinct links", "social sites",
    "navigation", "footer", "canonical address", "form token", "search box", "brand in any script",
)  # fmt: skip
# What browsers and mirroring tools leave in a page that they save, and what builders add to their free sites.
_COPIED = (
    "saved from url",
    "httrack",
    "savepage-",
    "sf-hidden",
    "singlefile",
    "data-scrapbook",
    "_files/",
    "_fichiers/",
)
_BUILDERS = (
    "weebly.com/signup", 'webflow.io"', "yola.com", "wixsite", "free website", "000webhost", "sites.google", "webnode",
    "godaddysites", "glitch.", "jimdo", "site123", "square.site",
)  # fmt: skip
_TITLE_MARK = re.compile(r"[®$#*@%^~]")
_SOCIAL = ("facebook", "twitter", "instagram", "youtube", "linkedin", "pinterest", "github", "x")
_TOKEN = re.compile(
    r'name="[^"]{0,30}?(?:csrf|xsrf|authenticity|verificationtoken|_token|nonce|viewstate|form_(?:key|build))'
)
_SEARCH = re.compile(r'(?:type|role)="search"|name="(?:q|s|search|query)"')
_FORM_PART = re.compile(r"<(?:form|input) [^<>]*+")
# Marks of origin stand at either end of a page.
_EDGE = 3000


def note_signs(found: Structure, document: ParsedPage) -> None:
    """Add the `SIGNS` to a page's structure."""
    markup, values = document.markup, found.values
    edges = markup if len(markup) < 2 * _EDGE else markup[:_EDGE] + markup[-_EDGE:]
    for name, marks in (("copied", _COPIED), ("site builder", _BUILDERS)):
        mark = next((mark for mark in marks if mark in edges), None)
        if mark:
            found.note(name, mark.strip('"'))
    if found.brand:
        found.note("brand in any script", found.brand.name)
    styled = _TITLE_MARK.search(document.title)
    if styled:
        found.note("marks in the title", styled[0])
    forms = "".join(_FORM_PART.findall(markup)) if document.tree.tags("input") else ""
    values["form token"], values["search box"] = bool(_TOKEN.search(forms)), bool(_SEARCH.search(forms))
    values["social sites"] = sum(site in found.link_sites for site in _SOCIAL)
    values["navigation"], values["footer"] = (len(document.tree.tags(tag)) for tag in ("nav", "footer"))
    values["canonical address"] = 'rel="canonical"' in markup[:20_000]
