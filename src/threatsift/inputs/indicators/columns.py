"""Lists whose fields have names: CSV as abuse.ch and MISP export it, Zeek's intel files, and records in JSON."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.indicators.values import CANDIDATES, IPV4, OTHER_KIND, add_shapes, refang_entries
from threatsift.records.needs import make_column_key

col = pl.col
# A row gives the first of these groups in which it has a value: a URL's host and address may serve others too,
# and a host name beside an address is its reverse lookup.
_VALUES = (
    ("iocvalue", "indicator", "indicatorvalue", "ioc", "iocs", "indicators", "observable", "value"),
    ("url", "urls"),
    (
        "dstip", "ip", "ips", "ipaddress", "ipv4", "ipv6", "address", "cidr", "prefix", "domain", "domains",
        "domainname", "fqdn", "ja3md5", "ja3", "ja3hash", "ja4", "ja4fingerprint",
    ),
    ("host", "hostname"),
    ("sha1hash", "sha1", "md5hash", "md5"),
)  # fmt: skip
# A file's hash counts beside any other value of its row.
_SHA256 = ("sha256hash", "sha256")
VALUE_COLUMNS = frozenset(name for group in (*_VALUES, _SHA256) for name in group)
_PORTS, _TYPES = ("dstport", "port"), ("ioctype", "indicatortype", "type")
_LABELS = (
    "malwareprintable", "malware", "listingreason", "threat", "metadesc", "description", "comment", "eventinfo",
    "name", "metasource", "sblid", "tags",
)  # fmt: skip
KNOWN_COLUMNS = VALUE_COLUMNS | {*_PORTS, *_TYPES, *_LABELS, "toids", "metawhitelist"}
_OTHER_TYPES = (
    r"md5|sha-?\d|hash|mail-(?:dst|subject|attachment|body|header|x-|message|mime|thread)|display-name|file_?(?:name|path)|regkey|mutex|user|software|yara|snort|sigma|^target-|^whois"
    r"|^(?:link|text|comment|other|cve|vulnerability|port|as|uri|datetime|attachment|malware-sample|ssdeep|tlsh)$"
)
_HOLDS_INDICATOR = re.compile(r"\d\.\d+\.\d|://|\[\.\]|^(?!meta\.)[\w.-]+\.[a-z]{2,}$|[0-9a-f]{32}", re.I)
_HEAD_LINES, _MOST_TITLE_LINES, _PART_ROWS = 200, 5, 50_000
NOT_FOR_DETECTION = "not marked for detection (to_ids)"


class FieldLine(NamedTuple):
    """A list's line of field names: its number, its separator and the names."""

    line: int
    separator: str
    names: list[str]


def _split_cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:8192]], delimiter=separator, skipinitialspace=True), [])]


def _fits(cells: Sequence[str], names: Sequence[str]) -> bool:
    at = next(at for at, name in enumerate(names) if name in VALUE_COLUMNS)
    return len(cells) >= len(names) and " " not in cells[at]


def find_header(lines: pl.DataFrame, first_rows: Sequence[str]) -> FieldLine | None:
    """Find the header. abuse.ch and Zeek put it in a comment, which counts only if one of the first rows fits it."""
    titles = 0
    for number, line in lines.head(_HEAD_LINES).select("line", "text").iter_rows():
        is_comment = line.startswith("#")
        for separator in "\t,;|":
            cells = _split_cells(re.sub(r"^#(fields)?\s*", "", line), separator)
            names = [make_column_key(cell) for cell in cells]
            if VALUE_COLUMNS.isdisjoint(names) or any(map(_HOLDS_INDICATOR.search, cells)) or len(names) < 2:
                continue
            if (
                not is_comment
                or "#fields" in line
                or any(_fits(_split_cells(row, separator), names) for row in first_rows)
            ):
                return FieldLine(number, separator, names)
        titles += not is_comment
        is_entry = not is_comment and _HOLDS_INDICATOR.search(re.split(r"[\s,;]", line[:300])[0])
        if is_entry or titles > _MOST_TITLE_LINES:
            break
    return None


def read_table_candidates(lines: pl.DataFrame, header: FieldLine) -> pl.DataFrame:
    """Read the rows under a header. `lines` are those that are no comment."""
    rows = lines.filter(col("line") > header.line)
    parts: list[pl.DataFrame] = []
    # Parts keep the copies small. Each ends outside quotation marks, since a cell may run over several lines.
    while rows.height or not parts:
        is_closed = rows["text"].head(_PART_ROWS).str.count_matches('"', literal=True).cum_sum() % 2 == 0
        ends = is_closed.arg_true()
        count = ends[-1] + 1 if len(ends) and ends[-1] > _PART_ROWS // 2 else rows.height
        parts.append(_read_part(rows.head(count), header))
        rows = rows.slice(count)
    return pl.concat(parts)


