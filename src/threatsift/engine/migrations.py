"""Reading a driver's state as the first release saved it, when evidence had no age and rows had no source."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from threatsift.records.state import State
from threatsift.tables.table_set import TableSet
from threatsift.traffic.flows.roles import add_sides
from threatsift.traffic.name_index import NAME_TABLES, record_answers

_OF_ROUTES = (
    "route", "client_high", "client_low", "server_high", "server_low", "port", "protocol", "client_is_local",
    "server_is_local",
)  # fmt: skip
# What the tables have gained since, by their names.
_NEW_COLUMNS = {
    "requests": {"for_programs": pl.lit(0, pl.Int64)},
    **{name: {"from_same_port": pl.lit(False)} for name in ("own", "others", "inbound")},
}


def upgrade_driver_state(state: State, inside: Sequence[str]) -> State:
    """Turn version 1 into version 2. A total that spans hours is kept whole, and ages from its last time."""
    detectors = {name: _upgrade_detector(part) for name, part in state.parts["detectors"].parts.items()}
    parts = {**state.parts, "detectors": State(parts=detectors)}
    if "names" in parts:
        saved, names = parts["names"].tables, TableSet(NAME_TABLES, is_live=True)
        if saved["claims"].height:
            names.add("client_names", add_sides(_add_source(saved["claims"]), inside))
        if saved["answers"].height:
            record_answers(names, saved["answers"])
        parts["names"] = State(tables=names.snapshot())
    return replace(state, version=2, parts=parts)


def _upgrade_detector(state: State) -> State:
    """Upgrade `c2`, `dns` and `probe`, which listed their open alerts, and `intel`. The others read their own."""
    if "alerts" in state.parts:
        tables = {name: part.tables["rows"] for name, part in state.parts.items()}
    elif "open" in state.values and state.values.keys() <= {"open", "kinds"}:
        tables = dict(state.tables)
    else:
        return state
    if "totals" in tables:
        tables["connections"] = (
            tables.pop("latest").join(tables.pop("totals").select(_OF_ROUTES), "route").drop("route")
        )
    for name in tables.keys() & _NEW_COLUMNS.keys():
        tables[name] = tables[name].with_columns(**_NEW_COLUMNS[name])
    values = {name: value for name, value in state.values.items() if name != "open"}
    return State(2, values, {name: _add_source(rows) for name, rows in tables.items() if rows.height})


def _add_source(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(source=pl.lit(0, pl.UInt32))
