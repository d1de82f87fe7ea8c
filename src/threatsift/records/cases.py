"""A case: what was found on one host, joined and ranked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

from threatsift.records.findings import SCHEMA, Finding, iso_time


class Related(NamedTuple):
    """Another host with a case. Either both use the controller `via`, or one got into the other in that way."""

    subject: str
    via: str
    relation: Literal["shares", "came from", "went to"] = "shares"


class Step(NamedTuple):
    """A link in a case's chain: a download or a kind of evidence, with the ids of its ATT&CK techniques."""

    start: datetime | None
    kind: str
    phrase: str
    techniques: tuple[str, ...]


class Download(NamedTuple):
    """A program or an archive that a host fetched. What the input does not say of it is None."""

    time: datetime
    type: str
    url: str | None
    name: str | None
    bytes: int | None
    sha256: str | None

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Read an entry of a finding's `details.downloads`."""
        known = (record.get(name) for name in ("url", "name", "bytes", "sha256"))
        return cls(datetime.fromisoformat(record["time"]), record.get("type") or "file", *known)


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """The findings on one host or campaign. `score` ranks it among all cases, and `title` tells its story."""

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
    chain: tuple[Step, ...] = ()
    downloads: tuple[Download, ...] = ()
    host_mac: str | None = None
    host_user: str | None = None
    # With `--state`: its alerts' earliest `first_seen`, whether any of them is new, and their gravest mark.
    first_seen: datetime | None = None
    is_new: bool | None = None
    mark: str | None = None
    note: str | None = None

    def with_memory(self, alerts: Sequence[Finding]) -> Self:
        """Return the case with the `first_seen`, `is_new`, `mark` and `note` that follow from its alerts."""
        novelties = [alert.is_new for alert in alerts if alert.is_new is not None]
        marked = _find_deciding_mark(alerts)
        return replace(
            self,
            first_seen=min(filter(None, (alert.first_seen for alert in alerts)), default=None),
            is_new=any(novelties) if novelties else None,
            mark=marked.mark if marked else None,
            note=marked.details.get("mark_note") if marked else None,
        )

    def list_own_alerts(self) -> list[Finding]:
        """Return the alerts for which it is a case: what its host did, and any break-in into it."""
        return [each for each in self.timeline if each.alert and opens_case(each, self.subject)]

    def to_record(self) -> dict[str, Any]:
        """Return the JSON object that `--cases --format jsonl` writes."""
        record = {name: getattr(self, name) for name in ("id", "subject", "host_name", "score", "title", "state")}
        record.update(
            start=iso_time(self.start),
            end=iso_time(self.end),
            findings=list(self.findings),
            kinds=list(self.kinds),
            related=[each._asdict() for each in self.related],
            timeline=[_describe_step(finding) for finding in self.timeline],
            chain=[
                {**each._asdict(), "start": iso_time(each.start), "techniques": list(each.techniques)}
                for each in self.chain
            ],
            downloads=[{**each._asdict(), "time": iso_time(each.time)} for each in self.downloads],
            host_mac=self.host_mac,
            host_user=self.host_user,
            first_seen=iso_time(self.first_seen),
            is_new=self.is_new,
            mark=self.mark,
            note=self.note,
        )
        return {"type": "case", "schema": SCHEMA, **record}


def opens_case(alert: Finding, host: str) -> bool:
    """Say whether an alert gives this host a case. One that was merely reached needs an alert of its own."""
    return alert.host in (host, None) or alert.kind == "break-in"


def _find_deciding_mark(alerts: Sequence[Finding]) -> Finding | None:
    """Return the alert whose mark is the case's: the gravest, but a benign one only if all are."""
    for decision in ("malicious", "investigating"):
        for alert in alerts:
            if alert.mark == decision:
                return alert
    return alerts[0] if all(alert.mark == "benign" for alert in alerts) else None


def _describe_step(finding: Finding) -> dict[str, Any]:
    return {
        "start": iso_time(finding.start),
        "end": iso_time(finding.end),
        "finding": finding.id,
        **{name: getattr(finding, name) for name in ("detector", "alert", "title", "peer")},
        "sensor": finding.details.get("sensor"),
    }
