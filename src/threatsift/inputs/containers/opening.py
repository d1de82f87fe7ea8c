"""Opening an archive that an option names, whose members are no inputs of the scan."""

from collections.abc import Iterator
from contextlib import ExitStack

from threatsift.errors import InputError
from threatsift.inputs.containers.tars import Tar
from threatsift.inputs.containers.zips import Zip
from threatsift.inputs.lookalikes import is_tar
from threatsift.inputs.sources import Content, Source


def read_members(source: Source, needs_archive: bool = False) -> Iterator[Source]:
    """Yield the members of a tar or zip archive, or else the source itself. Each can be read until the next comes."""
    with source.open() as stream, ExitStack() as resources:
        if is_tar(stream.peek(512)):
            yield from Tar(stream, source).list_sources()
        elif stream.peek(2).startswith(b"PK"):
            yield from Zip(stream, source, resources).list_sources()
        elif needs_archive:
            stream.raise_damage()
            raise InputError("is neither a folder nor a tar or zip archive")
        else:
            yield Source(source.name, content=Content(lambda: iter(stream.read, b""), layer=stream.layer))
