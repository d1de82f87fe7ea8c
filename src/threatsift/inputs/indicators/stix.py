"""STIX 2 indicators. A pattern is used where it comes down to values of which any one is enough."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from itertools import product
from typing import Any

from threatsift._util.times import parse_iso_time
from threatsift.inputs.indicators.values import OTHER_KIND, UNREADABLE

# The comparisons that must all hold: an object's path, and its value. The value is None unless it is an equality.
Conjunction = list[tuple[str, str | None]]

TOO_COMPLEX = "with patterns that are more than a choice of values"
_TEXT = r"'(?:[^'\\]|\\.)*+'"
_SIMPLE = re.compile(r"\[ ?(?:ipv[46]-addr|domain-name|url):value ?= ?'([^'\\]*)' ?\]")
# A quote that is never closed takes the rest, which would otherwise be searched again from each escaped quote.
_TOKEN = re.compile(rf"[a-z][\w-]*:(?:[\w.*-]|\[[*\d]+\]|{_TEXT})+|[tbh]?{_TEXT}|'(?s:.*)|[\w.-]+|[!<>]=|\S")
_VALUE = re.compile(
    r"(ipv[46]-addr|domain-name|url|hostname|x-opencti-hostname|email-addr):value|email-message:(from|sender)_ref\.value"
    r"|network-traffic:(src|dst)_ref\.value|domain-name:resolves_to_refs.*\.value|.*ja[34](?![a-z]).*"
    r"|file:hashes\.'?sha-?256'?",
    re.I,
)
_DESCRIBES = re.compile(r".*_refs?(\[.*\])?\.type|network-traffic:protocols.*")
_PORT = re.compile(r"network-traffic:(src|dst)_port")
# A fresh indicator must not wait because its publisher's clock or zone is ahead of ours.
_CLOCK_SLACK = timedelta(days=1)
_NETWORK = re.compile(r"[\d.]+/(?!32$)\d+|[\da-f:]+/(?!128$)\d+", re.I)
_MOST_CHOICES = 100_000


def read_stix_records(indicators: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield the records of each indicator's latest version."""
    now = datetime.now(UTC)
    by_age = sorted(indicators, key=lambda each: str(each.get("modified", "")).rstrip("Z"))
    for each in {str(each.get("id", id(each))): each for each in by_age}.values():
        pattern, label = str(each["pattern"]), each.get("name") or each.get("description")
        try:
            reason = _find_unused_reason(each, now)
            found = [{"value": pattern, "left_out": reason}] if reason else list(_read_pattern(pattern))
        except (ValueError, IndexError, RecursionError):
            found = [{"value": pattern, "left_out": UNREADABLE}]
        yield from ({**record, "name": label} for record in found)


def _find_unused_reason(indicator: Mapping[str, Any], now: datetime) -> str | None:
    if indicator.get("revoked") is True:
        return "revoked"
    if indicator.get("valid_until") and parse_iso_time(str(indicator["valid_until"])) <= now:
        return "expired"
    if indicator.get("valid_from") and parse_iso_time(str(indicator["valid_from"])) > now + _CLOCK_SLACK:
        return "not valid yet"
    # Version 2.0 has the kind of an indicator in its labels.
    if indicator.get("indicator_types", indicator.get("labels")) == ["benign"]:
        return "marked as benign"
    return None if str(indicator.get("pattern_type", "stix")).strip().lower() == "stix" else OTHER_KIND


def _read_pattern(pattern: str) -> Iterator[dict[str, Any]]:
    simple = _SIMPLE.fullmatch(pattern)
    if simple:
        yield {"value": simple[1]}
        return
    tokens = _TOKEN.findall(pattern)[::-1]
    if tokens[0].startswith("'") and not re.fullmatch(_TEXT, tokens[0]):
        raise ValueError("unclosed quote")
    if {"FOLLOWEDBY", "REPEATS", "WITHIN", "START", "EXISTS"}.intersection(tokens):
        yield {"value": pattern, "left_out": TOO_COMPLEX}
        return
    choices = _parse_choices(tokens)
    if tokens:
        raise ValueError(pattern)
    for choice in choices:
        terms = [(path, value) for path, value in choice if not _DESCRIBES.fullmatch(path)]
        # A file's SHA-256 says all that its name, its size and its other hashes do.
        if all(path.startswith("file:") for path, _ in terms):
            terms = [(path, value) for path, value in terms if _VALUE.fullmatch(path)]
        values = [(path, value) for path, value in terms if _VALUE.fullmatch(path)]
        ports = [value for path, value in terms if _PORT.fullmatch(path)]
        # A name with the addresses that it resolves to is a list of them all.
        subjects = sum("resolves_to" not in path for path, _ in values)
        if not values:
            yield {"value": pattern, "left_out": OTHER_KIND}
        elif subjects > 1 or len(ports) > 1 or len(values + ports) < len(terms) or None in dict(terms).values():
            yield {"value": pattern, "left_out": TOO_COMPLEX}
        else:
            port = next(((path, value) for path, value in terms if _PORT.fullmatch(path)), None)
            yield from (_add_port(path, str(value), port) for path, value in values)


def _add_port(path: str, value: str, port: tuple[str, str | None] | None) -> dict[str, Any]:
    """Narrow a value by a port of its own side. An entry cannot name the other side's, so that one is left aside."""
    if not port or ("src_" in path) != ("src_" in port[0]):
        return {"value": value}
    return {"value": value, "port": port[1], "left_out": TOO_COMPLEX if _NETWORK.fullmatch(value) else None}


def _parse_choices(tokens: list[str]) -> list[Conjunction]:
    """Take an expression off the end of the reversed tokens."""
    choices = _parse_conjunction(tokens)
    while tokens and tokens[-1] == "OR":
        tokens.pop()
        choices += _parse_conjunction(tokens)
    return choices


def _parse_conjunction(tokens: list[str]) -> list[Conjunction]:
    choices = _parse_term(tokens)
    while tokens and tokens[-1] == "AND":
        tokens.pop()
        others = _parse_term(tokens)
        if len(choices) * len(others) * (len(choices[0]) + len(others[0])) > _MOST_CHOICES:
            raise ValueError("too many choices")
        choices = [first + second for first, second in product(choices, others)]
    return choices


def _parse_term(tokens: list[str]) -> list[Conjunction]:
    path = tokens.pop()
    if path in ("[", "("):
        choices = _parse_choices(tokens)
        if tokens.pop() not in ("]", ")"):
            raise ValueError("unbalanced")
        return choices
    is_negated = tokens[-1] == "NOT" and bool(tokens.pop())
    operator, values = tokens.pop(), [tokens.pop()]
    if values == ["("]:
        values = [token for token in iter(tokens.pop, ")") if token != ","]
    if is_negated or not values or operator not in ("=", "IN", "ISSUBSET"):
        return [[(path, None)]]
    return [[(path, re.sub(r"\\(.)", r"\1", value.removeprefix("'").removesuffix("'")))] for value in values]
