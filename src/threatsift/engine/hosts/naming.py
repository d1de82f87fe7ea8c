"""Which machine held an address when, and who was logged on to it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from threatsift._util.times import DAY_US, HOUR_US
from threatsift.tables.table import Rows, Totals

col = pl.col
Row = Mapping[str, Any]
HOST = ("src_high", "src_low")
_LONGEST_NAME = 253

LEASES = Rows(what="the names of hosts", group=HOST, matters=False)
LOGONS = Totals(what="the logons of hosts", keys=(*HOST, "user", "host_name", "hour_number"), group=HOST, matters=False)


def extract_leases(events: pl.DataFrame) -> pl.DataFrame:
    """Return the columns that say which machine held an address when."""
    return events.select(*HOST, "time_us", "mac", "is_overheard", col("host_name").str.head(_LONGEST_NAME))


def extract_from_kerberos(events: pl.DataFrame) -> pl.DataFrame:
    """Return the accounts that got a ticket. That of a computer is its name and a dollar sign."""
    account = col("client").str.replace("@.*", "")
    machine = account.str.extract(r"^(.+)\$$").str.to_uppercase()
    return _list_logons(events.filter(error=0), account, machine)


def extract_from_ntlm(events: pl.DataFrame) -> pl.DataFrame:
    """Return the logons, each with the name that its machine gave. One that failed names no user."""
    return _list_logons(events, pl.when(col("success").fill_null(True)).then("user"), col("host_name"))


def _list_logons(events: pl.DataFrame, account: pl.Expr, machine: pl.Expr) -> pl.DataFrame:
    user = pl.when(~account.str.contains(r"(?i)\$$|/|^(anonymous.*)?$")).then(account)
    names = {"user": user.str.head(_LONGEST_NAME), "host_name": machine.str.head(_LONGEST_NAME)}
    rows = events.select(*HOST, "time_us", "source", **names, hour_number=col("time_us") // HOUR_US)
    return rows.filter(col("src_low").is_not_null(), col("user").is_not_null() | col("host_name").is_not_null())


def name_host(leases: Sequence[Row], logons: Sequence[Row], start_us: int, end_us: int) -> dict[str, str | None]:
    """Return the name, the MAC address and the user of the machine that held an address during a finding."""
    leases = sorted(leases, key=lambda row: (row["time_us"], row["mac"] or "", row["host_name"] or ""))
    granted = [row for row in leases if not row.get("is_overheard")]
    # Where the log begins later than the lease, its first renewal tells, if the finding still lasted.
    earlier = [row for row in granted if row["time_us"] <= start_us]
    lease = earlier[-1] if earlier else next((row for row in granted if row["time_us"] <= end_us), None)
    # What was said before this machine got the address, or after another did, is not about it.
    moment_us, mac = (lease["time_us"], lease["mac"]) if lease else (start_us, None)
    others_us = [row["time_us"] for row in granted if mac and row["mac"] not in (None, mac)]
    since_us = max((each for each in others_us if each < moment_us), default=None)
    if since_us is not None:
        since_us = min(row["time_us"] for row in granted if row["time_us"] > since_us)
    until_us = min([end_us + HOUR_US, *(each for each in others_us if each > moment_us)])
    span_us = max(since_us or 0, min(moment_us, start_us - DAY_US)), until_us

    heard = _order_by_nearness([row for row in leases if row.get("is_overheard")], "time_us", span_us, start_us)
    logons = _order_by_nearness(logons, "first_us", span_us, end_us)
    # Not every message of a machine has its name.
    own = [row for row in granted if row is lease or (mac and row["mac"] == mac)]
    own.sort(key=lambda row: (row["time_us"] > start_us, abs(row["time_us"] - start_us)))
    macs = Counter(row["mac"] for row in heard if row["mac"]).most_common(1)
    return {
        "host_name": next((row["host_name"] for row in (*own, *heard, *logons) if row["host_name"]), None),
        "host_mac": mac or (macs[0][0] if macs else None),
        "host_user": next((row["user"] for row in logons if row["user"]), None),
    }


def _order_by_nearness(rows: Sequence[Row], time: str, span_us: tuple[int, int], moment_us: int) -> list[Row]:
    """Return the rows within a span: those up to a moment from the latest back, and then the later ones."""
    within = [row for row in rows if span_us[0] <= row[time] < span_us[1]]
    return sorted(within, key=lambda row: (row[time] > moment_us, abs(row[time] - moment_us), str(row.get("user"))))
