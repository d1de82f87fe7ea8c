"""The programs and archives that a host downloaded around the start of a finding."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from threatsift._util.times import DAY_US, MINUTE_US
from threatsift.engine.hosts.naming import HOST, Row
from threatsift.records.findings import iso_time, utc_time
from threatsift.tables.table import Rows
from threatsift.traffic.events import EXECUTABLE

col = pl.col
_MEDIA_TYPES = {
    "program": "x-executable x-sharedlib x-mach-o-executable x-msi java-archive vnd.android.package-archive",
    "archive": "zip x-zip-compressed x-rar x-rar-compressed vnd.rar x-7z-compressed x-iso9660-image",
    "installer or Office file": "x-ole-storage msword",
}
_TYPES = {f"application/{name}": kind for kind, names in _MEDIA_TYPES.items() for name in names.split()}
_TYPES[EXECUTABLE] = "program"
_CONNECTION = [*HOST, "src_port", "dst_low"]
_TEXTS = ("url", "name", "sha256")
_MOST_DOWNLOADS, _LONGEST_TEXT = 10, 2000

TABLE = Rows(what="the downloads of hosts", group=HOST, cap=50_000, matters=False, spills=False)


def extract_from_files(events: pl.DataFrame) -> pl.DataFrame:
    """Return the downloads of programs and archives among the events on files."""
    return _list_rows(events.filter(col("media_type").is_in(list(_TYPES))), is_response=False)


def extract_from_http(events: pl.DataFrame) -> pl.DataFrame:
    """Return the responses that bring such a file. They give the URL that Zeek's files.log lacks."""
    is_wanted = events["response_type"].is_in(list(_TYPES))
    if not is_wanted.any():
        return pl.DataFrame()
    # Packets give a request and its response a row each.
    url = pl.when(col("uri").str.starts_with("/")).then("http://" + col("host") + col("uri")).otherwise("uri")
    near = events.filter(col("src_port").is_in(events["src_port"].filter(is_wanted).implode())).sort("time_us")
    rows = near.with_columns(url=url.forward_fill().over(_CONNECTION))
    rows = rows.filter(col("response_type").is_in(list(_TYPES)), col("status").fill_null(200).is_between(200, 299))
    rows = rows.with_columns(media_type="response_type", size_bytes="response_bytes", name=None, sha256=None)
    return _list_rows(rows, is_response=True)


def _list_rows(events: pl.DataFrame, is_response: bool) -> pl.DataFrame:
    texts = col(_TEXTS).cast(pl.String).str.head(_LONGEST_TEXT)
    columns = [*_CONNECTION, "time_us", "uid", "media_type", "size_bytes"]
    return events.select(*columns, texts, is_response=is_response).drop_nulls("src_low")


def list_downloads(rows: Sequence[Row], start_us: int, end_us: int) -> list[dict[str, Any]]:
    """List the downloads from a day before a finding until its end that are nearest to its start, the oldest first."""
    rows = [row for row in rows if start_us - DAY_US <= row["time_us"] <= end_us + MINUTE_US]
    rows.sort(key=lambda row: (abs(row["time_us"] - start_us), *(row[name] or "" for name in _TEXTS)))
    rows = rows[: 4 * _MOST_DOWNLOADS]
    found, responses = [], [row for row in rows if row["is_response"]]
    for file in (row for row in rows if not row["is_response"]):
        same = [each for each in responses if _is_same(file, each)]
        response = min(same, key=lambda each: abs(each["time_us"] - file["time_us"]), default=None)
        if response:
            responses.remove(response)
        found.append({**file, "url": file["url"] or (response and response["url"])})
    # A large file may come in many ranges.
    found += {row["url"] or id(row): dict(row) for row in reversed(responses)}.values()
    nearest = sorted(found, key=lambda row: abs(row["time_us"] - start_us))[:_MOST_DOWNLOADS]
    return [_describe_download(row) for row in sorted(nearest, key=lambda row: row["time_us"])]


def _is_same(file: Row, response: Row) -> bool:
    key = ["uid"] if file["uid"] and response["uid"] else _CONNECTION
    return all(file[name] == response[name] for name in key) and abs(file["time_us"] - response["time_us"]) < MINUTE_US


def _describe_download(row: Row) -> dict[str, Any]:
    facts = {"type": _TYPES[row["media_type"]], "bytes": row["size_bytes"]}
    return {"time": iso_time(utc_time(row["time_us"])), **{name: row[name] for name in _TEXTS}, **facts}
