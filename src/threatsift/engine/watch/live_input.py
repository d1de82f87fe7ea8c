"""The one input that the options of `watch` name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from threatsift._util.listening import parse_listen_address
from threatsift.errors import UsageError
from threatsift.inputs.live.following import Follower
from threatsift.inputs.live.interfaces import Sniffer
from threatsift.inputs.live.pipes import open_pipe
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import STDIN
from threatsift.records.settings import Settings


@dataclass(frozen=True)
class LiveInput:
    """The input of a watch. `stop` ends one that can be ended, and so does leaving its `with` block."""

    opened: OpenSource
    stop: Callable[[], None] | None = None
    follower: Follower | None = None

    @classmethod
    def choose(
        cls,
        settings: Settings,
        say: Callable[[str], None],
        pipe: str | None,
        interface: str | None,
        follow: str | None,
        listen: str | None,
    ) -> Self:
        """Make the input that these options name, of which exactly one must be given."""
        if sum(name is not None for name in (pipe, interface, follow, listen)) != 1 or pipe not in (None, STDIN):
            raise UsageError("give one of - (standard input), --interface NAME, --follow LOG and --listen [HOST:]PORT")
        if settings.exporter and listen is None:
            raise UsageError("--exporter says who may send to --listen, and needs that option")
        if listen is not None:
            from threatsift.inputs.live.collector import Collector

            collector = Collector(*parse_listen_address(listen, "--listen"), say)
            return cls(OpenSource(Source(collector.name), settings, opener=collector.open), collector.stop)
        if interface is not None:
            sniffer = Sniffer(say)
            return cls(OpenSource(Source(interface), settings, opener=sniffer.open), sniffer.stop)
        if follow is not None:
            from threatsift.inputs.live.maildir import MaildirFollower, is_maildir

            follower = MaildirFollower(follow) if is_maildir(follow) else Follower(follow, say)
            return cls(OpenSource(Source(follow), settings, opener=follower.open), follower=follower)
        return cls(OpenSource(Source(STDIN), settings, opener=open_pipe))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.stop:
            self.stop()
