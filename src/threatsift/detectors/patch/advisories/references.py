"""The commits, pull requests and issues that an advisory points to, and how a commit message would cite each."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from threatsift.records.commits.advisories import OsvRecord

_URL = re.compile(r"https?://[^\s<>\"')\]]{1,500}")
_COMMIT_URL = re.compile(
    r"(?:/commits?/|/\+/|/c/|/linus/|commit.{0,200}?[?;&](?:id|h)=)([0-9a-f]{7,64})(?![\w-])", re.I
)
_COMMIT_IN_TEXT = re.compile(
    r"\b(?:fix(?:ed)?|patch(?:ed)?|resolved|addressed)\b(?:(?!introduc)[^.\n]){0,60}?(?<![\w/-])([0-9a-f]{7,64})\b",
    re.I,
)
_PSEUDO_VERSION = re.compile(r"[.-]\d{14}-([0-9a-f]{12})\b")
_PROJECT_URL = re.compile(r"://[^/]+/(?:[^/]+/)+?([^/]+)/(?:-/)?(pull|merge_requests|issues|commit)/(\w+)")
_CHANGE_URL = re.compile(r"(?:/cl/|-review\.[^/]+/(?:#/)?(?:c/)?(?:\S+/\+/)?)(\d{3,9})\b")
_FUZZER_ISSUE = re.compile(r"oss-fuzz\S*?(?:id=|/issues/)(\d{3,12})\b")
_GO_ISSUE = re.compile(r"(?:go\.dev|golang\.org)/issues?/(\d{1,9})\b")
_BUG_URL = re.compile(r"://([\w.-]+/[\w./-]*(?:show_bug\.cgi\?id=|/detail\?id=|reports/)\d{1,12})\b")
_JIRA_URL = re.compile(r"/browse/([A-Z]{2,20}-\d{1,9})\b")
_CLOSING = r"(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?)[: ]+(?:(?:issue|bug) )?"


class Citation(NamedTuple):
    """A pattern for the messages of the commits that a reference leads to, and what the reference is."""

    pattern: str
    kind: str
    number: str


def list_commit_ids(record: OsvRecord) -> list[str]:
    """Return the commits in the record's references, and those that its text calls a fix."""
    linked = (found for url in _list_urls(record) for found in _COMMIT_URL.findall(url))
    ids = dict.fromkeys(id.lower() for id in (*linked, *_COMMIT_IN_TEXT.findall(record.details)))
    return [id for id in ids if not any(each.startswith(id) for each in record.introduced_commits)]


def find_commit_of_version(version: str) -> str | None:
    """Return the commit in a Go pseudo-version, such as `0.0.0-20190125091013-d26f9f9a57f3`."""
    found = _PSEUDO_VERSION.search(version)
    return found[1] if found else None


def list_project_names(record: OsvRecord) -> set[str]:
    """Return the names under which the record knows the project, in lower case."""
    return set(map(name_project, (*record.packages, *record.repositories)))


def name_project(path: str) -> str:
    """Return the last name in a package's path or a repository's address, in lower case."""
    return re.split(r"[/:]", re.sub(r"(?:/?\.git|/v\d+)?/?$", "", path.lower()))[-1]


def cite_names(names: Iterable[str]) -> str:
    """Return a pattern for any of an advisory's ids, also where a space or `_` stands for a hyphen."""
    spellings = ("[-_ :`]{0,2}".join(map(re.escape, re.findall(r"[A-Za-z0-9]+", name))) for name in names)
    # An id without a digit, or a very short one, would match ordinary words.
    usable = [each for each in spellings if len(each) >= 6 and re.search(r"\d|GHSA", each)]
    return rf"(?i)(?:{'|'.join(usable)})(?:$|[^a-z0-9])" if usable else r"\b\B"


def cite_pull_request(number: str) -> Citation:
    """Return how the merge of a pull request, or its squashed commit, names it."""
    pattern = rf"\A(?:Merge pull request #{number}\b|[^\n]*\(#{number}\))|See merge request \S*!{number}\b"
    return Citation(pattern, "pull request", number)


def list_citations(record: OsvRecord, projects: set[str]) -> Iterator[Citation]:
    """Yield how commits would cite the record's pull requests and issues. Only those of `projects` count."""
    for url in _list_urls(record):
        own = _PROJECT_URL.search(url)
        if own and own[1].lower() in projects and own[2] == "issues":
            yield Citation(rf"(?i){_CLOSING}(?:#|gh-|\S+/{re.escape(own[1])}(?:#|/issues/)){own[3]}\b", "issue", own[3])
        elif own and own[1].lower() in projects and own[2] != "commit":
            yield cite_pull_request(own[3])
        for number in _CHANGE_URL.findall(url):
            yield Citation(rf"Reviewed-on: \S+/{number}\b", "change", number)
        for number in _FUZZER_ISSUE.findall(url):
            yield Citation(rf"(?is)fuzz.*\b{number}\b|\b{number}\b.*fuzz", "OSS-Fuzz issue", number)
        for number in _GO_ISSUE.findall(url):
            yield Citation(rf"(?i){_CLOSING}(?:golang/go#|\S+/issues?/){number}\b", "issue", number)
        for address in (*_BUG_URL.findall(url), *_JIRA_URL.findall(url)):
            yield Citation(rf"\b{re.escape(address)}\b", "report", re.split("[=/]", address)[-1])


def list_linked_projects(record: OsvRecord, known_ids: Iterable[str]) -> set[str]:
    """Return the projects in which the record links to one of these commits."""
    links = filter(None, map(_PROJECT_URL.search, _list_urls(record)))
    return {link[1].lower() for link in links if link[3].lower() in known_ids}


def _list_urls(record: OsvRecord) -> list[str]:
    return list(dict.fromkeys([*record.urls, *_URL.findall(record.details)]))
