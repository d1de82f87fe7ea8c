"""The folder of `--state`: the last save, a journal of what was reported since, and a lock."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self

from threatsift._util.files import atomic_file
from threatsift.errors import StateError, UsageError
from threatsift.records.state import State

_SAVE, _JOURNAL, _LOCK = "state.zip", "reported.jsonl", "lock"


class StateFolder:
    """It is locked inside its `with` block. It holds addresses and names, so only its owner may read it."""

    _journal: BinaryIO

    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        if sys.platform == "win32":
            raise UsageError("--state is not available on Windows")
        import fcntl

        try:
            with ExitStack() as resources:
                self.path.mkdir(0o700, parents=True, exist_ok=True)
                fcntl.flock(resources.enter_context(self._private(_LOCK)), fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._journal = resources.enter_context(self._private(_JOURNAL))
                for draft in self.path.glob(f".{_SAVE}.*.part"):
                    draft.unlink()
                self._resources = resources.pop_all()
        except BlockingIOError:
            raise UsageError(f"another watch is using the state in {self.path}; give each its own folder") from None
        except FileExistsError:
            raise UsageError(f"--state takes a folder, and {self.path} is a file") from None
        except OSError as error:
            raise UsageError(f"state cannot be kept in {self.path}: {error.strerror}") from None
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Whatever is wrong with the content becomes one error that says what to do."""
        from polars.exceptions import PolarsError

        advice = "It was left as it is; move the folder away to start afresh"
        try:
            yield
        except StateError as error:
            raise StateError(f"{self.path}: {error}. {advice}") from None
        except OSError as error:
            raise StateError(f"{self.path}: the saved state cannot be read: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RuntimeError, EOFError, PolarsError) as error:
            raise StateError(f"{self.path}: the saved state is damaged ({error!r:.200}). {advice}") from None

    def load(self) -> State | None:
        return State.from_bytes(save.read_bytes()) if (save := self.path / _SAVE).exists() else None

    def entries(self) -> list[dict[str, Any]]:
        self._journal.seek(0)
        lines, newline, _ = self._journal.read().rpartition(b"\n")
        entries = [json.loads(line) for line in lines.splitlines()]
        # The last line may have been cut short with the process.
        self._journal.truncate(len(lines + newline))
        return entries

    def append(self, entry: dict[str, Any]) -> None:
        size, line = self._journal.seek(0, os.SEEK_END), json.dumps(entry).encode() + b"\n"
        if self._journal.write(line) < len(line):  # a full disk must not leave half a line before the next
            self._journal.truncate(size)

    def save(self, state: State) -> None:
        with atomic_file(self.path / _SAVE) as draft:
            draft.chmod(0o600)
            draft.write_bytes(state.to_bytes())
        self._journal.truncate(0)

    def _private(self, name: str) -> BinaryIO:
        return open(self.path / name, "a+b", 0, opener=lambda path, flags: os.open(path, flags, 0o600))
