"""Windows events as XML or in an .evtx file, rewritten so that each is one line of XML."""

import re
from collections.abc import Iterator
from contextlib import ExitStack

from threatsift.errors import InputError
from threatsift.inputs.interface import group_into_batches
from threatsift.inputs.streams import Stream, open_as_file

_XML_OPENING = re.compile(rb"\s*(?:<\?xml[^>]*>\s*)?(?:<Events>\s*)?<Event[ >]")
_DECLARATION = re.compile(r"\A<\?xml[^>]*>")
_END = b"</Event>"
_EVENTS_AT_ONCE = 4000


def put_events_on_lines(stream: Stream) -> Stream:
    """Return XML events one to a line, however they were indented or joined, or else the same stream."""
    if not _XML_OPENING.match(stream.peek(1024)):
        return stream

    def read() -> Iterator[bytes]:
        rest = b""
        while piece := stream.read():
            text = rest + piece.replace(b"\n", b" ").replace(b"\r", b" ")
            # The last bytes may be the beginning of an end tag.
            text = (_END + b"\n").join(text.split(_END))  # which searches once, where `replace` searches twice
            kept = max(len(text) - len(_END), text.rfind(b"\n") + 1)
            text, rest = text[:kept], text[kept:]
            if text:
                yield text
        rest = rest.replace(b"</Events>", b"").rstrip()
        if rest:
            yield rest

    return Stream(read(), layer=stream.layer)


def render_evtx(stream: Stream, resources: ExitStack) -> Stream:
    """Return the events of an .evtx file as XML."""
    from evtx import PyEvtxParser

    path = open_as_file(stream, resources)

    def render() -> Iterator[str]:
        damage = None
        try:
            for record in PyEvtxParser(str(path), indent=False).records():
                if isinstance(record, dict):
                    yield _DECLARATION.sub("", record["data"])
                else:
                    damage = damage or record
        except (RuntimeError, OSError, ValueError) as error:
            damage = error
        if damage:
            raise InputError(f"is a damaged .evtx file: {str(damage).splitlines()[0]}")

    return Stream("".join(events).encode() for events in group_into_batches(render(), _EVENTS_AT_ONCE))
