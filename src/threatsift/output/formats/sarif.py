"""One SARIF 2.1.0 log, for code-scanning dashboards."""

import heapq
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TextIO
from urllib.parse import quote

from threatsift._util.version import __version__
from threatsift.output.formats.interface import Writer
from threatsift.output.safe_text import defang, defang_peer, defang_subject
from threatsift.output.wording.fix_text import describe_backport, describe_release
from threatsift.output.wording.summary import describe_suppressed
from threatsift.records.blocks import FindingBlock
from threatsift.records.commits.advisories import Advisory
from threatsift.records.commits.backports import NOT_AFFECTED, PRESENT, is_missing, rank
from threatsift.records.findings import Finding, InputReport, make_finding_id

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
# GitHub refuses a log with more.
MOST_RESULTS = 25_000
_KINDS = {PRESENT: "pass", "fixed": "pass", NOT_AFFECTED: "notApplicable"}
# GitHub calls a `security-severity` of 7 or more high, and one below 4 low. A finding's goes by its verdict or kind.
_USUAL_SEVERITY = 5.5
_SEVERITIES = {"flows": 3.0} | dict.fromkeys(("announced fix", "break-in", "flood", "tunnel", "listed"), 7.5)
_LEVELS = {"ok": "note", "partial": "error", "error": "error"}
_PROPERTIES = ("detector", "model", "source", "subject", "peer", "peer_names", "verdict", "score", "start", "end")


class _Result(NamedTuple):
    rank: tuple[bool, bool, float]
    # It counts down, so that of two equal results the earlier is kept.
    number: int
    rule: str
    text: str


