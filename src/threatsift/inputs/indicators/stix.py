"""STIX 2 indicators. A pattern is used where it comes down to values of which any one is enough."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import product
from typing import Any

from threatsift.inputs.indicators.values import OTHER_KIND, UNREADABLE

# The comparisons that must all hold: an object's path, and its value. The value is None unless it is an equality.
Conjunction = list[tuple[str, str | None]]

TOO_COMPLEX = "with patterns that are more than a choice of values"
_TEXT = r"'(?:[^'\\]|\\.)*'"
_SIMPLE = re.compile(r"\[ ?(?:ipv[46]-addr|domain-name|url):value ?= ?'([^'\\]*)' ?\]")
_TOKEN = re.compile(rf"[a-z][\w-]*:(?:[\w.*-]|\[[*\d]+\]|{_TEXT})+|[tbh]?{_TEXT}|[\w.-]+|[!<>]=|\S")
_VALUE = re.compile(
    r"(ipv[46]-addr|domain-name|url|hostname|x-opencti-hostname|email-addr):value|email-message:(from|sender)_ref\.value"
    r"|network-traffic:(src|dst)_ref\.value|domain-name:resolves_to_refs.*\.value|.*ja[34](?![a-z]).*"
    r"|file:hashes\.'?sha-?256'?",
    re.I,
)
_DESCRIBES = re.compile(r".*_refs?(\[.*\])?\.type|network-traffic:protocols.*")
_PORT = re.compile(r"network-traffic:(src|dst)_port")
_MOST_CHOICES = 100_000


def stix_records(indicators: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """Of each indicator's latest version."""
    now = datetime.now(UTC)
    by_age = sorted(indicators, key=lambda each: str(each.get("modified", "")).rstrip("Z"))
    for each in {str(each.get("id", id(each))): each for each in by_age}.values():
        pattern, label = str(each["pattern"]), each.get("name") or each.get("description")
        try:
            reason = _why_unused(each, now)
            found = [{"value": pattern, "left_out": reason}] if reason else list(_records(pattern))
        except (ValueError, IndexError, RecursionError):
            found = [{"value": pattern, "left_out": UNREADABLE}]
        yield from ({**record, "name": label} for record in found)


def _why_unused(indicator: Mapping[str, Any], now: datetime) -> str | None:
    if indicator.get("revoked") is True:
        return "revoked"
    if until := indicator.get("valid_until"):
        end = datetime.fromisoformat(str(until))
        if end.replace(tzinfo=end.tzinfo or UTC) <= now:
            return "expired"
    if indicator.get("indicator_types") == ["benign"]:
        return "marked as benign"
    return None if str(indicator.get("pattern_type", "stix")).strip().lower() == "stix" else OTHER_KIND


def _records(pattern: str) -> Iterator[dict[str, Any]]:
    if simple := _SIMPLE.fullmatch(pattern):
        yield {"value": simple[1]}
        return
    tokens = _TOKEN.findall(pattern)[::-1]
    if {"FOLLOWEDBY", "REPEATS", "WITHIN", "START", "EXISTS"}.intersection(tokens):
        yield {"value": pattern, "left_out": TOO_COMPLEX}
        return
    choices = _any_of(tokens)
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
            yield from ({"value": value, "port": ports[0] if ports else None} for _, value in values)


def _any_of(tokens: list[str]) -> list[Conjunction]:
    """Takes an expression off the end of the reversed tokens."""
    choices = _all_of(tokens)
    while tokens and tokens[-1] == "OR":
        tokens.pop()
        choices += _all_of(tokens)
    return choices


def _all_of(tokens: list[str]) -> list[Conjunction]:
    choices = _term(tokens)
    while tokens and tokens[-1] == "AND":
        tokens.pop()
        others = _term(tokens)
        if len(choices) * len(others) * (len(choices[0]) + len(others[0])) > _MOST_CHOICES:
            raise ValueError("too many choices")
        choices = [first + second for first, second in product(choices, others)]
    return choices


def _term(tokens: list[str]) -> list[Conjunction]:
    if (path := tokens.pop()) in ("[", "("):
        choices = _any_of(tokens)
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
