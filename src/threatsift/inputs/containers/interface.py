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
    name: str
    size: int
    # It may be called once, and only before the next member is asked for.
    content: Callable[[], Iterator[bytes]]


class Container(Reader):
    def __init__(self, stream: Stream, source: Source) -> None:
        self._stream, self._source = stream, source

    @abstractmethod
    def members(self) -> Iterator[Member | None]:
        """None stands for an entry without content, such as a folder or a link."""

    def sources(self) -> Iterator[Source]:
        layer = self._stream.layer.inner()
        for member in self.members():
            layer.count_member()
            if member:
                name = member.name.removeprefix("./")[-_MAX_NAME_LENGTH:]
                yield self._source.member(name, member.size, member.content, layer)

    def offer(self) -> Offer:
        raise InputError(f"is a {self.format} archive, which only `scan` and `flows` open; unpack it first")

    def read(self, needs: Needs) -> Iterator[Batch]:
        self.offer()
        return iter(())
