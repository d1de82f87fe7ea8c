"""What every hook has."""

from typing import Protocol


class DeliveryError(Exception):
    """A hook did not take a record. The message says why, and holds nothing of the hook's arguments or URL."""

    def __init__(self, cause: str, may_pass: bool = False, retry_after_s: float = 0) -> None:
        super().__init__(cause)
        self.may_pass, self.retry_after_s = may_pass, retry_after_s


class Hook(Protocol):
    option: str

    def deliver(self, line: bytes) -> None:
        """Hand over one record, or raise `DeliveryError`."""

    def abort(self) -> None:
        """Leave nothing running. It is called from another thread."""
