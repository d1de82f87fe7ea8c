"""From the packets of one capture to its events."""

from collections.abc import Callable, Collection, Iterator
from typing import Literal

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.tables.records import select
from threatsift.traffic.events import fit_schema
from threatsift.traffic.protocols import dns, messages, reassembly
from threatsift.traffic.protocols.rows import EventKind
from threatsift.traffic.protocols.secure import tls
from threatsift.traffic.protocols.secure.quic import QuicHellos
from threatsift.traffic.protocols.streams import MAX_OPEN_MESSAGES, create_streams
from threatsift.traffic.protocols.web import http
from threatsift.traffic.protocols.web.downloads import DownloadFinder

Protocol = Literal["dns", "http", "tls"]
Events = Iterator[tuple[EventKind, pl.DataFrame]]

_HELLOS_AT_ONCE = 4096
_READERS: tuple[tuple[Protocol, Callable[[Array, Array], Iterator[pl.DataFrame]], int, int], ...] = (
    ("dns", dns.read_events, messages.DNS_QUERY, messages.DNS_RESPONSE),
    ("http", http.read_events, messages.REQUEST, messages.RESPONSE),
    ("tls", tls.read_events, messages.CLIENT_HELLO, messages.CERTIFICATE),
)


class EventDecoder:
    """The decoder of DNS, HTTP, TLS and downloads.

    Unless it is live, events come in few and large frames, since most of the cost of a small one is fixed.
    """

    def __init__(self, protocols: Collection[str], is_live: bool = False, max_open: int = MAX_OPEN_MESSAGES) -> None:
        self._protocols, self._is_live = set(protocols), is_live
        self._streams = create_streams(max_open)
        self._downloads = DownloadFinder() if "downloads" in protocols else None
        self._quic = QuicHellos()

    @property
    def cut_short(self) -> int:
        """How many messages were read only in part, because they were too long or too many."""
        return int(self._streams.totals["cut_short"][0]) + self._quic.passed_over

    def update(self, data: Array, packets: Array, captured: Array) -> Events:
        """Read a batch. `captured` is how many bytes of each packet's payload are in `data`."""
        done, dns_only = 0, self._protocols == {"dns"}
        while done < len(packets):
            earlier = self._streams.totals["found"][0]
            done += reassembly.gather(data, packets[done:], captured[done:], self._streams, dns_only)
            if self._downloads:
                self._downloads.look_through(self._streams, earlier)
            if done < len(packets):
                yield from self._read_found()
        if self._downloads:
            yield from self._downloads.update(data, packets, captured)
        yield from self._give_up(int(packets[-1]["time_us"]), reassembly.WAIT_US)
        if "tls" in self._protocols:
            self._quic.update(data, packets, captured)
        if self._is_live or len(self._quic) >= _HELLOS_AT_ONCE:
            yield from self._read_quic()
        if self._is_live:
            yield from self._read_found()

    def finish(self) -> Events:
        """Yield the events that are left, also those of unfinished messages."""
        if self._downloads:
            yield from self._downloads.finish()
        yield from self._give_up(0, -1)
        yield from self._read_found()
        self._quic.finish()
        yield from self._read_quic()

    def _read_quic(self) -> Events:
        for events in self._quic.take_events():
            if events.height:
                yield "tls", fit_schema("tls", events)

    def _give_up(self, now_us: int, wait_us: int) -> Events:
        while not reassembly.give_up(self._streams, now_us, wait_us):
            yield from self._read_found()

    def _read_found(self) -> Events:
        totals = self._streams.totals
        found = self._streams.found[: totals["found"][0]]
        if not len(found):
            return
        totals["found"] = totals["found_bytes"] = 0
        for protocol, read, *kinds in _READERS:
            if protocol in self._protocols:
                for events in read(self._streams.found_bytes, select(found, np.isin(found["kind"], kinds))):
                    yield protocol, fit_schema(protocol, events)
