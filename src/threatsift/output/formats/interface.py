"""What every output format offers."""

from abc import ABC, abstractmethod
from typing import TextIO

from threatsift.records.blocks import FindingBlock
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, InputReport


class Writer(ABC):
    shows_inputs = True

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    @abstractmethod
    def write_finding(self, finding: Finding) -> None: ...

    def write_block(self, block: FindingBlock) -> None:
        for finding in block:
            self.write_finding(finding)

    @abstractmethod
    def write_case(self, case: Case) -> None: ...

    @abstractmethod
    def write_report(self, report: InputReport) -> None: ...

    def close(self) -> None:
        self.stream.flush()
