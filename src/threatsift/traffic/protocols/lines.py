"""How kernels hand text to Polars: as lines of fields that each end in a tab.

Each writer takes the position `to` in `out`, and returns the next. A field with nothing in it is null.
"""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, parser, routine
from threatsift.tables.records import to_frame
from threatsift.traffic.events import Schema
from threatsift.traffic.protocols.scanning import LF, TAB, make_constant

# No text holds these two, since control characters are escaped.
QUOTE, ITEM = 1, 2
# A DNS message whose every record points at the longest name stays below this.
MAX_LINE_BYTES = 2 << 20

_DIGITS = make_constant(b"0123456789abcdef")
_BACKSLASH, _X = b"\\x"
_ENDS = ("time_us", "src_high", "src_low", "src_port", "dst_high", "dst_low", "dst_port", "protocol")

# Takes the bytes, the messages and `out`. Returns the messages done and the bytes written.
Writer = Callable[[Array, Array, Array], tuple[int, int]]


def read_tables(write: Writer, fields: Schema, data: Array, messages: Array) -> Iterator[pl.DataFrame]:
    """Write a line for each message, and yield its `fields` with that message's time and connection."""
    out = np.empty(4 * MAX_LINE_BYTES, np.uint8)
    while len(messages):
        done, length = write(data, messages, out)
        if length:
            schema: Schema = {"message": pl.UInt32, **fields}
            table = pl.read_csv(
                out[:length].tobytes(), has_header=False, separator="\t", quote_char=chr(QUOTE), schema=schema
            )
            yield table.hstack(to_frame(messages, _ENDS, table["message"].to_numpy()))
        messages = messages[done:]


@routine
def put_number(out: Array, to: int, number: int, base: int) -> int:
    """Write a number's digits into `out` at `to`, and return where they end."""
    end, rest = to + 1, number // base
    while rest:
        end, rest = end + 1, rest // base
    for at in range(end - 1, to - 1, -1):
        out[at] = _DIGITS[number % base]
        number //= base
    return end


@routine
def put_hex(out: Array, to: int, data: Array) -> int:
    """Write bytes as hex digits into `out` at `to`, and return where they end."""
    for byte in data:
        out[to], out[to + 1] = _DIGITS[byte >> 4], _DIGITS[byte & 15]
        to += 2
    return to


@routine
def put_text(out: Array, to: int, data: Array) -> int:
    r"""Write a text. What is not printable ASCII becomes `\xNN`, as in Zeek's logs."""
    for byte in data:
        if 32 <= byte < 127:
            out[to] = byte
            to += 1
        else:
            out[to], out[to + 1], out[to + 2], out[to + 3] = _BACKSLASH, _X, _DIGITS[byte >> 4], _DIGITS[byte & 15]
            to += 4
    return to


@routine
def put_text_field(out: Array, to: int, data: Array, is_known: bool) -> int:
    """Write a quoted field, or an empty one if it is not known, and return where the next begins."""
    if is_known:
        out[to] = QUOTE
        to = put_text(out, to + 1, data)
        out[to] = QUOTE
        to += 1
    out[to] = TAB
    return to + 1


@routine
def put_number_field(out: Array, to: int, number: int) -> int:
    """Write a number as a field. A negative one is null."""
    if number >= 0:
        to = put_number(out, to, number, int64(10))
    out[to] = TAB
    return to + 1


@parser
def end_line(out: Array, to: int) -> None:
    """Turn the tab after the last field into a line end."""
    out[to - 1] = LF
