"""The ways to cut a line into named fields. Each gives text, and null for a field that the line lacks."""

import re
from collections.abc import Sequence

import polars as pl

from threatsift.inputs.logs.described.description import SYSLOG_HOST, Description, list_groups
from threatsift.inputs.logs.prefixes import read_prefix_host, restrict_to_ascii
from threatsift.inputs.tables.interface import join_lines
from threatsift.inputs.tables.json_blocks import read_json_block

MESSAGE = pl.col("message")
# A quoted value that holds what looks like another pair.
_FORGED_PAIR = r'([ ,]\w+=)"(?:[^"\\]|\\.)*[ ,]\w+=(?:[^"\\]|\\.)*"'
_JSON_VALUE = r' ?: *(?:"(?:[^"\\]|\\.)*|[^",}]*)'
_MATCHED = "_is_matched"
_QUOTES = ('"', "'", '\\"')
_XML_ELEMENTS = ("EventID", "Computer", "Channel")


def cut_lines(lines: pl.DataFrame, description: Description) -> pl.DataFrame:
    """Add the description's fields to lines, and drop the lines that cannot be cut."""
    names = [name for name in description.used_fields if name != SYSLOG_HOST]
    if description.cut == "separator":
        lines = _cut_columns(lines, description.columns, description.separator)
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
    if not groups:
        return lines.filter(MESSAGE.str.contains(pattern))
    # The empty group is set in every line that matches, which spares a search for those.
    found = MESSAGE.str.extract_groups(f"(?P<{_MATCHED}>)(?:{pattern})").struct.field(_MATCHED, *groups)
    return lines.lazy().with_columns(found).collect(engine="in-memory").drop_nulls(_MATCHED).drop(_MATCHED)


def _cut_columns(lines: pl.DataFrame, columns: dict[str, int], separator: str) -> pl.DataFrame:
    """Cut the cells between separators, of which any may be quoted."""
    mark, count = re.escape(separator), max(columns.values(), default=1)
    # Splitting is several times as fast as a pattern, but knows no quotes.
    is_plain = ~lines["message"].str.contains(rf'^(?:[^{mark}"]*{mark}){{0,{count - 1}}}"')
    cells = MESSAGE.str.splitn(separator, count + 1).alias("#cells")
    plain = lines.filter(is_plain).with_columns(cells)
    plain = plain.with_columns(pl.col("#cells").struct[at - 1].alias(name) for name, at in columns.items())
    plain = plain.filter(pl.col("#cells").struct[count - 1].is_not_null()).drop("#cells")
    if is_plain.all():
        return plain
    cell, names = rf'(?:"[^"]*")+|[^{mark}"][^{mark}]*|', {at: name for name, at in columns.items()}
    groups = (f"(?P<{names[at]}>{cell})" if at in names else f"(?:{cell})" for at in range(1, count + 1))
    quoted = match_pattern(lines.filter(~is_plain), "^" + mark.join(groups))
    return pl.concat([plain, quoted.with_columns(pl.col(*columns).str.strip_chars('"'))[plain.columns]]).sort("#row")


def _cut_pairs(lines: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Cut `key=value` between spaces or commas. Each key is searched for, so values that imitate pairs are blanked."""
    pairs = (" " + MESSAGE).str.replace_all(restrict_to_ascii(_FORGED_PAIR), '$1""')
    lines = lines.with_columns(pairs.alias("#pairs"))
    # A search that begins with fixed text is much the faster, so commas are allowed only where there are such pairs.
    before = "[ ,]" if lines["#pairs"].str.contains(r",[a-z_]+=").any() else " "
    values = {key: _find_value("#pairs", before, f"{key}=", '(?:"[^"]*|[^ ,]*)').str.strip_prefix('"') for key in keys}
    return lines.with_columns(**values).drop("#pairs")


def _find_value(column: str, before: str, label: str, value: str) -> pl.Expr:
    """Find what follows one character that matches `before` and a label. Without a group, no pattern backtracks."""
    return pl.col(column).str.extract(before + re.escape(label) + value, 0).str.slice(1 + len(label))


def _cut_json(lines: pl.DataFrame, paths: Sequence[str]) -> pl.DataFrame:
    """Cut JSON objects, in which `outer.inner` is a field of a nested object."""
    fields, is_read = read_json_block(join_lines(lines["message"]), {path: tuple(path.split(".")) for path in paths})
    return (lines if is_read is None else lines.filter(is_read)).with_columns(fields)


def _cut_windows_events(lines: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Find the fields of Windows events by their names alone, since each collector nests them in its own way."""
    is_xml = lines["message"].str.contains("<EventID", literal=True)
    parts = []
    if is_xml.any():
        xml = lines.filter(is_xml)
        # The names of data stand in either kind of quotes, which are escaped where the XML is inside JSON.
        quotes = [each for each in _QUOTES if xml["message"].str.contains(f"<Data Name={each}", literal=True).any()]
        parts.append(xml.with_columns(_find_in_xml(name, quotes or _QUOTES).alias(name) for name in names))
    if not is_xml.all() or not parts:
        json = lines.filter(~is_xml)
        # Wazuh writes the first letter in lower case.
        is_lower = json["message"].str.contains('"eventID"', literal=True).any()
        keys = {name: name[0].lower() + name[1:] if is_lower else name for name in names}
        values = {name: _find_value("message", '"', f'{key}"', _JSON_VALUE) for name, key in keys.items()}
        parts.append(
            json.with_columns(
                value.str.strip_chars_start(" :").str.strip_prefix('"').alias(name) for name, value in values.items()
            )
        )
    return pl.concat(parts)


def _find_in_xml(name: str, quotes: Sequence[str]) -> pl.Expr:
    if name in _XML_ELEMENTS:
        return _find_value("message", "<", f"{name}>", "[^<]*")
    return pl.coalesce(_find_value("message", quote[-1], f"{name}{quote}>", "[^<]*") for quote in quotes)
