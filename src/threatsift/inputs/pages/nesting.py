"""Following a page's tags as an HTML parser would, without building its tree. In doubt, an element stays open."""

import re
from collections import defaultdict
from collections.abc import Iterator


def _names(text: str) -> frozenset[bytes]:
    return frozenset(text.encode().split())


ATTRIBUTE = re.compile(rb"""[^\s/>][^\s/>=]*+(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?""")
FORMATTING = _names("b big code em font i nobr s small strike strong tt u")
_COMMENT = rb"<!--(?:-?>|.*?(?:--!?>|\Z))|<(?:[!?]|/(?![a-z]))[^>]*+"
_TAG = re.compile(rb"%b|<(/?)([a-z][^\s/>]*+)((?:[\s/]*+%b)*+)([\s/]*+)" % (_COMMENT, ATTRIBUTE.pattern), re.S)
_RAW_TEXT = _names("style textarea title xmp iframe noembed noframes")
_RAW_ENDS = {name: re.compile(rb"</%b[\s/>]" % name) for name in _RAW_TEXT}
# In a script, a comment can quote a whole script with its end tag.
_RAW_ENDS[b"script"] = re.compile(rb"<!(?=--)|-->|</?script[\s/>]")
# These have no content, end where the next one begins, or exist only once.
_FLAT = _names("area base br col embed hr img input link meta param source track wbr p td th tr option a head body")
_LIST_ITEMS = {b"li": b"li", b"dd": b"dd", b"dt": b"dd"}
# No end tag reaches past an open scope, and that of an inline element does not reach past a block.
_HTML_SCOPES = _names("applet marquee object select table template")
_FOREIGN_SCOPES = {b"svg": _names("desc foreignobject title"), b"math": _names("mi mn mo ms mtext")}
_BLOCKS = _HTML_SCOPES | _names(
    "address article aside blockquote button center dd details dir div dl dt fieldset figcaption figure footer form "
    "h1 h2 h3 h4 h5 h6 header hgroup li listing main menu nav noscript ol pre search section summary ul"
)
# These end an SVG or MathML element in whose midst they stand.
_ONLY_HTML = FORMATTING | _names(
    "blockquote body br center dd div dl dt embed h1 h2 h3 h4 h5 h6 head hr img li listing menu meta ol p pre ruby "
    "span sub sup table ul var"
)


class Nesting:
    def __init__(self) -> None:
        self.depth = 0
        # Where the open elements begin: by name, and those of the kinds that change how a tag is read.
        self._starts = defaultdict[bytes, list[int]](list)
        self._blocks, self._scopes, self._foreign = [-1], [-1], [-1]
        self._paragraph, self._item = -1, b""
        self._scopes_within: dict[int, frozenset[bytes]] = {}

    @property
    def _is_foreign(self) -> bool:
        """Within SVG or MathML, a tag can close itself, and a script holds tags."""
        return self._foreign[-1] > self._scopes[-1]

    def tags(self, lowered: bytes) -> Iterator[tuple[bool, bytes, bytes]]:
        """Whether each tag closes, its name and its attributes. Comments and scripts hold no tags."""
        data, at = lowered.replace(b"\v", b"?"), 0  # to Python it is a space, and to HTML it is not
        while tag := _TAG.search(data, at):
            (closes, name, attributes, end), at = tag.groups(), tag.end()
            if not name:
                continue
            if closes:
                self._close(name)
            elif name in _RAW_ENDS and not self._is_foreign:
                at = _raw_end(data, name, at)
                continue
            else:
                self._open(name, at, end.endswith(b"/"))
            yield bool(closes), name, attributes

    def _open(self, name: bytes, at: int, closes_itself: bool) -> None:
        if (is_foreign := self._is_foreign) and name in _ONLY_HTML:
            self._foreign.pop()
            is_foreign = self._is_foreign
        is_flat = closes_itself if is_foreign or name in _FOREIGN_SCOPES else name in _FLAT
        if name in _LIST_ITEMS:
            is_flat, self._item = _LIST_ITEMS[name] == self._item, _LIST_ITEMS[name]
        if name == b"p":
            self._paragraph = at
        if is_flat:
            return
        self.depth += 1
        self._starts[name].append(at)
        if is_foreign:
            if name in self._scopes_within[self._foreign[-1]]:
                self._scopes.append(at)
        elif name in _FOREIGN_SCOPES:
            self._foreign.append(at)
            self._scopes_within[at] = _FOREIGN_SCOPES[name]
        elif name in _BLOCKS:
            self._blocks.append(at)
            if name in _HTML_SCOPES:
                self._scopes.append(at)

    def _close(self, name: bytes) -> None:
        if name == b"p":
            self._paragraph = -1
        if not (starts := self._starts.get(name)) or starts[-1] < self._scopes[-1]:
            return
        is_inline = name not in _BLOCKS and name not in FORMATTING and starts[-1] != self._scopes[-1]
        if is_inline and starts[-1] < max(self._blocks[-1], self._paragraph):
            return
        start, self.depth = starts.pop(), self.depth - 1
        if name in _LIST_ITEMS:
            self._item = b""
        if name in _BLOCKS and self._paragraph > start:
            self._paragraph = -1
        for kind in (
            (self._foreign, self._scopes) if name in FORMATTING else (self._foreign, self._scopes, self._blocks)
        ):
            while kind[-1] >= start:
                kind.pop()


def _raw_end(data: bytes, name: bytes, at: int) -> int:
    """Where an element that holds only text ends."""
    is_comment = is_quoted = False
    for mark in _RAW_ENDS[name].finditer(data, at):
        if mark[0] in (b"<!", b"-->"):
            is_comment, is_quoted = mark[0] == b"<!", is_quoted and mark[0] == b"<!"
        elif mark[0].startswith(b"<s"):
            is_quoted = is_comment
        elif is_quoted:
            is_quoted = False
        else:
            return mark.start()
    return len(data)
