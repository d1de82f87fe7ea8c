"""Finding the descriptions that fit an input: first the user's own, and then the bundled ones."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path

import polars as pl

from threatsift.errors import InputError, UnwantedInputError, UsageError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.logs.described.cutting import MESSAGE, cut_lines, match_pattern
from threatsift.inputs.logs.described.description import Description, load_bundled, load_description
from threatsift.inputs.logs.described.reader import LineLog, TableLog, match_any, split_messages
from threatsift.inputs.logs.described.times import guess_order
from threatsift.inputs.logs.described.values import build_roles, match_conditions
from threatsift.inputs.logs.described.windows_events import put_events_on_lines, render_evtx
from threatsift.inputs.logs.prefixes import have_prefix
from threatsift.inputs.lookalikes import has_traffic_text
from threatsift.inputs.streams import HEAD_BYTES, Stream
from threatsift.inputs.tables.interface import Table, find_newline, read_line_blocks
from threatsift.inputs.tables.times import parse_times
from threatsift.records.needs import make_column_key
from threatsift.records.settings import Settings

# Without syslog's prefix, this share of the first lines must be known, or a table that quotes a log would be one.
_LEAST_SHARE = 0.05
_ROW_OF_TABLE = r'^\{"|\t|#011|,.*,.*,.*,'
_MONITORS_LOG = re.compile(rb'#separator|\{"ts":|\{"timestamp":[^\n]*"event_type":')
_SHOWN_CHARACTERS, _MOST_TITLE_LINES = 160, 8


def find_line_log(stream: Stream, settings: Settings, counts: ReadCounts) -> LineLog | None:
    """Return the stream as a log of lines, if a description fits it or it is a syslog file that is no table."""
    head = stream.peek(HEAD_BYTES)
    # Zeek's and Suricata's logs are the largest, and are spared the search.
    if _MONITORS_LOG.match(head) and not settings.log_format:
        return None
    lines = split_messages(head)
    own = [each for each in load_own(settings.log_format) if each.cut != "table"]
    possible = [*own, *(each for each in load_bundled() if each.cut != "table")]
    is_syslog = have_prefix(lines["line"]).sum() > lines.height / 2
    formats, unknown = _choose_formats(lines, possible)
    known = lines.height - unknown.height
    if is_syslog:
        rows = unknown.filter(MESSAGE.str.contains(_ROW_OF_TABLE)).height
        fits = known >= rows if known else rows <= _LEAST_SHARE * lines.height and not _has_records(unknown)
    else:
        fits = known > 0 and (known >= _LEAST_SHARE * lines.height or formats[0] in own)
        fits = fits and not any(map(_is_header, unknown.filter(pl.col("#row") <= _MOST_TITLE_LINES)["message"]))
    if not fits:
        return None
    later = [each for each in possible if each not in formats and not each.needs_most_lines] if is_syslog else []
    # In a folder, a file of other programs' messages is passed over, unless they look like traffic.
    refusal = (InputError if has_traffic_text(head) and not formats else UnwantedInputError)(
        "is a log in which no line is a connection, lookup, request or login of a known format"
        + point_to_option(head, settings)
    )
    return LineLog(read_line_blocks(stream, find_newline(head)), formats, later, settings, counts, refusal)


def open_evtx(stream: Stream, settings: Settings, counts: ReadCounts, resources: ExitStack) -> LineLog:
    """Open an .evtx file, whose events of use may come after any number of others."""
    possible = [each for each in (*load_own(settings.log_format), *load_bundled()) if each.cut == "windows"]
    blocks = read_line_blocks(put_events_on_lines(render_evtx(stream, resources)))
    refusal = UnwantedInputError("is a Windows event log without Sysmon's connections or lookups (events 3 and 22)")
    return LineLog(blocks, [], possible, settings, counts, refusal)


def is_known_line(line: bytes) -> bool:
    """Whether a bundled format knows this line."""
    patterns = (pattern for each in load_bundled() for pattern in (each.recognise, each.other_lines))
    return bool(split_messages(line + b"\n").select(match_any(patterns).any()).item())


def _is_header(line: str) -> bool:
    """Whether a line names the columns of a described table, whose rows may look like those of a log without one."""
    keys = set(map(make_column_key, re.split("[,;\t|]", line)))
    tables = (each for each in load_bundled() if each.cut == "table")
    return any(all(keys.intersection(map(make_column_key, names)) for names in each.requires) for each in tables)


def _has_records(lines: pl.DataFrame) -> bool:
    """Whether any message is JSON or has cells between tabs, as those of Zeek and Suricata are."""
    return lines["message"].str.contains(r'^\{"|(?:(?:\t|#011).*){5}').any()


def _choose_formats(lines: pl.DataFrame, possible: Sequence[Description]) -> tuple[list[Description], pl.DataFrame]:
    """Return the formats that have records among these lines, or else other lines, and the lines that are left."""
    formats: list[Description] = []
    for key in ("recognise", "other_lines"):
        lines = _take_known(lines, possible, key, formats)
    return list(dict.fromkeys(formats)), lines


def _take_known(
    lines: pl.DataFrame, possible: Sequence[Description], key: str, found: list[Description]
) -> pl.DataFrame:
    """Add to `found` each format that is the first to match a line, and return the lines that none matches.

    The formats are halved, since trying each would overflow Polars' cache of compiled patterns.
    """
    left = lines.filter(~match_any(getattr(each, key) for each in possible)) if lines.height else lines
    if left.height == lines.height:
        return lines
    if half := len(possible) // 2:
        return _take_known(_take_known(lines, possible[:half], key, found), possible[half:], key, found)
    if possible[0].needs_most_lines and left.height > lines.height / 2:
        return lines
    found += possible
    return left


def find_table_log(table: Table, settings: Settings, descriptions: Sequence[Description]) -> TableLog | None:
    """Return the table as the log of the first of these descriptions whose fields it has."""
    for description in descriptions:
        if description.cut == "table" and all(
            table.find(*description.spell_in_table(*names)) for names in description.requires
        ):
            return TableLog(table, description, settings)
    return None


def point_to_option(head: bytes, settings: Settings) -> str:
    """Return the end of a refusal, which shows the input's first line and says how to have it read."""
    lines = (line.strip() for line in head[:HEAD_BYTES].decode(errors="replace").splitlines())
    line = next((line for line in lines if line and not line.startswith("#")), "")
    if not line or "\0" in line:
        return ""
    shown = line if len(line) <= _SHOWN_CHARACTERS else f"{line[:_SHOWN_CHARACTERS]}…"
    advice = "If it is a log, describe it with --log-format FILE"
    if settings.log_format:
        advice = "No line fits the `recognise` or the `requires` of your --log-format"
    return f". It begins with {shown!r}. {advice} (see docs/reference/own-logs.md)"


