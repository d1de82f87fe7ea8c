"""What the memory says of the paths between hosts: a daily one ranks far below a new one, and still alerts."""

from typing import TYPE_CHECKING

import polars as pl

from threatsift._util.times import DAY_US
from threatsift.detectors.spread.signs import ACTOR, MOVEMENT, TARGET, get_property
from threatsift.traffic.addresses import format_addresses

if TYPE_CHECKING:
    from threatsift.memory.view import MemoryView

col = pl.col
_REMEMBERED_DAYS = 28
# A path is usual if it was used on this many earlier days, or on every one of at least two.
_USUAL_DAYS = 3
# With this many days behind it, a host that never went to most of its targets is no longer taken for their server.
_DAYS_TO_DOUBT = 14
_DOUBTED = ["routine", "agents", "backup"]
_ADMIN_PORTS = [135, 139, 445, 3389, 5985, 5986]
_PAIR = ["host", "peer"]


def add_history(signs: pl.DataFrame, memory: "MemoryView") -> pl.DataFrame:
    """Set `path` to "usual" or "new". It stays null for a server, to which every host has a daily path."""
    start_us = int(signs["first_us"].to_numpy().min())
    known_days = memory.count_days(start_us)
    if not known_days:
        return signs
    signs = signs.with_columns(host=format_addresses(*signs[ACTOR]), peer=format_addresses(*signs[TARGET]))
    is_asked = (get_property("verdict") == MOVEMENT) & get_property("is_also_honest")
    is_asked &= ~col("to_controller") & ~col("to_server")
    contacts = memory.read_contacts(signs.filter(is_asked)[_PAIR], start_us, _REMEMBERED_DAYS)
    used = contacts.filter(col("port").is_in(_ADMIN_PORTS), col("count") > col("unanswered"))
    signs = signs.join(used.group_by(_PAIR).agg(days=(col("hour_us") // DAY_US).n_unique()), _PAIR, "left")
    is_usual = col("days") >= max(2, min(_USUAL_DAYS, known_days))
    path = pl.when(is_usual).then(pl.lit("usual")).when(col("days").is_null()).then(pl.lit("new"))
    signs = signs.with_columns(path=pl.when(is_asked).then(path))
    is_mostly_new = (col("path") == "new").mean().over(*ACTOR, "sign") > 0.5
    is_doubted = col("excuse").is_in(_DOUBTED) & is_mostly_new & (known_days >= _DAYS_TO_DOUBT)
    return signs.with_columns(excuse=pl.when(is_doubted).then(None).otherwise("excuse")).drop(*_PAIR, "days")
