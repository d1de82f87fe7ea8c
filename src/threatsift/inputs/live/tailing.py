"""Reading one log from a position, through its rotated files and on into the one that grows."""

import hashlib
import os
import time
from codecs import BOM_UTF8
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import webencodings

from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.live.logs import Header
from threatsift.inputs.live.rotation import list_rotated_since
from threatsift.inputs.streams import CHUNK_BYTES, open_stream
from threatsift.inputs.tables.interface import MAX_LINE_BYTES

_HEAD_BYTES, _TAIL_BYTES, _MOST_FINISHED = 4096, 64, 32
_SEARCH_EVERY_S, _COMPRESSING_S = 10, 60
_DAY_NS = 86_400 * 10**9


@dataclass(frozen=True)
class Position:
    """A file is known by its first bytes, which outlast renaming and compression. Bytes are held as Latin-1."""

    # Files that last changed before this are older than the position.
    since_ns: int
    offset: int = 0
    head: str = ""
    tail: str = ""
    is_at_end: bool = False
    header: str = ""
    has_rows: bool = False
    # Digests of the heads of the latest files that were read to their end.
    finished: tuple[str, ...] = ()

    @classmethod
    def before(cls, log: Path) -> "Position":
        with suppress(OSError):
            status = log.stat()
            if status.st_size:
                return cls(status.st_mtime_ns)
        return cls(time.time_ns())


# A small file of whole rows, if there are any, and the position after it. None stands for a wait.
Step = tuple[bytes, Position] | None


