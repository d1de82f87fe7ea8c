"""One OpenVEX 0.2.0 document, with a statement on `--against` for each advisory."""

import json
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote

from threatsift._util.version import __version__
from threatsift.errors import UsageError
from threatsift.output.formats.interface import Writer
from threatsift.records.commits.advisories import WORST_FIRST, Advisory, Status
from threatsift.records.commits.backports import APPLIES, CONFLICTS, NOT_AFFECTED, PRESENT
from threatsift.records.findings import Finding, iso_time

_STATUSES = {"affected": "affected", "fixed": "fixed", "not affected": "not_affected", "unknown": "under_investigation"}
_OF_BACKPORTS: dict[str, Status] = {
    APPLIES: "affected", CONFLICTS: "affected", PRESENT: "fixed", NOT_AFFECTED: "not affected",
}  # fmt: skip


class OpenvexWriter(Writer):
    """The writer of `--format openvex`. Of a scan without `--advisories`, it takes the findings that name one."""

    shows_inputs = False

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        # By repository and advisory.
        self._advisories: dict[tuple[str, str], list[Advisory]] = {}

    def write_advisory(self, advisory: Advisory) -> None:
        self._advisories.setdefault((advisory.source, advisory.id), []).append(advisory)

    def write_finding(self, finding: Finding) -> None:
        details = finding.details
        # A commit that only writes about an advisory says nothing of the code.
        if details.get("against") and details.get("is_about_code", True):
            for id in details["advisories"]:
                reason = f"{finding.subject[:12]}: {details.get('backport_reason', 'objects are missing')}"
                self.write_advisory(
                    Advisory(
                        id=id,
                        fixes=(finding.subject,),
                        status=_OF_BACKPORTS.get(details["backport"], "unknown"),
                        reasons=(reason,),
                        source=finding.source,
                        against=details["against"],
                        pick=tuple(details.get("pick", ())),
                    )
                )

    def close(self) -> None:
        worst = (
            min(own, key=lambda each: WORST_FIRST.index(each.status or "unknown")) for own in self._advisories.values()
        )
        statements = list(map(_build_statement, worst))
        if not statements:
            raise UsageError(
                "OpenVEX needs at least one statement, and no advisory was judged; give some with --advisories"
            )
        document = {
            "@context": "https://openvex.dev/ns/v0.2.0",
            "@id": uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(statements)).urn,
            # The author answers for the statements, so this is for the publisher to fill in.
            "author": "Unknown Author",
            "timestamp": iso_time(datetime.now(UTC).replace(microsecond=0)),
            "version": 1,
            "tooling": f"threatsift {__version__}",
            "statements": statements,
        }
        self.stream.write(json.dumps(document, indent=2) + "\n")
        super().close()


def _build_statement(advisory: Advisory) -> dict[str, Any]:
    name = Path(advisory.source).resolve().as_posix().removesuffix(".git").rstrip("/").rpartition("/")[2]
    product = "pkg:generic/" + "@".join(
        quote(each or "", safe="", errors="replace") for each in (name, advisory.against)
    )
    described = {"name": advisory.id, "description": advisory.title, "aliases": list(advisory.aliases)}
    statement = {
        "vulnerability": {key: value for key, value in described.items() if value},
        "products": [{"@id": product}],
        "status": _STATUSES[advisory.status or "unknown"],
        "status_notes": "; ".join(advisory.reasons),
    }
    if advisory.status == "not affected":
        statement |= {"justification": "vulnerable_code_not_present", "impact_statement": advisory.reasons[0]}
    if advisory.status == "affected":
        picks = f"Pick {', '.join(advisory.pick)}, in this order."
        statement["action_statement"] = picks if advisory.pick else "Update to a release that has the fix."
    return statement
