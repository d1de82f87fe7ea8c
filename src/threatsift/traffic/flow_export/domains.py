"""What is remembered of each exporter's observation domains, within limits."""

from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field

import numpy as np

from threatsift._util.arrays import Array
from threatsift.traffic.flow_export.data_sets import INTERFACES
from threatsift.traffic.flow_export.health import ExporterHealth
from threatsift.traffic.flow_export.templates import Template

MAX_DOMAINS, MAX_TEMPLATES, MAX_DOMAIN_TEMPLATES, MAX_SAMPLERS = 16_384, 65_536, 1024, 256
# Room is made only at the cost of a domain that has been silent for this long, so junk cannot displace a router.
IDLE_US = 600_000_000
# A greater step in a sequence is a restart.
_LONGEST_GAP, _LONGEST_DELAY = 1 << 24, 4096
_MOST_SESSIONS = 16
_CLOCK_SLACK_US, _CLOCK_PAUSE_US = 5_000_000, 60_000_000

# The two halves of the sender's address, the version, and the domain's id.
Key = tuple[int, int, int, int]


@dataclass(slots=True)
class Domain:
    """One exporter's observation domain: its templates, its sampling rates and its clock."""

    heard_us: int = 0
    datagrams: int = 0
    templates: dict[int, Template] = field(default_factory=dict)
    # Rows of sampler and rate. It is replaced, never changed, since sets that wait to be read refer to it.
    samplers: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))
    # For records that name no sampler.
    rate: int = 0
    boot_ms: int = 0
    shift_us: int = 0
    _shifted_us: int = 0
    # By the sender's port: the latest sequence number, and how many units that message held.
    _sequences: dict[int, tuple[int, int | None]] = field(default_factory=dict)
    _has_general_rate: bool = False
    missing: int = 0

    def take_options(self, options: Array) -> None:
        """Take in the sampling rates and the boot time that option records state."""
        rates = dict(self.samplers.tolist())
        for sampler, rate, boot_ms in options.tolist():
            self.boot_ms = boot_ms if boot_ms > 0 else self.boot_ms
            if rate and sampler < INTERFACES:
                self.rate, self._has_general_rate = rate, True
            if rate and sampler >= 0 and (sampler in rates or len(rates) < MAX_SAMPLERS):
                rates[sampler] = rate
        self.samplers = np.array(list(rates.items()), np.int64).reshape(-1, 2)
        # The rates of interfaces say something of the others only while they agree.
        if rates and not self._has_general_rate:
            self.rate = min(rates.values()) if len(set(rates.values())) == 1 else 0

    def find_template(self, identifier: int, port: int) -> Template | None:
        """Return the session's own template, or else the latest, since some exporters change their port."""
        latest = self.templates.get(identifier)
        return (
            self.templates.get(_number_for_session(identifier, port), latest)
            if latest and latest.port != port
            else latest
        )

    def set_clock(self, export_us: int) -> None:
        """Keep the exporter's times near ours. The shift seldom changes, so that rates stay as they were measured."""
        is_off = abs(self.heard_us - export_us - self.shift_us) > _CLOCK_SLACK_US
        if is_off and self.heard_us - self._shifted_us > _CLOCK_PAUSE_US:
            self.shift_us, self._shifted_us = self.heard_us - export_us, self.heard_us

    def count_missed(self, sequence: int, units: int | None, port: int = 0) -> int:
        """Count the units that were lost before a message that holds this many. It is negative if that came late."""
        latest, before = self._sequences.get(port, (sequence, None))
        step = (sequence - latest + (1 << 31)) % (1 << 32) - (1 << 31)
        if units and -_LONGEST_DELAY < step < 0 and self.missing >= units:
            self.missing -= units
            return -units
        if len(self._sequences) >= _MOST_SESSIONS and port not in self._sequences:
            del self._sequences[next(iter(self._sequences))]
        self._sequences[port] = sequence, units
        # Some exporters count a message's own records into its number.
        if before is None or units is None or step == units or not before < step < _LONGEST_GAP:
            return 0
        self.missing += step - before
        return step - before


def _number_for_session(identifier: int, port: int) -> int:
    return (port + 1) << 16 | identifier


class Domains:
    """The domains of all exporters, in the order in which they were last heard."""

    def __init__(self) -> None:
        self._domains: OrderedDict[Key, Domain] = OrderedDict()
        self._templates = 0

    def record_datagram(self, key: Key, time_us: int) -> Domain | None:
        """Count a datagram, and return its domain, or None if that is new and there is no room."""
        domain = self._domains.get(key)
        if domain:
            self._domains.move_to_end(key)
        elif len(self._domains) < MAX_DOMAINS or self._forget_one(time_us):
            domain = self._domains[key] = Domain()
        else:
            return None
        domain.heard_us = time_us
        domain.datagrams += 1
        return domain

    def sum_health(self) -> defaultdict[tuple[int, int], ExporterHealth]:
        """Sum the counts of the domains by the two halves of their exporter's address."""
        exporters: defaultdict[tuple[int, int], ExporterHealth] = defaultdict(ExporterHealth)
        for key, domain in self._domains.items():
            health = exporters[key[:2]]
            health.heard_us = max(health.heard_us, domain.heard_us)
            health.datagrams += domain.datagrams
            health.missing += domain.missing
        return exporters

    def define(self, domain: Domain, identifier: int, template: Template) -> bool:
        """Keep a template, and say whether there was room. Each session of an exporter has its own (RFC 7011, 8.4)."""
        earlier = domain.templates.get(identifier)
        if earlier and earlier.port != template.port:
            self._keep(domain, _number_for_session(identifier, earlier.port), earlier)
        return self._keep(domain, identifier, template)

    def _keep(self, domain: Domain, identifier: int, template: Template) -> bool:
        """Store a template. A domain with too many gives up the one that it has not repeated for longest."""
        if identifier in domain.templates or len(domain.templates) == MAX_DOMAIN_TEMPLATES:
            del domain.templates[identifier if identifier in domain.templates else next(iter(domain.templates))]
            self._templates -= 1
        while self._templates >= MAX_TEMPLATES:
            if not self._forget_one(domain.heard_us):
                return False
        domain.templates[identifier] = template
        self._templates += 1
        return True

    def _forget_one(self, time_us: int) -> bool:
        key, oldest = next(iter(self._domains.items()))
        if time_us - oldest.heard_us < IDLE_US:
            return False
        self._templates -= len(self._domains.pop(key).templates)
        return True
