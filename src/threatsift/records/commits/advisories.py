"""An advisory as its publisher wrote it, and what a scan says of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from threatsift.records.findings import SCHEMA

Status = Literal["affected", "fixed", "not affected", "unknown"]
WORST_FIRST: tuple[Status, ...] = ("affected", "unknown", "fixed", "not affected")


@dataclass(frozen=True)
class VersionRange:
    """The releases of one package from `introduced` up to `fixed` or `last_affected`. Each may be unknown."""

    package: str
    introduced: str | None = None
    fixed: str | None = None
    last_affected: str | None = None


@dataclass(frozen=True, kw_only=True)
class OsvRecord:
    """The parts of an OSV record that help to find its fix."""

    id: str
    aliases: tuple[str, ...] = ()
    summary: str = ""
    details: str = ""
    published_s: int | None = None
    is_withdrawn: bool = False
    # A score out of 10, as the publisher states it or implies it by a word such as "high".
    severity: float | None = None
    packages: tuple[str, ...] = ()
    # The addresses of the repositories that its ranges of commits are about.
    repositories: tuple[str, ...] = ()
    # Its references, without those to a commit that introduced the flaw.
    urls: tuple[str, ...] = ()
    # The functions and folders that it calls vulnerable.
    symbols: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    ranges: tuple[VersionRange, ...] = ()
    # The releases that it lists one by one as affected.
    versions: tuple[str, ...] = ()
    fixed_commits: tuple[str, ...] = ()
    introduced_commits: tuple[str, ...] = ()
    # Whether a bisection ended on several commits, so that the flaw may be older than `introduced_commits`.
    is_introduction_inexact: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.id, *self.aliases


@dataclass(frozen=True, kw_only=True)
class Advisory:
    """What a repository says of one advisory. Commits are named by their full ids."""

    id: str
    # The commits that the advisory names or that name it, the oldest first.
    fixes: tuple[str, ...] = ()
    # Unless the advisory gives its fix by id, up to ten other commits that may be it, the likeliest first.
    candidates: tuple[str, ...] = ()
    introduced: tuple[str, ...] = ()
    # It is None without `against`.
    status: Status | None = None
    reasons: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    title: str = ""
    severity: float | None = None
    source: str = ""
    against: str | None = None
    introduced_by: Literal["publisher", "fix message", "blame"] | None = None
    # The commits that `against` lacks, in the order in which to pick them. They include `depends_on`.
    pick: tuple[str, ...] = ()
    # Missing commits that are no part of the fix, but without which it would not apply or build.
    depends_on: tuple[str, ...] = ()
    # The `path` and `line` that the fix mends: in `against` if they were found there, and else in the fix.
    location: Mapping[str, Any] | None = field(default=None, hash=False)
    # The first line of the message of each commit that is named above.
    subjects: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def alert(self) -> bool:
        """Whether the fix is missing from `against`, or may be."""
        return self.status in ("affected", "unknown")

    def to_record(self) -> dict[str, Any]:
        """Return the JSON object that `--format jsonl` writes."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        lists = {name: list(value) for name, value in values.items() if isinstance(value, tuple)}
        return {"type": "advisory", "schema": SCHEMA, **values, **lists}
