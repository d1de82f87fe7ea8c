"""From datagrams to records. Headers and templates are read one by one, and all the records of a batch at once."""

import struct
from collections import Counter, OrderedDict
from itertools import chain
from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift.tables.records import concatenate
from threatsift.traffic.flow_export import data_sets, sflow
from threatsift.traffic.flow_export.domains import MAX_SAMPLERS, Domain, Domains, Key
from threatsift.traffic.flow_export.health import ExporterHealth
from threatsift.traffic.flow_export.layouts import LEAST_RECORD_BYTES, RECORD, UNSTATED
from threatsift.traffic.flow_export.recognition import IPFIX, NETFLOW_5, NETFLOW_9, SFLOW, read_version
from threatsift.traffic.flow_export.templates import NETFLOW_5 as FIXED_TEMPLATE
from threatsift.traffic.flow_export.templates import ROLES, MalformedError, Template, read_templates
from threatsift.traffic.flow_export.totals import RunningTotals
from threatsift.traffic.packets.schema import PACKET

NOT_EXPORT, MALFORMED, NO_TEMPLATE = "not flow export", "malformed datagram", "data set without its template"
NO_ADDRESSES, NO_ROOM = "no IP addresses", "too many exporters or templates"
UNCHANGED = "running totals that had not grown"
MAX_HELD_BYTES = 8 << 20
_HELD_OVERHEAD_BYTES = 512

_HEADER_5, _HEADER_9 = struct.Struct(">2xHIIIIHH"), struct.Struct(">4xIIII")
_HEADER_IPFIX, _SET_HEADER, _SFLOW_TAIL = struct.Struct(">4xIII"), struct.Struct(">HH"), struct.Struct(">II4xI")
# The ids of the sets that hold templates, and whether those describe options.
_TEMPLATE_SETS = {(NETFLOW_9, 0): False, (NETFLOW_9, 1): True, (IPFIX, 2): False, (IPFIX, 3): True}

# The time of export, and the exporter's uptime in milliseconds.
Stamp = tuple[int, int]


