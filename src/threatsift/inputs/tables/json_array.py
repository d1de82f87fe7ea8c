"""A JSON array of objects, streamed as if it were one object a line."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from threatsift.errors import InputError
from threatsift.inputs.streams import CHUNK_BYTES, Stream
from threatsift.inputs.tables.interface import MAX_LINE_BYTES

OPENING = re.compile(rb"\s*\[\s*\{")
_BETWEEN = re.compile(r"[\s,\[\]]*")


def convert_to_lines(stream: Stream) -> Iterator[bytes]:
    """Yield each item of the array on a line of its own."""
    for batch in read_items(stream, _BETWEEN, "]"):
        yield "".join(text.replace("\n", " ").replace("\r", " ") + "\n" for _, text in batch).encode()


def read_items(stream: Stream, between: re.Pattern[str], closing: str) -> Iterator[list[tuple[Any, str]]]:
    """Yield the values that `between` separates, each with its text. After the last must come `closing`."""
    decoder, text = json.JSONDecoder(), ""
    for piece in codecs.iterdecode(iter(lambda: stream.read(CHUNK_BYTES), b""), "utf-8", "replace"):
        text, at, batch = text + piece, 0, []
        while gap := between.match(text, at):
            try:
                value, at = decoder.raw_decode(text, gap.end())
            except (ValueError, RecursionError):
                break
            batch.append((value, text[gap.end() : at]))
        if batch:
            yield batch
        text = text[at:]
        if len(text) > MAX_LINE_BYTES:
            raise InputError(f"is not valid JSON, or has an item longer than {MAX_LINE_BYTES >> 20} MB")
    if not (between.fullmatch(text) and "".join(text.split()).endswith(closing)):
        raise InputError("the JSON array is truncated or not valid")
