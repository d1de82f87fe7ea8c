"""Telling the code that runs from the code that was commented out."""

import re
from collections import Counter

from threatsift.detectors.patch.backports.mended_lines import Text, split_words, squeeze_lines

# Whatever is left open ends with its line or the file, so that nothing is searched twice.
_STRING = rb""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
_BLOCK = rb"/\*.*?(?:\*/|\Z)"
_SLASHES, _HASH = rb"//[^\n]*|" + _BLOCK, rb"(?<!\$)#[^\n]*"
_COMMENTS = {
    "py pyx": _HASH + rb"""|\"\"\".*?(?:\"\"\"|\Z)|'''.*?(?:'''|\Z)""",
    "rb rake ru sh pl pm cgi": _HASH + rb"|^=[a-z].*?(?:^=(?:end|cut)|\Z)",
    "php phtml ctp": rb"#(?!\[)[^\n]*|" + _SLASHES,
    "lua sql": rb"--\[\[.*?(?:\]\]|\Z)|--[^\n]*|" + _BLOCK,
    "html htm vue svelte jsp erb ejs twig jinja j2": rb"<!--.*?(?:-->|\Z)|\{#\s.*?(?:#\}|\Z)|<%#[^\n]*|" + _SLASHES,
    "c": _SLASHES,
}
_BY_SUFFIX = {
    suffix.encode(): re.compile(rb"(%s)|%s" % (comment, _STRING), re.S | re.M)
    for suffixes, comment in _COMMENTS.items()
    for suffix in suffixes.split()
}
_NEVER = re.compile(rb"#if\(?(?:0|false)\)?(?:&&[^|]*)?$")
_REACH, _MOST_SUSPECTS = 4, 200


class Code:
    """One version of a file, as the lines that run and the lines of its comments. Both lack white space."""

    def __init__(self, path: bytes, content: bytes) -> None:
        self.comments: Counter[bytes] = Counter()
        syntax = _BY_SUFFIX.get(path.rpartition(b".")[2].lower(), _BY_SUFFIX[b"c"])
        lines, depth = [], 0
        for line in filter(None, squeeze_lines(syntax.sub(self._take_comment, content))):
            if depth:
                depth += line.startswith(b"#if") - line.startswith((b"#endif", b"#el") if depth == 1 else b"#endif")
                self.comments[line] += 1
            elif _NEVER.match(line):
                depth = 1
            else:
                lines.append(line)
        self.running = Text(b"\n".join(lines))

    def _take_comment(self, found: re.Match[bytes]) -> bytes:
        if not found[1]:
            return found[0]
        self.comments.update(squeeze_lines(found[1]))
        return b"\n" * found[1].count(b"\n")


def is_commented_out(before: Code, after: Code, ours: Code) -> bool:
    """Say whether a line that a fix adds is in one of our own comments or under `#if 0`, and no longer in its place."""
    own_comments = b"\n".join(ours.comments - (before.comments | after.comments))
    old, new, kept = before.running, after.running, ours.running
    gained = {line for line in new.counts - old.counts if split_words(line) and line in own_comments}
    for at in [at for at, line in enumerate(new.lines) if line in gained][:_MOST_SUSPECTS]:
        # A line such as `return -1;` is known only by the nearest distinctive line above it.
        start = next((each for each in range(at, max(at - _REACH, -1), -1) if new.list_distinctive([each])), None)
        if start is None or (start < at and new.lines[start] not in kept.counts):
            continue
        place = b"\n".join(new.lines[start : at + 1])
        if new.joined.count(place) > max(old.joined.count(place), kept.joined.count(place)):
            return True
    return False
