"""Many findings held as columns, so that millions of rows never become Python objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import getitem
from typing import TYPE_CHECKING

from threatsift.records.findings import FIELDS, Finding, FindingKind, InputReport
from threatsift.records.observables import Observable, ObservableKind

if TYPE_CHECKING:
    import polars as pl

    from threatsift._util.arrays import Array

_PIECE = 50_000


@dataclass(frozen=True)
class FindingBlock:
    """Only scores and decisions exist at first. `materialise` works out the rest for the given positions."""

    detector: str
    scores: Array
    alerts: Array
    materialise: Callable[[Array], pl.DataFrame]
    # The kinds of observable that its findings have.
    observes: tuple[ObservableKind, ...] = ()
    # A number for each finding, which is the same for those on one host.
    hosts: Array | None = None
    kind: FindingKind = "other"

    def make_frames(self) -> Iterator[pl.DataFrame]:
        """Yield all the findings, in frames with a column for every field of `Finding`."""
        import numpy as np
        import polars as pl

        for start in range(0, len(self.scores), _PIECE):
            frame = self.materialise(np.arange(start, min(start + _PIECE, len(self.scores))))
            no_time = pl.lit(None, pl.Datetime("us", "UTC"))
            defaults = {"peer": pl.lit(None, pl.String), "peer_names": pl.lit([], pl.List(pl.String))}
            defaults |= {"state": pl.lit("closed"), "start": no_time, "end": no_time}
            defaults |= {"first_seen": pl.lit(None), "is_new": pl.lit(None), "mark": pl.lit(None)}
            defaults["observables"] = pl.lit([], pl.List(pl.Struct(dict.fromkeys(Observable._fields, pl.String))))
            yield frame.select(name if name in frame else defaults[name].alias(name) for name in FIELDS)

    def make_text_frames(self) -> Iterator[pl.DataFrame]:
        """Yield the same frames with their times spelled as in a record."""
        import polars as pl

        times = pl.col("start", "end").dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ").str.replace(".000000", "", literal=True)
        return (frame.with_columns(times) for frame in self.make_frames())

    def __reduce__(self) -> tuple[type[FindingBlock], tuple[object, ...]]:
        """It travels materialised, without the model and the table behind it."""
        import polars as pl

        materialise = partial(getitem, pl.concat(self.make_frames()))
        fields = self.detector, self.scores, self.alerts, materialise, self.observes, self.hosts, self.kind
        return FindingBlock, fields

    def __iter__(self) -> Iterator[Finding]:
        for frame in self.make_frames():
            yield from self._make_findings(frame)

    def pick_best(self, count: int, above: float) -> Iterator[Finding]:
        """Yield the highest findings, leaving out those that score no more than `above`."""
        positions = (self.scores.round(4) > above).nonzero()[0]
        positions = positions[(-self.scores[positions].round(4)).argsort(kind="stable")[:count]]
        return self._make_findings(self.materialise(positions)) if len(positions) else iter(())

    def pick_best_by_host(self, count: int) -> Iterator[Finding]:
        """Yield the highest alert on each host, for the `count` highest hosts."""
        import numpy as np

        if self.hosts is None or not self.alerts.any():
            return iter(())
        positions = self.alerts.nonzero()[0]
        positions = positions[(-self.scores[positions]).argsort(kind="stable")]
        firsts = np.unique(self.hosts[positions], return_index=True)[1]
        return self._make_findings(self.materialise(positions[np.sort(firsts)[:count]]))

    def _make_findings(self, frame: pl.DataFrame) -> Iterator[Finding]:
        host_role = "peer" if self.kind == "flood" else "host"
        for fields in frame.iter_rows(named=True):
            observed = tuple(Observable(**each) for each in fields.get("observables", ()))
            fields.update(reasons=tuple(fields["reasons"]), peer_names=tuple(fields.get("peer_names", ())))
            fields.update(
                observables=observed,
                host=next((each.value for each in observed if (each.kind, each.role) == ("address", host_role)), None),
                ports=tuple(int(each.value) for each in observed if each.kind == "port" and each.value),
            )
            yield Finding(**fields, kind=self.kind, is_row=True)


Record = Finding | FindingBlock | InputReport
