"""What travels between the server and a worker."""

from dataclasses import dataclass, field
from typing import Literal

from threatsift.records.findings import Finding, InputReport

# An answer lists at most this many findings, the alerts and the highest first.
MOST_FINDINGS = 1000


@dataclass(frozen=True)
class Job:
    """One upload. Its findings are reported under `name`, and never under the `path` of its bytes."""

    name: str
    path: str
    size: int
    include_all: bool = False
    remember: bool = False
    # Whether its name is its content's digest, so that it can be scanned together with others.
    can_share: bool = False


@dataclass
class Result:
    """What a scan found in one upload."""

    findings: list[Finding] = field(default_factory=list)
    reports: list[InputReport] = field(default_factory=list)
    # The alerts in all, with those that are not listed.
    alert_count: int = 0

    @property
    def status(self) -> Literal["ok", "partial", "error"]:
        """Whether all of the upload was read (`ok`), some of it (`partial`) or none (`error`)."""
        if self.reports and all(report.status == "ok" for report in self.reports):
            return "ok"
        return "partial" if any(report.status != "error" for report in self.reports) else "error"

    @property
    def verdict(self) -> Literal["alert", "clean", "not judged"]:
        """`alert`, or `clean` if all was read, or else `not judged`."""
        if self.alert_count:
            return "alert"
        return "clean" if self.status == "ok" else "not judged"


def report_failure(job: Job, message: str) -> Result:
    """Return the result of an upload that could not be judged."""
    return Result(reports=[InputReport(source=job.name, format=None, status="error", message=message)])
