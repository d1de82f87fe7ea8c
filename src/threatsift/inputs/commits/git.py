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
from contextlib import ExitStack, contextmanager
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
    """Runs git for one repository. `scratch` is an empty folder, which becomes the repository of our own."""

    def __init__(self, repository: Path, scratch: Path) -> None:
        if not shutil.which("git"):
            raise InputError("is a git repository, and the program git is not installed")
        self._theirs = (repository / ".git" if (repository / ".git").exists() else repository).absolute()
        self.scratch = scratch
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        self._environment |= _SETTINGS
        self.hash_name, _, common = self.look_up("--show-object-format", "--git-common-dir").partition("\n")
        self._objects, shallow = Path(common) / "objects", Path(common) / "shallow"
        self._borrowing = {**self._environment, "GIT_DIR": str(scratch), "GIT_OBJECT_DIRECTORY": str(self._objects)}
        self.shallow_commits = frozenset(shallow.read_text(errors="replace").split() if shallow.is_file() else ())
        (scratch / "refs").mkdir()
        (scratch / "HEAD").write_text("ref: refs/heads/none\n")
        (scratch / "config").write_text(_CONFIG.format(hash=self.hash_name, nowhere=os.devnull))
        (scratch / "shallow").write_text("".join(f"{id}\n" for id in self.shallow_commits))

    @classmethod
    def open(cls, repository: Path, resources: ExitStack) -> "Git":
        """Open a repository with a temporary `scratch` folder, which is removed when `resources` close."""
        return cls(repository, Path(resources.enter_context(tempfile.TemporaryDirectory())))

    def resolve(self, ids: Iterable[str]) -> list[str | None]:
        """Return the commit that each whole or shortened id leads to, or None where it leads to none."""
        return self.find_objects([f"{id}^{{commit}}".encode() for id in ids])

    def find_objects(self, names: Sequence[bytes]) -> list[str | None]:
        """Return the id of the object for each name, such as `COMMIT:PATH`, or None where there is none."""
        given = b"".join(name.replace(b"\n", b" ") + b"\n" for name in names)
        lines = self.run("cat-file", "--batch-check=%(objectname)", given=given).split(b"\n")[:-1]
        return [line.decode() if line.isalnum() else None for line in lines]

    def look_up(self, *arguments: str) -> str:
        """Run `git rev-parse`, which is the one command that sees the scanned repository's configuration."""
        command = ["git", f"--git-dir={self._theirs}", "-c", "core.fsmonitor=false", "rev-parse", *arguments]
        try:
            done = subprocess.run(
                command, input=b"", capture_output=True, cwd=self.scratch, env=self._environment, timeout=_PATIENCE_S
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"git did not open it within {_PATIENCE_S} s") from None
        if done.returncode:
            raise GitError(_quote_error(done.stderr))
        return os.fsdecode(done.stdout).removesuffix("\n")

    @contextmanager
    def stream(self, arguments: Sequence[str], revisions: Sequence[str]) -> Iterator[IO[bytes]]:
        """Yield what a command prints for these commit ids. If it failed, leaving the block raises `GitError`."""
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
            given.write("".join(f"{revision}\n" for revision in revisions).encode())
            given.seek(0)
            command = ["git", *arguments, "--stdin"]
            with subprocess.Popen(
                command, stdin=given, stdout=subprocess.PIPE, stderr=errors, cwd=self.scratch, env=self._borrowing
            ) as process:
                assert process.stdout
                try:
                    yield process.stdout
                except BaseException:
                    process.kill()
                    raise
            if process.returncode:
                errors.seek(max(0, errors.tell() - 1000))
                raise GitError(_quote_error(errors.read()))

    def run(self, *arguments: str, given: bytes = b"", worst_status: int = 0) -> bytes:
        """Return all that a command prints, or raise `GitError` if its exit status is above `worst_status`."""
        with self.start(*arguments) as process:
            printed = process.communicate(given)[0]
        if not 0 <= process.returncode <= worst_status:
            raise GitError(f"git {arguments[0]} failed, as in a partial or damaged clone")
        return printed

    def apply(self, folder: Path, patch: bytes, *options: str) -> bytes | None:
        """Run `git apply` in a folder, outside any repository. Return what it prints, or None if it fails."""
        environment = {**self._environment, "GIT_DIR": os.devnull}
        done = subprocess.run(["git", "apply", *options], input=patch, capture_output=True, cwd=folder, env=environment)
        return None if done.returncode else done.stdout

    def start(self, *arguments: str) -> "subprocess.Popen[bytes]":
        """Start a command in our own repository, with pipes to and from it. It must be one that writes no objects."""
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        return subprocess.Popen(
            ["git", *arguments], stdin=pipe, stdout=pipe, stderr=quiet, cwd=self.scratch, env=self._borrowing
        )


def split_output(output: IO[bytes], mark: bytes, most: int = 1 << 20) -> Iterator[bytes]:
    """Yield what lies between the marks, each piece cut to `most` bytes."""
    rest = b""
    # A long piece is searched again only when it has doubled.
    while chunk := output.read(max(1 << 16, len(rest))):
        *whole, rest = (rest + chunk).split(mark)
        yield from (piece[:most] for piece in whole)
        if len(rest) > most + len(mark):
            rest = rest[:most] + rest[-len(mark) :]
    yield rest[:most]


def _quote_error(errors: bytes) -> str:
    last = errors.decode(errors="replace").strip().rpartition("\n")[2]
    return f"git says: {last.removeprefix('fatal: ')[:200] or 'nothing, but it failed'}"
