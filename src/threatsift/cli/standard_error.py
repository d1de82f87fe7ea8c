"""A standard error that cannot fail. A full disk or a closed pipe costs the messages, and never the results."""

import io
import os
import sys
from typing import Any

_DESCRIPTOR = 2


class _LossyFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)  # a full pipe that does not block takes nothing
        except OSError:
            return len(data)


def make_lossy() -> None:
    """Replace `sys.stderr` by a stream that drops what cannot be written, for libraries' messages as for ours."""
    if sys.stderr is None:
        # Otherwise the next file that is opened would get this descriptor, and messages with it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), _DESCRIPTOR)
        os.set_inheritable(_DESCRIPTOR, True)
    file = io.BufferedWriter(_LossyFile(_DESCRIPTOR, "w", closefd=False))
    encoding = getattr(sys.stderr, "encoding", "utf-8")
    sys.stderr = io.TextIOWrapper(file, encoding, "backslashreplace", line_buffering=True)
