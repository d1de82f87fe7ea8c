"""The writer of each `--format`. Each is imported only when it is chosen."""

from collections.abc import Callable
from importlib import import_module
from typing import TextIO

from threatsift.output.formats.interface import Writer
from threatsift.records.settings import Settings


def create_writer(format: str, stream: TextIO, settings: Settings, say: Callable[[str], None]) -> Writer:
    """Return a writer to this stream. `say` takes what it has to tell besides."""
    if format == "blocklist":
        from threatsift.output.formats.blocklist import BlocklistWriter

        return BlocklistWriter(stream, settings.inside, say)
    module = import_module(f"threatsift.output.{'report' if format == 'html' else 'formats'}.{format}")
    writer: Writer = getattr(module, f"{format.title()}Writer")(stream)
    return writer
