"""The units in which inputs hand their content to detectors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

    from threatsift._util.arrays import Array
    from threatsift.traffic.names import Naming


@dataclass(frozen=True)
class PacketBatch:
    """Decoded packets, laid out as `traffic.packets.PACKET`."""

    packets: Array
    names: tuple[Naming, ...] = ()


@dataclass(frozen=True)
class FlowBatch:
    """Flows in the schema of `traffic.flows`, in no particular order. Those of a log also have `#row`."""

    flows: pl.DataFrame
    # True for flows made from packets that the detectors were also given.
    metered: bool = False
    # Some logs round their times to the minute, which would pile a minute's flows into one second.
    clock_step_us: int = 1


@dataclass(frozen=True)
class RowBatch:
    """Rows of a table in the view that was requested under `key`. Column `#row` counts data rows from 1."""

    key: str
    rows: pl.DataFrame


@dataclass(frozen=True)
class Commit:
    """`id` is the full commit id, or else the file or row. The texts stay bytes, as any encoding may occur."""

    id: str
    message: bytes
    diff: bytes
    time_s: int | None = None
    # Whether the diff was longer than what is judged of it.
    is_cut: bool = False


@dataclass(frozen=True)
class CommitBatch:
    commits: list[Commit]


@dataclass(frozen=True)
class Page:
    """`subject` is a path, a URL or a row. Bytes are decoded as the page itself declares."""

    subject: str
    html: str | bytes
    url: str | None = None
    status: int | None = None


@dataclass(frozen=True)
class PageBatch:
    pages: list[Page]


Batch = PacketBatch | FlowBatch | RowBatch | CommitBatch | PageBatch
