"""What a reader offers, and what the detectors ask of it. Neither side knows more of the other."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from threatsift.errors import UnknownFormatError, UnusedZeekLogError

EventKind = Literal[
    "dns", "http", "tls", "certificates", "ssh", "alerts", "leases", "smb", "rpc", "kerberos", "ntlm", "downloads"
]
Kind = Literal["packets", "flows", "rows", "commits", "pages", "urls", "mails"] | EventKind


@lru_cache(4096)
def make_column_key(name: str) -> str:
    """Return a name without the case, spaces and punctuation in which copies of one table differ."""
    return re.sub(r"[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Offer:
    """What a reader has found an input to be, and the kinds of record that it can give."""

    format: str
    kinds: tuple[Kind, ...]
    # Of a table: its columns, and the known sets of measures that they give, such as "flow".
    columns: tuple[str, ...] = ()
    views: tuple[str, ...] = ()
    # Why no default model can use it, if so.
    problem: str | None = None
    # Whether that is because it is one of Zeek's logs that hold neither connections nor events.
    is_unused_zeek_log: bool = False

    @property
    def is_zeek(self) -> bool:
        return self.format.startswith("zeek")

    def raise_if_unusable(self) -> None:
        """Raise its `problem`, if it has one."""
        if self.problem:
            raise (UnusedZeekLogError if self.is_unused_zeek_log else UnknownFormatError)(self.problem)

    def gives(self, kind: Kind) -> bool:
        """Say whether a detector can have this kind. The driver meters packets into flows."""
        return kind in self.kinds or (kind == "flows" and "packets" in self.kinds)


@dataclass(frozen=True)
class RowRequest:
    """A request for `RowBatch`es under `key`. The input fails if it cannot give the `measures`."""

    key: str
    view: str
    measures: frozenset[str]
    # For the view "columns": which to take as they are, and which of those hold text.
    columns: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()

    def fits(self, offer: Offer) -> bool:
        """Say whether the input gives this view, or has any of these columns."""
        return self.view in offer.views or bool(
            {*map(make_column_key, self.columns)} & {*map(make_column_key, offer.columns)}
        )


@dataclass(frozen=True)
class Needs:
    """What the detectors ask of an input. Two of these are joined with `|`."""

    kinds: frozenset[Kind] = frozenset()
    rows: tuple[RowRequest, ...] = ()
    # Columns of the flow schema that a log must record.
    flow_measures: frozenset[str] = frozenset()
    # Whether a repository's commits should come with their history and their peers.
    commit_history: bool = False

    @classmethod
    def of(cls, *kinds: Kind) -> "Needs":
        """Ask for these kinds of record, and nothing else."""
        return cls(frozenset(kinds))

    def __or__(self, other: "Needs") -> "Needs":
        measures, history = self.flow_measures | other.flow_measures, self.commit_history or other.commit_history
        return Needs(self.kinds | other.kinds, self.rows + other.rows, measures, history)
