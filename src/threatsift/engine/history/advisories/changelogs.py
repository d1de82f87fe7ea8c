"""The entries of a project's changelogs that name advisories, and the fixes that they lead to."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import polars as pl

from threatsift.detectors.patch.advisories.references import cite_pull_request
from threatsift.detectors.patch.advisories.words import Code, list_code_names
from threatsift.detectors.patch.announcements import MOST_IDS_IN_FIX, list_added_ids, list_advisory_ids
from threatsift.detectors.patch.locations import is_source
from threatsift.engine.history.origins import Origins
from threatsift.engine.history.project import Project

_CHANGELOG = re.compile(
    rb"(?i)(?:^|/)(?:change(?:s|.?logs?)|news|history|(?:\d+-)?release.?notes?|relnotes|security)(?![a-z])"
)
_VENDORED = re.compile(rb"(?i)(?:^|/)(?:vendor|deps|third.?party|node_modules|external)/")
_BULLET = re.compile(r"\s*(?:[-*+•o]|\d+[.)])\s|\s*(?:CVE|GHSA)-")
_NUMBER = re.compile(r"(?:#|/pull/|:pr:`|\bPR ?)(\d{1,7})\b")
_COMMIT_ID = re.compile(r"(?<![\w-])[0-9a-f]{7,64}\b")
_MOST_FILES, _MOST_ENTRIES, _MOST_LINES, _NEARBY_COMMITS = 500, 3, 12, 40


class ChangelogEntry(NamedTuple):
    """An item or a paragraph of the changelog at `path`."""

    text: str
    # The commit that added the advisory's id to the changelog.
    at: int | None
    path: str


class Changelogs:
    """The changelogs and release notes as the commit `tip` has them."""

    def __init__(self, project: Project, tip: int) -> None:
        self._project, self._graph, self._tip = project, project.graph, tip
        self._origins = Origins(project)

    def list_ids(self) -> list[str]:
        """Return the CVE and GHSA ids that they name."""
        return list_advisory_ids("\n".join(self._texts.values()).encode())

    def find_entries(self, pattern: str) -> list[ChangelogEntry]:
        """Return the first entry in each changelog that matches a pattern of `cite_names`."""
        entries: list[ChangelogEntry] = []
        for path, text in list(compress(self._texts.items(), self._column.str.contains(pattern)))[:_MOST_ENTRIES]:
            found = re.search(pattern, text)
            if found:
                name = re.sub(r"^\W|\W$", "", found[0]).encode()
                origin = self._origins.find(self._tip, path, lambda content: name in content)  # noqa: B023
                entry = _cut_entry(text, (found.start() + found.end()) // 2)
                entries.append(ChangelogEntry(entry, origin.at if origin else None, path.decode(errors="replace")))
        return entries

    def follow(self, entry: ChangelogEntry) -> Iterator[tuple[list[int], str]]:
        """Yield the commits that an entry may be about, each time with how it leads to them, the surest way first."""
        project, graph = self._project, self._graph
        if len(list_advisory_ids(entry.text.encode())) > MOST_IDS_IN_FIX:
            return
        cited = [at for at in map(project.find_cited, _COMMIT_ID.findall(entry.text)) if at is not None]
        if "introduc" not in entry.text.lower():
            yield cited, f"{entry.path} names it beside the commit"
        for number in _NUMBER.findall(entry.text)[:3]:
            yield (
                graph.search(cite_pull_request(number).pattern, number),
                f"{entry.path} names it beside pull request {number}",
            )
        if entry.at is None or graph.is_root[entry.at]:
            return
        if len(list_added_ids(project.read_diff(entry.at))) <= MOST_IDS_IN_FIX:
            yield [entry.at], f"the fix adds it to {entry.path}"
            merge = graph.find_merge(entry.at)
            if merge is not None and "release" not in graph.get_subject(merge).lower():
                yield [merge], f"the fix's pull request adds it to {entry.path}"
        yield self._find_by_function(entry.at, entry.text), f"{entry.path} names it beside the function that is changed"

    def _find_by_function(self, at: int, text: str) -> list[int]:
        """Return the commit since the last tag that changes a function which `text` names, if just one does."""
        names, tagged, nearby = list_code_names(text), set(self._graph.tags.values()), list[int]()
        while names and self._graph.parents[at] and len(nearby) < _NEARBY_COMMITS:
            at = self._graph.parents[at][0]
            if at in tagged or self._graph.is_root[at]:
                break
            nearby += self._graph.list_merged(at) or [at]
        found = [
            each
            for each in self._project.keep_code_changes(nearby)
            if names & Code.read(self._project.read_diff(each)).functions.names
        ]
        return found if len(found) == 1 else []

    @cached_property
    def _texts(self) -> dict[bytes, str]:
        objects, id = self._project.objects, self._graph.ids[self._tip]
        paths = [
            path
            for path in objects.list_files(id)
            if _CHANGELOG.search(path) and not is_source(path) and not _VENDORED.search(path)
        ]
        paths.sort(key=lambda path: path.count(b"/"))
        return {path: (objects.read_file(id, path) or b"").decode(errors="replace") for path in paths[:_MOST_FILES]}

    @cached_property
    def _column(self) -> pl.Series:
        """The texts in a form that is quick to search."""
        return pl.Series(list(self._texts.values()), dtype=pl.String)


def _cut_entry(text: str, position: int) -> str:
    """Return the item of a list, or the paragraph, in which this position lies."""
    lines, at = text.split("\n"), text.count("\n", 0, position)
    start, stop = at, at + 1
    while start > max(at - _MOST_LINES, 0) and lines[start - 1].strip() and not _BULLET.match(lines[start]):
        start -= 1
    while stop < min(at + _MOST_LINES, len(lines)) and lines[stop].strip() and not _BULLET.match(lines[stop]):
        stop += 1
    return "\n".join(lines[start:stop])[:2000]