class Tail:
    """Unless it `is_resumed`, it begins with the file that is growing now."""

    def __init__(self, path: Path, position: Position, counts: ReadCounts, is_resumed: bool) -> None:
        self._path, self._at, self._counts, self._looks_back = path, position, counts, is_resumed
        self._was_emptied = False

    def steps(self) -> Generator[Step, None, None]:
        searched_at = -float("inf")
        while True:
            # Opened before the search, so that no file can be rotated between the two unseen.
            file = self._opened()
            try:
                if file and self._is_inside_a_file() and self._holds_position(file):
                    yield from self._growing(file)
                elif not file and time.monotonic() - searched_at < _SEARCH_EVERY_S:
                    yield None
                elif self._looks_back and (rotated := self._find_next_rotated()):
                    yield from self._rotated(rotated)
                elif file:
                    self._begin_file()
                    yield from self._growing(file)
                else:
                    searched_at = time.monotonic()
                    self._at = replace(self._at, since_ns=max(self._at.since_ns, time.time_ns() - _DAY_NS))
            finally:
                self._looks_back = True
                if file:
                    file.close()

    def _opened(self) -> BinaryIO | None:
        try:
            return self._path.open("rb", 0) if self._path.stat().st_size else None
        except FileNotFoundError:
            return None
        except OSError as error:
            self._damage(f"{self._path.name} cannot be opened: {error.strerror}")
            return None

    def _is_inside_a_file(self) -> bool:
        return bool(self._at.offset) and not self._at.is_at_end

    def _holds_position(self, file: BinaryIO) -> bool:
        """Emptied in place, a file may already have grown past where we were."""
        for start, expected in ((0, self._at.head), (self._at.offset - len(self._at.tail), self._at.tail)):
            file.seek(start)
            if file.read(len(expected)).decode("latin-1") != expected:
                return False
        return True

    def _growing(self, file: BinaryIO) -> Iterator[Step]:
        is_replaced = False
        while self._holds_position(file):
            self._at = replace(self._at, since_ns=os.fstat(file.fileno()).st_mtime_ns)
            data = file.read(CHUNK_BYTES)
            if len(data) == CHUNK_BYTES and b"\n" not in data:
                data += file.read(MAX_LINE_BYTES)
            lines = self._cut_at_line_end(data)
            if lines:
                yield self._step(lines)
                if len(data) < CHUNK_BYTES:
                    yield None
            elif is_replaced:
                yield self._last_step(data)
                return
            else:
                yield None
                with suppress(OSError):  # during a rotation there is no such file
                    status = self._path.stat()
                    is_replaced = bool(status.st_size) and not os.path.samestat(status, os.fstat(file.fileno()))
        self._was_emptied = True

    def _find_next_rotated(self) -> Path | None:
        """Find the file that holds the rest of the one that was being read, or else the one after it."""
        heads = [(path, _head(path)) for path in list_rotated_since(self._path, self._at.since_ns)]
        own = [number for number, (_, head) in enumerate(heads) if self._at.head and head.startswith(self._at.head)]
        if own and self._is_inside_a_file():
            return heads[own[0]][0]
        for path, head in heads[own[0] if own else 0 :]:
            if head and _digest(head) not in self._at.finished:
                self._begin_file()
                return path
        return None

    def _rotated(self, path: Path) -> Iterator[Step]:
        to_skip, rest = self._at.offset, b""
        try:
            with open_stream(str(path)) as stream:
                while data := stream.read(CHUNK_BYTES):
                    rest, to_skip = rest + data[to_skip:], max(0, to_skip - len(data))
                    lines = self._cut_at_line_end(rest)
                    if lines:
                        rest = rest[len(lines) :]
                        yield self._step(lines)
        except InputError as error:
            try:
                is_changing = abs(time.time() - path.stat().st_mtime) < _COMPRESSING_S
            except OSError:
                is_changing = True
            if is_changing:
                yield None
                return
            self._damage(f"the rotated {path.name}: {error}")
            rest = b""
        text, at = self._last_step(rest)
        self._at = replace(at, finished=(*at.finished, _digest(_head(path))))
        yield text, self._at

    def _begin_file(self) -> None:
        if self._is_inside_a_file() and not self._was_emptied:
            self._damage(f"rows may be missing: {self._path.name} was rotated, and its earlier file was not found")
        self._at, self._was_emptied = replace(self._at, offset=0, head="", tail="", is_at_end=False), False

    def _encoding(self, data: bytes) -> str:
        """By the file's byte-order mark. `data` follows the position."""
        start = self._at.head[:3].encode("latin-1") + data[:3]
        return str(webencodings.decode(start, webencodings.UTF8)[1].name)

    def _cut_at_line_end(self, data: bytes) -> bytes:
        """Return the whole lines in the data, or all of a line that is too long to wait for."""
        newline = "\n".encode(self._encoding(data))
        at = data.rfind(newline)
        while at > 0 and at % len(newline):  # the halves of two other characters
            at = data.rfind(newline, 0, at + 1)
        return data[: at + len(newline)] if at >= 0 else data * (len(data) > MAX_LINE_BYTES)

    def _step(self, data: bytes) -> tuple[bytes, Position]:
        at, encoding = self._at, self._encoding(data)
        lines = (data if encoding == "utf-8" else data.decode(encoding, "replace").encode()).removeprefix(BOM_UTF8)
        header = Header(at.header.encode("latin-1"), at.has_rows)
        if not at.offset and lines.startswith(b"{"):  # Zeek has been set to write JSON
            header = Header()
        if len(lines) > MAX_LINE_BYTES and b"\n" not in lines:
            self._counts.records += 1
            self._counts.skip("unreadable row", 1, f"has a line longer than {MAX_LINE_BYTES >> 20} MB")
            text = b""
        else:
            text = header.put_above(lines if lines.endswith(b"\n") else lines + b"\n")
        self._at = replace(
            at,
            offset=at.offset + len(data),
            head=at.head + data[: _HEAD_BYTES - len(at.head)].decode("latin-1"),
            tail=(at.tail + data[-_TAIL_BYTES:].decode("latin-1"))[-_TAIL_BYTES:],
            header=header.text.decode("latin-1"),
            has_rows=header.has_rows,
        )
        return text, self._at

    def _last_step(self, rest: bytes) -> tuple[bytes, Position]:
        text, at = self._step(rest)
        self._at = replace(at, is_at_end=True, finished=(*at.finished[-_MOST_FINISHED:], _digest(at.head)))
        return text, self._at

    def _damage(self, what: str) -> None:
        self._counts.note_damage(what)


def _digest(head: str) -> str:
    return hashlib.sha256(head.encode()).hexdigest()[:16]


def _head(path: Path) -> str:
    with suppress(OSError, InputError):
        status = path.stat()
        return _read_head(path, status.st_ino, status.st_size, status.st_mtime_ns)
    return ""


@lru_cache(2048)
def _read_head(path: Path, *stamp: int) -> str:
    with open_stream(str(path)) as stream:
        return stream.peek(_HEAD_BYTES).decode("latin-1")
