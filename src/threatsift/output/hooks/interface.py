"""What every hook has."""

from typing import Protocol


class DeliveryError(Exception):
    """A hook did not take a record. The message says why, and holds nothing of the hook's arguments or URL.

    A fault `may_pass` by itself, or it `needs_repair` by a person. If neither is set, this one record was refused.
    """

    def __init__(
        self, cause: str, may_pass: bool = False, retry_after_s: float = 0, needs_repair: bool = False
    ) -> None:
        super().__init__(cause)
        self.may_pass, self.retry_after_s, self.needs_repair = may_pass, retry_after_s, needs_repair


class Hook(Protocol):
    """A program or a server that is told of alerts. `format` names its kind of body."""

    option: str
    format: str

    def deliver(self, line: bytes) -> None:
        """Hand over one record, or raise `DeliveryError`."""

    def abort(self) -> None:
        """Leave nothing running. It is called from another thread."""
