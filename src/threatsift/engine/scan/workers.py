"""Spreading inputs over threads, processes or a Dask cluster. Results come back in the order of the inputs."""

import logging
import multiprocessing
import pickle
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from threatsift._util.threads import ahead, ordered_map
from threatsift.errors import ThreatsiftError, WorkerError
from threatsift.inputs.sources import Source
from threatsift.records.settings import Settings

Outcome = TypeVar("Outcome")
# Starts a task, and returns the call that waits for its result.
Submit = Callable[[Callable[[], Any]], Callable[[], Any]]

_MOST_SMALL_FILES = 64
_CONNECT_S, _NO_WORKERS_S = 4, 20


def distributed(
    sources: Sequence[Source],
    here: Callable[[Source], Iterable[Outcome]],
    there: Callable[[Sequence[Source]], list[Outcome]],
    settings: Settings,
    on_bytes: Callable[[int], None],
) -> Iterator[Outcome | Source]:
    """Files and repositories go to workers, if there are any. URLs and pipes are read by this process.

    Each source that is not a URL follows its own outcomes, to say that it has been read.
    """
    with ExitStack() as resources:
        submit, slots = None, min(settings.jobs, len(sources))
        if (cluster := settings.cluster) or slots > 1:
            submit, slots = resources.enter_context(_cluster(cluster) if cluster else _processes(slots))

        def place(source: Source) -> str:
            can_travel = submit and (source.is_file or source.is_repository)
            return "threads" if source.is_url else "workers" if can_travel else "here"

        for where, run in groupby(sources, place):
            if where == "workers" and submit:
                tasks = _tasks([replace(source, working_directory=str(Path.cwd())) for source in run], slots)
                submitted = ((task, submit(partial(_pickled, there, task))) for task in tasks)
                for task, result in ahead(submitted, 2 * slots):
                    yield from pickle.loads(result())
                    yield from task
                    on_bytes(sum(source.size or 0 for source in task))
            elif where == "threads":
                from threatsift.inputs.pages.urls import FETCHERS

                for outcomes in ordered_map(lambda source: list(here(source)), run, FETCHERS):
                    yield from outcomes
            else:
                for source in run:
                    yield from here(source)
                    yield source


def _pickled(work: Callable[[Sequence[Source]], object], task: Sequence[Source]) -> bytes:
    """The pool would unpickle it on a thread of its own, where importing NumPy can clash with our own import."""
    return pickle.dumps(work(task))


def _tasks(sources: list[Source], slots: int) -> Iterator[list[Source]]:
    for is_small, run in groupby(sources, lambda source: source.is_small):
        files = list(run)
        size = min(_MOST_SMALL_FILES, len(files) // (16 * slots) + 1) if is_small else 1
        yield from (files[start : start + size] for start in range(0, len(files), size))


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a fork begins with the parent's handler


def _has_one_thread() -> bool:
    """A fork spares each worker the start of Python, but no other thread survives it, such as Polars' or NumPy's."""
    threads = Path("/proc/self/task")
    return threads.is_dir() and len(list(threads.iterdir())) == 1


@contextmanager
def _processes(count: int) -> Iterator[tuple[Submit, int]]:
    method, before = "fork" if _has_one_thread() else "spawn", set(multiprocessing.active_children())
    context = multiprocessing.get_context(method)
    pool = ProcessPoolExecutor(count, context, _start_worker)
    try:
        if method == "fork":
            pool.submit(int)  # the first task forks them all, which must not wait until there are threads
        yield (lambda task: pool.submit(task).result), count
    except BaseException as error:
        for child in set(multiprocessing.active_children()) - before:
            child.kill()
        if isinstance(error, BrokenExecutor):
            raise WorkerError("a worker process died, perhaps for lack of memory; try --jobs 1") from None
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Submit, int]]:
    from distributed import Client

    def submit(task: Callable[[], Any]) -> Callable[[], Any]:
        with _explained(client):
            return partial(_result, client, client.submit(task, pure=False))

    with ExitStack() as resources:
        # Dask logs tracebacks for the failures that are explained here.
        log = logging.getLogger("distributed.client")
        resources.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        try:
            client = resources.enter_context(Client(address, timeout=_CONNECT_S, set_as_default=False))
            slots = max(2, sum(client.nthreads().values()))
        except (OSError, ValueError, RuntimeError) as error:
            raise WorkerError(f"no Dask scheduler answers at {address} ({str(error).splitlines()[0]})") from None
        yield submit, slots


def _result(client: Any, future: Any) -> Any:
    """The scheduler gives a lost worker's task to another, and would wait for ever if there were none."""
    last_seen = time.monotonic()
    with _explained(client):
        while time.monotonic() - last_seen < _NO_WORKERS_S:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                last_seen = time.monotonic() if client.nthreads() else last_seen
    raise WorkerError(f"the cluster has had no worker for {_NO_WORKERS_S} s")


@contextmanager
def _explained(client: Any) -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except ThreatsiftError:
        raise
    except KilledWorker:
        raise WorkerError("each worker that took one of the inputs died, perhaps for lack of memory") from None
    except Exception as error:
        if client.status != "running" or isinstance(error, CommClosedError):
            raise WorkerError("the cluster's scheduler was lost, so the scan is incomplete") from None
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise WorkerError(f"the cluster failed ({cause}); each worker needs this version of threatsift") from None
