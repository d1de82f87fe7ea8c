"""The links in a text or in HTML, as a mail program or a browser would follow them."""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple
from urllib.parse import quote, unquote, unquote_to_bytes

from selectolax.lexbor import LexborHTMLParser, LexborNode

from threatsift.names.defanging import refang
from threatsift.names.urls.parsing import LONGEST_URL, parse_url, shorten_url
from threatsift.names.urls.wrappers import find_carried, unwrap
from threatsift.records.mail import Link, LinkForm

_LONGEST_TEXT, _TEXT_NODES = 200, 40
# Chinese and Japanese put no space between a link and the punctuation after it.
_IN_TEXT = re.compile(
    r"""(?:h(?:tt|xx)ps?(?::|\[:\])//|w(?<![\w@./-]w)ww\.)[^\s<>"\u3000-\u303f\uff00-\uff65]+""", re.I
)
# Webmail and phones also make a link of a bare name with a path. The ending is sought first, which is quick.
_ENDING_AND_PATH = re.compile(
    r"""\.(?:com|net|org|info|biz|top|xyz|online|site|shop|click|link|live|app|example|ru|cn|de|br|uk|jp|ly|gd|co|me)"""
    r"""/[\w?#][^\s<>"]*"""
)
_NAME_BEFORE_ENDING = re.compile(r"(?<![^\s(<\"])[a-zA-Z0-9][a-zA-Z0-9.-]*+\Z")
_MOST_ENDINGS = 100_000
# A code that is drawn with block characters or a table's empty cells has at least this many.
_DRAWING_PIECE = re.compile(r"[█▀▄]|<td [^<>]{0,200}(?:bgcolor|background)[^<>]{0,200}>\s*+(?:&nbsp;)?</td>")
_FEWEST_PIECES_OF_CODE = 200
_REFRESH = re.compile(r"""[;,]\s*+(?:url\s*+=\s*+)?['"]?([^'"]+)""", re.I)
_LOCATION = re.compile(r"""\blocation(?:\.href)?\s*+(?:=|\.(?:replace|assign)\()\s*+["'`](https?:[^"'`\s]+)""")
# The attribute that holds the target, by tag. On any other tag it is `href`, as on VML's shapes.
_TARGETS = {"form": "action", "button": "formaction", "input": "formaction", "iframe": "src", "frame": "src"}
_NOT_CLICKED = ("link", "base", "image", "use", "script", "v:imagedata", "v:fill")
_LINKING = "[href], a, form, [formaction], iframe, frame"
# Outlook shows what stands in such a comment, and other programs hide it.
_CONDITIONAL = re.compile(r"<!--\s*+\[if\b[^\]]{0,200}+\]>((?:[^-]++|-(?!->))*+)", re.I)
# A target without a scheme that begins with a host's name, not with a file's.
_BARE_HOST = re.compile(
    r"(?:[\w-]{1,63}\.)+(?!(?:[sx]?html?|php|aspx?|jsp|pdf|png|jpe?g|gif)\b)[a-z]{2,24}(?:[/?#:]|$)", re.I
)
_DATA_URL = re.compile(r"\s*data:([\w/+.-]*)([^,]{0,200}),(.*)", re.I | re.S)
_LEADS_NOWHERE = re.compile("(?:data|javascript|mailto):|#", re.I)
# A link may hand its URL to a program, as `microsoft-edge:https://…` and `ms-word:ofe|u|https://…` do.
_HANDED_ON = re.compile(
    r"(?!https?:|ftp:|file:|data:|mailto:)[a-z][a-z+-]{1,30}:.{0,40}?(https?(?::|%3a).*)", re.I | re.S
)
# These make Windows show, install or run what the link names.
_STARTS_PROGRAM = re.compile(r"\s*(search(?:-ms)?|ms-(?:msdt|appinstaller|officecmd|search|its)|mk|shell):", re.I)
_BLOCKS = "p, div, br, td, th, li, h1, h2, h3, h4"


class LinkTarget(NamedTuple):
    """Where something leads as it was written, and how it is shown."""

    written: str
    text: str = ""
    form: LinkForm = "text"


@dataclass
class Markup:
    """What some HTML shows and leads to."""

    text: str = ""
    base: str = ""
    targets: list[LinkTarget] = field(default_factory=list)
    # The sources of its pictures.
    pictures: list[str] = field(default_factory=list)


def find_in_text(text: str) -> Iterator[LinkTarget]:
    """Yield the URLs that a mail program would make clickable, without the punctuation after them."""
    for found in _IN_TEXT.finditer(text):
        url = shorten_url(found[0])
        if len(url) == LONGEST_URL:
            yield LinkTarget(url)
            continue
        url = refang(url).rstrip(".,;:!?'*")
        for opening, closing in ("()", "[]"):
            if url.count(closing) > url.count(opening):
                url = url[: url.rindex(closing)].rstrip(closing)
        yield LinkTarget(url if "://" in url[:8] else f"http://{url}")
    for found in islice(_ENDING_AND_PATH.finditer(text), _MOST_ENDINGS):
        name = _NAME_BEFORE_ENDING.search(text, max(0, found.start() - 253), found.start())
        if name and not name[0].lower().startswith("www."):
            yield LinkTarget(f"http://{name[0]}{found[0].rstrip('.,;:!?)]')}")


