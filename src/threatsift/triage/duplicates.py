"""One behaviour gives one alert. A sign of a controller gives way to the detector that specialises in it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from threatsift.records.findings import DUPLICATE, Finding
from threatsift.triage.kinds import get_behaviour, list_peer_values

# How long a live alert waits for the one that would explain it, in the traffic's time.
WAIT = timedelta(minutes=2)
# Two findings that lie this close count as simultaneous.
SLACK = timedelta(minutes=10)


def _has_same_port(sign: Finding, alert: Finding) -> bool:
    ports = alert.ports
    return alert.details.get("port_count", 0) > len(ports) or not set(ports).isdisjoint(sign.ports)


def _has_same_target(sign: Finding, alert: Finding) -> bool:
    targets = {*list_peer_values(alert, "address"), *alert.details.get("top_targets", ())}
    return _has_same_port(sign, alert) and not targets.isdisjoint(list_peer_values(sign, "address"))


def _goes_to_a_resolver(sign: Finding, alert: Finding) -> bool:
    return sign.ports == (53,)


class _Rule(NamedTuple):
    """The behaviours of a controller that give way to these kinds of a detector's alerts, if `is_same` says so."""

    behaviours: tuple[str, ...]
    detector: str
    kinds: tuple[str, ...]
    is_same: Callable[[Finding, Finding], bool]

    def fits(self, alert: Finding) -> bool:
        return alert.detector == self.detector and alert.kind in self.kinds


_RULES = (
    _Rule(("sweep",), "probe", ("scan", "guessing", "break-in"), _has_same_port),
    _Rule(("retries", "repeats", "check_ins"), "probe", ("guessing", "break-in"), _has_same_target),
    _Rule(("failed_lookups",), "dns", ("tunnel", "generated names"), lambda sign, alert: True),
    _Rule(("retries", "repeats", "check_ins", "heartbeat", "upload"), "dns", ("tunnel",), _goes_to_a_resolver),
)
# Check-ins are what a watch is for, so only these wait.
_WAITING = ("sweep", "failed_lookups", "retries", "repeats")


class Duplicates:
    """The rules for duplicates. `detectors` are those that run, if the user chose any."""

    def __init__(self, detectors: Collection[str] = ()) -> None:
        self._rules = [rule for rule in _RULES if not detectors or rule.detector in detectors]

    def may_repeat(self, finding: Finding) -> bool:
        """Say whether another alert could make this one a duplicate."""
        return finding.alert and (finding.kind == "tunnel" or bool(self._find_rules(finding)))

    def must_wait(self, finding: Finding) -> bool:
        """Say whether a live alert should give the other detectors time to explain it."""
        return get_behaviour(finding) in _WAITING and self.may_repeat(finding)

    def judge(self, finding: Finding, others: Iterable[Finding]) -> Finding:
        """Return the finding itself, or as a duplicate if one of the others explains it."""
        for other in others if self.may_repeat(finding) else ():
            if other.alert and _overlaps(finding, other) and self._explains(other, finding):
                details = {**finding.details, "same_as": other.id}
                return replace(finding, alert=False, verdict=DUPLICATE, details=details)
        return finding

    def _find_rules(self, sign: Finding) -> list[_Rule]:
        return [rule for rule in self._rules if get_behaviour(sign) in rule.behaviours]

    def _explains(self, alert: Finding, finding: Finding) -> bool:
        if finding.kind == "tunnel":
            # The names of a random-subdomain flood look like a tunnel's data.
            is_on_domain = f".{alert.subject}".endswith(f".{finding.peer}")
            return is_on_domain and "dns-random-subdomain" in alert.details.get("vectors", ())
        rules = self._find_rules(finding)
        return alert.host == finding.host and any(rule.fits(alert) and rule.is_same(finding, alert) for rule in rules)


def _overlaps(sign: Finding, alert: Finding) -> bool:
    if not (sign.start and sign.end and alert.start and alert.end):
        return True
    return alert.start - SLACK <= sign.end and (alert.state == "open" or sign.start <= alert.end + SLACK)
