"""The list of a history's files, and the locks under which processes share them."""

import hashlib
import json
import os
import statistics
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from threatsift._util.files import write_private_file
from threatsift._util.times import convert_day
from threatsift.errors import StateError
from threatsift.memory.store.database import MOVE_AWAY, make_private_folder

FILE_NAME = "history.json"
DEFAULT_KEEP_DAYS = 90
TABLE_NAMES = ("contacts", "lookups", "requests", "tls", "downloads", "machines", "loads", "seen")
# The folder in which `known_peers` saves what it adds up of `seen`, and the days in each of its files.
INDEX_FOLDER, BLOCK_DAYS = "index", 8
_VERSION = 1
_WRITERS_LOCK, _READERS_LOCK = "history.write.lock", "history.read.lock"
# A day with this much less than the usual is taken for a few wrong times, and does not make the others expire.
_STRAY_SHARE = 1 / 1000


class Part(NamedTuple):
    """One Parquet file, with rows of one table and one day. It never changes once it is listed."""

    table: str
    # Counted from 1970, in UTC.
    day: int
    name: str
    rows: int
    # How many records the rows stand for. The summaries have none of their own.
    records: int
    first_us: int
    last_us: int
    has_overflow: bool = False

    @property
    def path(self) -> str:
        """Return where the file lies within the folder."""
        return f"{self.table}/{convert_day(self.day)}/{self.name}.parquet"

    @property
    def ids_path(self) -> str:
        """Return where the ids of the records in it lie."""
        return self.path.removesuffix("parquet") + "ids"


class Heard(NamedTuple):
    """The time of an input's latest record, the time by the clock at which it was last read, and its format."""

    last_us: int
    read_us: int
    format: str | None = None


