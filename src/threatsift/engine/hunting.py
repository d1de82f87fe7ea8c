"""`threatsift.hunt`: questions to the history of a `--state` folder. A hunt changes nothing in it."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload
from zoneinfo import ZoneInfo

from threatsift._util.files import PathLike
from threatsift._util.phrases import format_count, quote
from threatsift._util.times import convert_day
from threatsift.engine.driver import Driver
from threatsift.engine.planning import Planner
from threatsift.errors import UsageError
from threatsift.memory.history.catalog import FILE_NAME, Catalog, read_history
from threatsift.records.blocks import Record
from threatsift.records.cases import Case
from threatsift.records.contacts import Contact
from threatsift.records.findings import Finding, InputReport, time_us, utc_time
from threatsift.records.needs import Offer
from threatsift.records.settings import Settings
from threatsift.triage.expiry import parse_expiry, parse_span
from threatsift.triage.steps import Triage

if TYPE_CHECKING:
    import polars as pl

Moment = str | date | None
_HISTORY = Offer("history", ("flows", "dns", "http", "tls", "downloads", "leases"))
_PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 47: "gre", 58: "icmpv6", 132: "sctp"}


@overload
def hunt(*, state: PathLike | None = None, intel: None = None, **options: Any) -> Iterator[Contact]: ...
@overload
def hunt(
    *, state: PathLike | None = None, intel: PathLike | Sequence[PathLike], **options: Any
) -> Iterator[Finding | Case]: ...
def hunt(
    *,
    state: PathLike | None = None,
    intel: PathLike | Sequence[PathLike] | None = None,
    host: str | Iterable[str] = (),
    peer: str | Iterable[str] = (),
    since: Moment = None,
    until: Moment = None,
    allow: PathLike | None = None,
    **options: Any,
) -> Iterator[Contact | Finding | Case]:
    """Yield the remembered contacts that match, the earliest first, or with `intel` the findings on listed ones.

    `host` and `peer` are addresses, networks or names, or lists of them. A peer's name includes the names below
    it. `since` and `until` are dates, times or spans such as "7d". The other keywords are the command's
    options. What the history could not keep, and what a list left out, is said to the logger `threatsift`.
    """
    settings = Settings(intel=intel or (), allow=os.fspath(allow) if allow else None, **options)  # type: ignore[arg-type]
    hunting = Hunt(state, settings, host, peer, since, until)
    say = logging.getLogger("threatsift").warning
    if intel:
        for record in hunting.find_listed():
            if isinstance(record, Finding | Case):
                yield record
            elif isinstance(record, InputReport) and record.message:
                say(record.message)
    else:
        yield from list_contacts(hunting.find_contacts())
    for note in hunting.notes:
        say(note)


class Hunt:
    """One question to the history. The folder and the question are checked when it is made.

    `scope` and `notes` are known once it has been answered.
    """

    def __init__(
        self,
        state: PathLike | None,
        settings: Settings,
        hosts: str | Iterable[str] = (),
        peers: str | Iterable[str] = (),
        since: Moment = None,
        until: Moment = None,
    ) -> None:
        from threatsift.memory.search import Search

        if not state:
            raise UsageError("give the folder of an earlier scan or watch with --state DIR")
        self._folder, self._settings = Path(state), settings
        if not (self._folder / FILE_NAME).is_file():
            raise UsageError(self._describe_emptiness())
        with read_history(self._folder) as catalog:
            self._search = Search.parse(
                catalog,
                [hosts] if isinstance(hosts, str) else hosts,
                [peers] if isinstance(peers, str) else peers,
                _parse_moment(since, "--since", settings.timezone),
                _parse_moment(until, "--until", settings.timezone),
            )
        # The days that were searched, in words, and what those do not hold in full.
        self.scope = ""
        self.notes: list[str] = []

    def find_contacts(self) -> pl.DataFrame:
        """Return the matching contacts, as `Search.find_contacts` does but without those that only count overflow."""
        with read_history(self._folder) as catalog:
            self._describe_scope(catalog)
            return self._search.find_contacts(catalog).filter(is_overflow=False)

    def find_listed(self) -> Iterator[Record | Case]:
        """Yield the findings that a scan with the settings' lists would have made, then a report, then any cases."""
        planner = Planner(self._settings)
        return Triage(replace(self._settings, state=None), ()).apply(planner.add_list_notes(self._judge(planner)))

    def _judge(self, planner: Planner) -> Iterator[Record]:
        from threatsift.detectors.registry import get_spec
        from threatsift.inputs.indicators.loading import find_lists
        from threatsift.memory.replaying import replay_candidates

        driver = Driver(self._settings)
        driver.prepare(
            [each for each in planner.choose_models(_HISTORY) if get_spec(each.detector).with_indicators], _HISTORY
        )
        with read_history(self._folder) as catalog:
            rows = self._describe_scope(catalog)
            batches = replay_candidates(catalog, self._search, find_lists(self._settings.intel).load())
            yield from chain(driver.feed(batches, threaded=False), driver.finish())
        report = InputReport(source=str(self._folder), format="history", status="ok", records=rows)
        yield report.with_remarks(driver.get_remarks(report.source))

    def _describe_scope(self, catalog: Catalog) -> int:
        """Note which days are searched and what is missing from them, and return the number of their records."""
        from threatsift.memory.search import RECORD_TABLES

        if not catalog.parts:
            raise UsageError(self._describe_emptiness())
        parts = [part for table in RECORD_TABLES for part in self._search.find_parts(catalog, table)]
        if not parts:
            held = _describe_days([part.day for part in catalog.parts])
            raise UsageError(f"nothing is remembered of that time; {self._folder} holds {held}")
        self.scope = _describe_days([part.day for part in parts])
        overflow = self._search.count_overflow(catalog)
        if overflow:
            records = format_count(overflow, "record")
            self.notes = [f"about {records} of crowded hours were kept only as a count, and could not be searched"]
        return sum(part.records for part in parts)

    def _describe_emptiness(self) -> str:
        return f"{self._folder} remembers no traffic; run scan or watch with --state {self._folder} first"


