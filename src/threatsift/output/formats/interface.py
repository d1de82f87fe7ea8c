"""What every output format offers."""

from abc import ABC, abstractmethod
from typing import TextIO

from threatsift.records.blocks import FindingBlock
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, InputReport


class Writer(ABC):
    """One format, written to a stream. Without `shows_inputs`, the command tells of the inputs on standard error."""

    shows_inputs = True

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    @abstractmethod
    def write_finding(self, finding: Finding) -> None:
        """Write a finding, or keep it for `close`."""

    def write_block(self, block: FindingBlock) -> None:
        """Write the findings of a block. A format may do that faster than one by one."""
        for finding in block:
            self.write_finding(finding)

    def write_case(self, case: Case) -> None:  # noqa: B027
        """Write a case. Most formats have no place for one, and the commands refuse `--cases` with those."""

    def write_report(self, report: InputReport) -> None:  # noqa: B027
        """Write the report on an input, which follows its findings, if the format has a place for one."""

    def close(self) -> None:
        """Write what is left. The stream stays open."""
        self.stream.flush()
