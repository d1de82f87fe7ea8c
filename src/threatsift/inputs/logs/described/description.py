"""The description of a log format, as its TOML file gives it. docs/reference/own-logs.md explains each key."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from threatsift.records.needs import Kind

Cut = Literal["pattern", "separator", "pairs", "json", "windows", "table"]
RecordKind = Literal["connection", "lookup", "proxy request", "web request", "login", "skipped", "lost"]
Unit = Literal["s", "ms", "us", "ns", "h:m:s"]
Part = TypeVar("Part")

# What the records of each kind become.
KINDS: dict[RecordKind, tuple[Kind, ...]] = {
    "connection": ("flows",), "lookup": ("dns",), "proxy request": ("flows", "http"), "web request": ("http",),
    "login": ("ssh",), "skipped": (), "lost": (),
}  # fmt: skip
ROLES = (
    "time", "duration", "session", "stage", "src", "src_port", "src_name", "dst", "dst_port", "dst_name", "protocol",
    "program", "direction", "outcome", "tcp_flags", "packets_sent", "packets_received", "bytes_sent", "bytes_received",
    "ip_bytes_sent", "ip_bytes_received", "query", "query_type", "response_code", "answers", "dns_message", "request",
    "bytes", "method", "uri", "version", "host", "status", "user_agent", "referrer", "attempts",
)  # fmt: skip
# Every line has this field, and `message`, whichever way it is cut.
SYSLOG_HOST = "syslog_host"
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_GROUP = re.compile(r"\(\?P?<(\w+)>")
_FOLDER = Path(__file__).with_name("formats")


@dataclass(frozen=True)
class Value:
    """One way to find a role's value. The first of a role's ways that gives one counts."""

    field: str = ""
    text: str = ""
    when: dict[str, str] | None = None
    extract: str = ""
    replace: list[list[str]] | None = None
    map: dict[str, str] | None = None
    unit: Unit | None = None

    def list_fields(self) -> list[str]:
        """List the fields of a line that this value depends on."""
        return [*filter(None, [self.field]), *PLACEHOLDER.findall(self.text), *(self.when or ())]


@dataclass(frozen=True)
class Record:
    """One kind of line. A line belongs to the first record whose `when` and `pattern` it matches."""

    kind: RecordKind
    when: dict[str, str] = field(default_factory=dict)
    pattern: str = ""
    fields: dict[str, list[Value]] = field(default_factory=dict)
    time_marks: Literal["start", "end"] = "start"
    # Its place in a session, unless the role `stage` gives one. After a line that `leads on`, the next line is of the
    # same session whatever its key.
    stage: Literal["opens", "continues", "leads on", "closes"] = "continues"
    # Why lines of the kinds `skipped` and `lost` are not judged.
    reason: str = "other messages"


@dataclass(frozen=True)
class Time:
    """How a format spells its times, where they do not show it themselves."""

    format: str = ""
    is_utc: bool = False
    # A time that matches this has its month first, unless the dates or `--date-order` say otherwise.
    month_first: str = ""


@dataclass(frozen=True)
class Session:
    """How long the lines of one session may be apart, and whether it is judged at its first line or its last."""

    wait_s: int
    report: Literal["first", "last"] = "first"


@dataclass(frozen=True, eq=False)
class Description:
    """One log format: how it is recognised, how its lines are cut, and what its records mean."""

    name: str
    cut: Cut
    record: list[Record]
    title: str = ""
    documentation: str = ""
    # A pattern that the log's records match, and one for the lines by which it is known although they are none.
    recognise: str = ""
    other_lines: str = ""
    # Whether single lines of another log can look like its records, so that most of the first lines must match.
    needs_most_lines: bool = False
    # Of a table: the fields that it must have. Each item may name several, of which one will do.
    requires: list[list[str]] = field(default_factory=list)
    # An object in which a table's fields are looked for too.
    inside: str = ""
    pattern: str = ""
    separator: str = ","
    columns: dict[str, int] = field(default_factory=dict)
    time: Time = Time()
    session: Session | None = None
    samples: list[dict[str, Any]] = field(default_factory=list)

    @cached_property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(dict.fromkeys(kind for record in self.record for kind in KINDS[record.kind]))

    @cached_property
    def used_fields(self) -> list[str]:
        """The fields that cutting a line must give. Those of a record's own pattern are left out."""
        used = []
        for record in self.record:
            names = [
                *record.when,
                *(name for ways in record.fields.values() for way in ways for name in way.list_fields()),
            ]
            used += [name for name in names if name not in ("message", *list_groups(record.pattern))]
        return list(dict.fromkeys(used))

    def spell_in_table(self, *names: str) -> list[str]:
        """List the column names under which a table may have one of these fields."""
        return [*names, *(f"{self.inside}.{name}" for name in names if self.inside)]

    @property
    def is_of_web_server(self) -> bool:
        return self.kinds == ("http",)


