"""Filling the console's templates, which share their parts and charts with the report."""

from datetime import UTC, datetime
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader
from starlette.responses import HTMLResponse

from threatsift._util.phrases import defang_host, format_count, format_size
from threatsift._util.times import convert_day
from threatsift.output.report.environment import create_environment
from threatsift.output.safe_text import defang, defang_subject
from threatsift.records.cases import Case
from threatsift.records.findings import utc_time
from threatsift.server.case_cache import is_loose
from threatsift.server.pages.links import add_links, write_path
from threatsift.server.queue import list_kinds

_UNITS_S = {"day": 86_400, "hour": 3600, "minute": 60}
# After this long, a date says more than a number of days.
_RECENT_S = 60 * 86_400


def render_page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """Answer with a filled template."""
    return HTMLResponse(fill_template(template, **values).encode(errors="backslashreplace"), status)


def fill_template(template: str, **values: Any) -> str:
    """Fill a template. Everything that is filled in is escaped."""
    return _load_environment().get_template(template).render(**values)


@cache
def _load_environment() -> Environment:
    environment = create_environment(PackageLoader("threatsift.server"))
    environment.filters.update(link=add_links, path=write_path, age=describe_age, size=format_size, time=utc_time)
    environment.filters.update(number="{:,}".format, minute="{:%Y-%m-%d %H:%M}".format, day=convert_day)
    environment.globals.update(counted=format_count, is_loose=is_loose, list_kinds=list_kinds, name_case=_name_case)
    return environment


def _name_case(case: Case) -> str:
    if is_loose(case):
        return defang_subject(case.timeline[0])
    mailbox, at_sign, domain = case.subject.rpartition("@")
    return defang(mailbox + at_sign + defang_host(domain) if at_sign else case.subject)


def describe_age(moment: datetime) -> str:
    """Say how long ago a moment was, as in "3 hours ago"."""
    age_s = (datetime.now(UTC) - moment).total_seconds()
    if not -_UNITS_S["hour"] < age_s < _RECENT_S:
        return f"{moment:%Y-%m-%d}"
    for unit, unit_s in _UNITS_S.items():
        if age_s >= unit_s:
            return f"{format_count(int(age_s // unit_s), unit)} ago"
    return "just now"
