"""The signs of a controller, and of innocence, each graded from 0 to 1. A model is a weight for each.

A few hundred infections are too few to learn such shapes, so they are set here and only the weights are fitted.
No address, TTL, year, or version of a system, a browser or TLS enters.
"""

import polars as pl

from threatsift.detectors.c2.services import DNS, IS_MAILBOX, IS_REMOTE_CONTROL
from threatsift.tables.ramps import log_ramp, ramp
from threatsift.tables.table import HOUR_US
from threatsift.traffic import services
from threatsift.traffic.packets.schema import TCP

col = pl.col


def _grade_requests(trait: str) -> pl.Expr:
    """Grade the share of the requests that have a trait. A few among a browser's many do not count."""
    return ramp(col(trait) / col("requests"), 0.1, 0.5)


def _speaks(*codes: int) -> pl.Expr:
    return col("service").is_in(codes).fill_null(False)


_IS_TCP = col("protocol") == TCP
_ODD_TCP = _IS_TCP & ~col("is_web") & ~col("is_service")
_IS_SWEEP, _IS_LOOKUP = col("swept") > 0, (col("port") == DNS) & ~col("by_lookup")
_IS_NAMED, _IS_REMOTE = col("name").is_not_null(), ~col("is_local")
_IS_UNRECOGNISED = _IS_TCP & (col("unrecognised") > col("records") / 2)
# Each beat is evidence against chance, the more so the less it jitters. Random gaps jitter by 0.69.
_NATS_PER_BEAT = (0.69 / (col("jitter_s") / col("interval_s")).clip(0.02)).log()
# A page that loads many things one after the other is steady for a few seconds.
_GRADE_OF_RHYTHM = log_ramp(col("beats") * col("interval_s"), 15, 60) * pl.max_horizontal(
    ramp(col("beats") * _NATS_PER_BEAT, 6, 20) * ramp(col("regularity"), 0.7, 0.92),
    # Under half of random gaps stay in the wide band, so a long run that does is a sleep with much jitter.
    log_ramp(col("beats"), 12, 30) * ramp(col("bounded_gaps"), 0.75, 0.92),
)
# So many signs build on it that planning their query would take longer than running it, were it not a column.
_RHYTHM = col("grade_of_rhythm")
_KEEPS_TIME = 1 - ramp((col("interval_s") - col("interval_s").round()).abs() + col("jitter_s"), 0.05, 0.15)
_HAS_NO_SIZES = col("size").is_null() & (col("failed_share") < 0.5)
# A check-in that makes a whole TLS handshake carries a chain of certificates.
_EXCHANGE = col("size") / (col("requests") / col("total")).clip(1)
_SMALL = pl.when(_HAS_NO_SIZES).then(1).when(_EXCHANGE > 0).then(1 - log_ramp(_EXCHANGE, 8000, 30_000)).otherwise(0)
_TINY = (1 - log_ramp(col("size"), 2500, 12_000)) * (col("size") > 0).fill_null(False)
_SAME_SIZE = pl.when(_HAS_NO_SIZES).then(0.7).otherwise(ramp(col("same_size"), 0.3, 0.8))
# Padding varies each size, but only within a band.
_ALIKE = pl.max_horizontal(_SAME_SIZE, 0.85 * ramp(col("near_size"), 0.8, 0.95) * log_ramp(col("beats"), 12, 48))
_SMALL_PACKETS = 1 - log_ramp((col("long_sent") + col("long_received")) / col("long_packets"), 300, 800)
_HELD = _ODD_TCP * log_ramp(col("long_packets"), 15, 60) * (1 - 0.5 * col("long_midway"))
# Without response codes: a negative answer comes with a record of the zone's authority, which makes it longer.
_LONG_ANSWERS = ramp(col("size") - 2 * col("request_size"), 40, 60) * ramp(col("same_size"), 0.35, 0.55)
_FAILING = (
    pl.when(col("answers") > 0).then(ramp(col("no_such_name") / col("answers"), 0.4, 0.7)).otherwise(_LONG_ANSWERS)
)
# Used by a good part of our hosts, or by dozens of them. A few hosts with one rare peer are not excused.
_WIDESPREAD = pl.max_horizontal(
    ramp(col("users") / col("hosts"), 0.2, 0.5) * log_ramp(col("users"), 4, 8), log_ramp(col("users"), 8, 30)
)
_IS_RARE = ~col("is_popular") & ~col("is_local_name")
_IS_HEXADECIMAL = col("site").str.contains(r"^[0-9a-f]{8,}\.") & col("site").str.contains(r"^[^.]*\d[a-f]+\d")
_READS_MAIL = IS_MAILBOX & _IS_NAMED & ~_IS_UNRECOGNISED
# Mail servers often sign their own certificates.
_OWES_CERTIFICATE = _IS_REMOTE & ~(_READS_MAIL | (_speaks(services.SMTP) & _IS_NAMED))
# Few updaters call every quarter of an hour without ever a pause.
_CALLS_DAY_AND_NIGHT = (
    log_ramp(col("beats"), 45, 85)
    * (1 - log_ramp(col("interval_s"), 1000, 1500))
    * ramp(col("beats") * col("interval_s") / col("recent_s"), 0.6, 0.8)
)
_JUST_BEFORE_S = 600

