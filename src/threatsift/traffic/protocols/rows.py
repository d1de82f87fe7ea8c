"""What the decoders that are written in plain Python share: their rows of events, and tables that stay small."""

from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

import polars as pl

from threatsift.traffic.events import SCHEMAS

# The kinds of event that packets can give.
EventKind = Literal["dns", "http", "tls", "downloads", "smb", "rpc", "kerberos", "ntlm", "leases"]
Key = TypeVar("Key")
Value = TypeVar("Value")


class Connection(NamedTuple):
    """The ends of a conversation. `src` is the client."""

    src_high: int
    src_low: int
    src_port: int
    dst_high: int
    dst_low: int
    dst_port: int
    protocol: int

    def reverse(self) -> "Connection":
        return Connection(*self[3:6], *self[:3], self.protocol)


class EventRows:
    """Collects events of the wanted kinds one by one, and hands them on as frames."""

    def __init__(self, kinds: Collection[str]) -> None:
        self._kinds = kinds
        self._rows: dict[EventKind, list[dict[str, Any]]] = defaultdict(list)
        # The time of the packet that is being read.
        self.time_us = 0

    def __len__(self) -> int:
        return sum(map(len, self._rows.values()))

    def add(self, kind: EventKind, connection: Connection, **fields: Any) -> None:
        """Add an event at the current time, if its kind is wanted."""
        if kind in self._kinds:
            self._rows[kind].append({"time_us": self.time_us, **connection._asdict(), **fields})

    def flush(self) -> Iterator[tuple[EventKind, pl.DataFrame]]:
        """Hand over a frame for each kind of the events that were added, and forget them."""
        rows, self._rows = self._rows, defaultdict(list)
        return ((kind, pl.from_dicts(events, SCHEMAS[kind])) for kind, events in rows.items())


class RecentItems(OrderedDict[Key, Value]):
    """A dictionary that forgets the item that was set longest ago when it is full."""

    def __init__(self, most_items: int) -> None:
        super().__init__()
        self._most_items = most_items

    def __setitem__(self, key: Key, value: Value) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self._most_items:
            self.popitem(last=False)


def measure_distance(sequence: int, origin: int) -> int:
    """Return how far a TCP sequence number lies after another. The numbers wrap around at 32 bits."""
    return (sequence - origin + (1 << 31) & 0xFFFFFFFF) - (1 << 31)
