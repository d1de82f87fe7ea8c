"""`--follow`: one log, or the logs of a Zeek folder in the order of their times."""

import re
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import Any

from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader
from threatsift.inputs.live.logs import GrowingLog
from threatsift.inputs.live.tailing import Position, Tail
from threatsift.inputs.logs.zeek.events import ZEEK_EVENTS
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import CHUNK_BYTES, Stream, convert_to_utf8
from threatsift.records.settings import Settings

_CONN = "conn.log"
_ZEEK_LOGS = (*(f"{name}.log" for name in ZEEK_EVENTS), _CONN)
_POLL_S, _FOLDER_POLL_S = 0.1, 0.4
# How long it reads on once stopped.
_GRACE_S = 3
_TIME = re.compile(rb'^(?:([\d.]+)\t|\{[^\n]{0,300}?"ts": ?"?([^",}]+))', re.MULTILINE)
_SAMPLE_BYTES = 8192

# By the name of each log, as JSON values.
Positions = dict[str, dict[str, Any]]


class Follower:
    """The live input behind `--follow`.

    `on_read` is given the positions whenever all the rows before them have been handed on as batches.
    """

    def __init__(self, path: str, say: Callable[[str], None] = lambda message: None) -> None:
        given = Path(path).absolute()
        given = given / "current" if (given / "current").is_symlink() or (given / "current").is_dir() else given
        # While Zeek is stopped, `current` may lead nowhere.
        self._is_folder = given.is_dir() or (given.name == "current" and given.is_symlink() and not given.exists())
        self._paths = [given / name for name in _ZEEK_LOGS] if self._is_folder else [given]
        self._positions = {each.name: Position.at_start_of(each) for each in self._paths}
        self._say, self._stopped = say, Event()
        self._resumed: set[str] = set()
        self.on_read: Callable[[Positions], None] = lambda positions: None

    def get_positions(self) -> Positions:
        """Return how far each log has been read."""
        return {name: asdict(position) for name, position in self._positions.items()}

    def resume(self, positions: Mapping[str, Mapping[str, Any]]) -> None:
        """Carry on from positions that an earlier run saved."""
        for name in self._positions.keys() & positions.keys():
            self._positions[name] = Position(**{**positions[name], "finished": tuple(positions[name]["finished"])})
            self._resumed.add(name)

    @property
    def is_pipe(self) -> bool:
        """Whether it follows a named pipe, the wait for which nothing can interrupt."""
        return self._paths[0].is_fifo()

    @property
    def has_connections(self) -> bool:
        """Whether it follows a folder with a conn.log, whose rows may not have had their turn yet."""
        return self._is_folder and (self._positions[_CONN].has_rows or self._paths[-1].exists())

    def stop(self) -> None:
        self._stopped.set()

    @contextmanager
    def open(self, source: Source, settings: Settings, counts: ReadCounts) -> Iterator[Reader]:
        """Wait for the log's first rows, and yield its reader."""
        if self.is_pipe:
            yield GrowingLog(iter(convert_to_utf8(Stream(self._read_pipe())).read, b""), settings, counts, is_file=True)
            return
        self._check_access(source)
        with closing(self._read_texts(counts)) as texts:
            yield GrowingLog(texts, settings, counts, not self._is_folder, has_headers=True, is_known=self._is_known())

    def _is_known(self) -> bool:
        return self._is_folder or any(position.has_rows for position in self._positions.values())

    def _check_access(self, source: Source) -> None:
        for path in self._paths:
            try:
                path.open("rb").close()
            except OSError as error:
                if not (isinstance(error, FileNotFoundError) and self._is_known()):
                    which = f"{path.name} " if self._is_folder else ""
                    raise InputError(f"{which}cannot be opened: {error.strerror}") from None
        if not self._paths[-1].exists():
            self._say(f"{source.name}: there is no {self._paths[-1].name} yet; waiting for it")

    def _read_pipe(self) -> Iterator[bytes]:
        with self._paths[0].open("rb", 0) as pipe:
            while not self._stopped.is_set():
                piece = pipe.read(CHUNK_BYTES)
                if piece:
                    yield piece
                    self.on_read({})
                else:
                    self._stopped.wait(_POLL_S)

    def _read_texts(self, counts: ReadCounts) -> Generator[bytes, None, None]:
        tails = {
            path.name: Tail(path, self._positions[path.name], counts, path.name in self._resumed).read_steps()
            for path in self._paths
        }
        ready: dict[str, tuple[bytes, Position]] = {}
        waiting: set[str] = set()
        deadline = None
        while deadline is None or time.monotonic() < deadline:
            if self._stopped.is_set() and deadline is None:
                deadline = time.monotonic() + _GRACE_S
                waiting.clear()
            for name in [name for name in tails if name not in ready and name not in waiting]:
                step = next(tails[name])
                if step:
                    ready[name] = step
                else:
                    waiting.add(name)
            if not ready and deadline:
                return
            if not ready:
                waiting.clear()
                self._stopped.wait(_FOLDER_POLL_S if self._is_folder else _POLL_S)
                continue
            name = min(ready, key=lambda name: _find_turn(name, ready[name][0]))
            text, self._positions[name] = ready.pop(name)
            if text:
                yield text
            self.on_read(self.get_positions())
            if len(text) >= CHUNK_BYTES // 2:  # a log that is far behind must not hold up the others
                waiting.clear()


def _find_turn(name: str, text: bytes) -> float:
    """Return the time by which a piece of a log waits its turn.

    Connections move the clock, so they wait for all the events that began before the last of them.
    """
    if name == _CONN and text:
        return max(_list_times(text[-_SAMPLE_BYTES:].partition(b"\n")[2]), default=float("inf"))
    return min(_list_times(text[:_SAMPLE_BYTES]), default=0)


def _list_times(rows: bytes) -> Iterator[float]:
    for cell, value in _TIME.findall(rows):
        with suppress(ValueError, OverflowError):
            yield datetime.fromisoformat(value.decode()).timestamp() if b":" in value else float(cell or value)
