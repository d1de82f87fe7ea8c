"""Reading one OSV record. https://ossf.github.io/osv-schema/ describes the format.

Databases fill its free-form parts in many ways, so a field of an unexpected type counts as absent.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from threatsift._util.times import parse_iso_time
from threatsift.records.commits.advisories import OsvRecord, VersionRange

_MOST_CHARACTERS, _MOST_ITEMS, _MOST_VERSIONS = 20_000, 200, 5000
_COMMIT_ID = re.compile(r"(?!0+$)[0-9a-f]{7,64}")
# Their versions are those of a distribution's packages, which say nothing of upstream's releases.
_DISTRIBUTIONS = (
    "almalinux", "alpaquita", "alpine", "android", "azure linux", "bellsoft", "chainguard", "debian", "echo", "mageia",
    "minimos", "openeuler", "opensuse", "photon os", "red hat", "rocky linux", "suse", "ubuntu", "wolfi",
)  # fmt: skip
# The middle of each word's band of CVSS scores.
_SEVERITIES = {"low": 2.0, "medium": 5.5, "moderate": 5.5, "high": 8.0, "important": 8.0, "critical": 9.5}


def parse_record(record: object) -> OsvRecord | None:
    """Return the advisory in a JSON value, or None if the value is no OSV record."""
    if not isinstance(record, dict) or not _get_text(record, "id").strip():
        return None
    if record.keys().isdisjoint({"modified", "affected", "details", "summary", "references", "aliases"}):
        return None
    id = _get_text(record, "id").strip()[:200]
    affected = _find(record, "affected")
    upstream = [each for each in affected if not _is_distribution(each)]
    git_ranges = [each for each in _find(affected, "ranges") if _get_text(each, "type").upper() == "GIT"]
    events = _find(git_ranges, "events")
    specifics = [*_find(affected, "ecosystem_specific"), *_find(affected, "database_specific")]
    references = [each for each in _find(record, "references") if _get_text(each, "type") != "INTRODUCED"]
    # A distribution's record of one flaw names it under `upstream`. One of several flaws is none of them.
    upstream_ids = _find_texts(record, "upstream")
    aliases = [*_find_texts(record, "aliases"), *(upstream_ids if len(upstream_ids) == 1 else ())]
    functions = _find_texts(specifics, "affects", "functions") + _find_texts(specifics, "affected_functions")
    return OsvRecord(
        id=id,
        aliases=tuple(alias[:200] for alias in dict.fromkeys(aliases) if alias != id),
        summary=_get_text(record, "summary"),
        details=_get_text(record, "details"),
        published_s=_parse_time(_get_text(record, "published")),
        is_withdrawn=bool(record.get("withdrawn")),
        severity=_read_severity([record, *affected, *specifics, *_find(record, "database_specific")]),
        packages=_find_texts(affected, "package", "name"),
        repositories=_find_texts(git_ranges, "repo"),
        urls=_find_texts(references, "url"),
        symbols=_find_texts(specifics, "imports", "symbols") + functions,
        folders=_find_texts(specifics, "imports", "path"),
        ranges=tuple(each for package in upstream for each in _read_ranges(package))[:_MOST_ITEMS],
        versions=_find_texts(upstream, "versions", most=_MOST_VERSIONS),
        fixed_commits=_keep_commit_ids(_find_texts(events, "fixed")),
        introduced_commits=_keep_commit_ids(_find_texts(events, "introduced")),
        is_introduction_inexact=bool(_find_texts(specifics, "introduced_range")),
    )


def _find(value: object, *keys: str) -> list[Any]:
    """Return all values under this path of keys, going into every list on the way."""
    found = value if isinstance(value, list) else [value]
    for key in keys:
        inner = [each[key] for each in found if isinstance(each, dict) and key in each]
        found = [item for each in inner for item in (each if isinstance(each, list) else [each])]
    return found


def _find_texts(value: object, *keys: str, most: int = _MOST_ITEMS) -> tuple[str, ...]:
    texts = (each.strip()[:2000] for each in _find(value, *keys) if isinstance(each, str))
    return tuple(dict.fromkeys(filter(None, texts)))[:most]


def _get_text(value: object, key: str) -> str:
    text = value.get(key) if isinstance(value, dict) else None
    return text[:_MOST_CHARACTERS] if isinstance(text, str) else ""


def _keep_commit_ids(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(_COMMIT_ID.fullmatch, map(str.lower, texts)))


def _is_distribution(affected: object) -> bool:
    return any(name.lower().startswith(_DISTRIBUTIONS) for name in _find_texts(affected, "package", "ecosystem"))


def _read_ranges(affected: object) -> Iterator[VersionRange]:
    """Yield a package's ranges of versions. Records that were converted from CVEs keep them beside the commits."""
    package = "".join(_find_texts(affected, "package", "name")[:1])
    for each in _find(affected, "ranges"):
        is_git = _get_text(each, "type").upper() == "GIT"
        events = _find(each, "database_specific", "versions") if is_git else _find(each, "events")
        # Events need not alternate: some records list all their starts first. Each end closes the earliest open one.
        introduced, starts = None, list[str | None]()
        for event in events[:_MOST_VERSIONS]:
            start, fixed, last = (_get_text(event, key)[:200] for key in ("introduced", "fixed", "last_affected"))
            if start:
                # "0" stands for the first release, and is what publishers write when they do not know.
                starts.append(start if start.strip("0.-") else None)
            if fixed or last:
                introduced = starts.pop(0) if starts else introduced
                yield VersionRange(package, introduced, fixed or None, last or None)
        yield from (VersionRange(package, start) for start in starts)


def _parse_time(text: str) -> int | None:
    with suppress(ValueError, OverflowError):
        time = parse_iso_time(text)
        # Go's database writes the year 1 for a date that it does not know.
        if time.year > 1990:
            return int(time.timestamp())
    return None


def _read_severity(parts: list[Any]) -> float | None:
    """Return the highest severity that is stated as a CVSS 3 vector, or else as a word."""
    words = [_SEVERITIES.get(word.lower()) for word in _find_texts(parts, "severity")]
    vectors = map(_score_cvss3, _find_texts(parts, "severity", "score"))
    return max(filter(None, vectors), default=None) or max(filter(None, words), default=None)


def _score_cvss3(vector: str) -> float | None:
    """Return the base score of a CVSS 3 vector, by section 7 of FIRST's specification."""
    metrics = dict(re.findall(r"/(\w+):(\w)", vector))
    is_changed = metrics.get("S") == "C"
    weights = {
        "AV": {"N": 0.85, "A": 0.62, "L": 0.55, "P": 0.2},
        "AC": {"L": 0.77, "H": 0.44},
        "PR": {"N": 0.85, "L": 0.68 if is_changed else 0.62, "H": 0.5 if is_changed else 0.27},
        "UI": {"N": 0.85, "R": 0.62},
        **{name: {"H": 0.56, "L": 0.22, "N": 0.0} for name in "CIA"},
    }
    if not vector.startswith("CVSS:3") or any(metrics.get(name) not in own for name, own in weights.items()):
        return None
    av, ac, pr, ui, c, i, a = (own[metrics[name]] for name, own in weights.items())
    base = 1 - (1 - c) * (1 - i) * (1 - a)
    impact = 7.52 * (base - 0.029) - 3.25 * (base - 0.02) ** 15 if is_changed else 6.42 * base
    score = min((impact + 8.22 * av * ac * pr * ui) * (1.08 if is_changed else 1), 10)
    return -(-round(score * 100_000) // 10_000) / 10 if impact > 0 else None
