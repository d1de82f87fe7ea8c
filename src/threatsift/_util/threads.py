"""Letting a producer run ahead of its consumer. Kernels, Polars and zlib all release the interpreter."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, wraps
from queue import Empty, Queue
from threading import Event, Lock, Thread
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def cache_once(make: Callable[[], Result]) -> Callable[[], Result]:
    """Cache a function's result. A thread that asks while another is making the result waits for it."""
    cached, lock = cache(make), Lock()

    @wraps(make)
    def get_result() -> Result:
        with lock:
            return cached()

    return get_result


def run_ahead(items: Iterator[Item], depth: int = 2) -> Generator[Item, None, None]:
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
        while (entry := _take_next(made)) is not None:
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


def _take_next(queue: "Queue[Item]") -> Item:
    """Take an item in short waits: with the signal handler that Polars installs, Ctrl-C does not end a long one."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.2)


class Background:
    """A thread that runs one job at a time, beside the thread that started it."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._job: Future[None] | None = None

    def start(self, work: Callable[..., None], *arguments: Any) -> None:
        """Wait for the last job, and then start this one."""
        self.wait()
        self._job = self._pool.submit(work, *arguments)

    def wait(self) -> None:
        """Wait for the job to end, and raise its error if it had one."""
        job, self._job = self._job, None
        if job:
            job.result()


def map_in_order(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """Do as `map` does, on threads. Unlike `Executor.map`, this runs only a little ahead."""
    pool = ThreadPoolExecutor(workers)
    try:
        yield from map(Future.result, take_ahead((pool.submit(work, item) for item in items), 2 * workers))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def take_ahead(items: Iterable[Item], count: int) -> Iterator[Item]:
    """Yield `items`, always having taken `count` more, as for work that begins when it is taken."""
    taken: deque[Item] = deque()
    for item in items:
        taken.append(item)
        if len(taken) > count:
            yield taken.popleft()
    yield from taken