class ExportDecoder:
    """The decoder of NetFlow, IPFIX and sFlow.

    With `sets_clocks`, the times of an exporter whose clock is off are moved to when its datagrams came.
    """

    def __init__(self, sets_clocks: bool = False) -> None:
        self._sets_clocks = sets_clocks
        # What was passed over, by reason. The caller may empty it.
        self.skipped: Counter[str] = Counter()
        # By the gaps in the sequence numbers: records for NetFlow v5 and IPFIX, datagrams for the others.
        self.lost: Counter[str] = Counter()
        self._domains, self._totals = Domains(), RunningTotals()
        self._held: OrderedDict[tuple[Key, int], list[tuple[bytes, Stamp]]] = OrderedDict()
        self._held_bytes = 0
        # The source port of the datagram that is being read.
        self._port = 0
        self._values, self._options = np.zeros((ROLES, 2), np.int64), np.zeros((MAX_SAMPLERS, 3), np.int64)
        self._batch = _Batch(b"")

    @property
    def held_sets(self) -> int:
        return sum(map(len, self._held.values()))

    def sum_health(self) -> dict[tuple[int, int], ExporterHealth]:
        """Return the counts of each exporter, by the two halves of its address."""
        exporters = self._domains.sum_health()
        for (key, _), sets in self._held.items():
            exporters[key[:2]].waiting_sets += len(sets)
        return exporters

    def decode(self, data: bytes, datagrams: Array) -> tuple[Array, list[tuple[int, int]]]:
        """Return the records, in the layout `RECORD`, and the addresses that their field `exporter` counts into."""
        self._batch = batch = _Batch(data)
        readers = {
            NETFLOW_5: self._read_netflow_5,
            NETFLOW_9: self._read_netflow_9,
            IPFIX: self._read_ipfix,
            SFLOW: self._read_sflow,
        }
        for time_us, high, low, at, end, port in datagrams.tolist():
            self._port = port
            version = read_version(data, at, end)
            if version:
                try:
                    readers[version](data, at, end, time_us, high, low)
                except MalformedError:
                    self.skipped[MALFORMED] += 1
            else:
                self.skipped[NOT_EXPORT] += 1
        stated, exporters = batch.read_records(self._values, self.skipped), list(batch.exporters)
        records = self._totals.convert_to_increments(stated, exporters)
        unchanged = len(stated) - len(records)
        if unchanged:
            self.skipped[UNCHANGED] += unchanged
        return records, exporters

    def _find_domain(self, key: Key, time_us: int, export_us: int = 0) -> Domain | None:
        domain = self._domains.record_datagram(key, time_us)
        if not domain:
            self.skipped[NO_ROOM] += 1
        elif self._sets_clocks:
            domain.set_clock(export_us)
        return domain

    def _read_netflow_5(self, data: bytes, at: int, end: int, time_us: int, high: int, low: int) -> None:
        count, uptime_ms, seconds, nanoseconds, sequence, engine, sampling = _HEADER_5.unpack_from(data, at)
        key, export_us = (high, low, NETFLOW_5, engine), seconds * 1_000_000 + nanoseconds // 1000
        domain = self._find_domain(key, time_us, export_us)
        if domain:
            domain.rate = sampling & 0x3FFF  # the top two bits are the mode
            self._batch.add(at + 24, at + 24 + 48 * count, FIXED_TEMPLATE, key, domain, (export_us, uptime_ms))
            self.lost["record"] += domain.count_missed(sequence, count)

    def _read_netflow_9(self, data: bytes, at: int, end: int, time_us: int, high: int, low: int) -> None:
        uptime_ms, seconds, sequence, source = _HEADER_9.unpack_from(data, at)
        key, export_us = (high, low, NETFLOW_9, source), seconds * 1_000_000
        domain = self._find_domain(key, time_us, export_us)
        if domain:
            self.lost["datagram"] += domain.count_missed(sequence, 1, self._port)
            self._read_sets(data, at + 20, end, key, domain, (export_us, uptime_ms))

    def _read_ipfix(self, data: bytes, at: int, end: int, time_us: int, high: int, low: int) -> None:
        seconds, sequence, source = _HEADER_IPFIX.unpack_from(data, at)
        key, export_us = (high, low, IPFIX, source), seconds * 1_000_000
        domain = self._find_domain(key, time_us, export_us)
        if domain:
            end = at + _SET_HEADER.unpack_from(data, at)[1]
            count = self._read_sets(data, at + 16, end, key, domain, (export_us, UNSTATED))
            self.lost["record"] += domain.count_missed(sequence, count, self._port)

    def _read_sflow(self, data: bytes, at: int, end: int, time_us: int, high: int, low: int) -> None:
        tail = at + (12 if data[at + 7] == 1 else 24)
        part, sequence, count = _SFLOW_TAIL.unpack_from(data, tail)
        # It has no templates, so it is read even when there is no room to follow its sequence.
        domain = self._domains.record_datagram(
            (high, low, SFLOW, int.from_bytes(data[at + 8 : tail]) << 32 | part), time_us
        )
        if domain:
            self.lost["datagram"] += domain.count_missed(sequence, 1)
        self._batch.samples.append((tail + 16, end, count, time_us, self._batch.number_exporter(high, low)))

    def _read_sets(self, data: bytes, at: int, end: int, key: Key, domain: Domain, stamp: Stamp) -> int | None:
        """Return the number of records, or None where exporters and collectors may count them differently."""
        count, is_certain = 0, True
        while at + 4 <= end:
            identifier, length = _SET_HEADER.unpack_from(data, at)
            if not identifier and not length:  # padding
                break
            if length < 4 or at + length > end:
                raise MalformedError
            template = domain.find_template(identifier, self._port)
            if template:
                count += self._read_data(at + 4, at + length, template, key, domain, stamp)
                is_certain &= not template.is_options
            elif identifier >= 256:
                self._hold(key, identifier, data[at + 4 : at + length], stamp)
                is_certain = False
            elif (key[2], identifier) in _TEMPLATE_SETS:
                is_options = _TEMPLATE_SETS[key[2], identifier]
                for number, template in read_templates(data[at + 4 : at + length], key[2] == IPFIX, is_options):
                    self._define(key, domain, number, template._replace(port=self._port))
                is_certain = False
            at += length
        return count if is_certain else None

    def _read_data(self, at: int, end: int, template: Template, key: Key, domain: Domain, stamp: Stamp) -> int:
        count = (end - at) // template.least_bytes
        if template.is_options:
            body = self._batch.slice(at, end)
            found = data_sets.read_options(body, 0, len(body), template.fields, self._values, self._options)
            if found:
                domain.take_options(self._options[:found])
            return count
        if template.is_variable:
            body = self._batch.slice(at, end)
            count = data_sets.count_records(body, 0, len(body), template.fields, template.least_bytes, self._values)
        if not count and end - at > 3:
            self.skipped[MALFORMED] += 1
        elif template.has_addresses:
            self._batch.add(at, end, template, key, domain, stamp)
        else:
            self.skipped[NO_ADDRESSES] += count
        return count

    def _define(self, key: Key, domain: Domain, identifier: int, template: Template) -> None:
        if not self._domains.define(domain, identifier, template):
            self.skipped[NO_ROOM] += 1
            return
        for body, stamp in self._held.pop((key, identifier), ()):
            self._held_bytes -= len(body) + _HELD_OVERHEAD_BYTES
            self._read_data(*self._batch.extend(body), template, key, domain, stamp)

    def _hold(self, key: Key, identifier: int, body: bytes, stamp: Stamp) -> None:
        self._held.setdefault((key, identifier), []).append((body, stamp))
        self._held_bytes += len(body) + _HELD_OVERHEAD_BYTES
        while self._held_bytes > MAX_HELD_BYTES:
            _, given_up = self._held.popitem(last=False)
            self._held_bytes -= sum(len(each) + _HELD_OVERHEAD_BYTES for each, _ in given_up)
            self.skipped[NO_TEMPLATE] += len(given_up)


