"""The grades and truths that several of the signs build on."""

from functools import cached_property

import numpy as np

from threatsift._util.arrays import Array
from threatsift.tables.columns import Columns
from threatsift.tables.ramps import log_ramp, ramp
from threatsift.traffic import services
from threatsift.traffic.packets.schema import TCP


class Grades(Columns):
    """Measured channels, with more columns that are each worked out when a sign first asks for them."""

    def grade_requests(self, trait: str) -> Array | float:
        """Grade the share of the requests that have a trait. A few among a browser's many do not count."""
        return ramp(self[trait] / self.requests, 0.1, 0.5) if self[trait].any() else 0.0

    @cached_property
    def is_tcp(self) -> Array:
        return np.asarray(self.protocol == TCP)

    @cached_property
    def is_odd_tcp(self) -> Array:
        return np.asarray(self.is_tcp & ~self.is_web & ~self.is_service)

    @cached_property
    def is_remote(self) -> Array:
        return np.asarray(~self.is_local)

    @cached_property
    def is_rare(self) -> Array:
        return np.asarray(~self.is_popular & ~self.is_local_name)

    @cached_property
    def is_unrecognised(self) -> Array:
        return np.asarray(self.is_tcp & (self.unrecognised > self.records / 2))

    @cached_property
    def speaks_mail_or_ftp(self) -> Array:
        return np.asarray((self.service == services.SMTP) | (self.service == services.FTP))

    @cached_property
    def reads_mail(self) -> Array:
        return np.asarray(self.is_mailbox & self.is_named & ~self.is_unrecognised)

    @cached_property
    def owes_certificate(self) -> Array:
        """Whether a proper certificate can be expected of the server. Mail servers often sign their own."""
        return np.asarray(self.is_remote & ~(self.reads_mail | ((self.service == services.SMTP) & self.is_named)))

    @cached_property
    def steadiness(self) -> Array:
        """How far the beats speak against chance, each the more the less it jitters. Random gaps jitter by 0.69."""
        nats_per_beat = np.log(0.69 / np.maximum(self.jitter_s / self.interval_s, 0.02))
        return ramp(self.beats * nats_per_beat, 6, 20) * ramp(self.regularity, 0.7, 0.92)

    @cached_property
    def rhythm(self) -> Array:
        # Under half of random gaps stay in the wide band, so a long run that does is a sleep with much jitter.
        stays_in_band = log_ramp(self.beats, 12, 30) * ramp(self.bounded_gaps, 0.75, 0.92)
        # A page that loads many things one after the other is steady for a few seconds.
        return np.asarray(log_ramp(self.beats * self.interval_s, 15, 60) * np.maximum(self.steadiness, stays_in_band))

    @cached_property
    def keeps_time(self) -> Array:
        """How closely the interval is a whole number of seconds, without jitter."""
        return 1 - ramp(np.abs(self.interval_s - self.interval_s.round()) + self.jitter_s, 0.05, 0.15)

    @cached_property
    def has_many_beats(self) -> Array:
        return log_ramp(self.beats, 12, 24)

    @cached_property
    def calls_day_and_night(self) -> Array:
        """How far it calls every quarter of an hour without ever a pause, which few updaters do."""
        is_often = log_ramp(self.beats, 45, 85) * (1 - log_ramp(self.interval_s, 1000, 1500))
        return np.asarray(is_often * ramp(self.beats * self.interval_s / self.recent_s, 0.6, 0.8))

    @cached_property
    def has_no_sizes(self) -> Array:
        return np.asarray(np.isnan(self.size) & (self.failed_share < 0.5))

    @cached_property
    def small(self) -> Array:
        """How small each exchange is. A check-in that makes a whole TLS handshake carries a chain of certificates."""
        exchange = self.size / np.maximum(self.requests / self.total, 1)
        return np.where(self.has_no_sizes, 1, (exchange > 0) * (1 - log_ramp(exchange, 8000, 30_000)))

    @cached_property
    def tiny(self) -> Array:
        return np.asarray((1 - log_ramp(self.size, 2500, 12_000)) * (self.size > 0))

    @cached_property
    def of_one_size(self) -> Array:
        return np.where(self.has_no_sizes, 0.7, ramp(self.same_size, 0.3, 0.8))

    @cached_property
    def alike(self) -> Array:
        """How alike the sizes are. Padding varies each size, but only within a band."""
        is_padded = 0.85 * ramp(self.near_size, 0.8, 0.95) * log_ramp(self.beats, 12, 48)
        return np.asarray(np.maximum(self.of_one_size, is_padded))

    @cached_property
    def held(self) -> Array:
        """How far the longest connection is a session that is held open on an odd port."""
        return np.asarray(self.is_odd_tcp * log_ramp(self.long_packets, 15, 60) * (1 - 0.5 * self.long_midway))

    @cached_property
    def failing(self) -> Array:
        """How far the lookups fail. Without response codes: a negative answer is longer, by the zone's authority."""
        long_answers = ramp(self.size - 2 * self.request_size, 40, 60) * ramp(self.same_size, 0.35, 0.55)
        return np.where(self.answers > 0, ramp(self.no_such_name / self.answers, 0.4, 0.7), long_answers)

    @cached_property
    def widespread(self) -> Array:
        """How far a good part of our hosts use the peer, or dozens of them. A few with one rare peer do not count."""
        by_share = ramp(self.users / self.hosts, 0.2, 0.5) * log_ramp(self.users, 4, 8)
        return np.asarray(np.maximum(by_share, log_ramp(self.users, 8, 30)))
