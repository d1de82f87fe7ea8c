"""Letting a producer run ahead of its consumer. Kernels, Polars and zlib all release the interpreter."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from queue import Empty, Queue
from threading import Event, Thread
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int, pool: Executor | None = None
) -> Iterator[Result]:
    """`map` on threads, or on the given pool. Unlike `Executor.map`, it runs only a little ahead."""
    pool, running = pool or ThreadPoolExecutor(workers), deque[Future[Result]]()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
