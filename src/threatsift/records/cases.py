"""A case: what was found on one host, joined and ranked."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from threatsift.records.findings import SCHEMA, Finding, iso_time


class Related(NamedTuple):
    """Another host with a case, and the controller or the listed peer that both use."""

    subject: str
    via: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """`score` ranks it among all cases, and `title` tells its story in one line."""

    id: str
    subject: str
    host_name: str | None
    score: float
    title: str
    state: Literal["open", "closed"]
    start: datetime | None
    end: datetime | None
    # The ids of those of its findings that are also reported by themselves.
    findings: tuple[str, ...]
    # The kinds of evidence, the strongest first.
    kinds: tuple[str, ...]
    related: tuple[Related, ...]
    # Its alerts and their supporting evidence, in the order in which they began.
    timeline: tuple[Finding, ...]

    def to_record(self) -> dict[str, Any]:
        """The case as the JSON object that `--cases --format jsonl` writes."""
        record = {name: getattr(self, name) for name in ("id", "subject", "host_name", "score", "title", "state")}
        record.update(
            start=iso_time(self.start),
            end=iso_time(self.end),
            findings=list(self.findings),
            kinds=list(self.kinds),
            related=[each._asdict() for each in self.related],
            timeline=[_step(finding) for finding in self.timeline],
        )
        return {"type": "case", "schema": SCHEMA, **record}


def _step(finding: Finding) -> dict[str, Any]:
    return {
        "start": iso_time(finding.start),
        "end": iso_time(finding.end),
        "finding": finding.id,
        **{name: getattr(finding, name) for name in ("detector", "alert", "title", "peer")},
        "sensor": finding.details.get("sensor"),
    }
