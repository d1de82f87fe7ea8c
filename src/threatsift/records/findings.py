"""What a scan returns: findings, and a report on how much of each input was judged."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self

from threatsift.records.observables import Observable

SCHEMA = 1
# The fields of a finding's record, in order. Programs rely on them, so one is only ever added at the end.
FIELDS = (
    "id", "detector", "model", "source", "subject", "peer", "peer_names", "alert", "verdict", "score", "title",
    "state", "start", "end", "reasons", "details", "observables", "first_seen", "is_new", "mark",
)  # fmt: skip
_TRIAGE_FIELDS = ("kind", "host", "ports", "key", "aliases", "is_row", "was_open", "victims")
# The verdict on an item that `--all` lists although it shows nothing to judge.
NO_CONTENT = "no content"
# The verdict on an item in which nothing alerts, but of which a part could not be judged.
NOT_JUDGED = "not judged"
# What a report says of such links, after their number.
HIDDEN_TARGETS = "of its links hid their target, which --fetch follows"
# Two more that only `--all` lists: another sensor's report, and a behaviour that another detector alerts on.
SUPPORTING, DUPLICATE = "supporting evidence", "duplicate"
# What `suppressed` counts a finding under if a mark kept it back, and no entry of an allow-list.
BENIGN_MARK = "a benign mark"
# The subject of a finding on an access log, which does not say whose it is.
UNNAMED_SERVER = "web server"
# What a finding is evidence of. A `break-in` is guessing that seems to have succeeded, `flows` a verdict on a single
# flow, and `sensor` another sensor's report. `flood` is what a host suffers, and `flooding` what one of ours does.
# Pages, URLs and commits are `other`, unless they are `listed`.
FindingKind = Literal[
    "controller", "tunnel", "generated names", "scan", "guessing", "break-in", "listed", "flood", "flows", "sensor",
    "other", "lateral movement", "credential theft", "share encryption", "upload", "long connection", "icmp tunnel",
    "flooding", "message", "look-alike",
]  # fmt: skip
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """One scored item. `score` ranks it within its detector; `alert` is the decision."""

    id: str
    detector: str
    model: str
    source: str
    subject: str
    peer: str | None = None
    peer_names: tuple[str, ...] = ()
    alert: bool
    verdict: str
    score: float
    title: str
    state: Literal["open", "closed"] = "closed"
    start: datetime | None = None
    end: datetime | None = None
    reasons: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)
    observables: tuple[Observable, ...] = ()
    # Triage sets these from `--state`: when this host and peer first alerted, whether that was on the day being
    # judged, and a person's decision.
    first_seen: datetime | None = None
    is_new: bool | None = None
    mark: str | None = None

    # The rest is for triage, and no part of the JSON record.
    kind: FindingKind = "other"
    # The address or network that it is about. That of a flood is its target, since senders can be forged.
    host: str | None = None
    # The ports on the peer's side, or those that a flood is aimed at.
    ports: tuple[int, ...] = ()
    # The addresses that the host got into. Their cases point back to it.
    victims: tuple[str, ...] = ()
    # It names the behaviour for as long as that lasts, and is the id unless the detector gives another.
    key: str = ""
    # Other keys of the same behaviour, such as the one it had before the peer's name was known.
    aliases: tuple[str, ...] = ()
    # How long after `end` its alert closes. Without it, the finding is reported once, as closed.
    quiet_after: timedelta | None = None
    # When its evidence first made an alert, if that was before its end.
    raised: datetime | None = field(default=None, compare=False)
    # Whether it judges a single row of a table.
    is_row: bool = False
    # Whether this record closes an alert that was reported as open.
    was_open: bool = field(default=False, compare=False)
    # Whether it is one of its detector's highest scores below the threshold, which are shown only if nothing alerts.
    is_near_miss: bool = False

    def __post_init__(self) -> None:
        if not self.key:
            object.__setattr__(self, "key", self.id)

    @property
    def is_one_off(self) -> bool:
        """Whether it judges a row, a page or the like, and no behaviour that lasts."""
        return self.is_row or self.end is None

    def to_record(self) -> dict[str, Any]:
        """Return the JSON object that `--format jsonl` writes."""
        record = {name: getattr(self, name) for name in FIELDS}
        record.update(
            peer_names=list(self.peer_names),
            start=iso_time(self.start),
            end=iso_time(self.end),
            first_seen=iso_time(self.first_seen),
            reasons=list(self.reasons),
            details=dict(self.details),
            observables=[each._asdict() for each in self.observables],
        )
        return {"type": "finding", "schema": SCHEMA, **record}

    def to_stored(self) -> dict[str, Any]:
        """Return the record with the fields for triage too, so that `from_record` gives an equal finding."""
        quiet_after_s = None if self.quiet_after is None else self.quiet_after.total_seconds()
        for_triage = {name: getattr(self, name) for name in _TRIAGE_FIELDS}
        return {**self.to_record(), **for_triage, "quiet_after_s": quiet_after_s, "raised": iso_time(self.raised)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Read what `to_record` or `to_stored` wrote."""
        fields = {name: record[name] for name in (*FIELDS, *_TRIAGE_FIELDS) if name in record}
        for name in ("peer_names", "reasons", "ports", "aliases", "victims"):
            fields[name] = tuple(fields.get(name, ()))
        if record.get("quiet_after_s") is not None:
            fields["quiet_after"] = timedelta(seconds=record["quiet_after_s"])
        for name in ("start", "end", "first_seen", "raised"):
            fields[name] = datetime.fromisoformat(record[name]) if record.get(name) else None
        fields.update(observables=tuple(Observable(**each) for each in fields.get("observables", ())))
        return cls(**fields)


