"""The framing of HTTP/1 (RFC 9112): where a head starts and ends, and where its headers are."""

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, routine
from threatsift.traffic.protocols.messages import INCOMPLETE, MAX_MESSAGE_BYTES, NOTHING, REQUEST, RESPONSE, UNDECIDED
from threatsift.traffic.protocols.scanning import CR, LF, SPACE, TAB, constant, has_at, line_end

VERSION, CONTENT_LENGTH = constant(b"http/1."), constant(b"content-length:")
TRANSFER_ENCODING = constant(b"transfer-encoding:")
_URL, _CONNECT = constant(b"http://"), constant(b"connect ")
# What a segment that is too short to tell must be the start of. `#` is any digit.
_OPENINGS = constant(b"\nGET \nPOST \nHEAD \nPUT \nDELETE \nOPTIONS \nPATCH \nCONNECT \nHTTP/1.# ###\n")
_MAX_METHOD_BYTES, _STATUS_AT, _STATUS_END = 20, 9, 12
# Enough of a body to see what it is, behind the size of its first chunk.
_BODY_BYTES = 16
_SLASH, _HYPHEN, _UNDERSCORE, _ZERO, _DIGIT = b"/-_0#"


@routine
def number(digits: Array) -> int:
    """-1 unless it is one."""
    value = 0
    for digit in digits:
        if not _ZERO <= digit <= _ZERO + 9:
            return -1
        value = value * 10 + int64(digit) - _ZERO
    return value if 0 < len(digits) <= 18 else -1


@routine
def trimmed(text: Array, at: int, end: int) -> slice:
    while at < end and (text[at] == SPACE or text[at] == TAB):
        at += 1
    while at < end and (text[end - 1] == SPACE or text[end - 1] == TAB or text[end - 1] == CR):
        end -= 1
    return slice(at, end)


@routine
def method_end(data: Array) -> int:
    """0 unless the data starts with a word and a space."""
    for at in range(min(len(data), _MAX_METHOD_BYTES)):
        if data[at] == SPACE and at >= 3:
            return at
        if not (97 <= data[at] | 32 <= 122 or data[at] == _HYPHEN or data[at] == _UNDERSCORE):
            break
    return 0


@routine
def status(data: Array) -> int:
    return number(data[_STATUS_AT:_STATUS_END]) if len(data) >= _STATUS_END else -1


@routine
def _may_open(data: Array) -> bool:
    for start in range(1, len(_OPENINGS) - len(data)):
        matches = _OPENINGS[start - 1] == LF
        for at in range(len(data) if matches else 0):
            wanted = _OPENINGS[start + at]
            matches &= _ZERO <= data[at] <= _ZERO + 9 if wanted == _DIGIT else data[at] == wanted
        if matches:
            return True
    return False


@routine
def kind_of(data: Array) -> int:
    if has_at(data, int64(0), VERSION) and status(data) >= 100:
        return RESPONSE
    target = method_end(data) + 1
    if 1 < target < len(data):
        end = line_end(data, target)
        if end < len(data):
            line = data[trimmed(data, int64(0), end)]
            return REQUEST if len(line) > target + 8 and has_at(line, len(line) - 8, VERSION) else NOTHING
        if data[target] == _SLASH or has_at(data, target, _URL) or has_at(data, int64(0), _CONNECT):
            return REQUEST
        return UNDECIDED if len(data) < target + len(_URL) and _may_open(data[:target]) else NOTHING
    return UNDECIDED if len(data) < _STATUS_END and _may_open(data) else NOTHING


@routine
def head_size(data: Array) -> int:
    at = line_end(data, int64(0)) + 1
    while at < len(data):
        end = line_end(data, at)
        if end < len(data) and (end == at or (end == at + 1 and data[at] == CR)):
            return end + 1
        at = end + 1
    return INCOMPLETE


@routine
def header(head: Array, name: Array) -> tuple[Array, bool]:
    """The value of the first header of this name, and whether there is one. A line that is cut is none."""
    at = line_end(head, int64(0)) + 1
    while at < len(head):
        end = line_end(head, at)
        if end < len(head) and has_at(head, at, name):
            return head[trimmed(head, at + len(name), end)], True
        at = end + 1
    return head[:0], False


@routine
def measure(data: Array) -> tuple[int, int, int]:
    """The kind of the message that starts here, how much of it to read, and where the next may start."""
    kind = kind_of(data)
    size = head_size(data) if kind in (REQUEST, RESPONSE) else INCOMPLETE
    if size == INCOMPLETE:
        return kind, INCOMPLETE, 0
    length = number(header(data[:size], CONTENT_LENGTH)[0])
    if kind == REQUEST or not 200 <= status(data) < 300 or status(data) == 204:
        return kind, size, size + max(0, length)
    wanted = size + (_BODY_BYTES if length < 0 else min(length, 2))
    return kind, wanted if wanted <= len(data) else INCOMPLETE, size + (MAX_MESSAGE_BYTES if length < 0 else length)
