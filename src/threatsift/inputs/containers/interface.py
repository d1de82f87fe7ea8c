"""An input that yields other inputs."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from threatsift.errors import InputError
from threatsift.inputs.interface import Reader
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import Stream
from threatsift.records.batches import Batch
from threatsift.records.needs import Needs, Offer

_MAX_NAME_LENGTH = 1000


class Member(NamedTuple):
    """One file in an archive."""

    name: str
    size: int
    # It may be called once, and only before the next member is asked for.
    content: Callable[[], Iterator[bytes]]


class Container(Reader):
    """The reader of an archive. It has no records of its own, only members."""

    def __init__(self, stream: Stream, source: Source) -> None:
        self._stream, self._source = stream, source

    @abstractmethod
    def list_members(self) -> Iterator[Member | None]:
        """Yield each member in turn. None stands for an entry without content, such as a folder or a link."""

    def list_sources(self) -> Iterator[Source]:
        """Yield each member as a source of its own, within the limits on depth and count."""
        layer = self._stream.layer.descend()
        for member in self.list_members():
            layer.count_member()
            if member:
                name = member.name.removeprefix("./")[-_MAX_NAME_LENGTH:]
                yield self._source.make_member(name, member.size, member.content, layer)

    def offer(self) -> Offer:
        raise InputError(f"is a {self.format} archive, which only `scan` and `flows` open; unpack it first")

    def read(self, needs: Needs) -> Iterator[Batch]:
        self.offer()
        return iter(())
