"""What every hook has."""

from typing import Protocol


class DeliveryError(Exception):
    """A hook did not take a record. The message says why, and holds nothing of the hook's arguments or URL."""

    def __init__(self, cause: str, may_pass: bool = False) -> None:
        super().__init__(cause)
        self.may_pass = may_pass


class Hook(Protocol):
    option: str

    def deliver(self, line: bytes) -> None:
        """Hand over one record, or raise `DeliveryError`."""

    def abort(self) -> None:
        """Called from another thread: leave nothing running."""
