"""The ways in which git lays a history out as text, and how each is cut into commits."""

import re
from collections.abc import Iterable, Iterator

from threatsift.inputs.commits.huge_diffs import MAX_DIFF_BYTES, MAX_READ_BYTES

_MAX_ENTRY_BYTES, _MAX_OPENING_BYTES = MAX_READ_BYTES + 2 * MAX_DIFF_BYTES, 4096
_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,40}m")
_END = rb"[ \t\r]*\n"
_MAIL = rb"From (?P<sender>\S{1,200}) +\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d (?:[-+]\d{4} )?\d{4}" + _END
_COMMIT = rb"commit (?:[-<>=+] )?(?P<id>[0-9a-f]{4,64})\b"
# Messages cite commits too, so anything but a bare, full id must have git's headers after it.
_HEADED = rb"(?:(?<=[0-9a-f]{40})%s|.{0,2000}\n(?=Author:|Merge:|Reflog:|tree |gpg:|Good ))" % _END
_REF = rb"(?:HEAD -> |tag: )?[^\s,()]+"
_ONELINE = rb"(?P<id>[0-9a-f]{7,64}) (?:\((?!CVE-|GHSA-)%s(?:, %s){0,200}\) )?(?P<subject>.*)\n" % (_REF, _REF)
_GRAPH = rb"(?P<graph>(?:[|\\/] ){0,500}[*o<>=][-.|\\/ ]{0,1000} )"

# Each matches the line that opens a commit.
LOG = re.compile(rb"^(?:%s|%s%s)" % (_MAIL, _COMMIT, _HEADED), re.M)
ONELINE = re.compile(rb"^" + _ONELINE, re.M)
GRAPH = re.compile(rb"^" + _GRAPH + _COMMIT, re.M)
ONELINE_GRAPH = re.compile(rb"^" + _GRAPH + _ONELINE, re.M)
# What comes after one of these is a message or a diff, whatever it looks like.
_CONTENT = re.compile(rb"^(diff -|Index: |--- |Subject: )", re.M)


def strip_colours(text: bytes) -> bytes:
    """Remove the colour codes that git writes for a terminal."""
    return _COLOUR.sub(b"", text)


def find_layout(head: bytes) -> re.Pattern[bytes]:
    """Return the layout of the first commit, which is that of all. `head` has no colours."""
    content = _CONTENT.search(head)
    end = content.start() if content else len(head)
    starts = {
        layout: opening.start()
        for layout in (LOG, ONELINE, GRAPH, ONELINE_GRAPH)
        # A bare diff's description may list commits; in a real graph, the diffs are drawn in too.
        if (opening := layout.search(head, 0, end)) and not (content and "graph" in layout.groupindex)
    }
    return min(starts, key=starts.__getitem__, default=LOG)


def split_entries(pieces: Iterable[bytes], layout: re.Pattern[bytes]) -> Iterator[bytes]:
    """Yield each commit's text without colours or graph, cut to what can be judged of it."""
    rest, stream = b"", iter(pieces)
    # A long entry is searched again only when it has doubled.
    while piece := _join_next(stream, len(rest)):
        text, start = strip_colours(rest + piece), 0
        for opening in layout.finditer(text):
            yield _strip_graph(text[start : opening.start()], layout)
            start = opening.start()
        rest = text[start:]
        if len(rest) > _MAX_ENTRY_BYTES + _MAX_OPENING_BYTES:
            rest = rest[:_MAX_ENTRY_BYTES] + rest[-_MAX_OPENING_BYTES:]
    yield _strip_graph(rest, layout)


def _join_next(pieces: Iterator[bytes], size: int) -> bytearray:
    """Join the next pieces until they have more than `size` bytes, or there are none left."""
    joined = bytearray()
    for piece in pieces:
        joined += piece
        if len(joined) > size:
            break
    return joined


def _strip_graph(entry: bytes, layout: re.Pattern[bytes]) -> bytes:
    """Take the graph off a commit's lines, on all of which git pads it to one width."""
    if "graph" in layout.groupindex and (opening := layout.match(entry)):
        entry = b"\n".join(line[len(opening["graph"]) :] for line in entry[:_MAX_ENTRY_BYTES].split(b"\n"))
    return entry[:_MAX_ENTRY_BYTES]