@lru_cache(16)
def load_own(paths: tuple[str, ...]) -> tuple[Description, ...]:
    """Load the files of `--log-format`, and raise `UsageError` for one that would fail on any line."""
    descriptions = []
    for path in paths:
        try:
            descriptions.append(load_description(Path(path)))
            _try_out(descriptions[-1])
        except OSError as error:
            raise UsageError(f"--log-format: {path} cannot be opened: {error.strerror}") from None
        except pl.exceptions.ColumnNotFoundError as error:
            name = str(error).partition(";")[0].replace("unable to find column", "nothing gives the field")
            raise UsageError(f"--log-format: {path} is not valid: {name}") from None
        except (ValueError, TypeError, AttributeError, InputError, pl.exceptions.PolarsError) as error:
            cause = " ".join(str(error).partition("\n\nThis error")[0].split())
            raise UsageError(f"--log-format: {path} is not valid: {cause}") from None
    return tuple(descriptions)


def _try_out(description: Description) -> None:
    """Run each of a description's patterns and values on one line, which shows a bad pattern or a missing field."""
    lines = split_messages(b"{}")
    lines.select(match_any([description.recognise, description.other_lines]))
    guess_order(description.time, lines["line"])
    if description.time.format:
        parse_times(lines["line"], description.time.format)
    if description.cut == "table":
        cut = lines.with_columns(pl.lit("").alias(name) for name in description.used_fields)
    else:
        cut = cut_lines(lines, description).clear(1)
    for record in description.record:
        own = match_pattern(cut.fill_null(""), record.pattern).clear(1) if record.pattern else cut
        own.fill_null("").select(match_conditions(record.when), **build_roles(record))
