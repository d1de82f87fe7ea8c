"""A tree of source files, wherever they are kept."""

import hashlib
import os
import posixpath
import re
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
_ARCHIVE_NAME = re.compile(rb"\.(?:tar(?:\.(?:gz|bz2|xz|zst|lz|lzma|lz4|z))?|t[gbx]z|tbz2|zip|whl|crate|7z|rar)$", re.I)


@dataclass
class Tree:
    """Files by their paths. They are read only when they are asked for."""

    readers: dict[bytes, Callable[[], bytes]]
    # Git's ids of the contents, as far as they are known.
    ids: dict[bytes, str] = field(default_factory=dict)
    # Why an archive inside it was not read in full, by that archive's path.
    unread: dict[bytes, str] = field(default_factory=dict)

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


def read_folder(top: Path, resources: ExitStack) -> Tree:
    """Return a folder's regular files, and those of the archives among them. Links are not followed."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}")

    def read(path: Path) -> bytes:
        try:
            with path.open("rb") as file:
                return _normalise(file.read(MAX_FILE_BYTES))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}") from None

    tree = Tree({})
    unpacker = _Unpacker(tree, resources)
    for directory, folders, files in os.walk(top, onerror=refuse):
        folders[:] = sorted(set(folders) - _IGNORED_FOLDERS)
        for path in (Path(directory, name) for name in sorted(files)):
            if stat.S_ISREG(path.lstat().st_mode):
                name = os.fsencode(path.relative_to(top).as_posix())
                if _ARCHIVE_NAME.search(name):
                    unpacker.add_nested(Source(str(path)), name)
                else:
                    tree.readers[name] = partial(read, path)
    return tree


def read_archive(path: Path, resources: ExitStack) -> Tree:
    """Return the files of a tar or zip archive, and those of the archives among them."""
    tree = Tree({})
    _Unpacker(tree, resources).add(Source(str(path)), b"")
    return tree


class _Unpacker:
    """Adds the files of archives to a tree. They are copied into one temporary file, so no name is ever used."""

    def __init__(self, tree: Tree, resources: ExitStack) -> None:
        self._tree = tree
        self._spool = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def add(self, archive: Source, folder: bytes) -> None:
        """Put an archive's files into a folder, whose name is empty or ends with a slash."""
        for member in read_members(archive, needs_archive=True):
            name = posixpath.normpath(member.name.removeprefix(f"{archive.name}!")).lstrip("/")
            if not _IGNORED_FOLDERS.isdisjoint(name.split("/")):
                continue
            path = folder + name.encode(errors="replace")
            if _ARCHIVE_NAME.search(path):
                self.add_nested(member, path)
            elif member.content and (member.size or 0) <= MAX_FILE_BYTES:
                start = self._spool.tell()
                self._spool.writelines(member.content.pieces())
                self._tree.readers[path] = partial(self._read, start, self._spool.tell() - start)

    def add_nested(self, archive: Source, path: bytes) -> None:
        """Add an archive as a folder of the same name, or record why it cannot be read."""
        try:
            self.add(archive, path + b"/")
        except InputError as error:
            self._tree.unread[path] = str(error)

    def _read(self, start: int, size: int) -> bytes:
        self._spool.flush()
        return _normalise(os.pread(self._spool.fileno(), size, start))


def _normalise(content: bytes) -> bytes:
    """Undo the line ends of a checkout on Windows."""
    return content.replace(b"\r\n", b"\n")
