"""The commits of a branch that carry a fix: the fix itself, or a copy, unless a later one reverts it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from threatsift.detectors.patch.twins import change_id, origins
from threatsift.inputs.commits.git import Git
from threatsift.inputs.commits.log_records import log_records

# A copy may be older than the fix, where a stable branch got it first.
_LOOK_BACK_S = 366 * 86_400
_REVERT = re.compile(rb"This reverts\s+commit\s+([0-9a-f]{7,64})\b")
_SHORT, _MOST_BYTES = 7, 1 << 20


class _Entry(NamedTuple):
    id: str
    time_s: int
    message: bytes
    change: int

    @property
    def subject(self) -> bytes:
        return self.message.partition(b"\n")[0].strip()


class Carrier(NamedTuple):
    id: str
    link: Literal["ancestry", "trailer", "patch id"]
    reverted_by: str | None
    has_same_subject: bool = True


class BranchLog:
    def __init__(self, git: Git, tip: str, fixes: Sequence[str]) -> None:
        self._git = git
        self._fixes = {entry.id: entry for entry in self._entries(fixes, "--no-walk=unsorted", "--patch")}
        oldest = min(entry.time_s for entry in self._fixes.values())
        recent = f"--max-age={max(0, oldest - _LOOK_BACK_S)}"
        with git.output(["rev-list"], [*fixes, f"^{tip}"]) as lines:
            self._outside = {id for line in lines if (id := line.decode().strip()) in self._fixes}
        # By the start of a commit id: the id as it was cited, and the commit that is, copies or reverts it.
        self._copies: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._reverts: dict[str, list[tuple[str, str]]] = defaultdict(list)
        wanted = {name[:_SHORT] for fix in self._fixes.values() for name in (fix.id, *origins(fix.message))}
        for entry in self._entries([tip], recent):
            reverted = [id.decode() for id in _REVERT.findall(entry.message)]
            for name in reverted:
                self._reverts[name[:_SHORT]].append((name, entry.id))
            for name in (entry.id, *origins(entry.message)):
                if name[:_SHORT] in wanted:
                    self._copies[name[:_SHORT]].append((name, entry.id))
        self._alike: dict[int, list[_Entry]] = {self._fixes[id].change: [] for id in self._outside}
        if self._outside:
            own = [tip, *(f"^{id}" for id in self._outside)]
            for entry in self._entries(own, recent, "--no-merges", "--patch"):
                if entry.change and entry.change in self._alike:
                    self._alike[entry.change].append(entry)

    def carriers(self, id: str) -> Iterator[Carrier]:
        fix = self._fixes[id]
        if id not in self._outside:
            yield Carrier(id, "ancestry", self._reverter(id))
        # A branch that has one part of a squashed fix does not have the fix.
        picked = origins(fix.message)
        for name in (id, *picked * (len(picked) == 1)):
            for copy in _citing(self._copies, name):
                if copy != id:
                    yield Carrier(copy, "trailer", self._reverter(copy))
        for entry in self._alike.get(fix.change, ()):
            yield Carrier(entry.id, "patch id", self._reverter(entry.id), fix.subject in entry.subject)

    def _reverter(self, id: str, depth: int = 0) -> str | None:
        """A revert counts unless it was reverted in turn."""
        reverts = _citing(self._reverts, id) if depth < 8 else []
        return next((each for each in reverts[:4] if not self._reverter(each, depth + 1)), None)

    def _entries(self, revisions: Sequence[str], *options: str) -> Iterator[_Entry]:
        options = ("--find-renames", "-l200", "--no-ext-diff", "--no-textconv", *options)
        for record in log_records(self._git, "%H %at%n%B%x00", options, revisions, _MOST_BYTES):
            header, _, rest = record.partition(b"\n")
            id, _, time_s = header.decode(errors="replace").partition(" ")
            message, _, diff = rest.partition(b"\0")
            change = change_id(diff) if len(record) < _MOST_BYTES else 0
            yield _Entry(id, int(time_s) if time_s.isdecimal() and len(time_s) < 11 else 0, message, change)


def _citing(index: dict[str, list[tuple[str, str]]], id: str) -> list[str]:
    return [commit for name, commit in index.get(id[:_SHORT], ()) if id.startswith(name) or name.startswith(id)]
