"""The connection to `memory.sqlite`, its schema and its transactions."""

import os
import sqlite3
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar

from threatsift.errors import StateError, UsageError

FILE_NAME = "memory.sqlite"
MOVE_AWAY = "It was left as it is; move the folder away to start afresh"
_VERSION = 1
_LOCK_TIMEOUT_S = 60
_DISK_FAULTS = ("SQLITE_FULL", "SQLITE_IOERR")
# The tables that a watch writes, and which of their rows it leaves to scans.
_WATCH_TABLES = {"alerts": "is_scanned", "outbox": "recipient LIKE 'scan %'", "migrations": "FALSE"}
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS alerts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    finding TEXT NOT NULL,  -- its latest content, from which the columns up to due_us are taken
    id TEXT NOT NULL, key TEXT NOT NULL, aliases TEXT NOT NULL, kind TEXT NOT NULL, host TEXT,
    scope_host TEXT NOT NULL, peers TEXT NOT NULL, is_alert INTEGER NOT NULL,
    is_open INTEGER NOT NULL, start_us INTEGER, end_us INTEGER, due_us INTEGER,
    raised_us INTEGER NOT NULL, told TEXT NOT NULL, is_scanned INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS alerts_by_key ON alerts (key);
CREATE INDEX IF NOT EXISTS alerts_by_host ON alerts (host, end_us);
CREATE INDEX IF NOT EXISTS alerts_by_id ON alerts (id, end_us);
CREATE INDEX IF NOT EXISTS aliased_alerts ON alerts (host) WHERE aliases != '[]';
CREATE INDEX IF NOT EXISTS alerts_by_end ON alerts (end_us);
CREATE INDEX IF NOT EXISTS open_alerts ON alerts (due_us) WHERE is_open;
-- A row for each name of each alert's peer. One host, such as a proxy, may have thousands of alerts.
CREATE TABLE IF NOT EXISTS alert_peers (
    number INTEGER NOT NULL, scope_host TEXT NOT NULL, peer TEXT NOT NULL, is_best_name INTEGER NOT NULL,
    kind TEXT NOT NULL, began_us INTEGER, ended_us INTEGER NOT NULL, raised_us INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS peers_by_alert ON alert_peers (number);
CREATE INDEX IF NOT EXISTS peers_by_scope ON alert_peers (scope_host, peer, began_us);
CREATE TRIGGER IF NOT EXISTS add_peers AFTER INSERT ON alerts BEGIN
    DELETE FROM alert_peers WHERE number = new.number;
    INSERT INTO alert_peers SELECT
        new.number, new.scope_host, value, key = 0, new.kind, iif(new.end_us IS NULL, new.raised_us, new.start_us),
        coalesce(new.end_us, new.raised_us), new.raised_us
    FROM json_each(new.peers) WHERE new.is_alert;
END;
CREATE TRIGGER IF NOT EXISTS remove_peers AFTER DELETE ON alerts BEGIN
    DELETE FROM alert_peers WHERE number = old.number;
END;
CREATE TABLE IF NOT EXISTS outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT, recipient TEXT NOT NULL, finding TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS outbox_by_recipient ON outbox (recipient);
CREATE TABLE IF NOT EXISTS marks (
    kind TEXT NOT NULL, host TEXT NOT NULL, peer TEXT NOT NULL, decision TEXT NOT NULL, note TEXT NOT NULL,
    until_us INTEGER, made_us INTEGER NOT NULL, PRIMARY KEY (kind, host, peer)
);
CREATE TABLE IF NOT EXISTS shown_cases (id TEXT PRIMARY KEY, scopes TEXT NOT NULL, shown_us INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY);
PRAGMA user_version = {_VERSION};
COMMIT;
"""

Result = TypeVar("Result")


def make_private_folder(folder: Path) -> None:
    """Make the folder of `--state` if it is missing. It holds addresses and names, so only its owner may read it."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except FileExistsError:
        raise UsageError(f"--state takes a folder, and {folder} is a file") from None
    except OSError as error:
        raise UsageError(f"state cannot be kept in {folder}: {error.strerror}") from None


class Store:
    """The database in a folder or, without one, in memory. Threads may share it, and processes may share the folder.

    With `on_full_disk`, a disk that takes no more is no error. The store then says why to that function, and goes on
    in memory until `return_to_disk` succeeds.
    """

    def __init__(self, folder: str | None = None, on_full_disk: Callable[[str], None] | None = None) -> None:
        self.folder = None if folder is None else Path(folder)
        self._on_full_disk, self._lock = on_full_disk, RLock()
        with self._explain_errors():
            self._home = self._connection = self._connect(self.folder and _create_file(self.folder))
            self._prepare()

    def read(self, query: str, *values: object) -> list[Any]:
        """Run one query, and return its rows."""
        with self._lock, self._explain_errors():
            return self._connection.execute(query, values).fetchall()

    def write(self, statement: str, *values: object) -> int:
        """Run one statement, as part of the current transaction if there is one, and return the new row's number."""
        return self.transact(lambda: self._connection.execute(statement, values).lastrowid or 0)

    def transact(self, work: Callable[[], Result]) -> Result:
        """Run `work` so that all of its changes are stored, or none. On a full disk it is run a second time."""
        with self._lock:
            if self._connection.in_transaction:
                return work()
            with self._explain_errors():
                try:
                    return self._commit(work)
                except sqlite3.OperationalError as error:
                    if not (self._on_full_disk and error.sqlite_errorname.startswith(_DISK_FAULTS)):
                        raise
                    self._on_full_disk(str(error))
                self._connection = self._connect(None)
                self._home.backup(self._connection)
                return self._commit(work)

    def return_to_disk(self) -> None:
        """Write back the alerts and the outbox, if a full disk has kept them in memory, or raise `StateError`."""
        with self._lock, self._explain_errors():
            if self._connection is self._home:
                return
            with self._home:
                self._home.execute("BEGIN IMMEDIATE")
                for table, is_a_scans in _WATCH_TABLES.items():
                    self._write_back(table, is_a_scans)
            self._connection.close()
            self._connection = self._home

    def _write_back(self, table: str, is_a_scans: str) -> None:
        """Replace a table on the disk. A scan may have added rows to it meanwhile, which stay under new numbers."""
        others = self._home.execute(f"SELECT * FROM {table} WHERE {is_a_scans}").fetchall()
        self._home.execute(f"DELETE FROM {table}")
        with closing(self._connection.execute(f"SELECT * FROM {table} WHERE NOT ({is_a_scans})")) as rows:
            insertion = f"INSERT INTO {table} VALUES ({make_placeholders(rows.description)})"
            self._home.executemany(insertion, rows)
        self._home.executemany(insertion, [(None, *values) for _, *values in others])

    def _commit(self, work: Callable[[], Result]) -> Result:
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            return work()

    def _connect(self, path: Path | None) -> sqlite3.Connection:
        connection = sqlite3.connect(path or ":memory:", _LOCK_TIMEOUT_S, isolation_level=None, check_same_thread=False)
        # A hook's thread may still hold the store when the program ends, so the connection is then left alone.
        weakref.finalize(self, connection.close).atexit = False
        return connection

    def _prepare(self) -> None:
        [(version,)] = self.read("PRAGMA user_version")
        if version > _VERSION:
            found = f"{FILE_NAME} has version {version}, and this release reads {_VERSION}"
            raise StateError(f"{self.folder}: {found}. {MOVE_AWAY}")
        # Once a hook has been told of an alert, not even a power cut may forget it.
        self._connection.execute("PRAGMA synchronous = FULL")
        if not version:
            self._connection.execute("PRAGMA journal_mode = WAL")
            self._connection.executescript(_SCHEMA)

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            # SQLite says only "disk I/O error" if there is no room for the index that it opens beside the file.
            advice = "; see whether the disk is full" if error.sqlite_errorname.startswith("SQLITE_IOERR") else ""
            raise StateError(f"{self.folder}: {FILE_NAME} cannot be used: {error}{advice}") from None
        except sqlite3.DatabaseError as error:
            raise StateError(f"{self.folder}: {FILE_NAME} is damaged ({error}). {MOVE_AWAY}") from None


def make_placeholders(values: Any) -> str:
    """Return a `?` for each of the values."""
    return ", ".join("?" for _ in values)


def _create_file(folder: Path) -> Path:
    """Make the database's file for its owner only. SQLite gives the files beside it the same mode."""
    make_private_folder(folder)
    path = folder / FILE_NAME
    try:
        # Closing a file that exists would release the locks of this process's other connections to it.
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        pass
    except OSError as error:
        raise UsageError(f"state cannot be kept in {folder}: {error.strerror}") from None
    return path