def _read_part(rows: pl.DataFrame, header: FieldLine) -> pl.DataFrame:
    separator = header.separator
    # ThreatFox has a space after each comma.
    texts = rows["text"].str.replace_all(f'"{separator} "', f'"{separator}"', literal=True)
    wanted = {name: header.names.index(name) for name in header.names if name in KNOWN_COLUMNS}
    titles = separator.join(f"c{at}" for at in range(len(header.names)))
    data = f"{titles}\n{texts.str.join(chr(10)).item()}".encode()
    try:
        table = pl.read_csv(
            data,
            separator=separator,
            quote_char=None if "metasource" in header.names else '"',
            columns=[f"c{at}" for at in wanted.values()],
            infer_schema=False,
            truncate_ragged_lines=True,
        ).rename({f"c{at}": name for name, at in wanted.items()})
    except pl.exceptions.PolarsError:
        unpaired = rows.filter(col("text").str.count_matches('"', literal=True) % 2 == 1)["line"]
        place = f" in line {unpaired[0]:,}" if len(unpaired) else ""
        raise InputError(f"has a misplaced quotation mark{place}") from None
    # A quoted cell may run over several lines, and the numbers after it are then a little low.
    return pick_candidates(table.with_columns(line=rows["line"].head(table.height)))


def pick_candidates(records: pl.DataFrame) -> pl.DataFrame:
    """Pick the values from text columns that are named as in `KNOWN_COLUMNS`, with `line` and perhaps `left_out`."""

    def pick_first(*names: str) -> pl.Expr:
        return pl.coalesce(*(name for name in names if name in records), pl.lit(None, pl.String))

    cells = col(pl.String).str.strip_chars()
    records = records.with_columns(pl.when(~cells.is_in(["", "-", "None", "n/a"])).then(cells))
    records = records.with_columns(
        kind=pick_first(*_TYPES).str.to_lowercase(), label=pick_first(*_LABELS), port=pick_first(*_PORTS)
    )
    is_other = col("kind").str.contains(_OTHER_TYPES) & ~col("kind").str.contains("ja3-|ja3_|ja3$|ja4")
    is_file = col("kind").str.contains("sha-?_?256|file_?hash") & ~col("kind").str.contains("cert|x509")
    is_other &= ~(is_file & pick_first(*_VALUES[0]).str.contains(r"(?:^|\|)[0-9A-Fa-f]{64}$").fill_null(True))
    is_off = pick_first("toids").str.to_lowercase().is_in(["0", "false"])
    reason: pl.Expr = pl.when(is_off).then(pl.lit(NOT_FOR_DETECTION)).when(is_other).then(pl.lit(OTHER_KIND))
    if "metawhitelist" in records:  # Zeek then never matches the value, whichever other rows list it
        is_allowed = col("metawhitelist").eq_missing("T").any().over(pick_first(*_VALUES[0]))
        reason = pl.when(is_allowed).then(pl.lit("whitelisted")).otherwise(reason)
    records = records.with_columns(left_out=pick_first("left_out").fill_null(reason))
    parts = [records.drop_nulls(name).with_columns(text=name) for name in _SHA256 if name in records]
    for group in _VALUES:
        if group is _VALUES[-1]:
            records = records.filter(pick_first(*_SHA256).is_null())
            as_hash = pl.when(pick_first(*group).is_not_null()).then(pl.lit(OTHER_KIND))
            records = records.with_columns(col("left_out").fill_null(as_hash))
        parts += [records.drop_nulls(name).with_columns(text=name) for name in group if name in records]
        records = records.filter(pick_first(*group).is_null())
    parts.append(records.with_columns(text=pl.lit("")))
    rows = pl.concat(part.select(*CANDIDATES, "kind", "port") for part in parts)
    return add_shapes(_add_ports(_split(rows.with_columns(text=refang_entries(rows["text"])))).select(*CANDIDATES))


def _split(rows: pl.DataFrame) -> pl.DataFrame:
    """Split MISP's composite types, such as `ip-dst|port`, `domain|ip` and `filename|sha256`."""
    is_named_file = col("kind") == "filename|sha256"
    rows = rows.with_columns(text=pl.when(is_named_file).then(col("text").str.tail(64)).otherwise("text"))
    is_pair = rows["kind"].str.contains(r"^(?:ip-dst|ip-src|hostname|domain)\|").fill_null(False)
    pairs = rows.filter(is_pair).with_columns(
        second=col("text").str.extract(r"\|(.*)"), text=col("text").str.extract(r"[^|]*", 0)
    )
    has_port = col("kind").str.ends_with("|port")
    seconds = pairs.filter(~has_port).with_columns(text="second")
    firsts = pairs.with_columns(port=pl.when(has_port).then("second"))
    return pl.concat([rows.filter(~is_pair), firsts.drop("second"), seconds.drop("second")])


def _add_ports(rows: pl.DataFrame) -> pl.DataFrame:
    text, port = (
        col("text").str.replace(r"^([0-9.]+)/32$|^([0-9A-Fa-f:]+)/128$", "${1}${2}"),
        col("port").str.extract(r"^([1-9][0-9]*)(?:\.0)?$"),
    )
    endpoint = (
        pl.when(text.str.contains(f"^{IPV4}$"))
        .then(text + ":" + port)
        .when(text.str.contains("^[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:]*$"))
        .then("[" + text + "]:" + port)
    )
    return rows.with_columns(text=endpoint.fill_null(col("text"))) if rows["port"].count() else rows
