"""A tree of source files, wherever they are kept."""

import hashlib
import os
import posixpath
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from threatsift.errors import InputError
from threatsift.inputs.commits.objects import MAX_FILE_BYTES, Objects
from threatsift.inputs.containers.opening import read_members
from threatsift.inputs.sources import Source

# Quilt keeps the unpatched files in `.pc`.
_IGNORED_FOLDERS = frozenset({".git", ".hg", ".svn", ".pc"})


@dataclass
class Tree:
    """Files by their paths. They are read only when they are asked for."""

    readers: dict[bytes, Callable[[], bytes]]
    # Git's ids of the contents, as far as they are known.
    ids: dict[bytes, str] = field(default_factory=dict)

    def __contains__(self, path: bytes | None) -> bool:
        return path in self.readers

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.readers)

    def read(self, path: bytes) -> bytes:
        """Return a file's content."""
        return self.readers[path]()

    def compute_id(self, path: bytes, hash_name: str) -> str:
        """Return the id that git would give to the file's content."""
        if path not in self.ids:
            content = self.read(path)
            self.ids[path] = hashlib.new(hash_name, b"blob %d\0%s" % (len(content), content)).hexdigest()
        return self.ids[path]

    def replace(self, path: bytes, content: bytes | None) -> None:
        """Give a file new content in memory, or remove it."""
        self.ids.pop(path, None)
        self.readers.pop(path, None)
        if content is not None:
            self.readers[path] = lambda: content

    def enter(self, folder: bytes) -> "Tree":
        """Return the files in a folder, whose name is empty or ends with a slash."""
        readers = {path.removeprefix(folder): read for path, read in self.readers.items() if path.startswith(folder)}
        return Tree(readers, {path: self.ids[folder + path] for path in readers if folder + path in self.ids})


def read_commit(objects: Objects, commit: str) -> Tree:
    """Return the files of a commit."""
    ids = objects.list_files(commit)
    return Tree({path: partial(objects.read, id) for path, id in ids.items()}, ids)


def read_folder(top: Path) -> Tree:
    """Return a folder's regular files. Links are not followed."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}")

    def read(path: Path) -> bytes:
        try:
            with path.open("rb") as file:
                return _normalise(file.read(MAX_FILE_BYTES))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}") from None

    tree = Tree({})
    for directory, folders, files in os.walk(top, onerror=refuse):
        folders[:] = sorted(set(folders) - _IGNORED_FOLDERS)
        for path in (Path(directory, name) for name in sorted(files)):
            if stat.S_ISREG(path.lstat().st_mode):
                tree.readers[os.fsencode(path.relative_to(top).as_posix())] = partial(read, path)
    return tree


def read_archive(path: Path, resources: ExitStack) -> Tree:
    """Return the files of a tar or zip archive. They are copied into one temporary file, so no name is ever used."""
    spool = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def read(start: int, size: int) -> bytes:
        return _normalise(os.pread(spool.fileno(), size, start))

    tree = Tree({})
    for member in read_members(Source(str(path)), needs_archive=True):
        name = posixpath.normpath(member.name.removeprefix(f"{path}!")).lstrip("/")
        if _IGNORED_FOLDERS.isdisjoint(name.split("/")) and member.content and (member.size or 0) <= MAX_FILE_BYTES:
            start = spool.tell()
            spool.writelines(member.content.pieces())
            tree.readers[name.encode(errors="replace")] = partial(read, start, spool.tell() - start)
    spool.flush()
    return tree


def _normalise(content: bytes) -> bytes:
    """Undo the line ends of a checkout on Windows."""
    return content.replace(b"\r\n", b"\n")
