"""The signs of a controller, and of innocence, each graded from 0 to 1. A model is a weight for each.

A few hundred infections are too few to learn such shapes, so they are set here and only the weights are fitted.
No address, TTL, year, or version of a system, a browser or TLS enters. Each sign is a function of `c`, which has the
measures of some channels and the `grades` that signs share.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.times import HOUR_US
from threatsift.detectors.c2.grades import Grades
from threatsift.detectors.c2.services import DNS
from threatsift.tables.columns import Columns
from threatsift.tables.ramps import log_ramp, ramp
from threatsift.traffic import services

Signs = dict[str, Callable[[Grades], Any]]
_JUST_BEFORE_S = 600

BEHAVIOURS: Signs = {
    "check_ins": lambda c: c.rhythm * c.small * (0.4 + 0.6 * c.alike),
    "retries": lambda c: (
        c.is_tcp * log_ramp(c.connections, 8, 50) * ramp(c.failed_share, 0.3, 0.7) * (1 - 0.5 * c.is_web)
    ),
    "repeats": lambda c: log_ramp(c.connections, 25, 100) * c.tiny * ramp(c.same_size, 0.7, 0.95) * (1 - c.rhythm),
    "heartbeat": lambda c: (
        c.held
        * (1 - log_ramp((c.long_sent + c.long_received) / c.long_packets, 300, 800))
        * log_ramp(c.longest_s, 120, 3600)
    ),
    # Who opened a connection that was joined midway is a guess, and so is which way is up.
    "upload": lambda c: (
        c.held * ~c.long_midway * log_ramp(c.longest_s, 20, 60) * ramp(c.long_sent / c.long_received.clip(1), 1, 1.5)
    ),
}
_OF_HOSTS: Signs = {
    "sweep": lambda c: log_ramp(c.swept, 10, 40) * (1 - 0.5 * c.is_web),
    "failed_lookups": lambda c: (
        ((c.port == DNS) & ~c.by_lookup)
        * c.failing
        * log_ramp(c.count, 150, 500)
        * log_ramp(c.connections / c.recent_s.clip(1), 0.5, 2)
    ),
}
TRAITS: Signs = {
    "post": lambda c: c.grade_requests("posts"),
    "script": lambda c: c.grade_requests("to_scripts"),
    "post_to_root": lambda c: c.grade_requests("to_root"),
    "long_token": lambda c: c.grade_requests("with_tokens"),
    "false_browser": lambda c: c.grade_requests("as_false_browser"),
    "no_agent": lambda c: c.grade_requests("without_agent"),
    "no_accept": lambda c: c.grade_requests("without_accept"),
    "old_http": lambda c: c.grade_requests("in_http_1_0"),
    "fetches_program": lambda c: c.grade_requests("for_programs"),
    "bad_host": lambda c: (c.to_bad_host > 0) | c.has_unknown_suffix,
    "request_to_address": lambda c: (c.requests > 0) & ~c.is_named & c.is_remote,
    "nameless_tls": lambda c: (2 * c.nameless > c.hellos) & ~c.is_named & c.is_remote,
    "self_signed": lambda c: (c.signs_itself > 0) & c.owes_certificate,
    "odd_certificate": lambda c: (c.odd_subject > 0) & c.owes_certificate,
    "rare_fingerprint": lambda c: (
        (c.fingerprint_users > 0) * log_ramp(c.fingerprinted_hosts / c.fingerprint_users, 10, 100)
    ),
    "rare_name": lambda c: c.is_named & c.is_rare & ~c.is_open_service,
    "open_service": lambda c: c.is_open_service,
    "generated_name": lambda c: (c.is_rare & ~c.is_shared) * np.maximum(ramp(c.surprise, 1, 7), c.is_hexadecimal),
    "abused_suffix": lambda c: c.is_rare & c.has_abused_suffix,
    "dynamic_dns": lambda c: c.is_dynamic & c.is_rare,
    "no_lookup": lambda c: c.sees_lookups & ~c.is_named & c.is_remote & c.is_tcp & ~c.long_midway,
    "unknown_protocol": lambda c: c.is_unrecognised & c.is_remote,
    "strange_port": lambda c: c.is_odd_tcp & ((c.service == services.HTTP) | (c.service == services.TLS)) & c.is_remote,
    "mail_or_ftp": lambda c: c.speaks_mail_or_ftp & c.is_remote & (c.bytes_sent > 200),
    # A stealer hands over what it found, and wants little in return.
    "hands_over": lambda c: (
        (c.is_remote & c.is_rare & c.is_tcp & ~c.long_midway & (c.users == 1))
        * log_ramp(c.bytes_sent, 10_000, 50_000)
        * log_ramp(c.bytes_sent / c.bytes_received.clip(1), 4, 16)
    ),
}
AGGRAVATING: Signs = {
    "odd_port": lambda c: c.is_odd_tcp,
    "remote_control_port": lambda c: c.is_remote_control,
    # A slow poller must not come to look persistent only because more days are scanned.
    "persistence": lambda c: c.rhythm * log_ramp(np.fmin(c.beats, 86_400 / c.interval_s), 12, 100),
    "several_hosts": lambda c: c.rhythm * (c.users_checking_in > 1) * (1 - c.widespread) * c.is_rare,
    "rare_program": lambda c: (
        ((c.program_users > 0) & c.is_remote) * log_ramp(c.hosts_with_programs / c.program_users, 2, 10)
    ),
    "after_download": lambda c: (c.since_download_s >= 0.5) & (c.since_download_s <= _JUST_BEFORE_S),
    # What runs all day began when the computer did, along with everything else.
    "after_address_check": lambda c: (
        (c.since_address_check_s >= 0.001)
        & (c.since_address_check_s <= _JUST_BEFORE_S)
        & (c.last_us - c.first_us < 6 * HOUR_US)
    ),
    "host_fails_lookups": lambda c: (
        log_ramp(c.host_no_such_name, 5, 30) * ramp(c.host_no_such_name / c.host_answers, 0.2, 0.5)
    ),
}
EXCUSING: Signs = {
    # Without DNS in the input, nothing bears the name out or speaks against it.
    "popular_name": lambda c: (c.is_popular & ~c.is_unconfirmed) * np.where(c.looked_up | c.by_proxy, 1, 0.6),
    "browsing": lambda c: c.grade_requests("referred"),
    "named_product": lambda c: c.grade_requests("by_product"),
    "own_headers": lambda c: c.grade_requests("with_own_headers"),
    # A service's own polling runs on a timer, and has no cause to vary it. Half a second may be rounding.
    "known_service": lambda c: (
        (c.is_service & ~c.is_unrecognised & ~c.speaks_mail_or_ftp)
        * (1 - c.is_tcp * c.rhythm * ramp((c.jitter_s - 0.5) / c.interval_s, 0.01, 0.03))
    ),
    "mail_client": lambda c: c.reads_mail,
    "ftp_download": lambda c: c.fetches_by_ftp & ~c.is_web,
    "monitor": lambda c: ramp(c.sites_on_timer, 3, 5),
    # Requests that look odd are no sign if most hosts make them. Check-ins are, since implants spread.
    "common_software": lambda c: (1 - c.rhythm) * ramp(c.users / c.hosts, 0.4, 0.7) * ramp(c.users, 2, 4),
    "local_server": lambda c: c.is_local,
    "shared_server": lambda c: c.widespread,
    "large_provider": lambda c: log_ramp(c.neighbours + 1, 1, 6) * ~c.is_named,
    "file_sharing": lambda c: log_ramp(c.odd_peers, 20, 100) * ~c.is_web,
    "udp": lambda c: ~c.is_tcp,
    # Schedulers keep to the second, where a program that sleeps drifts.
    "scheduled": lambda c: c.rhythm * (1 - c.has_many_beats) * c.keeps_time,
    "long_schedule": lambda c: c.rhythm * c.has_many_beats * c.keeps_time,
    # A name that is in constant use is asked for again whenever its answer expires.
    "lookup_timer": lambda c: c.rhythm * c.keeps_time * c.by_lookup,
    # Updaters poll slowly and steadily over HTTPS. A slow implant varies its sleep, or shows in its certificate.
    "slow_timer": lambda c: (
        c.rhythm
        # Half of it answers for the rare name that such a program has, which a log without names does not show.
        * np.where(c.is_named, 1, 0.5)
        * (((c.port == 443) | c.by_lookup) & (c.signs_itself == 0))
        * log_ramp(c.interval_s, 360, 840)
        * (1 - c.calls_day_and_night)
        * (1 - ramp(c.jitter_s / c.interval_s, 0.01, 0.025))
    ),
}
_OF_SERVERS = BEHAVIOURS | TRAITS | AGGRAVATING | EXCUSING
BEHAVIOURS |= _OF_HOSTS
SIGNS = _OF_SERVERS | _OF_HOSTS


def grade_signs(channels: Columns) -> Columns:
    """Add a column for each sign."""
    return regrade_signs(channels.add(**_grade(channels, _OF_HOSTS)), _OF_SERVERS)


def regrade_signs(channels: Columns, signs: Signs) -> Columns:
    """Grade some signs of a server. A sweep or a storm of lookups is about the host, so there none of them counts."""
    grades, is_about_host = _grade(channels, signs), (channels.swept > 0) | (channels.failed_lookups > 0.5)
    if is_about_host.any():
        grades = {name: grade * ~is_about_host for name, grade in grades.items()}
    return channels.add(**grades)


def _grade(channels: Columns, signs: Mapping[str, Callable[[Grades], Any]]) -> dict[str, Array]:
    shared, grades = Grades(**vars(channels)), np.empty((len(signs), len(channels)))
    # A share of nothing is NaN, which is graded 0.
    with np.errstate(divide="ignore", invalid="ignore"):
        for row, sign in zip(grades, signs.values(), strict=True):
            row[:] = sign(shared)
    return dict(zip(signs, grades, strict=True))
