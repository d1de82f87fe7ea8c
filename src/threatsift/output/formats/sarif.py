"""One SARIF 2.1.0 log, for code-scanning dashboards. Results are written as they come."""

import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote

from threatsift._util.version import __version__
from threatsift.output.fix_text import describe_backport, describe_release
from threatsift.output.formats.interface import Writer
from threatsift.output.safe_text import defang, defang_peer, defang_subject
from threatsift.output.summary import describe_suppressed
from threatsift.records.backports import NOT_AFFECTED, PRESENT, is_missing
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, InputReport

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_KINDS = {PRESENT: "pass", NOT_AFFECTED: "notApplicable"}
_LEVELS = {"ok": "note", "partial": "error", "error": "error"}
_PROPERTIES = ("detector", "model", "source", "subject", "peer", "peer_names", "verdict", "score", "start", "end")


class SarifWriter(Writer):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._rules: dict[str, dict[str, Any]] = {}
        self._notifications: list[dict[str, Any]] = []
        self._opening = f'{{"$schema": "{_SCHEMA}", "version": "2.1.0", "runs": [{{"results": [\n'

    def write_finding(self, finding: Finding) -> None:
        record, details, (place, *others) = finding.to_record(), finding.details, _list_places(finding)
        rule = f"{finding.detector}/{re.sub(r'[^a-z0-9]+', '-', finding.verdict.lower())}"
        kind = _KINDS.get(details.get("backport", ""), "fail") if finding.alert else "informational"
        result = {
            "ruleId": rule,
            "kind": kind,
            "level": "none" if kind != "fail" else "error" if is_missing(finding) else "warning",
            "rank": round(100 * finding.score, 2),
            "message": _build_message(_tell_finding(finding)),
            "locations": [place],
            "relatedLocations": [{"id": at, **other} for at, other in enumerate(others, 1)],
            "fingerprints": {"threatsift/v1": finding.id},
            # GitHub tells alerts apart by this one alone, and would else merge two fixes to one line.
            "partialFingerprints": {"primaryLocationLineHash": f"{finding.id}:1"},
            "properties": {name: record[name] for name in (*_PROPERTIES, "details")},
        }
        self.stream.write((",\n" if self._rules else self._opening) + json.dumps(result))
        self._rules[rule] = self._rules.get(rule) or _build_rule(rule, finding)

    def write_case(self, case: Case) -> None:
        """SARIF has no place for cases, so the command refuses `--cases` with this format."""

    def write_report(self, report: InputReport) -> None:
        notes = [report.message, report.suppressed and describe_suppressed(Counter(report.suppressed))]
        if text := "; ".join(note for note in notes if note):
            self._notifications.append(
                {
                    "level": _LEVELS[report.status],
                    "message": _build_message([f"{report.source}: {text}"]),
                    "locations": [_build_place(_spell_uri(report.source))],
                }
            )

    def close(self) -> None:
        driver = {"name": "threatsift", "version": __version__, "rules": list(self._rules.values())}
        invocation = {
            "executionSuccessful": all(each["level"] != "error" for each in self._notifications),
            "toolExecutionNotifications": self._notifications,
        }
        rest = json.dumps({"tool": {"driver": driver}, "invocations": [invocation]})
        self.stream.write(f"{'' if self._rules else self._opening}\n], {rest[1:]}]}}\n")
        super().close()


def _build_rule(id: str, finding: Finding) -> dict[str, Any]:
    name = f"{finding.verdict[:1].upper()}{finding.verdict[1:]} ({finding.detector})"
    return {
        "id": id,
        "shortDescription": _build_message([name]),
        "fullDescription": _build_message([f"The {finding.detector} detector of threatsift says: {finding.verdict}."]),
        "help": _build_message(["The message gives the reasons. The score ranks the findings of one detector."]),
        "properties": {"tags": ["security"]},
    }


def _tell_finding(finding: Finding) -> list[str]:
    about = " → ".join(filter(None, [defang_subject(finding), defang_peer(finding.peer or "")]))
    lines = [
        describe_backport(finding.details),
        describe_release(finding.details),
        *(f"- {each}" for each in finding.reasons),
    ]
    return [f"{finding.title} ({about})", *filter(None, lines)]


def _build_message(lines: list[str]) -> dict[str, str]:
    """In SARIF, square brackets make a link and braces a placeholder."""
    text = re.sub(r"[\\\[\]]", r"\\\g<0>", "\n".join(map(defang, lines)))
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _list_places(finding: Finding) -> list[dict[str, Any]]:
    """The lines of a fix, in the branch if it lacks it; or else the input."""
    own = finding.details.get("backport_location")
    lines = [own] if own else finding.details.get("locations", ())
    # A patch may name any path, and a viewer would open it.
    inside = [each for each in lines if not {"", ".."} & set(each["path"].split("/"))]
    return [_build_place(quote(each["path"]), each["line"]) for each in inside] or [
        _build_place(_spell_uri(finding.source))
    ]


def _build_place(uri: str, line: int = 1) -> dict[str, Any]:
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}


def _spell_uri(source: str) -> str:
    path = Path(defang(source) if "://" in source else source)
    return path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
