"""A JSON array of objects, streamed as if it were one object a line."""

import codecs
import json
import re
from collections.abc import Iterator

from threatsift.errors import InputError
from threatsift.inputs.streams import CHUNK_BYTES, Stream
from threatsift.inputs.tables.interface import MAX_LINE_BYTES

OPENING = re.compile(rb"\s*\[\s*\{")
_BETWEEN = re.compile(r"[\s,\[]*")


def as_lines(stream: Stream) -> Iterator[bytes]:
    decoder, text = json.JSONDecoder(), ""
    for piece in codecs.iterdecode(iter(lambda: stream.read(CHUNK_BYTES), b""), "utf-8", "replace"):
        text, at, lines = text + piece, 0, []
        while gap := _BETWEEN.match(text, at):
            try:
                at = decoder.raw_decode(text, gap.end())[1]
            except (ValueError, RecursionError):
                break
            lines.append(text[gap.end() : at].replace("\n", " ").replace("\r", " ") + "\n")
        if lines:
            yield "".join(lines).encode()
        if len(text := text[at:]) > MAX_LINE_BYTES:
            raise InputError(f"is not valid JSON, or has an item longer than {MAX_LINE_BYTES >> 20} MB")
    if text.strip() != "]":
        raise InputError("the JSON array is truncated or not valid")