@dataclass(frozen=True)
class Remarks:
    """What the detectors add to an input's report."""

    notes: tuple[str, ...] = ()
    unjudged: Mapping[str, int] = field(default_factory=dict)
    dropped: Mapping[str, int] = field(default_factory=dict)
    # What the notes hold for, if that is more than the one input.
    scope: str = ""
    # Whether evidence that could have made an alert was lost or left out, which makes the input `partial`.
    # The notes, `unjudged` or `dropped` must say what it was.
    lost: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class InputReport:
    """How one input was read. Each of its `records` was either judged, or skipped for a reason."""

    source: str
    format: str | None
    status: Literal["ok", "partial", "error"]
    records: int = 0
    skipped: Mapping[str, int] = field(default_factory=dict, hash=False)
    message: str | None = None
    # The findings that an allow-list or a mark kept back, by the entry that matched.
    suppressed: Mapping[str, int] = field(default_factory=dict, hash=False)
    # What full tables let go after it was read.
    dropped: Mapping[str, int] = field(default_factory=dict, hash=False)

    @property
    def judged(self) -> int:
        return self.records - sum(self.skipped.values())

    def with_remarks(self, remarks: Remarks) -> Self:
        """Return the report with these remarks added to its counts, its message and its status."""
        skipped = Counter(self.skipped) + Counter(remarks.unjudged)
        report = replace(self, skipped=dict(skipped.most_common()), dropped={**self.dropped, **remarks.dropped})
        notes = [*remarks.notes, *(f"{count:,} {what}" for what, count in remarks.dropped.items())]
        if remarks.scope:
            notes = [f"{remarks.scope}: {'; '.join(notes)}"]
        if remarks.lost and report.status == "ok":
            report = replace(report, status="partial")
        if remarks.unjudged and report.judged <= 0:
            report, notes = replace(report, status="error"), [describe_nothing_judged(skipped), *notes]
        return replace(report, message="; ".join(filter(None, [self.message, *notes])) or None)

    def to_record(self) -> dict[str, Any]:
        """Return the JSON object that `--format jsonl` writes."""
        record = {name: getattr(self, name) for name in ("source", "format", "status", "records")}
        record.update(skipped=dict(self.skipped), message=self.message, judged=self.judged)
        if self.suppressed:
            record["suppressed"] = dict(self.suppressed)
        if self.dropped:
            record["dropped"] = dict(self.dropped)
        return {"type": "input", "schema": SCHEMA, **record}


def describe_nothing_judged(skipped: Counter[str]) -> str:
    """Say why nothing in an input was judged, by the commonest reasons for which its records were skipped."""
    if not skipped:
        return "is empty: it holds no records"
    reasons = ", ".join(f"{reason} ({count:,})" for reason, count in skipped.most_common(3))
    return f"nothing in it could be judged: {reasons}"


def make_finding_id(*identity: object) -> str:
    """Return an id that depends only on what is named, so it is the same in every run."""
    text = "\0".join(map(str, identity))
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


def utc_time(time_us: int) -> datetime:
    """Convert microseconds since 1970 to a time in UTC."""
    return _EPOCH + timedelta(microseconds=time_us)


def time_us(time: datetime) -> int:
    """Convert a time to microseconds since 1970."""
    return (time - _EPOCH) // timedelta(microseconds=1)


def iso_time(time: datetime | None) -> str | None:
    """Write a time as ISO 8601, with `Z` for UTC."""
    return time.isoformat().replace("+00:00", "Z") if time else None
