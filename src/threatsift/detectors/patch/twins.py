"""Commits that are copies of one change, such as a fix and its cherry-picks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, kernel
from threatsift.records.batches import Commit
from threatsift.records.findings import Finding
from threatsift.records.observables import Observable

if TYPE_CHECKING:
    import polars as pl

_MOST_REMEMBERED = 100_000
COMMIT_ID = re.compile(r"[0-9a-f]{7,64}")
# As `git cherry-pick -x` writes it, and as stable kernels do.
_ORIGIN = re.compile(
    rb"^[ \t]*(?:[(\[] ?)?(?:(?:cherry[ -]picked|backported) from commit|upstream commit|commit(?= \w+ upstream))"
    rb" ([0-9a-f]{7,64})(?: upstream)?\.? ?[)\]]?[ \t]*$",
    re.I | re.M,
)
_NEWLINE, _SPACE, _TAB, _PLUS, _MINUS, _SLASH = b"\n \t+-/"
_PRIME, _ODD = 1_099_511_628_211, 0x2545F4914F6CDD1D


def list_origins(message: bytes) -> list[str]:
    """Return the commits from which this one says that it was picked."""
    return [id.decode().lower() for id in _ORIGIN.findall(message)[:50]] if b"ommit " in message else []


def reduce_subjects(messages: "pl.Series") -> "pl.Series":
    """Return the subjects without what a backport adds or changes: tags, numbers of pull requests and punctuation."""
    subjects = messages.str.extract(r"^([^\n]*)").str.to_lowercase()
    extras = r"^(?:\[[^\]]*\]:?\s*|(?:backport|cherry.pick)\w*:\s*|v?\d+\.[\dx.]+:\s*)+|\(?#\d+\)?|cve.\d{4}.\d+"
    return subjects.str.replace_all(extras, "").str.replace_all(r"[\W_]+", "")


def hash_change(diff: bytes) -> tuple[int, int]:
    """Return two numbers like git's patch id, but blind to context and folders: with the files' names, and without.

    The first is 0 where no line changes.
    """
    return _hash_lines(np.frombuffer(diff, np.uint8))


@kernel
def _hash_lines(diff: Array) -> tuple[int, int]:
    """Hash the changed lines with the names of their files, and without.

    They are sums, because in other surroundings git may cut the same change into hunks in another order.
    """
    named, bare, ordered, balance, name, at = 0, 0, 0, 0, 0, 0
    while at < len(diff):
        sign, end, line = int64(diff[at]), at, 0
        is_header = at + 4 < len(diff) and diff[at + 1] == diff[at + 2] == sign and diff[at + 3] == _SPACE
        while end < len(diff) and diff[end] != _NEWLINE:
            end += 1
        if sign == _PLUS or sign == _MINUS:
            for position in range(at + 1 + 3 * is_header, end):
                byte = int64(diff[position])
                if is_header and byte == _TAB:
                    break
                if byte > _SPACE:
                    line = 0 if is_header and byte == _SLASH else (line ^ byte) * _PRIME
            if is_header:
                name = name if diff[at + 4] == _SLASH else line
            elif line:
                balance += line if sign == _PLUS else -line
                line = (line + sign) * _ODD
                # Masked, because after an overflow the compiler may shift in either sign.
                line = (line ^ (line >> 29 & 0x7FFFFFFFF)) * _ODD
                named, bare, ordered = named + line * (2 * name + 1), bare + line, ordered * 31 + line
        at = end + 1
    # Where lines only move, their order is the change.
    return (named, bare) if balance else (named + ordered, ordered)


class Twins:
    """The findings that wait for their twins. A copy in other surroundings may score too low to be a finding itself."""

    def __init__(self) -> None:
        self._held: list[tuple[Finding, list[str]]] = []
        self._others: dict[str, list[str]] = {}

    def __len__(self) -> int:
        return len(self._held)

    def add(self, commits: Iterable[Commit], findings: dict[int, Finding]) -> None:
        """Remember the commits, and hold `findings`, which are keyed by position among them."""
        for at, commit in enumerate(commits):
            if at in findings:
                self._held.append((findings[at], _list_keys(commit)))
            elif len(self._others) < _MOST_REMEMBERED:
                self._others[commit.id] = _list_keys(commit)

    def snapshot(self) -> dict[str, Any]:
        return {"held": [[finding.to_record(), keys] for finding, keys in self._held], "others": dict(self._others)}

    def merge(self, values: dict[str, Any]) -> None:
        self._held += [(Finding.from_record(record), keys) for record, keys in values["held"]]
        self._others |= values["others"]

    def release(self, include_all: bool) -> Iterator[Finding]:
        """Yield the highest finding of each group, the highest first. With `include_all`, its twins follow each."""
        held, self._held = sorted(self._held, key=lambda each: (not each[0].alert, -each[0].score)), []
        members = [*((finding.subject, keys) for finding, keys in held), *self._others.items()]
        for first, *rest in _join_groups([keys for _, keys in members], len(held)):
            best, ids = held[first][0], [members[at][0] for at in rest]
            reason = [f"the same change is in {', '.join(ids[:5])}"] if ids else []
            yield _add_twins(replace(best, reasons=(*best.reasons, *reason)), ids)
            if include_all:
                yield from (_add_twins(held[at][0], [best.subject]) for at in rest if at < len(held))


def _list_keys(commit: Commit) -> list[str]:
    """Return the keys of which twins share at least one. Under another file name, the subject must agree too."""
    named, bare = hash_change(commit.diff)
    subject = commit.message.partition(b"\n")[0][-60:].decode(errors="replace")
    keys = [f"={named:x}", f"={bare:x} {subject}"] if named else []
    # A commit that squashes several picks is a copy of none of them.
    picked = list_origins(commit.message)
    ids = [commit.id, *picked] if len(picked) == 1 else [commit.id]
    return keys + [id[:12] for id in ids if COMMIT_ID.fullmatch(id)]


def _join_groups(keys: list[list[str]], wanted: int) -> Iterator[list[int]]:
    """Yield the positions that are joined by shared keys, for the groups of the first `wanted`."""
    holders, seen = defaultdict(list), set()
    for at, own in enumerate(keys):
        for key in own:
            holders[key].append(at)
    for first in range(wanted):
        if first not in seen:
            seen.add(first)
            group = [first]
            for at in group:
                for key in keys[at]:
                    new = set(holders.pop(key, ())) - seen
                    seen |= new
                    group += new
            yield sorted(group)


def _add_twins(finding: Finding, ids: list[str]) -> Finding:
    theirs = (Observable("commit", id, "subject") for id in ids if COMMIT_ID.fullmatch(id))
    return replace(finding, details={**finding.details, "twins": ids}, observables=(*finding.observables, *theirs))
