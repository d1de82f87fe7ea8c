"""The files and trees of a repository, read and merged without writing to it."""

import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

from threatsift.inputs.commits.git import Git, GitError, split_output

MAX_FILE_BYTES = 8 << 20
_SUBMODULE = "submodule "
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? ", re.M)


class FileChange(NamedTuple):
    """What a commit does to one file. `before` and `after` are object ids, or None where the file is new or deleted."""

    path: bytes
    new_path: bytes
    before: str | None
    after: str | None


class Objects:
    """Reads objects through one git process, which ends when `resources` close."""

    def __init__(self, git: Git, resources: ExitStack) -> None:
        self._git = git
        self._reader = resources.enter_context(git.start("cat-file", "--batch"))
        resources.callback(self._reader.kill)
        self._changes: dict[str, list[FileChange]] = {}

    def read(self, id: str | None) -> bytes:
        """Return a file's content. A submodule or a huge file stands as its id, so that it equals only itself."""
        if id is None or id.startswith(_SUBMODULE):
            return (id or "").encode()
        content = self._read_object(id.encode())
        if content is None:
            raise GitError(f"object {id[:12]} is missing, as in a partial or damaged clone")
        return content

    def read_file(self, commit: str, path: bytes) -> bytes | None:
        """Return the content of a file in a commit, or None if the commit has no such file."""
        return None if b"\n" in path else self._read_object(f"{commit}:".encode() + path)

    def list_files(self, commit: str) -> dict[bytes, str]:
        """Return the object id of each file in a commit, by its path."""
        rows = (row.partition(b"\t") for row in self._git.run("ls-tree", "-r", "-z", commit).split(b"\0")[:-1])
        return {path: _name_entry(*facts.split()[::2]) or "" for facts, _, path in rows}

    def list_changes(self, commit: str) -> list[FileChange]:
        """Return the files whose content a commit changes. A merge changes none."""
        self.load_changes([commit])
        return self._changes[commit]

    def load_changes(self, commits: Sequence[str]) -> None:
        """Prepare `list_changes` for many commits with one run of git."""
        wanted = [commit for commit in commits if commit not in self._changes]
        if not wanted:
            return
        changes: dict[str, list[FileChange]] = {commit: [] for commit in wanted}
        with self._git.stream(["diff-tree", "-r", "-z", "-M", "-l200", "--root", "--always"], wanted) as output:
            fields = split_output(output, b"\0")
            for field in filter(None, fields):
                if not field.startswith(b":"):
                    own = changes[field.decode()]
                    continue
                old_mode, new_mode, before, after, status = field[1:].split()
                path = next(fields)
                new_path = next(fields) if status.startswith(b"R") else path
                own.append(FileChange(path, new_path, _name_entry(old_mode, before), _name_entry(new_mode, after)))
        self._changes |= changes

    def count_files_among(self, commits: Sequence[str], ids: Collection[str]) -> list[int]:
        """Return for each commit how many of its files have one of these object ids. Alike commits should adjoin."""
        counts = [sum(id in ids for id in self.list_files(commits[0]).values())]
        steps = [f"{commit} {previous}" for previous, commit in pairwise(commits)]
        with self._git.stream(["diff-tree", "-r", "--no-renames", "--always"], steps) as lines:
            for line in lines:
                if line.startswith(b":"):
                    before, after = line.decode(errors="replace").split(" ", 4)[2:4]
                    counts[-1] += (after in ids) - (before in ids)
                else:
                    counts.append(counts[-1])
        return counts

    def merge(self, ours: bytes, before: bytes, after: bytes) -> bytes | None:
        """Return `ours` with the change from `before` to `after`, or None where they conflict."""
        with self._git.start("merge-file", "--stdout", "--quiet", *self._save(ours, before, after)) as process:
            result = process.communicate()[0]
        return None if process.returncode else result

    def list_hunks(self, before: bytes, after: bytes) -> list[tuple[range, range]]:
        """Return the positions of the lines that each hunk removes and adds. No lines are an empty range in place."""
        diff = self._git.run("diff", "--no-index", "--unified=0", "--", *self._save(before, after), worst_status=1)
        return [(_make_range(*numbers[:2]), _make_range(*numbers[2:])) for numbers in _HUNK.findall(diff)]

    def find_fork(self, one: str, other: str) -> str | None:
        """Return the newest commit that both have in their history."""
        return self._git.run("merge-base", one, other, worst_status=1).decode().strip() or None

    def _read_object(self, name: bytes) -> bytes | None:
        given, output = self._reader.stdin, self._reader.stdout
        assert given and output
        given.write(name + b"\n")
        given.flush()
        header = output.readline()
        if not header:
            raise GitError("git could not read an object; the repository is damaged")
        if header.endswith(b" missing\n"):
            return None
        id, _, size = header.split()
        left = int(size) + 1
        if left <= MAX_FILE_BYTES:
            return output.read(left)[:-1]
        while left and (skipped := len(output.read(min(left, MAX_FILE_BYTES)))):
            left -= skipped
        return id

    def _save(self, *contents: bytes) -> list[str]:
        paths = [self._git.scratch / f"side-{at}" for at in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.unlink(missing_ok=True)  # overwriting makes some file systems wait for the disk
            path.write_bytes(content)
        return list(map(str, paths))


def _make_range(number: bytes, count: bytes) -> range:
    length = int(count or 1)
    start = int(number) - 1 if length else int(number)
    return range(start, start + length)


def _name_entry(mode: bytes, id: bytes) -> str | None:
    if not int(mode):
        return None
    return _SUBMODULE + id.decode() if mode == b"160000" else id.decode()
