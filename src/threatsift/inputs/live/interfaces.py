"""Capturing on an interface, through tcpdump or dumpcap, which hold the privilege so that we need not."""

import re
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader
from threatsift.inputs.live.pipes import open_live_reader
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import open_stream
from threatsift.records.settings import Settings

# Enough of each packet for a server's name.
_PROGRAMS = {
    "tcpdump": ["-n", "-U", "--immediate-mode", "-s", "1600", "-B", "32768", "-w", "-", "-i"],
    "dumpcap": ["-q", "-s", "1600", "-B", "32", "-w", "-", "-i"],
}
_DROPS = re.compile(r"(\d+) packets? dropped by (kernel|interface)|received/dropped on interface .*: \d+/(\d+)")
_ASK_EVERY_S = 60
# tcpdump prints its counts on SIGINFO where there is one, as on macOS, and SIGUSR1 would end it there.
# Windows has neither.
_ASK_SIGNAL = getattr(signal, "SIGINFO", getattr(signal, "SIGUSR1", None))


class Sniffer:
    """The live input behind `--interface`."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = threading.Event()
        self._last_words = ""

    @contextmanager
    def open(self, source: Source, settings: Settings, counts: ReadCounts) -> Iterator[Reader]:
        """Start the capture program, and yield the reader of its output."""
        program = next(filter(shutil.which, _PROGRAMS), None)
        if not program:
            raise InputError("capturing needs tcpdump or dumpcap, and neither is installed")
        # In a session of its own, so that Ctrl-C reaches it only through `stop`.
        command, pipe = [program, *_PROGRAMS[program], source.name], subprocess.PIPE
        with subprocess.Popen(
            command, 0, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
        ) as process:
            self._process, listener = (
                process,
                threading.Thread(target=self._listen, args=(process, counts), daemon=True),
            )
            listener.start()
            assert process.stdout
            try:
                with open_stream(process.stdout.fileno()) as stream:
                    if stream.peek(4):
                        self._say(f"listening on {source.name} with {program}")
                        if program == "tcpdump":
                            threading.Thread(target=self._ask_for_drops, args=(process,), daemon=True).start()
                        yield open_live_reader(stream, settings, counts)
                        return
            finally:
                was_asked = self._stopped.is_set()
                self.stop()
                listener.join(5)
                if not was_asked:
                    counts.damage = f"{program} stopped: {self._last_words}"
                self._say(f"{program} dropped {counts.skipped['dropped while capturing']:,} packets")
        raise InputError(f"{program} cannot capture: {self._last_words}")

    def stop(self) -> None:
        """Have the program write what it still holds and its counts, and then end the stream."""
        self._stopped.set()
        if self._process:
            self._process.terminate()

    def _ask_for_drops(self, process: subprocess.Popen[bytes]) -> None:
        while _ASK_SIGNAL and not self._stopped.wait(_ASK_EVERY_S):
            process.send_signal(_ASK_SIGNAL)

    def _listen(self, process: subprocess.Popen[bytes], counts: ReadCounts) -> None:
        drops: dict[str, int] = {}
        for line in (line.decode(errors="replace").strip() for line in process.stderr or ()):
            drops |= {where: int(count or other) for count, where, other in _DROPS.findall(line)}
            new = sum(drops.values()) - counts.skipped["dropped while capturing"]
            if new > 0:
                counts.records += new
                counts.skip("dropped while capturing", new, "packets were dropped while capturing")
                self._say(f"{new:,} more packets were dropped while capturing")
            elif line and "packet" not in line.lower() and not line.startswith("(") and "listening" not in line:
                self._last_words = f"{self._last_words} {line}".strip()[-300:]
