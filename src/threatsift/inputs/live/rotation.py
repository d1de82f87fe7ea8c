"""Where a log goes when it is rotated: beside itself under a numbered name, or into Zeek's dated folders."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_DATED = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
_DATE_DIGITS = 8


def list_rotated_since(log: Path, since_ns: int) -> list[Path]:
    """List the rotated files of a log that have changed since then, the oldest first."""
    # As in conn.log.1, conn.log-20260316.gz and conn.09:00:00-10:00:00.log.gz, but not conn-summary.09:00:00.log.
    name = re.compile(rf"{re.escape(log.stem)}(?:{re.escape(log.suffix)})?[._-]+(\d.*)")
    found = []
    for folder in dict.fromkeys(each.resolve() for each in _list_folders(log.parent)):
        with suppress(OSError):
            if folder.stat().st_mtime_ns < since_ns and folder.match(_DATED):
                continue
            for path in folder.iterdir():
                with suppress(OSError):
                    if (match := name.fullmatch(path.name)) and (changed_ns := path.stat().st_mtime_ns) >= since_ns:
                        # Compressing changes a file's time, so a date in its path goes first.
                        digits = re.sub(r"\D", "", (folder.name if folder.match(_DATED) else "") + match[1])
                        found.append((digits if len(digits) >= _DATE_DIGITS else "", changed_ns, path))
    return [path for *_, path in sorted(found)]


def _list_folders(folder: Path) -> Iterator[Path]:
    yield folder
    yield from folder.glob(_DATED)
    if folder.name == "current":
        yield from folder.parent.glob(_DATED)
    # Zeek writes into spool/NODE, and its logs wait elsewhere in the spool until they are archived.
    spool = folder.resolve().parent
    if spool.name == "spool":
        yield from (spool / "log-queue", *spool.glob("tmp/post-terminate-*"), *spool.parent.glob(f"logs/{_DATED}"))
