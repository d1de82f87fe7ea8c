"""The terms of an advisory and of a commit, in a form in which the two can be compared."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from threatsift.detectors.patch.backports.diffs import changes_code, split_diff
from threatsift.detectors.patch.locations import get_role
from threatsift.detectors.patch.model.paths import SOURCE, TEST
from threatsift.records.commits.advisories import OsvRecord

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{1,80}")
_WORD = re.compile(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*")
_ENDING = re.compile(r"(?<=...)(?:at(?:ion|ing|ed|e|or)|ion|ing|ed|er|ly|ie|e|y)?s?$")
_NOISE = re.compile(
    r"https?://\S+|^[A-Z][\w-]+-(?:by|on|Id|Result|TryBot|Submit): .*$|\b[0-9a-f]{12,}\b"
    r"|\bv?\d+\.\d[\w.]*|GitHub repository \S+",
    re.M,
)
_CODE_IN_PROSE = re.compile(
    r"`([^`\n]{1,100})`|\b(\w++)\(|\b(\w*(?:[a-z]_[a-z]|[a-z][A-Z]|[A-Z]_[A-Z])\w*)|\b(\w++)\.[a-z]{1,3}\b"
)
_FRAMES = re.compile(r"Crash state:\n(.*?)(?:```|\n\n|\Z)", re.S)
_DEFINITION = re.compile(rb"^(?:[A-Za-z_]|[^\S\n]*+(?:def|fn|func|function) )[^(\n]*\(", re.M)
_MOST_CODE_BYTES = 12_000
_REPORT = re.compile(r"cve-\d{4}-(\d+)|ghsa-([\w-]{14})|oss-fuzz\S{0,60}?(?:id=|issues/| ?#| )(\d{4,})")
_CRASHING_INPUT = re.compile(rb"(?i)clusterfuzz|crash|testcase|oss.?fuzz|corpus|\bpoc\b")
# Advisories and commits have different words for the same flaw.
_FLAWS = {
    "bounds": r"overflow|overr[eu]|out.of.(?:bound|range)|\boob\b|bounds|underflow"
        r"|past the end|off.by.one|length|too (?:long|large|short)",
    "lifetime": r"use.after|after.free|double.free|invalid.free|bad.free|\buaf\b|dangling|\bfree",
    "uninitialised": r"initiali[sz]|\bmsan\b|\buninit",
    "null": r"\bnull|\bnil\b|\bsegv|segfault|unknown (?:read|write)|panic",
    "exhaustion": r"denial.of.service|\b(?:re)?dos\b|exhaust|infinite|quadratic|recursi|excessive"
        r"|unbounded|\blimit|allocation of|throttl|rate.?limit|brute.force|maximum",
    "redirect": r"redirect|forwarded|hyperlink|host header|\bssrf\b",
    "cryptography": r"certificate|\btls\b|\bssl\b|cipher|signature|random|constant.time|timing|encrypt",
    "race": r"\brace\b|concurren|deadlock|\block\b|mutex|atomic|temporary (?:file|dir)",
    "session": r"session|cookie|log.?out|expir",
    "script": r"\bxss\b|cross.site.script|escap|html inject",
    "forgery": r"\bcsrf\b|request forgery|\borigin\b",
    "injection": r"inject|arbitrary (?:code|command)|code execution|\bshell\b|unsafe|\beval\b|\bquot",
    "traversal": r"traversal|symlink|arbitrary file|outside|\.\./",
    "exposure": r"disclos|sensitive|\bleak|expos|redact|secret|credential|\bmask",
    "access": r"authenticat|authori[sz]|permission|privilege|access control|password|\b(?:mfa|2fa)\b|\blogin",
}  # fmt: skip
FLAWS = frozenset(_FLAWS)
_TOPICS = {
    name: re.compile(pattern)
    for name, pattern in {
        **_FLAWS,
        "fuzzing": r"fuzz|\b[am]san\b|ubsan|sanitizer",
        "repair": r"\A.*\b(?:fix|avoid|prevent|check|reject|don't|do not|ensure"
        r"|validat|limit|guard|handle|correct|verif)",
    }.items()
}
_STOP_WORDS = frozenset(
    "a all allow allows also an and any are as at attacker attackers be been before but by can cause could crash "  # noqa: SIM905
    "discovered do does due earlier flaw for found from github has have if in into is issue it its later lead may not "
    "of on or other prior remote report repository state such than that the their then there these this through to "
    "type up use used using version versions via vulnerability vulnerable was were "
    "when where which will with would".split()
)


@lru_cache(1 << 18)
def _split_name(name: str) -> tuple[str, ...]:
    """Return the stems of the words in a name, such as "pars" and "head" for `parseHeaders`."""
    words = (word.lower() for word in _WORD.findall(name))
    return tuple(_ENDING.sub("", word, 1) for word in words if len(word) > 1 and word not in _STOP_WORDS)


@dataclass(frozen=True)
class Terms:
    """The whole names in a text, in lower case, and the stems of the words in them."""

    names: frozenset[str]
    stems: frozenset[str]

    @classmethod
    def read(cls, text: str) -> "Terms":
        """Cut a text into its names and stems."""
        names = set(_NAME.findall(text))
        return cls(frozenset(map(str.lower, names)), frozenset().union(*map(_split_name, names)))


def read_prose(text: str) -> Terms:
    """Return the terms of a message or an advisory, without its links and trailers."""
    return Terms.read(_NOISE.sub(" ", text))


def list_frames(record: OsvRecord) -> list[str]:
    """Return the names in the stack of a fuzzer's crash report."""
    frames = _FRAMES.search(record.details)
    return list(dict.fromkeys(_NAME.findall(frames[1])))[:12] if frames else []


