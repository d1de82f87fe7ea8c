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
    """How far a log has been read.

    A file is known by its first bytes, which outlast renaming and compression. Bytes are held as Latin-1.
    """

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
    def at_start_of(cls, log: Path) -> "Position":
        """Return the position before the first row of the file that is growing now."""
        with suppress(OSError):
            status = log.stat()
            if status.st_size:
                return cls(status.st_mtime_ns)
        return cls(time.time_ns())


# A small file of whole rows, if there are any, and the position after it. None stands for a wait.
Step = tuple[bytes, Position] | None


class Tail:
    """The reader of one log across rotations. Unless it `is_resumed`, it begins with the file that is growing now."""

    def __init__(self, path: Path, position: Position, counts: ReadCounts, is_resumed: bool) -> None:
        self._path, self._at, self._counts, self._looks_back = path, position, counts, is_resumed
        self._was_emptied = False

    def read_steps(self) -> Generator[Step, None, None]:
        """Yield the log's rows as they come, for ever, and None whenever there is nothing to read yet."""
        searched_at = -float("inf")
        while True:
            # Opened before the search, so that no file can be rotated between the two unseen.
            file = self._open_log()
            try:
                if file and self._is_inside_a_file() and self._holds_position(file):
                    yield from self._read_growing(file)
                elif not file and time.monotonic() - searched_at < _SEARCH_EVERY_S:
                    yield None
                elif self._looks_back and (rotated := self._find_next_rotated()):
                    yield from self._read_rotated(rotated)
                elif file:
                    self._begin_file()
                    yield from self._read_growing(file)
                else:
                    searched_at = time.monotonic()
                    self._at = replace(self._at, since_ns=max(self._at.since_ns, time.time_ns() - _DAY_NS))
            finally:
                self._looks_back = True
                if file:
                    file.close()

    def _open_log(self) -> BinaryIO | None:
        try:
            return self._path.open("rb", 0) if self._path.stat().st_size else None
        except FileNotFoundError:
            return None
        except OSError as error:
            self._counts.note_damage(f"{self._path.name} cannot be opened: {error.strerror}")
            return None

    def _is_inside_a_file(self) -> bool:
        return bool(self._at.offset) and not self._at.is_at_end

    def _holds_position(self, file: BinaryIO) -> bool:
        """Say whether the file still has the bytes that were read. Emptied in place, it may have grown again."""
        for start, expected in ((0, self._at.head), (self._at.offset - len(self._at.tail), self._at.tail)):
            file.seek(start)
            if file.read(len(expected)).decode("latin-1") != expected:
                return False
        return True

    def _read_growing(self, file: BinaryIO) -> Iterator[Step]:
        """Read the open file as it grows, until it is replaced or emptied."""
        is_replaced = False
        while self._holds_position(file):
            self._at = replace(self._at, since_ns=os.fstat(file.fileno()).st_mtime_ns)
            data = file.read(CHUNK_BYTES)
            if len(data) == CHUNK_BYTES and b"\n" not in data:
                data += file.read(MAX_LINE_BYTES)
            lines = self._cut_at_line_end(data)
            if lines:
                yield self._take_step(lines)
                if len(data) < CHUNK_BYTES:
                    yield None
            elif is_replaced:
                yield self._take_last_step(data)
                return
            else:
                yield None
                with suppress(OSError):  # during a rotation there is no such file
                    status = self._path.stat()
                    is_replaced = bool(status.st_size) and not os.path.samestat(status, os.fstat(file.fileno()))
        self._was_emptied = True

    def _find_next_rotated(self) -> Path | None:
        """Find the file that holds the rest of the one that was being read, or else the one after it."""
        heads = [(path, _read_head(path)) for path in list_rotated_since(self._path, self._at.since_ns)]
        own = [number for number, (_, head) in enumerate(heads) if self._at.head and head.startswith(self._at.head)]
        if own and self._is_inside_a_file():
            return heads[own[0]][0]
        for path, head in heads[own[0] if own else 0 :]:
            if head and _hash_head(head) not in self._at.finished:
                self._begin_file()
                return path
        return None

    def _read_rotated(self, path: Path) -> Iterator[Step]:
        """Read the rest of a rotated file, which may be compressed."""
        to_skip, rest = self._at.offset, b""
        try:
            with open_stream(str(path)) as stream:
                while data := stream.read(CHUNK_BYTES):
                    rest, to_skip = rest + data[to_skip:], max(0, to_skip - len(data))
                    lines = self._cut_at_line_end(rest)
                    if lines:
                        rest = rest[len(lines) :]
                        yield self._take_step(lines)
        except InputError as error:
            try:
                is_changing = abs(time.time() - path.stat().st_mtime) < _COMPRESSING_S
            except OSError:
                is_changing = True
            if is_changing:
                yield None
                return
            self._counts.note_damage(f"the rotated {path.name}: {error}")
            rest = b""
        text, at = self._take_last_step(rest)
        self._at = replace(at, finished=(*at.finished, _hash_head(_read_head(path))))
        yield text, self._at

    def _begin_file(self) -> None:
        if self._is_inside_a_file() and not self._was_emptied:
            self._counts.note_damage(
                f"rows may be missing: {self._path.name} was rotated, and its earlier file was not found"
            )
        self._at, self._was_emptied = replace(self._at, offset=0, head="", tail="", is_at_end=False), False

    def _find_encoding(self, data: bytes) -> str:
        """Return the encoding that the file's byte-order mark names. `data` follows the position."""
        start = self._at.head[:3].encode("latin-1") + data[:3]
        return str(webencodings.decode(start, webencodings.UTF8)[1].name)

    def _cut_at_line_end(self, data: bytes) -> bytes:
        """Return the whole lines in the data, or all of a line that is too long to wait for."""
        newline = "\n".encode(self._find_encoding(data))
        at = data.rfind(newline)
        while at > 0 and at % len(newline):  # the halves of two other characters
            at = data.rfind(newline, 0, at + 1)
        if at >= 0:
            return data[: at + len(newline)]
        return data if len(data) > MAX_LINE_BYTES else b""

    def _take_step(self, data: bytes) -> tuple[bytes, Position]:
        """Move the position past these lines, and return them under the log's header."""
        at, encoding = self._at, self._find_encoding(data)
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

    def _take_last_step(self, rest: bytes) -> tuple[bytes, Position]:
        text, at = self._take_step(rest)
        self._at = replace(at, is_at_end=True, finished=(*at.finished[-_MOST_FINISHED:], _hash_head(at.head)))
        return text, self._at


def _hash_head(head: str) -> str:
    return hashlib.sha256(head.encode()).hexdigest()[:16]


def _read_head(path: Path) -> str:
    with suppress(OSError, InputError):
        status = path.stat()
        return _read_head_once(path, status.st_ino, status.st_size, status.st_mtime_ns)
    return ""


@lru_cache(2048)
def _read_head_once(path: Path, *stamp: int) -> str:
    """Read a file's first bytes. The `stamp` only keys the cache, so that a changed file is read again."""
    with open_stream(str(path)) as stream:
        return stream.peek(_HEAD_BYTES).decode("latin-1")
