"""Lists in JSON: STIX bundles, MISP's events and attributes, and plain records, however they are wrapped."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.indicators.columns import KNOWN_COLUMNS, VALUE_COLUMNS, pick_candidates
from threatsift.inputs.indicators.stix import read_stix_records
from threatsift.inputs.indicators.values import OTHER_KIND
from threatsift.inputs.streams import mend_json_escapes
from threatsift.records.needs import make_column_key

Record = dict[str, Any]

# Comments and Markdown's fences may stand around a document.
_SPACE = re.compile(r"(?:\s++|(?:#|//|```)[^\n]*+)*+")
_START = re.compile(_SPACE.pattern + r'(\{\s*["}]|\[\s*[\[{"\]])')
_MISP_TYPES = re.compile(
    r"(ip-src|ip-dst|hostname|domain|url)(\|(port|ip))?|ja3-fingerprint-md5|email(-src|-reply-to)?"
    r"|(filename\|)?sha256"
)
# Where a MISP event or object lists its own claims. All its other parts, such as the sharing group, are context.
_CLAIMS = frozenset(("Attribute", "Object"))
# These are context wherever they stand.
_CONTEXT = frozenset(("Galaxy", "Tag", "RelatedEvent", "ShadowAttribute", "Org", "Orgc", "SharingGroup", "Sighting"))
_key = lru_cache(1024)(make_column_key)


def is_json(text: str) -> bool:
    """Say whether a list begins like JSON."""
    return bool(_START.match(text))


def read_json_candidates(text: str) -> pl.DataFrame:
    """Return the values in one or more JSON documents that may be indicators."""
    found = _Found()
    try:
        for document in _parse_documents(mend_json_escapes(text)):
            found.add(document, None, is_listed=True)
    except json.JSONDecodeError as error:
        raise InputError(f"is not valid JSON: {error.msg.lower()} in line {error.lineno:,}") from None
    except (RecursionError, ValueError):
        raise InputError("is JSON that is nested too deeply, or has too long a number") from None
    # A bundle's observables may be a victim's as well as an attacker's, so its indicators speak for it.
    records = [*found.records, *(read_stix_records(found.indicators) if found.indicators else found.observables)]
    names = {"value", *(name for record in records for name in record)}
    columns = {name: [_convert_to_text(record.get(name)) for record in records] for name in names}
    return pick_candidates(pl.DataFrame(columns, dict.fromkeys(names, pl.String)).with_row_index("line", 1))


def _convert_to_text(value: object) -> str | None:
    return str(value) if isinstance(value, str | int) else None


def _parse_documents(text: str) -> Iterator[Any]:
    """Yield the one document in the text, or the one on each line."""
    decoder, at = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        document, at = decoder.raw_decode(text, space.end())
        yield document


class _Found:
    """What has been collected from a document so far."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.indicators: list[Record] = []
        self.observables: list[Record] = []

    def add(self, item: Any, event: str | None, is_listed: bool = False) -> None:
        """Collect the records in a JSON value. Bare text counts only at the top, or in an array such as `domains`."""
        if isinstance(item, list):
            for each in item:
                self.add(each, event, is_listed)
        elif isinstance(item, str) and is_listed:
            self.records.append({"value": item})
        elif isinstance(item, dict):
            self._add_object(item, event)

    def _add_object(self, item: Record, event: str | None) -> None:
        kind = str(item.get("type"))
        if "pattern" in item and (kind == "indicator" or str(item.get("id")).startswith("indicator--")):
            self.indicators.append(item)
        elif kind != "bundle" and str(item.get("id")).startswith(f"{kind}--"):
            if kind in ("ipv4-addr", "ipv6-addr", "domain-name", "url"):
                self.observables.append({"value": item.get("value")})
        elif "value" in item and ("to_ids" in item or "category" in item) and "type" in item:
            self.records.append(_read_misp_attribute(item, kind, event))
        elif any(_key(name) in VALUE_COLUMNS and isinstance(value, str) for name, value in item.items()):
            self.records.append({_key(name): value for name, value in item.items() if _key(name) in KNOWN_COLUMNS})
        elif not _is_deleted(item):
            is_misp = not _CLAIMS.isdisjoint(item) or {"info", "distribution"} <= item.keys()
            for name, value in item.items():
                if name in _CLAIMS or not (is_misp or name in _CONTEXT):
                    self.add(value, item.get("info", event), _key(name) in VALUE_COLUMNS)


def _is_deleted(item: Record) -> bool:
    return item.get("deleted") in (True, "1")


def _read_misp_attribute(item: Record, kind: str, event: str | None) -> Record:
    own_event = item["Event"].get("info") if isinstance(item.get("Event"), dict) else None
    is_matched = _MISP_TYPES.fullmatch(kind) or item.get("object_relation") in (
        "ja3-fingerprint-md5",
        "ja4-fingerprint",
    )
    return {
        "value": item["value"],
        "type": kind if "|" in kind else None,
        "toids": item.get("to_ids"),
        "name": event or own_event or item.get("comment"),
        "left_out": "deleted" if _is_deleted(item) else None if is_matched else OTHER_KIND,
    }