class _Tables:
    """Arrays laid end to end, each once."""

    def __init__(self, columns: int, dtype: type[np.integer[Any]]) -> None:
        self._parts, self._rows = [np.empty((0, columns), dtype)], 0
        self._spans: dict[int, tuple[int, int]] = {}

    def place(self, part: Array) -> tuple[int, int]:
        """Append an array unless it is already there, and return its first row and the row after its last."""
        span = self._spans.get(id(part))
        if not span:
            span = self._spans[id(part)] = (self._rows, self._rows + len(part))
            self._parts.append(part)
            self._rows = span[1]
        return span

    def join(self) -> Array:
        return np.concatenate(self._parts)


class _Batch:
    """The data sets and samples that wait for the kernels."""

    def __init__(self, data: bytes) -> None:
        self._data, self._released = data, bytearray()
        self._sets: list[tuple[int, ...]] = []
        self._fields, self._samplers = _Tables(3, np.uint16), _Tables(2, np.int64)
        self.samples: list[tuple[int, ...]] = []
        self.exporters: dict[tuple[int, int], int] = {}

    def number_exporter(self, high: int, low: int) -> int:
        return self.exporters.setdefault((high, low), len(self.exporters))

    def extend(self, body: bytes) -> tuple[int, int]:
        """Add a set of an earlier batch, and say where it lies."""
        at = len(self._data) + len(self._released)
        self._released += body
        return at, at + len(body)

    def slice(self, at: int, end: int) -> Array:
        size = len(self._data)
        return np.frombuffer(self._data[at:end] if at < size else bytes(self._released[at - size : end - size]), "u1")

    def add(self, at: int, end: int, template: Template, key: Key, domain: Domain, stamp: Stamp) -> None:
        self._sets.append(
            (
                at, end, *self._fields.place(template.fields), template.least_bytes,
                *self._samplers.place(domain.samplers), self.number_exporter(key[0], key[1]), *stamp,
                domain.boot_ms, domain.shift_us, domain.rate,
            )
        )  # fmt: skip

    def read_records(self, values: Array, skipped: Counter[str]) -> Array:
        data = np.frombuffer(self._data + self._released if self._released else self._data, np.uint8)
        packet, parts = np.zeros(1, PACKET), []
        if self._sets:
            sets, records = _build_table(self._sets, data_sets.DATA_SET)
            fields, samplers = self._fields.join(), self._samplers.join()
            count, not_ip = data_sets.read_data_sets(data, sets, fields, samplers, values, packet, records)
            skipped[NO_ADDRESSES] += not_ip
            parts.append(records[:count])
        if self.samples:
            samples, records = _build_table(self.samples, sflow.SAMPLES)
            count, not_ip, malformed = sflow.read_samples(data, samples, packet, records)
            skipped.update({NO_ADDRESSES: not_ip, MALFORMED: malformed})
            parts.append(records[:count])
        return parts[0] if len(parts) == 1 else concatenate([np.empty(0, RECORD), *parts])


def _build_table(rows: list[tuple[int, ...]], dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Return the rows as an array, and room for all the records that they can hold."""
    table = np.fromiter(chain.from_iterable(rows), np.int64).view(dtype)
    return table, np.empty(int((table["end"] - table["at"]).sum()) // LEAST_RECORD_BYTES + 1, RECORD)
