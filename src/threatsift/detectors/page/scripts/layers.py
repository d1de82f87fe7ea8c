"""Taking a page's scripts apart, layer by layer, within a fixed depth and size."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from threatsift.detectors.page.scripts.literals import decode_once, decode_text, find_strings, name_file_kind

MOST_LAYERS, MOST_CHARACTERS = 8, 16_000_000
_MOST_DRAWN_CHARACTERS = 100_000
DECODERS = ("atob", "unescape", "decodeURI", "fromCharCode", "p,a,c,k,e,")
_WRITERS = ("document.write", "innerHTML", "outerHTML", "insertAdjacentHTML", ".html(", "srcdoc")
_RUNNERS = ("eval(", "Function(", "Blob(", "lipboard")
# A short script that decodes something and adds an element may be loading code in secret.
LONGEST_LOADER = 10_000
_TAG = re.compile(
    r"<(?:!doctype|html|head|body|title|meta|script|i?frame|form|input|div|p|a|h[1-6]|table|img)[\s>]", re.I
)
_PAGE_PART = re.compile(r"<(?:html|body|form|input|iframe|meta)[\s>]", re.I)
_RAW = re.compile(r"<(script|style)\b[^>]*+>?((?:[^<]++|<(?!/\1))*+)(?:</\1[^>]*+>?)?", re.I)
_EMBEDDED = re.compile(r"base64,[\w+/=]++")
_SHORTEST_BLOB = 1000


@dataclass
class Layers:
    """What was found in a page's scripts, at any depth."""

    # The scripts as they stand, followed by all that was decoded.
    code: list[str] = field(default_factory=list)
    # The strings that were encoded, in plain text.
    concealed: list[str] = field(default_factory=list)
    markup: list[str] = field(default_factory=list)
    # How many encodings the deepest page, form or frame was under.
    markup_depth: int = 0
    files: list[str] = field(default_factory=list)
    # The characters in long strings that are neither text nor a known file, or that lie past a limit.
    unread: int = 0
    budget: int = MOST_CHARACTERS

    @property
    def drawn(self) -> str:
        """The start of the markup that the scripts would draw, without embedded files."""
        return _EMBEDDED.sub("", "".join(self.markup))[:_MOST_DRAWN_CHARACTERS]


def may_conceal(script: str) -> bool:
    """Say quickly whether a script both decodes and writes or runs something."""
    if script.startswith('"data:'):
        return True
    if not any(word in script for word in DECODERS):
        return False
    is_loader = len(script) <= LONGEST_LOADER and "createElement" in script
    return is_loader or any(word in script for word in (*_WRITERS, *_RUNNERS))


def peel_scripts(scripts: Iterable[str], is_bare: bool) -> Layers:
    """Decode the scripts. Plain markup in them counts as drawn only if the page `is_bare`; elsewhere it is a widget."""
    layers = Layers(list(scripts))
    for script in layers.code[:]:
        if is_bare or may_conceal(script):
            _read_code(layers, script, 0, 0, is_bare)
    return layers


def _read_code(layers: Layers, code: str, level: int, encodings: int, is_bare: bool) -> None:
    if level > MOST_LAYERS or len(code) > layers.budget:
        layers.unread += len(code)
        return
    layers.budget -= len(code)
    is_writing = is_bare and any(word in code for word in _WRITERS)
    for text, is_disguised in find_strings(code):
        layers.budget -= max(0, len(text) - len(code))  # a packed script can grow a hundredfold
        plain, undone = _decode_fully(layers, text, MOST_LAYERS - encodings)
        depth = encodings + undone + is_disguised
        is_concealed = bool(plain) and depth > encodings
        if is_concealed:
            layers.concealed.append(plain)
            layers.code.append(plain)
        if _is_markup(plain, is_concealed) and (depth or is_writing):
            for script in _take_markup(layers, plain, depth):
                _read_code(layers, script, level + 1, depth, is_bare)
        elif is_concealed and "(" in plain:
            _read_code(layers, plain, level + 1, depth, is_bare)


def _decode_fully(layers: Layers, text: str, most: int) -> tuple[str, int]:
    """Return the plain text, and how many encodings were undone. A file leaves no text."""
    undone = 0
    while undone < most:
        data = decode_once(text)
        if not data:
            break
        kind = name_file_kind(data)
        if kind:
            layers.files.append(kind)
            return "", 0
        plain = decode_text(data)
        if not plain:
            break
        text, undone = plain, undone + 1
    if (
        len(text) >= _SHORTEST_BLOB
        and " " not in text[:_SHORTEST_BLOB]
        and not text.startswith(("data:", "{", "[", "http"))
    ):
        layers.unread += len(text)
    return text, undone


def _is_markup(text: str, is_concealed: bool) -> bool:
    """Say whether a string is HTML. Decoded code and JSON may quote a tag too, so those must begin with one."""
    return (not is_concealed or text.lstrip("\ufeff \t\r\n").startswith("<")) and bool(_TAG.search(text))


def _take_markup(layers: Layers, markup: str, depth: int) -> Iterator[str]:
    """Keep the markup, and yield its scripts."""
    layers.markup.append(_RAW.sub("", markup))
    # Counters and e-mail addresses are often written in code too, and hide no page.
    if _PAGE_PART.search(markup) or len(markup) >= _SHORTEST_BLOB:
        layers.markup_depth = max(layers.markup_depth, depth)
    return (body for tag, body in _RAW.findall(markup) if tag.lower() == "script")