def list_groups(pattern: str) -> list[str]:
    """List the names of a pattern's groups."""
    return _GROUP.findall(pattern)


@cache
def load_bundled() -> tuple[Description, ...]:
    """Load the formats that come with the package, in the order of their files' names."""
    return tuple(map(load_description, sorted(_FOLDER.glob("*.toml"))))


def load_description(path: Path) -> Description:
    """Load one file. It raises `ValueError` if the file is no valid description."""
    table: dict[str, Any] = {"name": path.stem} | tomllib.loads(path.read_text("utf-8-sig"))
    shared = table.pop("fields", {})
    if not isinstance(table.get("record"), list):
        raise ValueError("it needs at least one [[record]]")
    cut_fields = [*list_groups(str(table.get("pattern", ""))), *table.get("columns", ())]
    table["record"] = [_build_record(record, shared, cut_fields) for record in table["record"]]
    for key, part in (("time", Time), ("session", Session)):
        if key in table:
            table[key] = _build(part, table[key])
    description = _build(Description, table)
    if description.cut == "table" and not description.requires:
        raise ValueError("a table needs `requires`, the fields by which it is known")
    if description.cut != "table" and not description.recognise:
        raise ValueError("it needs `recognise`, a pattern that its records match")
    return description


def _build_record(table: dict[str, Any], shared: Mapping[str, Any], cut_fields: Sequence[str]) -> Record:
    """Build a record with the format's `shared` roles. A group or a column that has a role's name has that role."""
    named = {name: name for name in (*cut_fields, *list_groups(str(table.get("pattern", "")))) if name in ROLES}
    roles = {**named, **shared, **table.get("fields", {})}
    for role in roles.keys() - set(ROLES):
        raise ValueError(f"there is no role {role!r}; choose from {', '.join(ROLES)}")
    ways = {role: given if isinstance(given, list) else [given] for role, given in roles.items()}
    values = {
        role: [Value(way) if isinstance(way, str) else _build(Value, way) for way in given]
        for role, given in ways.items()
    }
    return _build(Record, table | {"fields": values})


def _build(part: type[Part], table: Mapping[str, Any]) -> Part:
    """Build one of the classes above from a TOML table, and refuse unknown keys and values of the wrong type."""
    types = {each.name: each.type for each in fields(part)}  # type: ignore[arg-type]
    where = part.__name__.lower()
    if not isinstance(table, dict):
        raise ValueError(f"a {where} must be a table, not {table!r}")
    for key, value in table.items():
        if key not in types:
            raise ValueError(f"a {where} has no key {key!r}; choose from {', '.join(types)}")
        if not _has_type(value, types[key]):
            choices = f"; choose from {', '.join(get_args(types[key]))}" if get_origin(types[key]) is Literal else ""
            raise ValueError(f"`{key}` cannot be {value!r}{choices}")
    try:
        return part(**table)
    except TypeError as error:
        raise ValueError(f"a {where} lacks the key {str(error).rpartition(': ')[2]}") from None


def _has_type(value: Any, wanted: Any) -> bool:
    origin, arguments = get_origin(wanted), get_args(wanted)
    if origin is Literal:
        return value in arguments
    if origin in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, origin) and all(_has_type(item, arguments[-1]) for item in items)
    if arguments:
        return any(_has_type(value, choice) for choice in arguments)
    return wanted is Any or isinstance(value, wanted)
