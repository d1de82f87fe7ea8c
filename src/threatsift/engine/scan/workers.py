"""Spreading work over processes or a Dask cluster. Results come back in the order of the tasks."""

import logging
import multiprocessing
import os
import pickle
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from threatsift._util.threads import take_ahead
from threatsift.errors import ThreatsiftError, WorkerError
from threatsift.records.settings import Settings

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
# Starts a task, and returns the call that waits for its result.
Submit = Callable[[Callable[[], Any]], Callable[[], Any]]

_MOST_SMALL_ITEMS = 64
_CONNECT_S, _NO_WORKERS_S = 4, 20


class Workers:
    """The processes of `--jobs` or the workers of `--cluster`."""

    def __init__(self, submit: Submit, slots: int) -> None:
        self._submit, self._slots = submit, slots

    def map(
        self, work: Callable[[list[Item]], list[Outcome]], items: Sequence[Item], is_small: Callable[[Item], bool]
    ) -> Iterator[tuple[list[Item], list[Outcome]]]:
        """Yield each task's items with their outcomes. Small items share a task, and a large one has its own."""
        tasks: list[list[Item]] = []
        for are_small, group in groupby(items, is_small):
            alike = list(group)
            size = min(_MOST_SMALL_ITEMS, len(alike) // (16 * self._slots) + 1) if are_small else 1
            tasks += (alike[start : start + size] for start in range(0, len(alike), size))
        submitted = ((task, self._submit(partial(_run_and_pickle, work, task))) for task in tasks)
        for task, wait in take_ahead(submitted, 2 * self._slots):
            yield task, pickle.loads(wait())


@contextmanager
def start_workers(settings: Settings, sources: int) -> Iterator[Workers | None]:
    """Start or reach the workers for this many sources. Yield None if this process is to do all the work."""
    count = min(settings.jobs, sources)
    if not settings.cluster and count <= 1:
        yield None
        return
    with _connect_to_cluster(settings.cluster) if settings.cluster else _start_processes(count) as workers:
        yield workers


def _run_and_pickle(work: Callable[[list[Item]], object], task: list[Item]) -> bytes:
    """Run a task and pickle its result. The pool would unpickle on a thread, where importing NumPy can clash."""
    return pickle.dumps(work(task))


def _start_worker(threads: int) -> None:
    # By default Polars starts a thread for every core in each worker, and those threads then compete for the cores.
    os.environ.setdefault("POLARS_MAX_THREADS", str(threads))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a fork begins with the parent's handler


def _has_one_thread() -> bool:
    """Tell whether a fork is safe. It spares each worker the start of Python, but Polars' threads do not survive it."""
    threads = Path("/proc/self/task")
    return threads.is_dir() and len(list(threads.iterdir())) == 1


@contextmanager
def _start_processes(count: int) -> Iterator[Workers]:
    method, before = "fork" if _has_one_thread() else "spawn", set(multiprocessing.active_children())
    context = multiprocessing.get_context(method)
    pool = ProcessPoolExecutor(count, context, _start_worker, (max((os.cpu_count() or 1) // count, 1),))
    try:
        if method == "fork":
            pool.submit(int)  # the first task forks them all, which must not wait until there are threads
        yield Workers(lambda task: pool.submit(task).result, count)
    except BaseException as error:
        for child in set(multiprocessing.active_children()) - before:
            child.kill()
        if isinstance(error, BrokenExecutor):
            raise WorkerError("a worker process died, perhaps for lack of memory; try --jobs 1") from None
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _connect_to_cluster(address: str) -> Iterator[Workers]:
    from distributed import Client

    def submit(task: Callable[[], Any]) -> Callable[[], Any]:
        with _explain_failures(client):
            return partial(_wait_for_result, client, client.submit(task, pure=False))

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
        yield Workers(submit, slots)


def _wait_for_result(client: Any, future: Any) -> Any:
    """Wait for a task, but give up once no worker is left, since the scheduler would wait for one for ever."""
    last_seen = time.monotonic()
    with _explain_failures(client):
        while time.monotonic() - last_seen < _NO_WORKERS_S:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                last_seen = time.monotonic() if client.nthreads() else last_seen
    raise WorkerError(f"the cluster has had no worker for {_NO_WORKERS_S} s")


@contextmanager
def _explain_failures(client: Any) -> Iterator[None]:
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
