"""The page of a host or a peer. One address can be both, so both show the same things."""

import ipaddress
from collections.abc import Iterable
from datetime import date
from operator import attrgetter
from typing import Annotated, NamedTuple

import polars as pl
from fastapi import APIRouter, Query, Response

from threatsift._util.phrases import format_count, format_size
from threatsift._util.times import convert_day
from threatsift.memory.profiles import Order, Subject, read_profile
from threatsift.output.report.charts import WIDTH, draw_bar
from threatsift.records.cases import Case
from threatsift.server.pages.rendering import render_page
from threatsift.server.site import CurrentSite

_FEWEST_DAYS, _MOST_DAYS, _MOST_CASES, _MOST_MARKS = 14, 180, 50, 50
router = APIRouter()


class DayBar(NamedTuple):
    """One day of the chart: the paths of what was sent and received, and the words for them."""

    sent: str
    received: str
    words: str


class DayChart(NamedTuple):
    """The bytes of each day, from the `first` to the `last`. The full height is `peak`."""

    bars: list[DayBar]
    first: date
    last: date
    peak: str


@router.get("/hosts/{value:path}")
@router.get("/peers/{value:path}")
def show_profile(
    site: CurrentSite, value: str, days: Annotated[int, Query(ge=0, le=3660)] = 0, order: Order = "connections"
) -> Response:
    """Show what is known of an address, a network or a name."""
    subject = parse_subject(value)
    is_network = not isinstance(subject, str) and subject.num_addresses > 1
    days = days or (1 if is_network else 7)
    profile, case_list = read_profile(site.folder, subject, days, order), site.case_cache.get_case_list()
    cases = [case for case in (*case_list.cases, *case_list.benign) if _mentions(subject, _list_values(case))]
    marks = [mark for mark in case_list.marks if _mentions(subject, (mark.scope.host, mark.scope.peer))]
    name = str(subject if is_network or isinstance(subject, str) else subject.network_address)
    return render_page(
        "profile.html",
        site=site,
        name=name,
        sort="name" if isinstance(subject, str) else "network" if is_network else "address",
        own_case=next((case for case in cases if case.subject == name), None),
        profile=profile,
        chart=profile and draw_days(profile.by_day),
        days=days,
        order=order,
        cases=cases[:_MOST_CASES],
        case_count=len(cases),
        marks=sorted(marks, key=attrgetter("made"), reverse=True)[:_MOST_MARKS],
        case_list=case_list,
    )


def parse_subject(value: str) -> Subject:
    """Read an address or a network. Anything else is a name, whatever it holds, since logs have all sorts."""
    try:
        return ipaddress.ip_network(value.partition("%")[0], strict=False)
    except ValueError:
        return value.lower().strip(".")


def draw_days(by_day: pl.DataFrame) -> DayChart | None:
    """Draw two bars for each day, or nothing if no size is known."""
    peak = by_day.select(pl.max_horizontal(pl.col("bytes_sent", "bytes_received").max())).item()
    if not peak:
        return None
    last = by_day["day"][-1]
    by_day = by_day.filter(pl.col("day") > last - _MOST_DAYS)
    first = min(by_day["day"][0], last - _FEWEST_DAYS + 1)
    step, bars = WIDTH / (last - first + 1), []
    for day, count, sent, received in by_day["day", "connections", "bytes_sent", "bytes_received"].iter_rows():
        left = step * (day - first + 0.1)
        words = f"{convert_day(day)}: sent {format_size(sent)} and received {format_size(received)}"
        words += f" in {format_count(count, 'connection')}"
        paths = draw_bar(left, 0.4 * step, sent / peak), draw_bar(left + 0.4 * step, 0.4 * step, received / peak)
        bars.append(DayBar(*paths, words))
    return DayChart(bars, convert_day(first), convert_day(last), format_size(peak))


def _list_values(case: Case) -> Iterable[str]:
    yield case.subject
    for finding in case.timeline:
        yield from finding.peer_names
        yield from (each.value for each in finding.observables if each.kind in ("address", "domain"))


def _mentions(subject: Subject, values: Iterable[str]) -> bool:
    """Tell whether one of the values is the subject, lies in that network, or is a name below that name."""
    if isinstance(subject, str):
        return any(f".{value}".endswith(f".{subject}") for value in values)
    if subject.num_addresses == 1:
        return str(subject.network_address) in values
    networks = (parse_subject(value) for value in values if value[-1:].isdigit() or ":" in value)
    return any(
        not isinstance(each, str) and each.version == subject.version and each.overlaps(subject) for each in networks
    )
