"""Which uploads, long connections and pings are findings, and their scores. A half is the least that alerts."""

import polars as pl

from threatsift._util.times import DAY_US, HOUR_US
from threatsift.detectors.exfil.limits import Limits

col = pl.col
# A peer that more hosts use is the office's own.
_MOST_USERS = 2
# An intruder may upload from several hosts. An unknown peer stays rare with this many, if they are few of all hosts.
_MOST_USERS_AMONG_MANY, _HOSTS_PER_USER, _TIMES_LIMIT_AMONG_MANY = 5, 8, 4
# With fewer hosts than this, one user of a cloud drive may be all that it has.
_FEWEST_HOSTS_OF_OFFICE = 15
_TIMES_USUAL = 5
# Mail programs wait for new mail on an open connection, and devices wait for commands by MQTT or XMPP.
_WAITING_PORTS = (143, 993, 1883, 8883, 5222, 5223)
_IDLE_BYTES_PER_HOUR = 5000
_FEWEST_PINGS, _MOST_PINGS_PER_S = 50, 2000

_IS_RARE = (col("users") <= _MOST_USERS) & ~col("is_local_name")
_IS_UNKNOWN = ~col("is_popular") & ~col("is_drives") & ~col("is_backup_services")
# Memory ranks a path that the host takes every day below a new one. It never takes the alert away.
_IS_ROUTINE = col("days_on_path") >= 2


def score_uploads(rows: pl.DataFrame, limits: Limits) -> pl.DataFrame:
    """Return the destinations to which their host mostly sent, each with the `score` of that upload."""
    is_stray_drive = col("is_drives") & (col("hosts") >= _FEWEST_HOSTS_OF_OFFICE)
    is_doubtful = col("name").is_not_null() & (_IS_UNKNOWN | col("is_file_sharing") | is_stray_drive)
    is_unusual = col("is_new_peer") & (col("file_sent") >= _TIMES_USUAL * col("usual_sent"))
    least_mb = pl.min_horizontal(
        pl.when(is_doubtful).then(limits.upload_mb),
        pl.when(col("name").is_null()).then(limits.unnamed_upload_mb),
        pl.when(is_unusual).then(pl.when(col("is_popular")).then(limits.upload_mb).otherwise(limits.new_upload_mb)),
    )
    # Honest uploads add up over the days too, so a longer one must be larger.
    days = ((col("last_us") - col("start_us")) / DAY_US).clip(1)
    excess = col("file_sent") / 1e6 / days.sqrt() / least_mb
    is_routine = _IS_ROUTINE & (col("file_sent") / days <= _TIMES_USUAL * col("usual_to_peer"))
    has_few_users = (col("users") <= _MOST_USERS_AMONG_MANY) & (col("users") * _HOSTS_PER_USER <= col("hosts"))
    is_rare = _IS_RARE | (has_few_users & _IS_UNKNOWN & ~col("is_local_name") & (excess >= _TIMES_LIMIT_AMONG_MANY))
    rows = rows.filter(is_rare, col("file_sent") >= limits.upload_ratio * col("file_received"))
    return rows.with_columns(score=_grade(excess, 0.7, 0.95, is_routine), is_routine=is_routine).drop_nulls("score")


def score_long_connections(rows: pl.DataFrame, limits: Limits) -> pl.DataFrame:
    """Return the rare names to which their host held a connection, each with its `score`."""
    longest = col("longest").struct
    is_waiting = longest["dst_port"].is_in(_WAITING_PORTS) & ~col("is_new_peer")
    is_used = (longest["sent"] > 0) & (longest["received"] > 0)
    rows = rows.filter(_IS_RARE, _IS_UNKNOWN, col("name").is_not_null(), col("held_us") > 0, is_used, ~is_waiting)
    hours = pl.when("is_new_peer").then(limits.new_held_hours).otherwise(limits.held_hours)
    # A device that only keeps its line open sends next to nothing.
    is_idle = longest["sent"] + longest["received"] < _IDLE_BYTES_PER_HOUR * col("held_us") / HOUR_US
    hours *= 1 + is_idle
    score = _grade(col("held_us") / HOUR_US / hours, 0.55, 0.8, _IS_ROUTINE)
    return rows.with_columns(score=score, is_routine=_IS_ROUTINE)


def score_pings(pings: pl.DataFrame, limits: Limits) -> pl.DataFrame:
    """Return the pings that carry data, each with its `score`. An echo returns just what it was sent."""
    asked, answered = (col(way) / col(f"packets_{way}") for way in ("sent", "received"))
    is_answered = col("packets_received") >= col("packets_sent") / 20
    # A router's error quotes the ping, but only its start, so one of the two must be larger than such a quote.
    differs = (pl.max_horizontal(asked, answered) >= 100) & ((asked / answered).log(2).abs() >= 0.5)
    is_no_echo = pl.when(is_answered).then(differs | (col("packets_received") > 1.5 * col("packets_sent")))
    carries_data = is_no_echo.otherwise(False) | (col("varies") & (asked >= 200))
    # Anything faster is a flood.
    is_paced = col("packets_sent") <= _MOST_PINGS_PER_S * ((col("last_us") - col("start_us")) / 1e6).clip(1)
    rows = pings.filter(carries_data, is_paced, col("packets_sent") >= _FEWEST_PINGS)
    excess = (col("sent") + col("received")) / 1e3 / limits.tunnel_kb
    return rows.with_columns(score=_grade(excess, 0.7, 0.95, pl.lit(False)))


def _grade(excess: pl.Expr, at_limit: float, highest: float, is_routine: pl.Expr) -> pl.Expr:
    """Score how many times its limit something is. Thirty times gets the highest score."""
    above = pl.when(is_routine).then(0.5).otherwise(at_limit + (highest - at_limit) * excess.log(30).clip(0, 1))
    return pl.when(excess >= 1).then(above).otherwise(0.49 * excess)