BEHAVIOURS = {
    "check_ins": _RHYTHM * _SMALL * (0.4 + 0.6 * _ALIKE),
    "retries": _IS_TCP * log_ramp(col("connections"), 8, 50) * ramp(col("failed_share"), 0.3, 0.7)
    * (1 - 0.5 * col("is_web")),
    "repeats": log_ramp(col("connections"), 25, 100) * _TINY * ramp(col("same_size"), 0.7, 0.95) * (1 - _RHYTHM),
    "heartbeat": _HELD * _SMALL_PACKETS * log_ramp(col("longest_s"), 120, 3600),
    # Who opened a connection that was joined midway is a guess, and so is which way is up.
    "upload": _HELD * ~col("long_midway") * log_ramp(col("longest_s"), 20, 60)
    * ramp(col("long_sent") / col("long_received").clip(1), 1, 1.5),
}  # fmt: skip
_OF_HOSTS = {
    "sweep": log_ramp(col("swept"), 10, 40) * (1 - 0.5 * col("is_web")),
    "failed_lookups": _IS_LOOKUP * _FAILING * log_ramp(col("count"), 150, 500)
    * log_ramp(col("connections") / col("recent_s").clip(1), 0.5, 2),
}  # fmt: skip
TRAITS = {
    "post": _grade_requests("posts"),
    "script": _grade_requests("to_scripts"),
    "post_to_root": _grade_requests("to_root"),
    "long_token": _grade_requests("with_tokens"),
    "false_browser": _grade_requests("as_false_browser"),
    "no_agent": _grade_requests("without_agent"),
    "no_accept": _grade_requests("without_accept"),
    "old_http": _grade_requests("in_http_1_0"),
    "fetches_program": _grade_requests("for_programs"),
    "bad_host": (col("to_bad_host") > 0) | col("has_unknown_suffix"),
    "request_to_address": (col("requests") > 0) & ~_IS_NAMED & _IS_REMOTE,
    "nameless_tls": (col("nameless") > col("hellos") / 2) & ~_IS_NAMED & _IS_REMOTE,
    "self_signed": (col("signs_itself") > 0) & _OWES_CERTIFICATE,
    "odd_certificate": (col("odd_subject") > 0) & _OWES_CERTIFICATE,
    "rare_fingerprint": log_ramp(col("fingerprinted_hosts") / col("fingerprint_users"), 10, 100),
    "rare_name": _IS_NAMED & _IS_RARE & ~col("is_open_service"),
    "open_service": col("is_open_service"),
    "generated_name": (_IS_RARE & ~col("is_shared"))
    * pl.max_horizontal(ramp(col("surprise"), 1, 7), _IS_HEXADECIMAL.fill_null(False)),
    "abused_suffix": _IS_RARE & col("has_abused_suffix"),
    "dynamic_dns": col("is_dynamic") & _IS_RARE,
    "no_lookup": col("sees_lookups") & ~_IS_NAMED & _IS_REMOTE & _IS_TCP & ~col("long_midway"),
    "unknown_protocol": _IS_UNRECOGNISED & _IS_REMOTE,
    "strange_port": _ODD_TCP & _speaks(services.HTTP, services.TLS) & _IS_REMOTE,
    "mail_or_ftp": _speaks(services.SMTP, services.FTP) & _IS_REMOTE & (col("bytes_sent") > 200),
    # A stealer hands over what it found, and wants little in return.
    "hands_over": (_IS_REMOTE & _IS_RARE & _IS_TCP & ~col("long_midway") & (col("users") == 1))
    * log_ramp(col("bytes_sent"), 10_000, 50_000)
    * log_ramp(col("bytes_sent") / col("bytes_received").clip(1), 4, 16),
}
AGGRAVATING = {
    "odd_port": _ODD_TCP,
    "remote_control_port": IS_REMOTE_CONTROL,
    # A slow poller must not come to look persistent only because more days are scanned.
    "persistence": _RHYTHM * log_ramp(pl.min_horizontal("beats", 86_400 / col("interval_s")), 12, 100),
    "several_hosts": _RHYTHM * (col("users_checking_in") > 1) * (1 - _WIDESPREAD) * _IS_RARE,
    "rare_program": log_ramp(col("hosts_with_programs") / col("program_users"), 2, 10) * _IS_REMOTE,
    "after_download": col("since_download_s").is_between(0.5, _JUST_BEFORE_S).fill_null(False),
    # What runs all day began when the computer did, along with everything else.
    "after_address_check": col("since_address_check_s").is_between(0.001, _JUST_BEFORE_S).fill_null(False)
    & (col("last_us") - col("first_us") < 6 * HOUR_US),
    "host_fails_lookups": log_ramp(col("host_no_such_name"), 5, 30)
    * ramp(col("host_no_such_name") / col("host_answers"), 0.2, 0.5),
}
EXCUSING = {
    # Without DNS in the input, nothing bears the name out or speaks against it.
    "popular_name": (col("is_popular") & ~col("is_unconfirmed"))
    * pl.when(col("looked_up") | col("by_proxy")).then(1).otherwise(0.6),
    "browsing": _grade_requests("referred"),
    "named_product": _grade_requests("by_product"),
    "own_headers": _grade_requests("with_own_headers"),
    # A service's own polling runs on a timer, and has no cause to vary it. Half a second may be rounding.
    "known_service": (col("is_service") & ~_IS_UNRECOGNISED & ~_speaks(services.SMTP, services.FTP))
    * (1 - _IS_TCP * _RHYTHM * ramp((col("jitter_s") - 0.5) / col("interval_s"), 0.01, 0.03)),
    "mail_client": _READS_MAIL,
    "ftp_download": col("fetches_by_ftp") & ~col("is_web"),
    "monitor": ramp(col("sites_on_timer"), 3, 5),
    # Requests that look odd are no sign if most hosts make them. Check-ins are, since implants spread.
    "common_software": (1 - _RHYTHM) * ramp(col("users") / col("hosts"), 0.4, 0.7) * ramp(col("users"), 2, 4),
    "local_server": col("is_local"),
    "shared_server": _WIDESPREAD,
    "large_provider": log_ramp(col("neighbours") + 1, 1, 6) * ~_IS_NAMED,
    "file_sharing": log_ramp(col("odd_peers"), 20, 100) * ~col("is_web"),
    "udp": ~_IS_TCP,
    # Schedulers keep to the second, where a program that sleeps drifts.
    "scheduled": _RHYTHM * (1 - log_ramp(col("beats"), 12, 24)) * _KEEPS_TIME,
    "long_schedule": _RHYTHM * log_ramp(col("beats"), 12, 24) * _KEEPS_TIME,
    # A name that is in constant use is asked for again whenever its answer expires.
    "lookup_timer": _RHYTHM * _KEEPS_TIME * col("by_lookup"),
    # Updaters poll slowly and steadily over HTTPS. A slow implant varies its sleep, or shows in its certificate.
    "slow_timer": _RHYTHM
    # Half of it answers for the rare name that such a program has, which a log without names does not show.
    * pl.when(_IS_NAMED).then(1).otherwise(0.5)
    * ((col("port") == 443) | col("by_lookup"))
    * (1 - ramp(col("signs_itself"), 0, 1))
    * log_ramp(col("interval_s"), 360, 840)
    * (1 - _CALLS_DAY_AND_NIGHT)
    * (1 - ramp(col("jitter_s") / col("interval_s"), 0.01, 0.025)),
}
_OF_SERVERS = BEHAVIOURS | TRAITS | AGGRAVATING | EXCUSING
BEHAVIOURS |= _OF_HOSTS
SIGNS = {name: sign.cast(pl.Float64) for name, sign in (_OF_SERVERS | _OF_HOSTS).items()}
_IS_ABOUT_HOST = _IS_SWEEP | (col("failed_lookups") > 0.5)


def grade_signs(channels: pl.DataFrame) -> pl.DataFrame:
    """Add a column for each sign. A sweep or a storm of lookups is about the host, so no sign of a server counts."""
    # Lazily, so that what several signs share is worked out once.
    channels = channels.with_columns(grade_of_rhythm=_GRADE_OF_RHYTHM)
    channels = channels.lazy().with_columns(**SIGNS).collect(engine="in-memory")
    if not channels.select(_IS_ABOUT_HOST.any()).item():
        return channels
    return channels.with_columns(pl.when(_IS_ABOUT_HOST).then(0).otherwise(name).alias(name) for name in _OF_SERVERS)
