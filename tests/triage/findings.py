"""Findings as the detectors make them, to test triage on many more than an input gives."""

from datetime import UTC, datetime, timedelta

from threatsift import Case, Finding
from threatsift.memory.store.database import Store
from threatsift.records.findings import SUPPORTING, make_finding_id, time_us
from threatsift.records.observables import of_address, of_host, of_port
from threatsift.records.settings import Settings
from threatsift.triage.recipients import Recipient
from threatsift.triage.steps import LiveTriage, Triage

NOON = datetime(2026, 3, 4, 12, tzinfo=UTC)
# In minutes.
DAY = 24 * 60
KINDS = dict.fromkeys(("check_ins", "repeats", "retries", "heartbeat", "upload"), "controller")
KINDS |= {"sweep": "scan", "failed_lookups": "generated names"}


def found(detector, verdict, host="10.0.0.1", peer=None, port=None, minute=0, score=0.9, **details):
    peers = (*of_host(peer or "", "peer"), *([of_port(port, "tcp", "peer")] if port else ()))
    kind = KINDS[details["behaviours"][0]] if "behaviours" in details else verdict.replace(SUPPORTING, "sensor")
    return Finding(
        id=make_finding_id(detector, verdict, host, peer, port),
        detector=detector,
        model=detector,
        source="log",
        subject=host,
        peer=peer,
        alert=verdict != SUPPORTING,
        verdict=verdict,
        score=score,
        title=verdict,
        quiet_after=timedelta(days=1),
        start=NOON + timedelta(minutes=minute),
        end=NOON + timedelta(minutes=minute + 30),
        details=details,
        kind="break-in" if details.get("succeeded") else kind,
        host=host,
        ports=(port,) if port else tuple(details.get("ports", ())),
        observables=(of_address(host, "host"), *peers),
    )


def sign(behaviour="check_ins", peer="bad.example", port=443, **fields):
    return found("c2", "suspected controller", peer=peer, port=port, behaviours=[behaviour], **fields)


def support(**fields):
    return found("intel", "supporting evidence", sensor="Suricata", **fields)


def triaged(*records, detectors=(), **options):
    return list(Triage(Settings(**options), detectors).apply(records))


class Live:
    """The triage of a watch. Each step returns what it reports."""

    def __init__(self, store=None, detectors=(), hooks=(), **options):
        self.store = store or Store()
        recipients = [Recipient(hook) if isinstance(hook, str) else hook for hook in hooks]
        self.triage = LiveTriage(Settings(**options), detectors, self.store, recipients)
        self.resumed = list(self.triage.resume(time_us(NOON), ()))

    def at(self, minute, *findings):
        return list(self.triage.update(findings, time_us(NOON + timedelta(minutes=minute))))

    def finish(self, *findings):
        return list(self.triage.finish(findings))


def states(records):
    return [(each.id, each.state) for each in records]


def cases_of(*records, **options):
    return [each for each in triaged(*records, cases=True, **options) if isinstance(each, Case)]
