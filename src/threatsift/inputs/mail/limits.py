"""The limits on one message, together with the messages, archives and documents in it."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Literal, TypeVar

from threatsift._util.sandbox import run_sandboxed
from threatsift.errors import InputError

Result = TypeVar("Result")
Resource = Literal["parts", "lines", "tags", "unpacked bytes", "links", "written links"]

MAX_MESSAGE_BYTES, MAX_DEPTH = 64 << 20, 20
# For each resource, its limit and what a message past it is said to do.
LIMITS: dict[Resource, tuple[int, str]] = {
    "parts": (1000, "has more than {:,} parts"),
    "lines": (2_000_000, "has more than {:,} lines"),
    "tags": (2_000_000, "has more than {:,} tags"),
    "unpacked bytes": (128 << 20, "unpacks to more than 128 MB"),
    "links": (5000, "has more than {:,} links"),
    # With those that are repeated or lead nowhere, which take as long to read.
    "written links": (100_000, "has more than {:,} links, counting repeats"),
}
# The CPU seconds for one document or picture, and the seconds after which no further one is opened.
DOCUMENT_SECONDS, MESSAGE_SECONDS = 10, 30


class LimitError(InputError):
    """The message is past a limit, so the rest of the part is not read."""


class Budget:
    """Counts what one message has used, and raises a `LimitError` past a limit."""

    def __init__(self) -> None:
        self._spent: Counter[Resource] = Counter()
        self._parser_seconds = 0.0

    def spend(self, resource: Resource, amount: int = 1) -> None:
        """Count the use of a resource, and raise `LimitError` once its limit is passed."""
        self._spent[resource] += amount
        limit, problem = LIMITS[resource]
        if self._spent[resource] > limit:
            raise LimitError(problem.format(limit))

    def run_parser(self, parser: Callable[[bytes], Result], data: bytes) -> Result:
        """Parse a hostile file in the child process, while the message has time left."""
        if self._parser_seconds > MESSAGE_SECONDS:
            raise LimitError(f"was not opened, since the files before it took more than {MESSAGE_SECONDS} s")
        start = time.monotonic()
        try:
            return run_sandboxed(parser, data, cpu_seconds=DOCUMENT_SECONDS)
        finally:
            self._parser_seconds += time.monotonic() - start


def check_depth(depth: int) -> None:
    """Refuse a part that is nested too deeply."""
    if depth > MAX_DEPTH:
        raise LimitError(f"is nested more than {MAX_DEPTH} deep")
