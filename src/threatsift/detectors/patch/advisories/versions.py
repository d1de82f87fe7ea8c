"""Mapping versions to tags, whatever a project's way of naming them: `v1.2`, `curl-8_4_0`, `REL9_6_1` or `sdk/v0.3`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_START = re.compile(r"(?<![0-9])(?<![0-9]\.)[0-9]")
_NUMBERS = re.compile(r"[0-9]{1,18}(?:[._-][0-9]{1,18})*")
_PRERELEASE = re.compile(r"[._~-]?(?:(dev|snapshot|nightly|canary|alpha|beta|pre|preview|cr|rc)|([abmc])(?=[.]?[0-9]))")
_STAGES = {"a": "alpha", "b": "beta", "c": "rc", "cr": "rc", "dev": "", "snapshot": ""}
_IDLE_ENDING = re.compile(r"[._+-]?(?:final|released?|ga|stable|rtm|incompatible)$")
_IDLE_PREFIX = re.compile(r"(?:^|(?<=[^a-z]))(?:v|r|rel|releases?|version|ver|tags?)(?![a-z])")
_NO_RELEASE = re.compile(r"cve|ghsa|branchpoint|debian/|ubuntu/")


class Version(NamedTuple):
    """A version. Two compare as releases do: 1.2-rc1 < 1.2 = 1.2.0 < 1.2a < 1.10."""

    numbers: tuple[int, ...]
    is_final: bool = True
    suffix: tuple[tuple[str, int], ...] = ()

    @property
    def series(self) -> tuple[int, ...]:
        """Its first two numbers."""
        return (*self.numbers, 0, 0)[:2]


class Release(NamedTuple):
    """A tag that names a version."""

    version: Version
    tag: str
    # What is left of the tag's name without the version, such as "curl". It tells the packages of a repository apart.
    family: str


def parse_version(text: str) -> Version | None:
    """Return the version that a text starts with, or None."""
    text = _IDLE_ENDING.sub("", text.strip().lower().removeprefix("v"))
    found = _NUMBERS.match(text)
    if not found:
        return None
    numbers, rest = [int(part) for part in re.split(r"[._-]", found[0])], text[found.end() :]
    while numbers and not numbers[-1]:
        numbers.pop()
    parts = re.findall(r"([a-z]*)[._-]?([0-9]{0,18})", rest)
    is_final = not _PRERELEASE.match(rest)
    suffix = [(word if is_final else _STAGES.get(word, word), int(n or 0)) for word, n in parts if word or n]
    return Version(tuple(numbers), is_final, tuple(suffix))


class Releases:
    """The tags of a repository that name a version."""

    def __init__(self, tags: Iterable[str]) -> None:
        readings = {tag: list(_list_readings(tag)) for tag in tags}
        self._by_version: dict[Version, list[Release]] = defaultdict(list)
        self._by_tag = {tag: own[0] for tag, own in readings.items() if own}
        for release in self._by_tag.values():
            self._by_version[release.version].append(release)
        self._other_readings = {each.version: each for own in readings.values() for each in own[1:]}
        self._sizes = Counter(release.family for release in self._by_tag.values())
        self.all = sorted(self._by_tag.values())

    def find(self, text: str, package: str = "") -> Release | None:
        """Return the release with this version or tag. Of several, it prefers the one named after the package."""
        if text in self._by_tag and not text[:1].isdigit():
            return self._by_tag[text]
        version = parse_version(text)
        if version not in self._by_version:
            return self._other_readings.get(version) if version else None
        name = _squeeze(package)

        def rank(release: Release) -> tuple[int, bool, int, int]:
            shared = len(release.family) if name.endswith(release.family) else 0
            return shared, not release.family, self._sizes[release.family], -len(release.tag)

        return max(self._by_version[version], key=rank)

    def find_next(self, text: str, package: str = "") -> Release | None:
        """Return the first full release after this version, if it has the same or the next major number."""
        version = parse_version(text)
        later = (each for each in self.all if version and each.version > version and each.version.is_final)
        first = next(later, None)
        if not (version and first and first.version.series[0] <= version.series[0] + 1):
            return None
        return next(
            (each for each in self._by_version[first.version] if _squeeze(package).endswith(each.family)), first
        )

    def list_earlier(self, release: Release) -> list[Release]:
        """Return the releases of the same package before this one, without candidates unless it is one itself."""
        earlier = [each for each in self.all if each.version < release.version]
        earlier = [each for each in earlier if each.version.is_final or not release.version.is_final]
        # A project may have changed its way of naming tags.
        return [each for each in earlier if each.family == release.family] or earlier


def _list_readings(tag: str) -> Iterator[Release]:
    """Yield the ways to split a tag into a name and a version, the likeliest first. `LIBXML2_2_6_1` has two."""
    name = tag.lower()
    if _NO_RELEASE.search(name):
        return
    starts = [found.start() for found in _START.finditer(name)][:3]

    def is_in_name(start: int) -> bool:
        word = re.search(r"[a-z]*$", name[:start])
        is_glued = bool(word and word[0] and not _IDLE_PREFIX.fullmatch(word[0]))
        return is_glued and not re.match(r"[0-9]+(?:\.|$)", name[start:])

    likely = next((start for start in starts if not is_in_name(start)), None)
    for start in [] if likely is None else [likely, *(each for each in starts if each < likely)]:
        version = parse_version(name[start:])
        if version:
            yield Release(version, tag, _squeeze(_IDLE_PREFIX.sub("", name[:start])))


def _squeeze(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
