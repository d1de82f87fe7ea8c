"""The units in which inputs hand their content to detectors, with one schema for each kind."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from threatsift.records.needs import EventKind, Kind

if TYPE_CHECKING:
    import polars as pl

    from threatsift._util.arrays import Array
    from threatsift.records.mail import Mail
    from threatsift.records.pages import Page


@dataclass(frozen=True)
class Batch(ABC):
    """Some records of one kind, from one source."""

    kind: ClassVar[Kind]
    # Empty for what was put together from several batches, such as metered flows.
    source: str = field(default="", kw_only=True)

    @abstractmethod
    def __len__(self) -> int: ...


class TimedBatch(Batch):
    """A batch of traffic, whose records have times."""

    @abstractmethod
    def list_times_us(self) -> Array:
        """Return when each record was complete."""


@dataclass(frozen=True)
class PacketBatch(TimedBatch):
    """Decoded packets, laid out as `traffic.packets.schema.PACKET`."""

    kind = "packets"
    packets: Array

    def __len__(self) -> int:
        return len(self.packets)

    def list_times_us(self) -> Array:
        return self.packets["time_us"]


@dataclass(frozen=True)
class FlowBatch(TimedBatch):
    """Flows in the schema of `traffic.flows`, in no particular order. Those of a log also have `#row`."""

    kind = "flows"
    flows: pl.DataFrame
    # True for flows made from packets that the detectors were also given.
    metered: bool = False
    # Some logs round their times to the minute, which would pile a minute's flows into one second.
    clock_step_us: int = 1
    # Whether a connection may be two rows, one for each direction. The driver pairs them for the detectors.
    is_one_way: bool = False

    def __len__(self) -> int:
        return self.flows.height

    def list_times_us(self) -> Array:
        return (self.flows["start_us"] + self.flows["duration_us"]).to_numpy()


@dataclass(frozen=True)
class EventBatch(TimedBatch):
    """Events of one kind, in its schema from `traffic.events`, in no particular order."""

    event_kind: EventKind
    events: pl.DataFrame

    @property
    def kind(self) -> Kind:  # type: ignore[override]
        return self.event_kind

    @property
    def is_from_server(self) -> bool:
        """Whether it is of a web server's own log, which names no server address."""
        return self.event_kind == "http" and self.events["dst_low"].null_count() == self.events.height

    def __len__(self) -> int:
        return self.events.height

    def list_times_us(self) -> Array:
        return self.events["time_us"].to_numpy()


@dataclass(frozen=True)
class RowBatch(Batch):
    """Rows of a table in the view that was requested under `key`. Column `#row` counts data rows from 1."""

    kind = "rows"
    key: str
    rows: pl.DataFrame

    def __len__(self) -> int:
        return self.rows.height


@dataclass(frozen=True)
class Commit:
    """A commit. `id` is its full id, or else the file or row. The texts stay bytes, as any encoding may occur."""

    id: str
    message: bytes
    diff: bytes
    time_s: int | None = None
    # A phrase for the parts of a huge diff that are not judged.
    left_out: str = ""
    # Files changed, lines added and lines removed, where the diff was cut before it was read.
    whole_size: tuple[float, ...] | None = None
    # In the order of `commits.history.HISTORY`.
    history: Array | None = field(default=None, compare=False)
    peers: Peers | None = field(default=None, compare=False)
    # The advisories that a merge or a changelog gives to it, each with how it does so.
    carried_ids: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, eq=False)
class Peers:
    """A sample of a repository's commits, against which others are judged. Each stands for `weights` commits."""

    commits: list[Commit]
    weights: Array


@dataclass(frozen=True)
class CommitBatch(Batch):
    """Commits of a repository, a patch file or a table."""

    kind = "commits"
    commits: list[Commit]

    def __len__(self) -> int:
        return len(self.commits)


@dataclass(frozen=True)
class PageBatch(Batch):
    """Web pages, saved or fetched."""

    kind = "pages"
    pages: list[Page]

    def __len__(self) -> int:
        return len(self.pages)


@dataclass(frozen=True)
class UrlBatch(Batch):
    """Each URL as it was `given`, as a plain `url` with a scheme, and its line or row in `#row`."""

    kind = "urls"
    urls: pl.DataFrame

    def __len__(self) -> int:
        return self.urls.height


@dataclass(frozen=True)
class MailBatch(Batch):
    """Mail messages."""

    kind = "mails"
    mails: list[Mail]

    def __len__(self) -> int:
        return len(self.mails)
