"""The server's end of one worker process."""

import asyncio
import os
import pickle
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

from threatsift.records.settings import Settings
from threatsift.server.scanning.jobs import Job, Result

_PROGRAM = "from threatsift.server.scanning.worker import serve_jobs; serve_jobs()"


class WorkerGoneError(Exception):
    """The worker ended before it had answered."""


class WorkerProcess:
    """A process that judges one list of jobs at a time."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    @classmethod
    async def start(cls) -> Self:
        """Start a worker, which still has to be given its settings by `warm_up`."""
        environment = {name: value for name, value in os.environ.items() if name != "THREATSIFT_TOKEN"}
        environment |= {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        # Several workers share the cores, and on a small input more threads only wait for each other.
        environment.setdefault("POLARS_MAX_THREADS", "1")
        pipe = asyncio.subprocess.PIPE
        # With -P the current folder is not searched for modules.
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-c", _PROGRAM, stdin=pipe, stdout=pipe, env=environment, start_new_session=True
        )
        return cls(process)

    @property
    def has_ended(self) -> bool:
        """Whether the process is known to have ended."""
        return self._process.returncode is not None

    async def warm_up(self, settings: Settings) -> None:
        """Send the settings, and wait until the models are loaded."""
        await self._ask(settings, lambda share: None)

    async def judge(self, jobs: Sequence[Job], on_progress: Callable[[float], None]) -> list[Result]:
        """Return a result for each job, or raise `WorkerGoneError`."""
        return await self._ask(jobs, on_progress)

    async def stop(self) -> None:
        """End the process at once."""
        if not self.has_ended:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        await self._process.communicate()

    async def _ask(self, request: object, on_progress: Callable[[float], None]) -> list[Result]:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        try:
            requests.write(pickle.dumps(request))
            await requests.drain()
            while True:
                length = int.from_bytes(await answers.readexactly(4))
                message: list[Result] | float = pickle.loads(await answers.readexactly(length))
                if isinstance(message, list):
                    return message
                on_progress(message)
        except (asyncio.IncompleteReadError, OSError):
            raise WorkerGoneError from None
