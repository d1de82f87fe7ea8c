"""One Detection Finding of the Open Cybersecurity Schema Framework a line."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any

from threatsift._util.version import __version__
from threatsift.output.formats.interface import Writer
from threatsift.records.findings import Finding, time_us
from threatsift.records.observables import Observable
from threatsift.triage.kinds import BREAK_IN, FLOWS

OCSF_VERSION = "1.5.0"
_CLASS = 2004
PRODUCT = {"name": "threatsift", "vendor_name": "threatsift", "version": __version__}
Activity = IntEnum("Activity", ["Create", "Update", "Close"])
Severity = IntEnum("Severity", ["Informational", "Low", "Medium", "High"])

# A score ranks within one detector only, so an alert's severity goes by its kind. Other kinds are Medium.
_GRAVE_KINDS = (
    BREAK_IN, "flood", "flooding", "tunnel", "icmp tunnel", "listed", "lateral movement", "credential theft",
    "share encryption",
)  # fmt: skip
_SEVERITIES = {FLOWS: Severity.Low} | dict.fromkeys(_GRAVE_KINDS, Severity.High)
_OTHER = 99
# The schema has the ids 11 and 12 for ports and subnets, but readers built on py-ocsf-models refuse those.
_OBSERVABLE_TYPES = {
    "address": (2, "IP Address"),
    "domain": (1, "Hostname"),
    "url": (6, "URL String"),
    "email": (5, "Email Address"),
    "hash": (8, "Hash"),
    "commit": (8, "Hash"),
    "network": (_OTHER, "Subnet"),
    "port": (_OTHER, "Port"),
}
_ENDPOINTS = {"host": "src_endpoint", "sender": "src_endpoint", "peer": "dst_endpoint", "victim": "dst_endpoint"}
_ENDPOINT_FIELDS = {"address": "ip", "network": "name", "domain": "hostname", "port": "port"}


class OcsfWriter(Writer):
    """The writer of `--format ocsf`."""

    shows_inputs = False

    def write_finding(self, finding: Finding) -> None:
        # A first record is always a Create, even if it is closed: a consumer may drop the Close of what it never had.
        activity = Activity.Close if finding.was_open else Activity.Create
        self.stream.write(json.dumps(_build_detection_finding(finding, activity)) + "\n")


def _build_detection_finding(finding: Finding, activity: Activity) -> dict[str, Any]:
    severity = _SEVERITIES.get(finding.kind, Severity.Medium) if finding.alert else Severity.Informational
    first, last = _to_milliseconds(finding.start), _to_milliseconds(finding.end)
    now = _to_milliseconds(datetime.now(UTC))
    is_new = activity is Activity.Create
    time = first if is_new else last
    evidences, observables = _build_evidences(finding)
    return _drop_nulls(
        class_uid=_CLASS,
        class_name="Detection Finding",
        category_uid=_CLASS // 1000,
        category_name="Findings",
        activity_id=activity,
        activity_name=activity.name,
        type_uid=_CLASS * 100 + activity,
        type_name=f"Detection Finding: {activity.name}",
        time=now if time is None else time,
        start_time=first,
        end_time=last if finding.state == "closed" else None,
        severity_id=severity,
        severity=severity.name,
        confidence_score=round(100 * finding.score),
        is_alert=finding.alert and is_new,
        # Later statuses are the analyst's to set: traffic that has ended is not resolved.
        status_id=1 if is_new else None,
        status="New" if is_new else None,
        message=f"{finding.subject}: {finding.title}",
        metadata={"version": OCSF_VERSION, "product": PRODUCT, "logged_time": now},
        finding_info=_drop_nulls(
            uid=finding.id,
            title=finding.title,
            desc="; ".join(finding.reasons) or None,
            types=[finding.verdict],
            analytic={"name": finding.detector, "uid": finding.model, "type_id": _OTHER, "type": "Detector"},
            data_sources=[finding.source],
            first_seen_time=first,
            last_seen_time=last,
        ),
        evidences=evidences,
        observables=observables,
        unmapped={name: getattr(finding, name) for name in ("subject", "peer", "peer_names", "score", "state")},
    )


def _build_evidences(finding: Finding) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the evidences, and an observable that points at each value in them.

    The first evidence has the measurements and the first value of each field. Further values get one each.
    """
    main: dict[str, Any] = {}
    evidences, observables = [main], []
    for each in dict.fromkeys(finding.observables):
        parent, field, value = _find_place(each)
        if field == "port" and (parent not in main or field in main[parent]):
            parent, field = "data", "port"  # an endpoint needs more than a port
        if field in main.get(parent, ()):
            evidences.append({})
        index = len(evidences) - 1 if field in main.get(parent, ()) else 0
        evidences[index].setdefault(parent, {})[field] = value
        observables.append(
            _build_observable(f"evidences[{index}].{parent}.{field}", *_OBSERVABLE_TYPES[each.kind], value)
        )
    main.setdefault("data", {})["details"] = dict(finding.details)
    connection = next(_list_connections(finding), None)
    if connection:
        main["connection_info"] = connection
    # A saved page, a patch or a row may name nothing but its file.
    return evidences, observables or [_build_observable("finding_info.data_sources[0]", 7, "File Name", finding.source)]


def _find_place(observable: Observable) -> tuple[str, str, str | int]:
    """Return the object and the field of an evidence that hold an observable, and its value there."""
    kind, text, role = observable
    value = int(text.partition("/")[0]) if kind == "port" else text
    if kind == "url":
        return "url", "url_string", value
    if kind in _ENDPOINT_FIELDS:
        return _ENDPOINTS.get(role, "dst_endpoint"), _ENDPOINT_FIELDS[kind], value
    return "data", kind, value


def _list_connections(finding: Finding) -> Iterator[dict[str, Any]]:
    for each in finding.observables:
        protocol = each.value.partition("/")[2]
        if each.kind == "port" and protocol:
            yield {"protocol_name": protocol, "direction_id": 0}


def _build_observable(name: str, type_id: int, type: str, value: str | int) -> dict[str, Any]:
    return {"name": name, "type_id": type_id, "type": type, "value": str(value)}


def _to_milliseconds(time: datetime | None) -> int | None:
    return None if time is None else time_us(time) // 1000


def _drop_nulls(**fields: Any) -> dict[str, Any]:
    """Return the fields that have a value, since OCSF has no null."""
    return {name: value for name, value in fields.items() if value is not None}