@dataclass(frozen=True)
class Catalog:
    """What a history held at one moment."""

    folder: Path
    keep_days: int = DEFAULT_KEEP_DAYS
    parts: tuple[Part, ...] = ()
    inputs: Mapping[str, Heard] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the folder's catalog. A part whose file someone has deleted is forgotten."""
        try:
            stored = json.loads((folder / FILE_NAME).read_bytes())
            if stored["version"] != _VERSION:
                found = f"{FILE_NAME} has version {stored['version']}, and this release reads {_VERSION}"
                raise StateError(f"{folder}: {found}. {MOVE_AWAY}")
            parts = [Part(*part) for part in stored["parts"]]
            inputs = {name: Heard(*heard) for name, heard in stored["inputs"].items()}
            present = tuple(part for part in parts if (folder / part.path).exists())
            return cls(folder, int(stored["keep_days"]), present, inputs)
        except FileNotFoundError:
            if any((folder / table).exists() for table in TABLE_NAMES):
                raise StateError(f"{folder} has parts of a history, but no {FILE_NAME}. {MOVE_AWAY}") from None
            return cls(folder)
        except OSError as error:
            raise StateError(f"{folder}: {FILE_NAME} cannot be read: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            raise StateError(f"{folder}: {FILE_NAME} is damaged. {MOVE_AWAY}") from None

    def save(self) -> None:
        """Replace the folder's catalog with this one. The caller holds the lock of `change_history`."""
        stored = {"version": _VERSION} | asdict(self)
        del stored["folder"]
        write_private_file(self.folder / FILE_NAME, json.dumps(stored).encode())
        sync_to_disk(self.folder)

    def find_parts(self, table: str, since_us: int | None = None, until_us: int | None = None) -> list[Part]:
        """List a table's parts that have records from `since_us` on and before `until_us`."""
        return [
            part
            for part in self.parts
            if part.table == table
            and (since_us is None or part.last_us >= since_us)
            and (until_us is None or part.first_us < until_us)
        ]

    def group_seen_parts(self) -> dict[Path, list[Part]]:
        """Return the parts of `seen` in blocks of days, each under a path that no other set of parts has."""
        blocks: dict[int, list[Part]] = {}
        for part in sorted(self.find_parts("seen")):
            blocks.setdefault(part.day // BLOCK_DAYS, []).append(part)
        digests = {hashlib.sha256(json.dumps(parts).encode()).hexdigest(): parts for parts in blocks.values()}
        return {self.folder / INDEX_FOLDER / f"peers-{digest[:24]}.parquet": parts for digest, parts in digests.items()}

    def replace_parts(self, old: Iterable[Part], new: Iterable[Part]) -> Self:
        """Return a catalog that lists the `new` parts in place of the `old` ones."""
        gone = set(old)
        return replace(self, parts=(*(part for part in self.parts if part not in gone), *new))

    def find_oldest_kept_day(self, arriving: Mapping[int, int] | None = None) -> int:
        """Return the day before which all has expired. `arriving` counts, by day, the records about to be added.

        Days are counted back from the latest one with traffic and not from today, so that old logs can be studied.
        """
        records = Counter(arriving)
        for part in self.parts:
            records[part.day] += part.records
        past = {day: count for day, count in records.items() if day <= find_today() + 1}
        if not past:
            return 0
        enough = statistics.median(past.values()) * _STRAY_SHARE
        return max(day for day, count in past.items() if count >= enough) - self.keep_days

    def drop_expired(self) -> Self:
        """Return a catalog without the days that are too old to be kept."""
        oldest = self.find_oldest_kept_day()
        return self.replace_parts((part for part in self.parts if part.day < oldest), ())


def find_today() -> int:
    """Return the number of today's day since 1970, in UTC."""
    return int(time.time() // 86_400)


def open_history(folder: Path, keep_days: int | None) -> int:
    """Make the history if there is none, note for how many days it is to be kept, and return that number."""
    make_private_folder(folder)
    with explain_write_errors(folder), change_history(folder) as catalog:
        if not (folder / FILE_NAME).exists() or keep_days not in (None, catalog.keep_days):
            catalog = replace(catalog, keep_days=keep_days or catalog.keep_days)
            catalog.save()
        return catalog.keep_days


@contextmanager
def read_history(folder: Path) -> Iterator[Catalog]:
    """Yield the current catalog. Writers go on meanwhile, but delete none of its files before the block ends."""
    with _lock(folder / _READERS_LOCK, is_shared=True):
        yield Catalog.load(folder)


@contextmanager
def change_history(folder: Path) -> Iterator[Catalog]:
    """Yield the current catalog, and keep other writers waiting until the block ends."""
    with _lock(folder / _WRITERS_LOCK):
        yield Catalog.load(folder)


def tidy_history(folder: Path) -> None:
    """Let old days expire, and delete the files that are not listed. While someone reads, they stay."""
    with explain_write_errors(folder), change_history(folder) as catalog:
        kept = catalog.drop_expired()
        if kept != catalog:
            kept.save()
        with suppress(BlockingIOError), _lock(folder / _READERS_LOCK, waits=False):
            _delete_unlisted(kept)


def _delete_unlisted(catalog: Catalog) -> None:
    listed = {catalog.folder / path for part in catalog.parts for path in (part.path, part.ids_path)}
    for draft in catalog.folder.glob(f".{FILE_NAME}.*.part"):
        draft.unlink()
    saved_blocks = set(catalog.folder.glob(f"{INDEX_FOLDER}/*peers-*.parquet*"))
    for outdated in saved_blocks.difference(catalog.group_seen_parts()):
        outdated.unlink()
    for day in (day for table in TABLE_NAMES for day in catalog.folder.glob(f"{table}/????-??-??/")):
        files = set(day.iterdir())
        unlisted = {path for path in files - listed if path.suffix in (".parquet", ".ids")}
        for path in unlisted:
            path.unlink()
        if files == unlisted:
            day.rmdir()


@contextmanager
def explain_write_errors(folder: Path) -> Iterator[None]:
    """Turn a failure to write into an error that names the history's folder."""
    try:
        yield
    except OSError as error:
        raise StateError(f"the history cannot be saved in {folder}: {error.strerror or error}") from None


def sync_to_disk(path: Path) -> None:
    """Make a file's content, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _lock(path: Path, is_shared: bool = False, waits: bool = True) -> Iterator[None]:
    """Hold a lock that ends with the process. `filelock` has none that readers can share."""
    import fcntl  # Windows lacks it, and needs it only for `--state`

    try:
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise StateError(f"the history in {path.parent} cannot be opened: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX) | (0 if waits else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)
