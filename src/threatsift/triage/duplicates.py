"""One behaviour gives one alert. A sign of a controller gives way to the detector that specialises in it."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from threatsift.records.blocks import Record
from threatsift.records.findings import DUPLICATE, Finding, InputReport, iso_time
from threatsift.records.state import State
from threatsift.triage.kinds import behaviour_of, peer_values

# How long a live alert waits for the one that would explain it, in the traffic's time.
WAIT = timedelta(minutes=2)
_SLACK = timedelta(minutes=10)
_MOST_HOSTS, _MOST_OF_A_HOST = 20_000, 50


def _same_port(sign: Finding, alert: Finding) -> bool:
    ports = alert.ports
    return alert.details.get("port_count", 0) > len(ports) or not set(ports).isdisjoint(sign.ports)


def _same_target(sign: Finding, alert: Finding) -> bool:
    targets = {*peer_values(alert, "address"), *alert.details.get("top_targets", ())}
    return _same_port(sign, alert) and not targets.isdisjoint(peer_values(sign, "address"))


def _to_a_resolver(sign: Finding, alert: Finding) -> bool:
    return sign.ports == (53,)


class _Rule(NamedTuple):
    behaviours: tuple[str, ...]
    detector: str
    kinds: tuple[str, ...]
    is_same: Callable[[Finding, Finding], bool]

    def fits(self, alert: Finding) -> bool:
        return alert.detector == self.detector and alert.kind in self.kinds


_RULES = (
    _Rule(("sweep",), "probe", ("scan", "guessing", "break-in"), _same_port),
    _Rule(("retries", "repeats", "check_ins"), "probe", ("guessing", "break-in"), _same_target),
    _Rule(("failed_lookups",), "dns", ("tunnel", "generated names"), lambda sign, alert: True),
    _Rule(("retries", "repeats", "check_ins", "heartbeat", "upload"), "dns", ("tunnel",), _to_a_resolver),
)
# Check-ins are what a watch is for, so only these wait.
_WAITING = ("sweep", "failed_lookups", "retries", "repeats")


class Duplicates:
    """`detectors` are those that run, if the user chose. A time among the records is the clock of a live input."""

    def __init__(self, detectors: Collection[str] = ()) -> None:
        self._rules = [rule for rule in _RULES if not detectors or rule.detector in detectors]
        self._alerts: dict[str, dict[str, Finding]] = {}
        self._held: dict[str, tuple[Finding, datetime | None]] = {}
        self._now: datetime | None = None
        self._dns_floods: dict[str, Finding] = {}

    def applied(self, records: Iterable[Record | datetime]) -> Iterator[Record]:
        for record in records:
            if isinstance(record, datetime):
                self._now = record
                yield from self._released(record)
            elif isinstance(record, InputReport):
                # The findings of a timeline come together, just before its reports.
                yield from self._released()
                self._alerts.clear()
                self._dns_floods.clear()
                yield record
            elif isinstance(record, Finding) and (flood := self._flood_behind(record)):
                yield replace(record, alert=False, verdict=DUPLICATE, details={**record.details, "same_as": flood.id})
            elif isinstance(record, Finding) and self._rules and "behaviours" in record.details:
                yield from self._hold(record)
            else:
                if isinstance(record, Finding):
                    self._note(record)
                yield record
        yield from self._released()

    def snapshot(self) -> State:
        alerts = [alert.to_stored() for own in self._alerts.values() for alert in own.values()]
        held = [(sign.to_stored(), iso_time(due)) for sign, due in self._held.values()]
        return State(1, {"alerts": alerts, "held": held})

    def restore(self, state: State, stopped_detectors: Collection[str]) -> None:
        state.require(1)
        for record in state.values["alerts"]:
            if record["detector"] not in stopped_detectors:
                self._note(Finding.from_record(record))
        for record, due in state.values["held"]:
            if record["detector"] not in stopped_detectors:
                self._held[record["id"]] = Finding.from_record(record), datetime.fromisoformat(due) if due else None

    def _hold(self, sign: Finding) -> Iterator[Finding]:
        if sign.id in self._held:
            yield self._judged(self._held.pop(sign.id)[0])
        # Even without a wait, the other detectors first have their turn at this tick of the clock.
        waits = sign.state == "open" and behaviour_of(sign) in _WAITING
        self._held[sign.id] = sign, self._now + WAIT if waits and self._now else None

    def _flood_behind(self, finding: Finding) -> Finding | None:
        """Random subdomains look like a tunnel's data. `ddos` has its turn before `dns`."""
        if not (finding.alert and finding.kind == "tunnel"):
            return None
        floods = (each for each in self._dns_floods.values() if f".{each.subject}".endswith(f".{finding.peer}"))
        return next((flood for flood in floods if _overlap(finding, flood)), None)

    def _note(self, alert: Finding) -> None:
        if alert.alert and "dns-random-subdomain" in alert.details.get("vectors", ()):
            self._dns_floods[alert.id] = alert
            if len(self._dns_floods) > _MOST_OF_A_HOST:
                del self._dns_floods[next(iter(self._dns_floods))]
        if alert.alert and any(rule.fits(alert) for rule in self._rules):
            own = self._alerts[alert.subject] = self._alerts.pop(alert.subject, {})
            own[alert.id] = alert
            if len(own) > _MOST_OF_A_HOST:
                del own[next(iter(own))]
            if len(self._alerts) > _MOST_HOSTS:
                del self._alerts[next(iter(self._alerts))]

    def _released(self, now: datetime | None = None) -> Iterator[Finding]:
        # The clock of a live input can also be set back.
        due = [id for id, (_, at) in self._held.items() if not (now and at and at - WAIT <= now < at)]
        return (self._judged(self._held.pop(id)[0]) for id in due)

    def _judged(self, sign: Finding) -> Finding:
        for rule in (rule for rule in self._rules if sign.alert and behaviour_of(sign) in rule.behaviours):
            for alert in self._alerts.get(sign.subject, {}).values():
                if rule.fits(alert) and _overlap(sign, alert) and rule.is_same(sign, alert):
                    return replace(sign, alert=False, verdict=DUPLICATE, details={**sign.details, "same_as": alert.id})
        return sign


def _overlap(sign: Finding, alert: Finding) -> bool:
    if not (sign.start and sign.end and alert.start and alert.end):
        return True
    return alert.start - _SLACK <= sign.end and (alert.state == "open" or sign.start <= alert.end + _SLACK)
