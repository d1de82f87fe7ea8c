"""What a scan returns: findings, and a report on how much of each input was read."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

SCHEMA = 1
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

    def to_record(self) -> dict[str, Any]:
        """The finding as the JSON object that `--format jsonl` writes."""
        record = {name: getattr(self, name) for name in self.__slots__}
        record.update(
            peer_names=list(self.peer_names),
            start=iso_time(self.start),
            end=iso_time(self.end),
            reasons=list(self.reasons),
            details=dict(self.details),
        )
        return {"type": "finding", "schema": SCHEMA, **record}


@dataclass(frozen=True, slots=True, kw_only=True)
class InputReport:
    """How one input was read. `records` includes the skipped ones."""

    source: str
    format: str | None
    status: Literal["ok", "partial", "error"]
    records: int = 0
    skipped: Mapping[str, int] = field(default_factory=dict, hash=False)
    message: str | None = None
    # The findings that an allow-list kept back, by the entry that matched.
    suppressed: Mapping[str, int] = field(default_factory=dict, hash=False)

    def to_record(self) -> dict[str, Any]:
        """The report as the JSON object that `--format jsonl` writes."""
        record = {name: getattr(self, name) for name in self.__slots__}
        record.update(skipped=dict(self.skipped), suppressed=dict(self.suppressed))
        if not self.suppressed:
            del record["suppressed"]
        return {"type": "input", "schema": SCHEMA, **record}


def finding_id(*identity: object) -> str:
    """An id that depends only on what is named, so it is the same in every run."""
    text = "\0".join(map(str, identity))
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


def utc_time(time_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time_us)


def iso_time(time: datetime | None) -> str | None:
    return time.isoformat().replace("+00:00", "Z") if time else None
