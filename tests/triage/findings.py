"""Findings as the detectors make them, to test triage on many more than an input gives."""

from datetime import UTC, datetime, timedelta

from threatsift import Case, Finding
from threatsift.records.findings import finding_id
from threatsift.records.observables import of_address, of_host, of_port
from threatsift.records.settings import Settings
from threatsift.triage.steps import Triage

NOON = datetime(2026, 3, 4, 12, tzinfo=UTC)
KINDS = dict.fromkeys(("check_ins", "repeats", "retries", "heartbeat", "upload"), "controller")
KINDS |= {"sweep": "scan", "failed_lookups": "generated names", "supporting evidence": "sensor"}


def found(detector, verdict, host="10.0.0.1", peer=None, port=None, minute=0, score=0.9, state="closed", **details):
    peers = (*of_host(peer or "", "peer"), *([of_port(port, "tcp", "peer")] if port else ()))
    return Finding(
        id=finding_id(detector, verdict, host, peer, port),
        detector=detector,
        model=detector,
        source="log",
        subject=host,
        peer=peer,
        alert=verdict != "supporting evidence",
        verdict=verdict,
        score=score,
        title=verdict,
        state=state,
        start=NOON + timedelta(minutes=minute),
        end=NOON + timedelta(minutes=minute + 30),
        details=details,
        kind="break-in" if details.get("succeeded") else KINDS.get(details.get("behaviours", [verdict])[0], verdict),
        host=host,
        ports=(port,) if port else tuple(details.get("ports", ())),
        observables=(of_address(host, "host"), *peers),
    )


def sign(behaviour="check_ins", peer="bad.example", port=443, **fields):
    return found("c2", "suspected controller", peer=peer, port=port, behaviours=[behaviour], **fields)


def support(**fields):
    return found("intel", "supporting evidence", sensor="Suricata", **fields)


def triaged(*records, is_live=False, detectors=(), **options):
    return list(Triage(Settings(**options), detectors, is_live).applied(records))


def cases_of(*records, **options):
    return [each for each in triaged(*records, cases=True, **options) if isinstance(each, Case)]
