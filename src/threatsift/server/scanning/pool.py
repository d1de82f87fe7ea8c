"""The workers of a server. A few are always kept free of slow jobs, so that one upload cannot stall the others."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from threatsift._util.phrases import format_duration
from threatsift.records.settings import Settings
from threatsift.server.scanning.jobs import Job, Result, report_failure
from threatsift.server.scanning.process import WorkerGoneError, WorkerProcess

# A worker that has been at one job for this long no longer counts as ready, and another is started.
_SLOW_S = 1.0
# Jobs that were scanned together are tried again one by one after this long.
_SHARED_PATIENCE_S = 3.0
_MOST_SHARED, _MOST_SPARE_WORKERS = 32, 4
# Larger uploads are seldom quick, so only this many are judged at once.
_LARGE_BYTES, _MOST_LARGE = 2_000_000, 2
LONGEST_JOB_S = 900.0


@dataclass(eq=False)
class Ticket:
    """A job's place in the pool. Cancelling its `result` withdraws it."""

    job: Job
    result: asyncio.Future[Result] = field(default_factory=asyncio.Future)
    # The share of its bytes that has been read, or None while it waits.
    progress: float | None = None

    def settle(self, result: Result) -> None:
        """Give the result to whoever still waits for it."""
        if not self.result.done():
            self.result.set_result(result)


class Pool:
    """Keeps `size` workers ready. It is used on the event loop alone, within an `async with` block."""

    def __init__(
        self, settings: Settings, size: int, say: Callable[[str], None], longest_job_s: float = LONGEST_JOB_S
    ) -> None:
        self._settings, self._size, self._say, self._longest_job_s = settings, size, say, longest_job_s
        self._waiting: list[Ticket] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._slow_count = self._large_count = 0
        self._is_closed = False
        self._has_news, self._is_warm = asyncio.Event(), asyncio.Event()

    async def __aenter__(self) -> "Pool":
        self._start_missing_workers()
        await self._is_warm.wait()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._is_closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def submit(self, job: Job) -> Ticket:
        """Put a job in line."""
        ticket = Ticket(job)
        self._waiting.append(ticket)
        self._has_news.set()
        self._start_missing_workers()
        return ticket

    def _start_missing_workers(self) -> None:
        while not self._is_closed and len(self._tasks) < self._size + min(self._slow_count, _MOST_SPARE_WORKERS):
            self._tasks.add(asyncio.create_task(self._run_worker()))

    async def _run_worker(self) -> None:
        """Run one process until it fails or is one too many."""
        worker, is_replaced = None, False
        try:
            worker = await WorkerProcess.start()
            await worker.warm_up(self._settings)
            self._is_warm.set()
            is_replaced = True
            while await self._serve(worker) and len(self._tasks) - self._slow_count <= self._size + 1:
                pass
        except (WorkerGoneError, OSError):
            # Starting another at once might fail in the same way for ever, so the next job tries again.
            self._say("a worker could not be started")
            self._is_warm.set()
            if len(self._tasks) == 1:
                for ticket in self._waiting:
                    ticket.settle(report_failure(ticket.job, "could not be judged, because no worker would start"))
        finally:
            self._tasks.discard(asyncio.current_task())
            if is_replaced:
                self._start_missing_workers()
            if worker:
                await worker.stop()

    async def _serve(self, worker: WorkerProcess) -> bool:
        """Have the worker judge the next jobs, and tell whether it can go on."""
        tickets = await self._take_tickets()
        if worker.has_ended:
            self._put_back(tickets)
            return False
        is_large = tickets[0].job.size >= _LARGE_BYTES
        self._large_count += is_large
        try:
            results = await self._wait_for_results(worker, tickets)
        except (WorkerGoneError, TimeoutError) as error:
            if len(tickets) > 1:
                for ticket in tickets:
                    ticket.job = replace(ticket.job, can_share=False)
                self._put_back(tickets)
            else:
                is_late = isinstance(error, TimeoutError)
                why = (
                    f"takes more than {format_duration(self._longest_job_s)} to judge"
                    if is_late
                    else "crashed its worker"
                )
                tickets[0].settle(report_failure(tickets[0].job, why))
            return False
        finally:
            self._large_count -= is_large
            self._has_news.set()
        for ticket, result in zip(tickets, results, strict=True):
            ticket.settle(result)
        return True

    async def _wait_for_results(self, worker: WorkerProcess, tickets: list[Ticket]) -> list[Result]:
        first = tickets[0]
        first.progress = 0.0
        judging = asyncio.ensure_future(
            worker.judge([ticket.job for ticket in tickets], lambda share: setattr(first, "progress", share))
        )
        try:
            await asyncio.wait([judging], timeout=_SLOW_S if len(tickets) == 1 else _SHARED_PATIENCE_S)
            if not judging.done() and len(tickets) == 1:
                self._slow_count += 1
                self._start_missing_workers()
                endings: list[asyncio.Future[Any]] = [judging, first.result]
                try:  # it also ends when the caller has gone away
                    await asyncio.wait(endings, timeout=self._longest_job_s, return_when="FIRST_COMPLETED")
                finally:
                    self._slow_count -= 1
            if not judging.done():
                raise TimeoutError
            return judging.result()
        finally:
            judging.cancel()
            await asyncio.gather(judging, return_exceptions=True)

    async def _take_tickets(self) -> list[Ticket]:
        """Wait for the first job that may start, and return it with those that can be scanned in the same call."""
        while True:
            self._waiting = [ticket for ticket in self._waiting if not ticket.result.done()]
            has_room = self._large_count < _MOST_LARGE
            ready = [ticket for ticket in self._waiting if has_room or ticket.job.size < _LARGE_BYTES]
            if ready:
                break
            self._has_news.clear()
            await self._has_news.wait()
        first = ready[0].job
        alike = (each for each in ready if each.job.can_share and each.job.include_all == first.include_all)
        tickets = list(islice(alike, _MOST_SHARED)) if first.can_share else ready[:1]
        self._waiting = [ticket for ticket in self._waiting if ticket not in tickets]
        return tickets

    def _put_back(self, tickets: list[Ticket]) -> None:
        self._waiting[:0] = tickets
        self._has_news.set()
