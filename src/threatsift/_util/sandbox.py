"""A child process for native parsers of hostile files, so that a crash or an endless loop costs one file.

The child starts on first use, serves one call at a time, and is replaced if it dies. It runs with the user's rights:
it limits time and memory, and is no defence against code that takes the parser over.
"""

import atexit
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from threatsift.errors import InputError

Result = TypeVar("Result")

# A call that waits without using the processor is ended after this many times its CPU seconds.
_PATIENCE = 30


class SandboxError(InputError):
    """The parser crashed, failed or went past a limit. The text continues a sentence that names the file."""


class _Child:
    """The parent's end of the child process."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def exchange(self, request: bytes) -> Any:
        """Send one call, and return the child's answer."""
        if not self._process or self._process.poll() is not None:
            self.stop()
            self._process = _start_child()
        process = self._process
        assert process.stdin and process.stdout
        try:
            process.stdin.write(request)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.stop()
            is_slow = sys.platform != "win32" and process.returncode == -signal.SIGPROF
            raise SandboxError("takes too long to read" if is_slow else "crashed the parser") from None
        except BaseException:
            self.stop()  # after an interrupt, its late answer would be taken for that of the next call
            raise

    def stop(self) -> None:
        """End the child, if there is one."""
        if self._process:
            with suppress(OSError), self._process:
                self._process.kill()
            self._process.wait()
            self._process = None


# By the id of the process that started them, since a forked worker must not talk to its parent's child.
_children: dict[int, _Child] = {}


def run_sandboxed(
    function: Callable[..., Result], *arguments: object, cpu_seconds: float = 10, memory_bytes: int = 1 << 30
) -> Result:
    """Call a module's function in the child. Its arguments and its result travel by pickle.

    An `InputError` that it raises is raised here. Any other failure becomes a `SandboxError`.
    """
    call = pickle.dumps((function, arguments))
    child = _children.setdefault(os.getpid(), _Child())
    with child.lock:
        result: Result
        result, error = child.exchange(pickle.dumps((call, cpu_seconds, memory_bytes)))
    if error:
        raise error
    return result


@atexit.register
def _stop_child() -> None:
    child = _children.get(os.getpid())
    if child:
        child.stop()


def _start_child() -> subprocess.Popen[bytes]:
    # With -P the current folder, which may be the one that is scanned, is not searched for modules.
    environment = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve_calls; serve_calls()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, **environment},
        start_new_session=True,
    )


def serve_calls() -> None:
    """Answer calls from standard input until the parent closes it. This is the child's whole life."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not mix with the answers
    with suppress(EOFError):
        while True:
            answers.write(_answer_call(*pickle.load(sys.stdin.buffer)))
            answers.flush()


def _answer_call(call: bytes, cpu_seconds: float, memory_bytes: int) -> bytes:
    """Return the pickled result and error of one call."""
    try:
        function, arguments = pickle.loads(call)  # this imports its module, which does not count towards the limits
        _set_limits(cpu_seconds, memory_bytes)
        try:
            return pickle.dumps((function(*arguments), None))
        finally:
            _lift_limits()
    except (InputError, ModuleNotFoundError) as error:
        return pickle.dumps((None, error))
    except MemoryError:
        return pickle.dumps((None, SandboxError("takes too much memory to read")))
    except Exception as error:  # each parser has its own
        return pickle.dumps((None, SandboxError(f"cannot be parsed ({str(error)[:200] or type(error).__name__})")))


def _set_limits(cpu_seconds: float, memory_bytes: int) -> None:
    faulthandler.dump_traceback_later(cpu_seconds * _PATIENCE, exit=True)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # the user's own limit is lower
            resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, resource.getrlimit(resource.RLIMIT_DATA)[1]))
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)


def _lift_limits() -> None:
    faulthandler.cancel_dump_traceback_later()
    if sys.platform != "win32":
        import resource

        signal.setitimer(signal.ITIMER_PROF, 0)
        hard_limit = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (hard_limit, hard_limit))
