"""What only a watch keeps in the folder of `--state`: its last save, and a lock against a second watch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from threatsift._util.files import write_private_file
from threatsift.errors import StateError, UsageError
from threatsift.memory.store.database import MOVE_AWAY, make_private_folder
from threatsift.records.state import State

_SAVE, _LOCK = "state.zip", "lock"


class StateFolder:
    """Reads and writes a watch's save. The folder is locked inside its `with` block."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self._lock = FileLock(self.path / _LOCK, mode=0o600, thread_local=False, blocking=False)

    def __enter__(self) -> Self:
        make_private_folder(self.path)
        try:
            self._lock.acquire()
            for draft in self.path.glob(f".{_SAVE}.*.part"):
                draft.unlink()
        except Timeout:
            raise UsageError(f"another watch is using the state in {self.path}; give each its own folder") from None
        except OSError as error:
            raise UsageError(f"state cannot be kept in {self.path}: {error.strerror}") from None
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    @contextmanager
    def explain_errors(self) -> Iterator[None]:
        """Turn whatever is wrong with the folder's content into one error that says what to do."""
        from polars.exceptions import PolarsError

        try:
            yield
        except StateError as error:
            raise StateError(f"{self.path}: {error}. {MOVE_AWAY}") from None
        except OSError as error:
            raise StateError(f"{self.path}: the saved state cannot be read: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RuntimeError, EOFError, PolarsError) as error:
            raise StateError(f"{self.path}: the saved state is damaged ({error!r:.200}). {MOVE_AWAY}") from None

    def load(self) -> State | None:
        """Return the last save, or None if there has been none."""
        save = self.path / _SAVE
        return State.from_bytes(save.read_bytes()) if save.exists() else None

    def save(self, state: State) -> None:
        """Replace the last save, in a file that only its owner can read."""
        write_private_file(self.path / _SAVE, state.to_bytes())