def _list_topics(text: str) -> frozenset[str]:
    text = text[:1500].lower()
    return frozenset(name for name, pattern in _TOPICS.items() if pattern.search(text))


def _list_reports(text: str) -> frozenset[str]:
    """Return the numbers of the CVEs, GitHub advisories and OSS-Fuzz issues in a text."""
    return frozenset(map("".join, _REPORT.findall(text.lower())))


def list_code_names(text: str) -> frozenset[str]:
    """Return the words of a text that are spelled or quoted like code, in lower case."""
    return Terms.read(" ".join(part for found in _CODE_IN_PROSE.findall(text) for part in found)).names


@dataclass(frozen=True)
class Query:
    """What an advisory says of its flaw."""

    # One of its ids, and the same one for the records of several databases on one flaw.
    flaw_id: str
    stems: frozenset[str]
    # The names of code that it mentions, each with a weight. A crash's first stack frame weighs most.
    names: dict[str, float]
    folders: tuple[str, ...]
    # The kinds of flaw that it speaks of, and the numbers under which it was reported.
    flaws: frozenset[str]
    reports: frozenset[str]
    is_crash: bool
    published_s: int | None

    @classmethod
    def read(cls, record: OsvRecord, notes: Iterable[str] = ()) -> "Query":
        """Read a record, together with what the project's changelog says of it."""
        text = _NOISE.sub(" ", "\n".join([record.summary, record.details, *notes]))
        names = dict.fromkeys(list_code_names(text), 1.0)
        for symbol in record.symbols:
            # Go lists every exported caller too, so the names that are not exported are nearer to the flaw.
            last = re.split(r"[.:]", symbol)[-1]
            names.setdefault(last.lower(), 1.0 if last[:1].islower() else 0.3)
        frames = _FRAMES.search(record.details)
        for depth, frame in reversed(list(enumerate(frames[1].splitlines() if frames else ()))):
            names |= dict.fromkeys(Terms.read(frame).names, 0.7**depth)
        own_name = Terms.read(" ".join(re.split(r"[/:]", each)[-1] for each in record.packages))
        return cls(
            min(record.names, key=lambda name: (not name.startswith("CVE-"), name)),
            Terms.read(text).stems - own_name.stems,
            {name: weight for name, weight in names.items() if name not in own_name.names | _STOP_WORDS},
            record.folders,
            _list_topics(record.summary.partition(" in ")[0] if frames else text) & FLAWS,
            _list_reports(" ".join([*record.names, *record.urls, record.details])),
            bool(frames),
            record.published_s,
        )


@dataclass(frozen=True)
class Code:
    """The terms of a diff."""

    # Of the lines that it changes in source files, and of the headings of the functions that these are in.
    changed: Terms
    functions: Terms
    # Of the lines that it adds to tests and documents.
    aside: Terms
    added_lines: int
    removed_lines: int
    changes_code: bool

    @classmethod
    def read(cls, diff: bytes) -> "Code":
        """Cut a diff into its terms, by the role of each file."""
        added, removed, functions, aside = [], [], [], []
        for file in split_diff(diff):
            if get_role(file.path) == SOURCE:
                added += file.added
                removed += file.removed
                functions += file.headings + _DEFINITION.findall(b"\n".join(file.context))
            else:
                aside += file.added
        parts = (added + removed, functions, aside)
        terms = (Terms.read(b"\n".join(lines)[:_MOST_CODE_BYTES].decode(errors="replace")) for lines in parts)
        changed, in_functions, in_aside = terms
        return cls(changed, in_functions, in_aside, len(added), len(removed), changes_code(diff))


@dataclass(eq=False)
class FixCandidate:
    """A commit that may be a fix. Its `code` and `logit` are filled in only if it reaches an advisory's shortlist."""

    id: str
    message: str
    paths: Sequence[bytes]
    time_s: int
    authored_s: int
    # Whether other commits are copies of it, as on stable branches.
    has_copies: bool = False
    code: Code | None = field(default=None, repr=False)
    # What the `patch` model makes of it.
    logit: float = 0.0

    @cached_property
    def subject_terms(self) -> Terms:
        return read_prose(self.message.partition("\n")[0])

    @cached_property
    def message_terms(self) -> Terms:
        return read_prose(self.message)

    @cached_property
    def topics(self) -> frozenset[str]:
        return _list_topics(self.message)

    @cached_property
    def reports(self) -> frozenset[str]:
        return _list_reports(self.message)

    @cached_property
    def has_crashing_input(self) -> bool:
        return any(_CRASHING_INPUT.search(path) and get_role(path) != SOURCE for path in self.paths)

    @cached_property
    def source_paths(self) -> list[str]:
        return [path.decode(errors="replace") for path in self.paths if get_role(path) == SOURCE]

    @cached_property
    def path_terms(self) -> Terms:
        return Terms.read(" ".join(self.source_paths))

    @cached_property
    def changes_tests(self) -> bool:
        return any(get_role(path) == TEST for path in self.paths)