def may_draw_code(body: str) -> bool:
    """Tell whether a body draws a picture out of characters or cells, as QR codes are drawn to slip past filters."""
    return len(list(islice(_DRAWING_PIECE.finditer(body), _FEWEST_PIECES_OF_CODE))) == _FEWEST_PIECES_OF_CODE


def reveal_conditionals(html: str) -> str:
    """Return the HTML that only Outlook shows."""
    return "".join(_CONDITIONAL.findall(html))


def read_markup(html: str, most_targets: int) -> Markup:
    """Parse HTML that is within the limits for pages. It stops looking for targets once it has that many."""
    tree = LexborHTMLParser(html.encode(errors="replace"))
    declared = tree.css_first("base[href]")
    markup = Markup(base=(declared.attributes["href"] or "") if declared else "")
    markup.targets = list(islice(_find_targets(tree), most_targets))
    markup.pictures = [source for node in tree.css("img[src]") if (source := node.attributes["src"])]
    # A service draws a QR code of the URL that the picture's address carries.
    coded = (find_carried(source) for source in markup.pictures if re.search(r"^https?:[^=]*(?:qr|=qr)", source[:200]))
    markup.targets += (LinkTarget(url, form="qr code") for url in coded if url)
    tree.strip_tags(["script", "style", "title"])
    for block in tree.css(_BLOCKS):
        block.insert_before("\n")
    markup.text = tree.text()
    # Mail programs make a link of a URL in the text, but a link's own text leads nowhere.
    if next(find_in_text(markup.text), None):
        tree.strip_tags(["a"])
        markup.targets += islice(find_in_text(tree.text(separator=" ")), most_targets)
    return markup


def _find_targets(tree: LexborHTMLParser) -> Iterator[LinkTarget]:
    for node in dict.fromkeys(tree.css(_LINKING)):
        attributes = node.attributes
        written = attributes.get(_TARGETS.get(node.tag or "", "href")) or attributes.get("xlink:href")
        if written and node.tag not in _NOT_CLICKED:
            yield _describe_anchor(node, written)
    for node in tree.css("iframe[srcdoc]"):
        yield LinkTarget(f"data:text/html,{quote(node.attributes['srcdoc'] or '')}")
    for node in tree.css("meta[http-equiv=refresh i]"):
        yield from map(LinkTarget, _REFRESH.findall(node.attributes.get("content") or "")[:1])
    for node in tree.css("script"):
        yield from map(LinkTarget, _LOCATION.findall(node.text()))


def _describe_anchor(anchor: LexborNode, written: str) -> LinkTarget:
    nodes = list(islice(anchor.traverse(include_text=True), _TEXT_NODES))
    text = " ".join("".join(node.text_content or "" for node in nodes).split())[:_LONGEST_TEXT]
    is_picture = not text and any(node.tag in ("img", "area") for node in nodes)
    return LinkTarget(written, text, "picture" if is_picture else "text")


def resolve_link(target: LinkTarget, part: str, base: str = "") -> Link | None:
    """Return the link to which a target leads, or None if it leads to no site."""
    url = resolve_url(target.written, base)
    if not url:
        return None
    inner, wrappers = unwrap(url)
    url = (resolve_url(inner) or url) if wrappers else url
    return Link(url, part, unwrap(target.text)[0], wrappers, target.form)


def resolve_url(written: str, base: str = "") -> str | None:
    """Return the URL as a browser spells it, if it names a host. Mail programs open a bare host's name as http."""
    written = shorten_url(written.strip())
    if handed_on := _HANDED_ON.match(written):
        written = handed_on[1] if "://" in handed_on[1][:8] else unquote(handed_on[1])
    elif not base and _BARE_HOST.match(written):
        written = f"http://{written}"
    elif written.startswith(("//", "\\\\")):
        written = f"https:{written}"
    url = parse_url(written, shorten_url(base))
    return url.text if url and url.scheme in ("http", "https", "ftp", "file") else None


def explain_unfollowed(target: LinkTarget, base: str = "") -> str | None:
    """Say why a link cannot be followed to its end, as the rest of a sentence on its part, or return None."""
    written = shorten_url(target.written.strip())
    if started := _STARTS_PROGRAM.match(written):
        return f"has a link that starts a program by {started[1].lower()}:"
    # A redirector may keep its target at the very end.
    is_cut_short = len(written) + len(base) >= LONGEST_URL and not _LEADS_NOWHERE.match(written)
    return "has a link that is too long to be read in full" if is_cut_short else None


def decode_data_url(written: str) -> tuple[str, bytes] | None:
    """Return the type and the bytes of the file that a `data:` URL holds, or None for any other URL."""
    found = _DATA_URL.match(written)
    if not found:
        return None
    data = unquote_to_bytes(found[3])
    if "base64" in found[2].lower():
        with suppress(ValueError):
            data = binascii.a2b_base64(data + b"==")
    return found[1].lower(), data
