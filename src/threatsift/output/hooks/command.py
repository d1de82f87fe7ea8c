"""`--on-alert`: a program, run without a shell, that reads the record on standard input."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock

from threatsift.errors import UsageError
from threatsift.output.hooks.interface import DeliveryError

TIMEOUT_S = 30.0
_STANDARD_ERROR = 2
_SHELL_WORDS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>&1"}

CommandLine = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class Command:
    """The hook that runs a program once for each record."""

    option, format = "on-alert", "record"

    def __init__(self, command: CommandLine) -> None:
        self._words = _split_command(command)
        if not self._words or not shutil.which(self._words[0]):
            raise UsageError(f"--on-alert: {''.join(self._words[:1])!r} is not a program that can be run")
        self._running: subprocess.Popen[bytes] | None = None
        self._starting, self._is_aborted = Lock(), False

    def deliver(self, line: bytes) -> None:
        """Run the program with this line as its input, and raise `DeliveryError` unless it exits with 0."""
        with self._starting:
            if self._is_aborted:
                return
            try:
                # In a session of its own, Ctrl-C does not cut it short. Its output must not mix with the findings.
                process = self._running = subprocess.Popen(
                    self._words, stdin=subprocess.PIPE, stdout=_STANDARD_ERROR, start_new_session=True
                )
            except OSError as error:
                raise DeliveryError(f"could not be started: {error.strerror}", may_pass=True) from None
        with process:
            try:
                process.communicate(line, TIMEOUT_S)
            except subprocess.TimeoutExpired:
                _kill(process)
                raise DeliveryError(f"was killed after {TIMEOUT_S:g} s") from None
        status = process.returncode
        if status > 0:
            raise DeliveryError(f"exited with status {status}")
        if status < 0:
            # A service manager may end the hook together with the watch, before it has read its record.
            raise DeliveryError(f"was ended by signal {-status}", may_pass=-status in (signal.SIGTERM, signal.SIGKILL))

    def abort(self) -> None:
        """Kill the program if it is running, and start no other."""
        with self._starting:
            self._is_aborted = True
            if self._running and self._running.returncode is None:
                _kill(self._running)


def _split_command(command: CommandLine) -> list[str]:
    if not isinstance(command, str):
        return [os.fspath(word) for word in ([command] if isinstance(command, os.PathLike) else command)]
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"--on-alert: {str(error).lower()}") from None
    operators = _SHELL_WORDS.intersection(words, command.split())
    if operators:
        raise UsageError(f"--on-alert runs no shell, so {min(operators)} would do nothing; put the command in a script")
    return words


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
