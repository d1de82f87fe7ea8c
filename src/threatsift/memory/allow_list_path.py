"""Which allow-list the latest scan or watch of a state folder used, so that its cases are listed under the same one."""

import os
from contextlib import suppress
from pathlib import Path

from threatsift._util.files import write_private_file

FILE_NAME = "allow-list.path"


def remember_allow_list(folder: Path, allow: str | None) -> None:
    """Note the path of the list, or that there is none. A pipe cannot be read again, and counts as none."""
    path = str(Path(allow).absolute()) if allow and Path(allow).is_file() else ""
    # On a full disk, the cases are listed under the earlier list or under none.
    with suppress(OSError):
        if path != (recall_allow_list(folder) or ""):
            write_private_file(folder / FILE_NAME, os.fsencode(path))


def recall_allow_list(folder: Path) -> str | None:
    """Return the path that was noted last, if that file is still there."""
    with suppress(OSError, ValueError):
        path = os.fsdecode((folder / FILE_NAME).read_bytes())
        return path if Path(path).is_file() else None
    return None
