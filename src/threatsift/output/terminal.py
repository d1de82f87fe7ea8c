"""Printing tables and styled text, to a terminal or to a file."""

from typing import TextIO

from rich.console import Console, RenderableType
from rich.table import Table

# Without a terminal, lines are wrapped only at this width.
_UNWRAPPED_WIDTH = 240


class Printer:
    """A stream for what Rich lays out, without the spaces with which Rich pads each line."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._console = Console(file=stream, width=None if stream.isatty() else _UNWRAPPED_WIDTH, highlight=False)

    def print(self, content: RenderableType) -> None:
        """Print a text, or a table and an empty line."""
        with self._console.capture() as captured:
            self._console.print(content)
        self._stream.writelines(line.rstrip() + "\n" for line in captured.get().splitlines())
        if isinstance(content, Table):
            self._stream.write("\n")
