"""Running git on a hostile repository.

Its configuration and attributes can name programs and remotes. So only the names in the range are
looked up in it, with every protocol forbidden; the history is read through an empty repository of our
own that borrows its objects.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from threatsift.errors import InputError

_PATIENCE_S = 30
_SETTINGS = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_FLUSH": "0",
    "LC_ALL": "C",
}
# Without these limits, git's caches grow with the history.
_CONFIG = """[core]
repositoryformatversion = 1
bare = true
attributesFile = {nowhere}
quotePath = false
bigFileThreshold = 8m
deltaBaseCacheLimit = 32m
packedGitWindowSize = 16m
packedGitLimit = 64m
[extensions]
objectFormat = {hash}
"""


class GitError(InputError):
    """Git stopped before the end."""


class Git:
    def __init__(self, repository: Path, scratch: Path) -> None:
        if not shutil.which("git"):
            raise InputError("is a git repository, and the program git is not installed")
        self._theirs = (repository / ".git" if (repository / ".git").exists() else repository).absolute()
        self._ours = scratch
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        self._environment |= _SETTINGS
        hash_name, _, common = self.look_up("--show-object-format", "--git-common-dir").partition("\n")
        self._objects, shallow = Path(common) / "objects", Path(common) / "shallow"
        self._borrowing = {**self._environment, "GIT_DIR": str(scratch), "GIT_OBJECT_DIRECTORY": str(self._objects)}
        self.shallow_commits = frozenset(shallow.read_text(errors="replace").split() if shallow.is_file() else ())
        (scratch / "refs").mkdir()
        (scratch / "HEAD").write_text("ref: refs/heads/none\n")
        (scratch / "config").write_text(_CONFIG.format(hash=hash_name, nowhere=os.devnull))
        (scratch / "shallow").write_text("".join(f"{id}\n" for id in self.shallow_commits))

    def peeled(self, ids: Iterable[str]) -> list[str]:
        """The commit that each id leads to. For one that leads to none, git's remark, which is not alphanumeric."""
        with self.start("cat-file", "--batch-check=%(objectname)") as process:
            return process.communicate("".join(f"{id}^{{commit}}\n" for id in ids).encode())[0].decode().splitlines()

    def look_up(self, *arguments: str) -> str:
        """`git rev-parse`, the one command that sees their configuration."""
        command = ["git", f"--git-dir={self._theirs}", "-c", "core.fsmonitor=false", "rev-parse", *arguments]
        try:
            done = subprocess.run(
                command, input=b"", capture_output=True, cwd=self._ours, env=self._environment, timeout=_PATIENCE_S
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"git did not open it within {_PATIENCE_S} s") from None
        if done.returncode:
            raise GitError(_complaint(done.stderr))
        return os.fsdecode(done.stdout).removesuffix("\n")

    @contextmanager
    def output(self, arguments: Sequence[str], revisions: Sequence[str]) -> Iterator[IO[bytes]]:
        """What a command prints for these commit ids. If it failed, leaving the block raises `GitError`."""
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
            given.write("".join(f"{revision}\n" for revision in revisions).encode())
            given.seek(0)
            command = ["git", *arguments, "--stdin"]
            with subprocess.Popen(
                command, stdin=given, stdout=subprocess.PIPE, stderr=errors, cwd=self._ours, env=self._borrowing
            ) as process:
                assert process.stdout
                try:
                    yield process.stdout
                except BaseException:
                    process.kill()
                    raise
            if process.returncode:
                errors.seek(max(0, errors.tell() - 1000))
                raise GitError(_complaint(errors.read()))

    def start(self, *arguments: str) -> "subprocess.Popen[bytes]":
        """A command in our own repository, with pipes to and from it. It must be one that writes no objects."""
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        return subprocess.Popen(
            ["git", *arguments], stdin=pipe, stdout=pipe, stderr=quiet, cwd=self._ours, env=self._borrowing
        )


def _complaint(errors: bytes) -> str:
    last = errors.decode(errors="replace").strip().rpartition("\n")[2]
    return f"git says: {last.removeprefix('fatal: ')[:200] or 'nothing, but it failed'}"
