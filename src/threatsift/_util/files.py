"""Writing files so that a failure never replaces a good one with half of a new one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from threatsift.errors import UsageError

PathLike = str | os.PathLike[str]


@contextmanager
def write_file_atomically(destination: Path) -> Iterator[Path]:
    """Yield a path to write to; it becomes `destination` only if the block succeeds."""
    if destination.is_dir():
        raise UsageError(f"{destination} is a folder; name a file to write")
    if destination.exists() and not destination.is_file():
        yield destination  # a device or pipe, such as /dev/null, must not be replaced
        return
    target = destination.resolve()
    draft = _name_draft(target)
    draft.touch()
    try:
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        if not error.filename:  # as after a write to a full disk
            error.strerror, error.filename = error.strerror or str(error), str(destination)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_private_file(destination: Path, content: bytes | memoryview) -> None:
    """Replace a file atomically with one that only its owner can read."""
    with write_file_atomically(destination) as draft:
        draft.chmod(0o600)
        draft.write_bytes(content)


def _name_draft(target: Path) -> Path:
    if not target.parent.is_dir():
        raise UsageError(f"cannot write {target.name}: there is no folder {target.parent}")
    return target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")


@contextmanager
def write_folder_atomically(destination: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `destination` only if the block succeeds."""
    target = destination.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft, old = _name_draft(target), target.with_name(f"{target.name}.replaced-{secrets.token_hex(4)}")
    draft.mkdir()
    try:
        yield draft
        for path in draft.iterdir():
            with path.open("r+b") as written:
                os.fsync(written.fileno())
        if target.exists():
            target.rename(old)
        draft.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)
