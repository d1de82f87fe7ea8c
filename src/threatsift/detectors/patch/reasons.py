"""Reasons in a maintainer's words. Only what raised the score is said, and only if it means something by itself."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.phrases import format_count, join_words, quote
from threatsift.detectors._shared.bags import VIEW_BITS
from threatsift.detectors.patch.explaining import get_word_pattern
from threatsift.detectors.patch.model import concepts, tokens
from threatsift.detectors.patch.model.features import CONCEPTS
from threatsift.records.batches import Commit
from threatsift.records.commits.history import HISTORY

_TOPICS = {
    "security": "security", "injection": "injection", "escaping": "escaping", "paths": "leaving a folder or sandbox",
    "access": "access control", "secrets": "secrets", "memory": "memory safety", "exhaustion": "resource limits",
    "crashes": "crashes", "checking": "a missing check", "credit": "an outside report",
}  # fmt: skip
# The model reads six letters, to which "authored" is "authorization". A quoted word must agree further.
_SPELLINGS = {
    topic: tuple(f"{word:6.8}".replace("_", " ") for word in f"{words} {concepts.MORE.get(topic, '')}".split())
    for topic, words in concepts.PROSE.items()
}
# These raise a score, but most of their uses have nothing to do with the topic, as in "off by default".
_VAGUE = re.compile(
    rb"(?:avoid|prevent|ensure|protect|properly|missing|blocks?\b|role|owner|admin|outside|strip|encod|session|thanks"
    rb"|inject(?!ion)|report(?!ed)|discover(?!ed)|off.by(?!.(?:one|\d)))",
    re.I,
)
_WHOLE_PHRASES = {"after free": "use after free", "off by": "off by one"}
# In lower case only, because "If" starts a sentence of a docstring.
_IF = r"(?:\b(?-i:if|elif|elsif|unless|while|require)\b|assert|ensure!)"
_STATEMENT = r"(?:^\+|[;:{)]|=>|\|\||\belse)\s*"
# What a changed line does. The first that matches counts.
_ROLES = {
    "+": {
        "a constant-time comparison": r"constant_?time|hash_equals|secure_?compare|compare_digest|timingsafe|ct_eq",
        "a token check": r"csrf|xsrf|nonce|forgery|security_?token",
        "a limit on XML entities": r"entity_?(?:ref|exp|load)|external.{0,12}entit|doctype-decl|secure_processing",
        "a guard against prototype pollution": r"__proto__|Object\.create\(null",
        "escaping": r"escape|sanitiz|specialchars|htmlentities|urlencode|encodeuri|purify|strip_?tags|quote\w*\(",
        "a permission check": r"permission|authoriz|is_?admin|forbidden|access_?denied|check_?access|capable\(",
        "a path check": r"realpath|canonical|symlink|lstat|nofollow|basename|secure_filename|[\"']\.\./?[\"']",
        "overflow-safe arithmetic": r"(?:checked|saturating)_(?:add|sub|mul)|_overflow\(|(?:add|multiply)Exact",
        "a bounds check": rf"{_IF}(?=.*[^-=<>][<>]=?[^<>]).*(?:len|size|max|limit|count|end\b|offset|index|remain)",
        "an error check": r"\bif\b.*\berr != nil",
        "a null check": rf"{_IF}.*(?:(?<!/)\b(?:null|nil|none|nullptr|isset|undefined)\b|\(!\w+(?:->\w+)*\))",
        "validation": r"(?:valid|verify|check(?!out|_run|_call))\w*[?!]?\(|(?:allow|white|deny|black|block)_?list",
        "initialisation": r"\b(?:memset|calloc|kzalloc|bzero)\(",
        "a condition": _STATEMENT + _IF,
        "an error exit": rf"{_STATEMENT}(?:throw |raise |bail!|goto (?:err|fail|bad|trunc)|return (?:-\w|Err[(A-Z]))",
    },
    "-": {
        "a risky call": r"\b(?:eval|exec|system|popen|unserialize|strcpy|strcat|sprintf|transmute|constantize)\b"
        r"|html_safe|mark_safe|innerHTML|\|\s*(?:raw|safe)\b|(?:pickle|marshal|yaml)\.load|shell=True|unsafe \{"
        r"|_unchecked|\.unwrap\(\)",
    },
}
# They are said only where no more telling line is found.
_PLAIN_ROLES = ("a condition", "an error check", "an error exit")
_PATTERNS = {sign: {role: re.compile(text, re.I) for role, text in own.items()} for sign, own in _ROLES.items()}
_LEAST_PUSH, _LEAST_HISTORY_PUSH, _FEWEST_EARLIER = 0.03, 0.1, 3
_MOST_TOPICS, _MOST_WORDS, _MOST_TRIED, _MOST_LINES = 3, 3, 12, 2


def explain_message(commit: Commit, found: Array, pushes: Array, named: Array) -> list[str]:
    """Say which topics of the message raised the score. `named` numbers the concept of each of the `found` tokens."""
    topics: dict[str, dict[str, None]] = defaultdict(dict)
    telling = np.flatnonzero((named > 0) & (found["slot"] >> VIEW_BITS <= tokens.PHRASES) & (pushes >= _LEAST_PUSH))
    for at in telling[np.argsort(-pushes[telling])].tolist():
        slot, _, start = found[at].tolist()
        topic, match = CONCEPTS[named[at] - 1][1], get_word_pattern(slot >> VIEW_BITS).match(commit.message, start)
        word = re.sub(r"[^a-z]+", " ", match[0].decode(errors="replace").lower()) if match else ""
        if topic in _TOPICS and word.ljust(6).startswith(_SPELLINGS[topic]) and not _VAGUE.match(commit.message, start):
            topics[topic][quote(_WHOLE_PHRASES.get(word, word))] = None
    said = [f"{_TOPICS[topic]} ({', '.join([*words][:_MOST_WORDS])})" for topic, words in topics.items()]
    return [f"the message speaks of {join_words(said[:_MOST_TOPICS])}"] if said else []


def explain_diff(commit: Commit, found: Array, pushes: Array) -> tuple[list[str], list[str]]:
    """Return the reasons, and the lines that they quote."""
    views, starts = found["slot"] >> VIEW_BITS, defaultdict[int, float](float)
    is_code = ((views == tokens.ADDED) | (views == tokens.REMOVED) | (views == tokens.SHAPES)) & (pushes > 0)
    for at, push in zip(found["at"][is_code].tolist(), pushes[is_code].tolist(), strict=True):
        starts[commit.diff.rfind(b"\n", 0, at + 1) + 1] += push
    lines: dict[str, str] = {}
    for start in sorted(starts, key=lambda start: -starts[start])[:_MOST_TRIED]:
        line = commit.diff[start : start + 240].partition(b"\n")[0].decode(errors="replace").rstrip()
        roles = (role for role, pattern in _PATTERNS.get(line[:1], {}).items() if pattern.search(line))
        if starts[start] >= _LEAST_PUSH and (role := next(roles, None)):
            lines.setdefault(role, line)
    lines = {role: lines[role] for role in sorted(lines, key=_PLAIN_ROLES.__contains__)[:_MOST_LINES]}
    said = [f"it {'adds' if line[0] == '+' else 'removes'} {quote(line[1:])} ({role})" for role, line in lines.items()]
    return said, list(lines.values())


def explain_history(commit: Commit, pushes: Array) -> Iterator[str]:
    """Yield a sentence for each fact of the commit's history that raised its score."""
    if commit.history is None:
        return
    value = dict(zip(HISTORY, commit.history.tolist(), strict=True))
    push = dict(zip(HISTORY, pushes.tolist(), strict=True))

    def has_raised(*names: str) -> bool:
        return bool(sum(push[name] for name in names) >= _LEAST_HISTORY_PUSH)

    copies, days, hours = value["same_subject_other_refs"], value["days_to_next_tag"], value["commit_delay_hours"]
    if has_raised("same_subject_other_refs") and copies > 0:
        yield f"it seems backported: other branches have {format_count(int(copies), 'commit')} with its subject"
    if has_raised("days_to_next_tag", "commits_to_next_tag") and 0 <= days <= 7:
        release = "patch release" if value["next_tag_is_patch"] else "release"
        yield f"a {release} followed within {format_count(int(days) + 1, 'day')}"
    if has_raised("commit_delay_hours") and hours >= 48:
        yield f"it was committed {format_count(int(hours / 24), 'day')} after it was written"
    earlier = value["files_prior_security_max"]
    if has_raised("files_prior_security_mean", "files_prior_security_max") and earlier >= _FEWEST_EARLIER:
        yield f"one of its files had {format_count(int(earlier), 'earlier commit')} about security"
