"""The files and trees of a repository, read and merged without writing to it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from threatsift.inputs.commits.git import Git, GitError

_MAX_FILE_BYTES = 8 << 20
_SUBMODULE = "submodule "
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? ", re.M)


class FileChange(NamedTuple):
    """`before` and `after` are object ids, or None where the file is new or deleted."""

    path: bytes
    new_path: bytes
    before: str | None
    after: str | None


class Objects:
    def __init__(self, git: Git, scratch: Path, resources: ExitStack) -> None:
        self._git, self._scratch = git, scratch
        self._reader = resources.enter_context(git.start("cat-file", "--batch"))
        resources.callback(self._reader.kill)

    def content(self, id: str | None) -> bytes:
        """A submodule or a huge file stands as its id, so it equals only itself."""
        if id is None or id.startswith(_SUBMODULE):
            return (id or "").encode()
        if (content := self._read(id.encode())) is None:
            raise GitError(f"object {id[:12]} is missing, as in a partial or damaged clone")
        return content

    def in_parent(self, commit: str, path: bytes) -> bytes | None:
        return None if b"\n" in path else self._read(f"{commit}^:".encode() + path)

    def tree(self, commit: str) -> dict[bytes, str]:
        rows = (row.partition(b"\t") for row in self._printed("ls-tree", "-r", "-z", commit).split(b"\0")[:-1])
        return {path: _entry(*facts.split()[::2]) or "" for facts, _, path in rows}

    def changes(self, commits: Sequence[str]) -> dict[str, list[FileChange]]:
        changes: dict[str, list[FileChange]] = {}
        with self._git.output(["diff-tree", "-r", "-z", "-M", "-l200", "--root", "--always"], commits) as output:
            fields = pieces(output, b"\0")
            for field in filter(None, fields):
                if not field.startswith(b":"):
                    own = changes[field.decode()] = []
                    continue
                old_mode, new_mode, before, after, status = field[1:].split()
                path = next(fields)
                new_path = next(fields) if status.startswith(b"R") else path
                own.append(FileChange(path, new_path, _entry(old_mode, before), _entry(new_mode, after)))
        return changes

    def merged(self, ours: bytes, before: bytes, after: bytes) -> bytes | None:
        """`ours` with the change, or None where they conflict."""
        files = self._saved(ours, before, after)
        with self._git.start("merge-file", "--stdout", "--quiet", *files) as process:
            result = process.communicate()[0]
        return None if process.returncode else result

    def hunks(self, before: bytes, after: bytes) -> list[range]:
        """The positions of the lines that each hunk removes. One that only adds is an empty range at its place."""
        diff = self._printed("diff", "--no-index", "--unified=0", "--", *self._saved(before, after), worst=1)
        spans = ((int(start), int(count or 1)) for start, count in _HUNK.findall(diff))
        return [range(start - bool(count), start - bool(count) + count) for start, count in spans]

    def fork(self, one: str, other: str) -> str | None:
        return self._printed("merge-base", one, other, worst=1).decode().strip() or None

    def _read(self, name: bytes) -> bytes | None:
        given, output = self._reader.stdin, self._reader.stdout
        assert given and output
        given.write(name + b"\n")
        given.flush()
        if not (header := output.readline()):
            raise GitError("git could not read an object; the repository is damaged")
        if header.endswith(b" missing\n"):
            return None
        id, _, size = header.split()
        if (left := int(size) + 1) <= _MAX_FILE_BYTES:
            return output.read(left)[:-1]
        while left and (skipped := len(output.read(min(left, _MAX_FILE_BYTES)))):
            left -= skipped
        return id

    def _saved(self, *contents: bytes) -> list[str]:
        paths = [self._scratch / f"side-{at}" for at in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.unlink(missing_ok=True)  # overwriting makes some file systems wait for the disk
            path.write_bytes(content)
        return list(map(str, paths))

    def _printed(self, *arguments: str, worst: int = 0) -> bytes:
        with self._git.start(*arguments) as process:
            printed = process.communicate()[0]
        if not 0 <= process.returncode <= worst:
            raise GitError(f"git {arguments[0]} failed, as in a partial or damaged clone")
        return printed


def pieces(output: IO[bytes], mark: bytes, most: int = 1 << 20) -> Iterator[bytes]:
    """What lies between the marks. A piece is cut once it is longer than `most`."""
    rest = b""
    while chunk := output.read(1 << 16):
        *whole, rest = (rest + chunk).split(mark)
        yield from (piece[:most] for piece in whole)
        if len(rest) > most + len(mark):
            rest = rest[:most] + rest[-len(mark) :]
    yield rest[:most]


def _entry(mode: bytes, id: bytes) -> str | None:
    return _SUBMODULE * (mode == b"160000") + id.decode() if int(mode) else None
