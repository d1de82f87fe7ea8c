"""Where a page's forms post, what they ask for, and where its links and frames lead."""

import re
from collections import Counter
from dataclasses import dataclass, field

from selectolax.lexbor import LexborNode

from threatsift.detectors.page.parsing.document import ParsedPage
from threatsift.detectors.page.words import compile_any
from threatsift.names.brands import IMITATED, Brand, find_brand

STRUCTURE = (
    "scripts", "password fields", "card fields", "secret fields", "text fields", "forms posting nowhere",
    "forms posting to a script file", "forms posting outside", "empty links", "share of empty links", "inside links",
    "outside sites", "share of links to one site", "hidden frames", "redirects", "hidden from search engines",
    "describes itself", "brand in the title", "brand's links lead elsewhere", "borrows a brand's files",
)  # fmt: skip
# A comment can hold many starts of a tag and no end, so each search stops at the next start.
_LINK = re.compile(r'<a (?:[^<>"]|"[^"]*")*?href="(?:(?:https?:)?//([^/"?#:]*)|([^"]{0,12}))')
_RESOURCE = re.compile(r'src="(?<= src=")(?:https?:)?//([^/"?#:]*)')
_HOST = re.compile(r"\s*(?:(?:https?:)?//(?:[^/?#@]*@)?|mailto:[^@]*@)([^/?#:]+)", re.I)
_INVISIBLE = re.compile(r"display: ?none|visibility: ?hidden|(width|height): ?[01](px)?\s*(;|$)")
# Honest pages everywhere load files from the last ones.
_BRAND_LABELS = {label for brand in IMITATED.values() if any(map(str.isascii, brand.titles)) for label in brand.labels}
_BRAND_LABELS -= {"google", "youtube", "facebook", "twitter", "x", "bing", "amazonaws"}
_SECOND_LEVELS = frozenset(("co", "com", "org", "net", "gov", "ac", "ne", "or", "edu", "gob", "go"))
_FIELD_NAMES = ("name", "id", "placeholder", "autocomplete", "label")
_NOT_FIELDS = ("hidden", "submit", "button", "checkbox", "radio", "image", "reset", "search")
_MOST_ELEMENTS, _LONGEST_LABEL = 200, 24


@dataclass
class Structure:
    """The measures of one page, by their names in `STRUCTURE` and `signs.SIGNS`."""

    values: Counter[str] = field(default_factory=Counter)
    # For a measure, the element or host that shows it.
    evidence: dict[str, str] = field(default_factory=dict)
    link_sites: Counter[str] = field(default_factory=Counter)
    link_hosts: Counter[str] = field(default_factory=Counter)
    title: str = ""
    brand: Brand | None = None

    def note(self, name: str, evidence: str = "") -> None:
        """Count one more of a measure, and keep the first evidence for it."""
        self.values[name] += 1
        self.evidence.setdefault(name, evidence)

    @property
    def asks_for_secrets(self) -> bool:
        return any(self.values[name] for name in ("password fields", "card fields", "secret fields"))


def cut_site_label(host: str) -> str:
    """Return `example` for `www.example.co.uk`. It is rough but quick, for the hundreds of links on a page."""
    labels = host.rsplit(".", 3)
    is_deep = len(labels) > 2 and labels[-2] in _SECOND_LEVELS
    return labels[-3] if is_deep else labels[max(-2, -len(labels))]


def read_structure(document: ParsedPage) -> Structure:
    """Measure a page's fields, forms, frames and links."""
    found = Structure(Counter(scripts=document.scripts), title=document.title, brand=find_brand(document.title))
    for tag, read in _READERS.items():
        for element in document.tree.tags(tag)[:_MOST_ELEMENTS]:
            attributes = {name: value or "" for name, value in element.attributes.items()}
            if read is _read_field and attributes.get("type", "").lower() not in (*_NOT_FIELDS, "password"):
                attributes["label"] = _find_label(element)
            read(found, attributes)
    _read_links(found, document.markup)
    return found


def _find_label(field: LexborNode) -> str:
    """Return the short text that stands just before a field, or before the element around it."""
    for start in (field, field.parent):
        node = start and start.prev
        for _ in range(3):
            text = node.text().strip() if node else ""
            if text:
                return text if len(text) <= _LONGEST_LABEL else ""
            node = node and node.prev
    return ""


def _read_field(found: Structure, attributes: dict[str, str]) -> None:
    kind = attributes.get("type", "").lower()
    if kind in _NOT_FIELDS:
        return
    if kind != "password":
        names = " ".join(attributes.get(name, "")[:80] for name in _FIELD_NAMES).lower()
        kind = next((each for each in ("card", "secret") if compile_any("fields", each).search(names)), "text")
    found.note(f"{kind} fields", attributes.get("name") or attributes.get("id") or attributes.get("placeholder", ""))


def _read_form(found: Structure, attributes: dict[str, str]) -> None:
    action = attributes.get("action", "").strip()
    if ".php" in action:
        found.note("forms posting to PHP", action)
    host = _HOST.match(action)
    if host:
        found.note("forms posting outside", host[1].lower())
    elif not action or action.startswith(("#", "javascript:", "about:")):
        found.note("forms posting nowhere")
    elif ".php" in action and not action.startswith("/"):
        found.note("forms posting to a script file", action)


def _read_frame(found: Structure, attributes: dict[str, str]) -> None:
    is_tiny = attributes.get("width") in ("0", "1") or attributes.get("height") in ("0", "1")
    is_hidden = is_tiny or "hidden" in attributes or _INVISIBLE.search(attributes.get("style", "")[:500].lower())
    host = _HOST.match(attributes.get("src", ""))
    if is_hidden and host:
        found.note("hidden frames", host[1].lower())


def _read_meta(found: Structure, attributes: dict[str, str]) -> None:
    name, content = (attributes.get("name") or attributes.get("property", "")).lower(), attributes.get("content", "")
    if attributes.get("http-equiv", "").lower() == "refresh" and "url" in content.lower():
        found.note("redirects", content.partition("=")[2].strip("'\" "))
    elif name == "robots" and "noindex" in content.lower():
        found.note("hidden from search engines")
    elif content and (name in ("description", "keywords") or name.startswith("og:")):
        found.note("describes itself")


def _read_links(found: Structure, markup: str) -> None:
    links, values = Counter(_LINK.findall(markup)), found.values
    for (host, start), count in links.items():
        if host:
            found.link_sites[cut_site_label(host)] += count
            found.link_hosts[host] += count
        else:
            is_empty = start in ("", "#", "#!") or start.startswith("javascript:")
            values["empty links" if is_empty else "inside links"] += count
    total = max(1, links.total())
    values["distinct links"] = len(links)
    values["outside sites"] = len(found.link_sites)
    # In percent, as a counter holds whole numbers.
    values["share of empty links"] = 100 * values["empty links"] // total
    values["share of links to one site"] = 100 * max(found.link_sites.values(), default=0) // total
    if found.brand:
        found.note("brand in the title", found.brand.name)
        if sum(found.link_sites[label] for label in found.brand.labels) < 0.1 * total:
            found.note("brand's links lead elsewhere", found.brand.name)
    for host in dict.fromkeys(_RESOURCE.findall(markup)):
        if cut_site_label(host) in _BRAND_LABELS:
            found.note("borrows a brand's files", host)


_READERS = {
    "input": _read_field,
    "textarea": _read_field,
    "form": _read_form,
    "iframe": _read_frame,
    "meta": _read_meta,
}
