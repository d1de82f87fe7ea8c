"""`--follow` on a Maildir: each message is read once, although mail programs move and rename its file."""

import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader
from threatsift.inputs.live.following import Follower, Positions
from threatsift.inputs.mail.reader import MailFile, gather_batches
from threatsift.inputs.sources import Source
from threatsift.records.batches import Batch
from threatsift.records.mail import Mail
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings

# A message is written in `tmp`, appears whole in `new`, and moves to `cur` once a mail program has seen it.
_FOLDERS = ("new", "cur")
_POLL_S = 0.5
# A folder's time of change may be this coarse, so a listing that is younger may have missed a message.
_CLOCK_STEP_NS = 2_000_000_000
_MESSAGES_AT_ONCE = 200


def is_maildir(path: str) -> bool:
    """Return whether this folder is a Maildir."""
    return all(Path(path, folder).is_dir() for folder in _FOLDERS)


class MaildirFollower(Follower):
    """The follower of the messages that wait in `new`, and of later ones. Its position lists those that it read."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._maildir = Path(path)
        self._seen = {key for key, file in self._list_messages().items() if file.parent.name == "cur"}

    def get_positions(self) -> Positions:
        return {"maildir": {"seen": sorted(self._seen)}}

    def resume(self, positions: Mapping[str, Mapping[str, Any]]) -> None:
        if "maildir" in positions:
            self._seen = set(positions["maildir"]["seen"])

    @contextmanager
    def open(self, source: Source, settings: Settings, counts: ReadCounts) -> Iterator[Reader]:
        yield _Deliveries(self, counts)

    def wait_for_messages(self) -> Iterator[list[Path]]:
        """Yield the files that have arrived until it is stopped. The reader calls `mark_read` for each."""
        listed_at, is_last = 0, False
        while not is_last:
            is_last = self._stopped.wait(_POLL_S if listed_at else 0)
            if self._find_last_change() < listed_at - _CLOCK_STEP_NS:
                continue
            listed_at, before = time.time_ns(), self._seen
            # A message that moves while the folders are listed is in one of two listings.
            present = self._list_messages() | self._list_messages()
            self._seen = before & present.keys()
            arrived = sorted(file for key, file in present.items() if key not in before)
            for start in range(0, len(arrived), _MESSAGES_AT_ONCE):
                yield arrived[start : start + _MESSAGES_AT_ONCE]
                self.on_read(self.get_positions())
                if self._stopped.is_set():
                    return

    def mark_read(self, file: Path) -> None:
        self._seen.add(_name_key(file.name))

    def _find_last_change(self) -> int:
        with _explain_errors():
            return max((self._maildir / folder).stat().st_mtime_ns for folder in _FOLDERS)

    def _list_messages(self) -> dict[str, Path]:
        with _explain_errors():
            files = [file for folder in _FOLDERS for file in (self._maildir / folder).iterdir()]
        return {_name_key(file.name): file for file in files if not file.name.startswith(".")}


class _Deliveries(Reader):
    """The messages that a follower finds, as one endless input."""

    format, kinds = "maildir", ("mails",)

    def __init__(self, follower: MaildirFollower, counts: ReadCounts) -> None:
        self._follower, self._counts = follower, counts

    def read(self, needs: Needs) -> Iterator[Batch]:
        for files in self._follower.wait_for_messages():
            yield from gather_batches(mail for file in files for mail in self._read_file(file))

    def _read_file(self, file: Path) -> list[Mail]:
        """Return the message in a file. One that cannot be read is counted, and must not end the watch."""
        mails, records = [], self._counts.records
        try:
            if file.is_file():
                with Source(str(file)).open(self._counts.on_bytes) as stream:
                    reader = MailFile(stream, str(file), self._counts, is_one_of_many=True)
                    mails = [item for item in reader.read_items(Needs.of("mails")) if isinstance(item, Mail)]
        except InputError as error:
            if file.exists():
                self._counts.records = records + 1
                self._counts.skip("unreadable message", damage=f"{file} {error}")
        # One that has just been moved turns up again under its new name.
        if mails or file.exists():
            self._follower.mark_read(file)
        return mails


@contextmanager
def _explain_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"the Maildir cannot be listed: {error.strerror}") from None


def _name_key(file_name: str) -> str:
    """Return a short key for the part of a file's name that stays when its flags change."""
    return hashlib.blake2s(os.fsencode(file_name.partition(":")[0]), digest_size=8).hexdigest()
