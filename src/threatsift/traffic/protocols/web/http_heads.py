"""The framing of HTTP/1 (RFC 9112): where a head starts and ends, and where its headers are."""

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, routine
from threatsift.traffic.protocols.messages import INCOMPLETE, MAX_MESSAGE_BYTES, NOTHING, REQUEST, RESPONSE, UNDECIDED
from threatsift.traffic.protocols.scanning import CR, LF, SPACE, TAB, find_line_end, has_at, make_constant

VERSION, CONTENT_LENGTH = make_constant(b"http/1."), make_constant(b"content-length:")
TRANSFER_ENCODING = make_constant(b"transfer-encoding:")
_URL, _CONNECT = make_constant(b"http://"), make_constant(b"connect ")
# What a segment that is too short to tell must be the start of. `#` is any digit.
_OPENINGS = make_constant(b"\nGET \nPOST \nHEAD \nPUT \nDELETE \nOPTIONS \nPATCH \nCONNECT \nHTTP/1.# ###\n")
_MAX_METHOD_BYTES, _STATUS_AT, _STATUS_END = 20, 9, 12
# Enough of a body to see what it is, behind the size of its first chunk.
_BODY_BYTES = 16
_SLASH, _HYPHEN, _UNDERSCORE, _ZERO, _DIGIT = b"/-_0#"


@routine
def parse_number(digits: Array) -> int:
    """Parse decimal digits, or return -1 if they are none."""
    value = 0
    for digit in digits:
        if not _ZERO <= digit <= _ZERO + 9:
            return -1
        value = value * 10 + int64(digit) - _ZERO
    return value if 0 < len(digits) <= 18 else -1


@routine
def trim(text: Array, at: int, end: int) -> slice:
    """Return the part of a text that is left without the white space around it."""
    while at < end and (text[at] == SPACE or text[at] == TAB):
        at += 1
    while at < end and (text[end - 1] == SPACE or text[end - 1] == TAB or text[end - 1] == CR):
        end -= 1
    return slice(at, end)


@routine
def find_method_end(data: Array) -> int:
    """Return where the first word ends, or 0 unless the data starts with a word and a space."""
    for at in range(min(len(data), _MAX_METHOD_BYTES)):
        if data[at] == SPACE and at >= 3:
            return at
        if not (97 <= data[at] | 32 <= 122 or data[at] == _HYPHEN or data[at] == _UNDERSCORE):
            break
    return 0


@routine
def read_status(data: Array) -> int:
    """Return the code in a response's first line, or -1 if the line is too short."""
    return parse_number(data[_STATUS_AT:_STATUS_END]) if len(data) >= _STATUS_END else -1


@routine
def _may_open(data: Array) -> bool:
    """Tell whether these few bytes could be the start of a request or a response."""
    for start in range(1, len(_OPENINGS) - len(data)):
        matches = _OPENINGS[start - 1] == LF
        for at in range(len(data) if matches else 0):
            wanted = _OPENINGS[start + at]
            matches &= _ZERO <= data[at] <= _ZERO + 9 if wanted == _DIGIT else data[at] == wanted
        if matches:
            return True
    return False


@routine
def classify(data: Array) -> int:
    """Return the kind of message that the data starts with."""
    if has_at(data, int64(0), VERSION) and read_status(data) >= 100:
        return RESPONSE
    target = find_method_end(data) + 1
    if 1 < target < len(data):
        end = find_line_end(data, target)
        if end < len(data):
            line = data[trim(data, int64(0), end)]
            return REQUEST if len(line) > target + 8 and has_at(line, len(line) - 8, VERSION) else NOTHING
        if data[target] == _SLASH or has_at(data, target, _URL) or has_at(data, int64(0), _CONNECT):
            return REQUEST
        return UNDECIDED if len(data) < target + len(_URL) and _may_open(data[:target]) else NOTHING
    return UNDECIDED if len(data) < _STATUS_END and _may_open(data) else NOTHING


@routine
def measure_head(data: Array) -> int:
    """Return the size of the head with its empty line, or `INCOMPLETE`."""
    at = find_line_end(data, int64(0)) + 1
    while at < len(data):
        end = find_line_end(data, at)
        if end < len(data) and (end == at or (end == at + 1 and data[at] == CR)):
            return end + 1
        at = end + 1
    return INCOMPLETE


@routine
def find_header(head: Array, name: Array) -> tuple[Array, bool]:
    """Return the value of the first header of this name, and whether there is one. A line that is cut is none."""
    at = find_line_end(head, int64(0)) + 1
    while at < len(head):
        end = find_line_end(head, at)
        if end < len(head) and has_at(head, at, name):
            return head[trim(head, at + len(name), end)], True
        at = end + 1
    return head[:0], False


@routine
def measure(data: Array) -> tuple[int, int, int]:
    """Return the kind of the message that starts here, how much of it to read, and where the next may start."""
    kind = classify(data)
    size = measure_head(data) if kind in (REQUEST, RESPONSE) else INCOMPLETE
    if size == INCOMPLETE:
        return kind, INCOMPLETE, 0
    length = parse_number(find_header(data[:size], CONTENT_LENGTH)[0])
    if kind == REQUEST or not 200 <= read_status(data) < 300 or read_status(data) == 204:
        return kind, size, size + max(0, length)
    wanted = size + (_BODY_BYTES if length < 0 else min(length, 2))
    return kind, wanted if wanted <= len(data) else INCOMPLETE, size + (MAX_MESSAGE_BYTES if length < 0 else length)
