"""The ways to cut a line into named fields. Each gives text, and null for a field that the line lacks."""

import re
from collections.abc import Sequence

import polars as pl

from threatsift.inputs.logs.described.description import SYSLOG_HOST, Description, list_groups
from threatsift.inputs.logs.prefixes import read_prefix_host, restrict_to_ascii
from threatsift.inputs.tables.interface import join_lines
from threatsift.inputs.tables.json_lines import read_json_block

MESSAGE = pl.col("message")
# A quoted value that holds what looks like another pair.
_FORGED_PAIR = r'([ ,]\w+=)"(?:[^"\\]|\\.)*[ ,]\w+=(?:[^"\\]|\\.)*"'


def cut_lines(lines: pl.DataFrame, description: Description) -> pl.DataFrame:
    """Add the description's fields to lines, and drop the lines that cannot be cut."""
    names = [name for name in description.used_fields if name != SYSLOG_HOST]
    if description.cut == "separator":
        lines = match_pattern(lines, _build_column_pattern(description.columns, description.separator))
        lines = lines.with_columns(pl.col(*description.columns).str.strip_chars('"'))
    elif description.cut == "pairs":
        lines = _cut_pairs(lines, names)
    elif description.cut == "json":
        lines = _cut_json(lines, names)
    elif description.cut == "windows":
        lines = _cut_windows_events(lines, names)
    elif description.pattern:
        lines = match_pattern(lines, description.pattern)
    if SYSLOG_HOST in description.used_fields:
        lines = lines.with_columns(read_prefix_host(pl.col("line")).alias(SYSLOG_HOST))
    return lines


def match_pattern(lines: pl.DataFrame, pattern: str) -> pl.DataFrame:
    """Return the lines that match, with a field for each named group."""
    pattern, groups = restrict_to_ascii(pattern), list_groups(pattern)
    lines = lines.filter(MESSAGE.str.contains(pattern))
    if not groups:
        return lines
    return lines.lazy().with_columns(MESSAGE.str.extract_groups(pattern).struct.field(*groups)).collect()


def _build_column_pattern(columns: dict[str, int], separator: str) -> str:
    """Write the pattern for cells between separators, of which any may be quoted."""
    mark, names = re.escape(separator), {position: name for name, position in columns.items()}
    cell = rf'(?:"[^"]*")+|[^{mark}"][^{mark}]*|'
    positions = range(1, max(names, default=0) + 1)
    return "^" + mark.join(f"(?P<{names[at]}>{cell})" if at in names else f"(?:{cell})" for at in positions)


def _cut_pairs(lines: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Cut `key=value` between spaces or commas. Each key is searched for, so values that imitate pairs are blanked."""
    pairs = (" " + MESSAGE).str.replace_all(restrict_to_ascii(_FORGED_PAIR), '$1""')
    values = (
        pl.col("#pairs").str.extract(rf'[ ,]{re.escape(key)}=("[^"]*|[^ ,]*)').str.strip_prefix('"').alias(key)
        for key in keys
    )
    return lines.with_columns(pairs.alias("#pairs")).with_columns(values).drop("#pairs")


def _cut_json(lines: pl.DataFrame, paths: Sequence[str]) -> pl.DataFrame:
    """Cut JSON objects, in which `outer.inner` is a field of a nested object."""
    fields, is_read = read_json_block(join_lines(lines["message"]), {path: tuple(path.split(".")) for path in paths})
    return (lines if is_read is None else lines.filter(is_read)).with_columns(fields)


def _cut_windows_events(lines: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Find the fields of Windows events by their names alone, since each collector nests them in its own way."""
    is_xml = lines["message"].str.contains("<EventID", literal=True)
    in_xml = {name: rf"""[<'"]{re.escape(name)}(?:\\?['"])?>([^<]*)""" for name in names}
    # Wazuh writes the first letter in lower case.
    in_json = {
        name: rf'"[{name[0].upper()}{name[0].lower()}]{re.escape(name[1:])}" ?: *"?((?:[^",}}\\]|\\.)*)'
        for name in names
    }
    parts = [
        lines.filter(rows).with_columns(MESSAGE.str.extract(pattern).alias(name) for name, pattern in patterns.items())
        for rows, patterns in ((is_xml, in_xml), (~is_xml, in_json))
    ]
    return pl.concat(parts)