class SarifWriter(Writer):
    """The writer of `--format sarif`. It holds the highest results, and writes them in the order in which they came."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._rules: dict[str, dict[str, Any]] = {}
        self._notifications: list[dict[str, Any]] = []
        self._results: list[_Result] = []
        self._count = 0

    def write_finding(self, finding: Finding) -> None:
        record, details = finding.to_record(), finding.details
        rule = f"{finding.detector}/{re.sub(r'[^a-z0-9]+', '-', finding.verdict.lower())}"
        kind = _KINDS.get(details.get("backport", ""), "fail") if finding.alert else "informational"
        lines = [details["backport_location"]] if details.get("backport_location") else details.get("locations", ())
        result = _build_result(finding.id, kind, is_missing(finding), _list_places(lines, finding.source))
        result["rank"], result["message"] = round(100 * finding.score, 2), build_message(_tell_finding(finding))
        result["properties"] = {name: record[name] for name in (*_PROPERTIES, "details")}
        if rule not in self._rules:
            name = f"{finding.verdict[:1].upper()}{finding.verdict[1:]} ({finding.detector})"
            description = f"The {finding.detector} detector of threatsift says: {finding.verdict}."
            severity = _SEVERITIES.get(finding.verdict, _SEVERITIES.get(finding.kind, _USUAL_SEVERITY))
            self._rules[rule] = _build_rule(rule, name, description, severity if finding.alert else 0.1)
        self._hold(rule, result, rank(finding))

    def write_block(self, block: FindingBlock) -> None:
        """Work out only those of the findings that can be among the highest."""
        is_full = len(self._results) == MOST_RESULTS and (self._results[0].rank[0] or not block.alerts.any())
        count = self._count + len(block.scores)
        for finding in block.pick_best(MOST_RESULTS, above=self._results[0].rank[2] if is_full else -1):
            self.write_finding(finding)
        self._count = count

    def write_advisory(self, advisory: Advisory) -> None:
        """Write an advisory under a rule of its own, since a severity belongs to a rule."""
        kind = _KINDS.get(advisory.status, "fail") if advisory.status else "informational"
        places = _list_places([advisory.location] if advisory.location else (), advisory.source)
        result = _build_result(make_finding_id("advisory", advisory.id), kind, advisory.status == "affected", places)
        heading = f"{advisory.id}: {advisory.against} is {advisory.status}" if advisory.status else advisory.id
        result["message"] = build_message([heading.replace("is unknown", "may be affected"), *advisory.reasons])
        result["properties"] = advisory.to_record()
        severity, title = advisory.severity or _USUAL_SEVERITY, advisory.title or advisory.id
        self._rules[advisory.id] = _build_rule(advisory.id, title, title, severity)
        self._hold(advisory.id, result, (advisory.alert, True, severity))

    def write_report(self, report: InputReport) -> None:
        notes = [report.message, report.suppressed and describe_suppressed(Counter(report.suppressed))]
        text = "; ".join(note for note in notes if note)
        if text:
            self._notifications.append(
                {
                    "level": _LEVELS[report.status],
                    "message": build_message([f"{report.source}: {text}"]),
                    "locations": [_build_place(_spell_uri(report.source))],
                }
            )

    def close(self) -> None:
        results = sorted(self._results, key=lambda result: -result.number)
        if self._count > len(results):
            text = f"these are the {len(results):,} highest of {self._count:,} results; --format jsonl has them all"
            self._notifications.append({"level": "warning", "message": build_message([text])})
        rules = [self._rules[id] for id in dict.fromkeys(result.rule for result in results)]
        invocation = {
            "executionSuccessful": all(each["level"] != "error" for each in self._notifications),
            "toolExecutionNotifications": self._notifications,
        }
        driver = {"name": "threatsift", "version": __version__, "rules": rules}
        rest = json.dumps({"tool": {"driver": driver}, "invocations": [invocation]})
        self.stream.write(f'{{"$schema": "{_SCHEMA}", "version": "2.1.0", "runs": [{{"results": [\n')
        self.stream.write(",\n".join(result.text for result in results))
        self.stream.write(f"\n], {rest[1:]}]}}\n")
        super().close()

    def _hold(self, rule: str, result: dict[str, Any], rank: tuple[bool, bool, float]) -> None:
        self._count += 1
        heapq.heappush(self._results, _Result(rank, -self._count, rule, json.dumps({"ruleId": rule, **result})))
        if len(self._results) > MOST_RESULTS:
            heapq.heappop(self._results)


def _build_result(id: str, kind: str, is_error: bool, places: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "kind": kind,
        "level": "none" if kind != "fail" else "error" if is_error else "warning",
        "locations": places[:1],
        "relatedLocations": [{"id": at, **other} for at, other in enumerate(places[1:], 1)],
        "fingerprints": {"threatsift/v1": id},
        # GitHub tells alerts apart by this one alone, and would else merge two fixes to one line.
        "partialFingerprints": {"primaryLocationLineHash": f"{id}:1"},
    }


def _build_rule(id: str, name: str, description: str, severity: float) -> dict[str, Any]:
    return {
        "id": id,
        "shortDescription": build_message([name]),
        "fullDescription": build_message([description]),
        "help": build_message(["The message gives the reasons. A score ranks the findings of one detector."]),
        "properties": {"tags": ["security"], "security-severity": f"{severity:.1f}"},
    }


def _tell_finding(finding: Finding) -> list[str]:
    about = " → ".join(filter(None, [defang_subject(finding), defang_peer(finding.peer or "")]))
    lines = [
        describe_backport(finding.details),
        describe_release(finding.details),
        *(f"- {each}" for each in finding.reasons),
    ]
    return [f"{finding.title} ({about})", *filter(None, lines)]


def build_message(lines: list[str]) -> dict[str, str]:
    """Return the lines as a message, in which square brackets make no link and braces no placeholder."""
    text = re.sub(r"[\\\[\]]", r"\\\g<0>", "\n".join(map(defang, lines)))
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _list_places(lines: Iterable[Mapping[str, Any]], source: str) -> list[dict[str, Any]]:
    """Return the lines of a fix as locations, or else the input."""
    # A patch may name any path, and a viewer would open it.
    inside = [each for each in lines if not {"", ".."} & set(each["path"].split("/"))]
    return [_build_place(quote(each["path"]), each["line"]) for each in inside] or [_build_place(_spell_uri(source))]


def _build_place(uri: str, line: int = 1) -> dict[str, Any]:
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}


def _spell_uri(source: str) -> str:
    path = Path(defang(source) if "://" in source else source)
    return path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