def list_contacts(rows: pl.DataFrame) -> Iterator[Contact]:
    """Yield a `Contact` for each row of `Hunt.find_contacts`."""
    for row in rows.drop("is_overflow").iter_rows(named=True):
        protocol = row["protocol"]
        row["protocol"] = _PROTOCOLS.get(protocol, str(protocol)) if protocol else None
        row["direction"] = "inbound" if row.pop("is_inbound") else "outbound"
        row["first"], row["last"] = utc_time(row.pop("first_us")), utc_time(row.pop("last_us"))
        yield Contact(**row)


def _describe_days(days: Sequence[int]) -> str:
    first, last = convert_day(min(days)), convert_day(max(days))
    return f"the day {first}" if first == last else f"{len(set(days)):,} days from {first} to {last}"


def _parse_moment(value: Moment, option: str, timezone: str | None) -> int | None:
    """Read a time, a span back from now, or a date, of which `--until` takes the end and `--since` the start."""
    if value is None:
        return None
    span = parse_span(value) if isinstance(value, str) else None
    if span is not None:
        return time_us(datetime.now(UTC)) - span // timedelta(microseconds=1)
    try:
        moment = parse_expiry(value)
    except ValueError:
        examples = "a date such as 2026-03-04, a time such as 2026-03-04T09:30, or a span such as 7d"
        raise UsageError(f"{option} takes {examples}, and {quote(str(value))} is none") from None
    if option == "--since" and moment.time() == time.max:
        moment = datetime.combine(moment.date(), time.min, UTC)
    if timezone and not _has_time_zone(value):
        moment = moment.replace(tzinfo=ZoneInfo(timezone))
    return time_us(moment)


def _has_time_zone(value: str | date) -> bool:
    if isinstance(value, str):
        return ":" in value and datetime.fromisoformat(value.strip().upper()).tzinfo is not None
    return isinstance(value, datetime) and value.tzinfo is not None
