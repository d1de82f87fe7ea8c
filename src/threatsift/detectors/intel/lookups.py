"""Which entries match a column of addresses, names, URLs or fingerprints. Each distinct value is looked up once.

Every function adds an entry's columns to the rows that match it, with the value that matched as `seen`.
"""

import polars as pl

from threatsift.records.indicators import Indicators, make_url_key
from threatsift.traffic.addresses import format_addresses, is_private, is_within, parse_addresses

col = pl.col
# Lists for firewalls hold these, and DNS filters answer with them.
_NOBODY = ("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/127", "ff00::/8")
_IS_ADDRESS = r"^(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\[?[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*\]?)$"
_MOST_FOLDERS, _LONGEST_NAME = 8, 300


def match_addresses(
    rows: pl.DataFrame, side: str, indicators: Indicators, port: pl.Expr, is_ours: pl.Expr
) -> pl.DataFrame:
    """Match the addresses in `{side}_high` and `{side}_low`. No listed network matches one that `is_ours`."""
    ends = [f"{side}_high", f"{side}_low"]
    distinct = rows.select(ends).unique().drop_nulls()
    found = indicators.match_addresses(*distinct)
    found = found.hstack(distinct[found["at"]]).drop("at")
    if found.height:  # most batches have no match, and need not pay for the test
        found = found.filter(~is_within(side, *_NOBODY))
    found = found.with_columns(seen=format_addresses(found[ends[0]], found[ends[1]]))
    fits_port = col("listed_port").is_null() | (col("listed_port") == port)
    return rows.join(found, ends).filter(fits_port, ~is_ours | (col("kind") == "address"))


def match_written_addresses(rows: pl.DataFrame, column: str, indicators: Indicators, port: pl.Expr) -> pl.DataFrame:
    """Match those texts of a column that are addresses."""
    texts = rows.select(column).unique().filter(col(column).str.contains(_IS_ADDRESS))
    high, low = parse_addresses(texts[column])
    rows = rows.join(texts.with_columns(named_high=high, named_low=low), column)
    return match_addresses(rows, "named", indicators, port, is_private("named"))


def match_names(rows: pl.DataFrame, column: str, indicators: Indicators) -> pl.DataFrame:
    """Match a column of host names. A listed domain matches its subdomains too."""
    name = col(column).str.to_lowercase().str.strip_suffix(".").str.tail(_LONGEST_NAME)
    keys = rows.select(column).unique().drop_nulls().with_columns(seen=name, key=name)
    parts = [_match(keys, "domain", indicators)]
    while keys.height:
        parent = col("key").str.splitn(".", 2).struct[1]
        keys = keys.with_columns(key=parent).filter(col("key").str.contains(".", literal=True))
        parts.append(_match(keys, "domain", indicators))
    return rows.join(pl.concat(parts), column)


def match_urls(rows: pl.DataFrame, column: str, indicators: Indicators) -> pl.DataFrame:
    """Match a column of URLs. A listed one also matches with a query added, and one that ends in `/` all below it."""
    urls = rows.select(column).unique().drop_nulls().with_columns(seen=column, key=make_url_key(col(column)))
    path = col("key").str.replace(r"\?.*", "")
    folders = [path.str.extract(rf"^(?:[^/]*/){{{depth}}}", 0) for depth in range(1, _MOST_FOLDERS + 1)]
    forms = (col("key"), path, path.str.strip_suffix("/"), path + "/", *folders)
    parts = [_match(urls.with_columns(key=form).drop_nulls("key"), "url", indicators) for form in forms]
    return rows.join(pl.concat(parts).unique(), column)


def match_fingerprints(rows: pl.DataFrame, kind: str, indicators: Indicators) -> pl.DataFrame:
    """Match the column of this kind's name, whose values must equal an entry in lower case."""
    keys = rows.select(kind).unique().drop_nulls().with_columns(seen=kind, key=col(kind).str.to_lowercase())
    return rows.join(_match(keys, kind, indicators), kind)


def _match(keys: pl.DataFrame, kind: str, indicators: Indicators) -> pl.DataFrame:
    found = indicators.match_texts(keys["key"], kind)
    return keys.drop("key")[found["at"]].hstack(found.drop("at"))
