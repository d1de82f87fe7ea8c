"""Letting a producer run ahead of its consumer. Kernels, Polars and zlib all release the interpreter."""

from collections.abc import Iterator
from queue import Empty, Queue
from threading import Event, Thread
from typing import TypeVar

Item = TypeVar("Item")


def run_ahead(items: Iterator[Item], depth: int = 2) -> Iterator[Item]:
    """Yield `items`, of which a thread of their own makes up to `depth` in advance."""
    made: Queue[tuple[Item] | BaseException | None] = Queue(depth)
    abandoned = Event()

    def produce() -> None:
        try:
            for item in items:
                made.put((item,))
                if abandoned.is_set():
                    return
            made.put(None)
        except BaseException as error:
            made.put(error)

    # A daemon, because it may be blocked on standard input when the user interrupts.
    producer = Thread(target=produce, daemon=True)
    producer.start()
    try:
        while (entry := made.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            yield entry[0]
    finally:
        abandoned.set()
        try:
            while True:
                made.get_nowait()
        except Empty:
            producer.join(timeout=1)
