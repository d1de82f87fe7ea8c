"""How a fix announces itself: by a CVE or GHSA id, which the models never see, or by a tag in its subject."""

import re
from typing import NamedTuple

from threatsift.records.batches import Commit

_ID = re.compile(rb"(?:CVE|cve|Cve)[- _]?\d{4}[- _]\d{4,8}|(?:GHSA|ghsa)(?:-[0-9a-zA-Z]{4}){3}")
# "security:", "[SECURITY]", "[2.4] Security fix", "fix(security):", "fix: [security]" and "[FIX SECURITY-123]"
_TAG = re.compile(
    rb"(?:\[[^\]\n]{0,20}\] ?|\w{1,10}: )?"
    rb"(?:security ?(?:\([^)\n]{0,40}\))?!?:|security (?:fix|patch|- )|\[(?:\w{3,5} )?security(?:-\d+| fix)?\]"
    rb"|(?:fix|bug|bugfix|hotfix)\(sec(?:urity)?\))",
    re.I,
)
_SECURITY_FOLDER = re.compile(rb"\n\+\+\+ .{0,300}/security/", re.I)


class Announcement(NamedTuple):
    reason: str
    advisories: list[str]
    raises_score: bool = True


def advisories(text: bytes) -> list[str]:
    ids = (re.sub(r"^cve\D?(\d{4}).", r"cve-\1-", found.decode().lower()) for found in _ID.findall(text))
    return list(dict.fromkeys(id[:4].upper() + id[4:] for id in ids))


def masked(text: bytes) -> bytes:
    return _ID.sub(b"", text)


def in_message(commit: Commit) -> Announcement | None:
    ids = advisories(commit.message)
    return Announcement(f"it names {', '.join(ids[:5])}", ids) if ids else None


def in_diff(commit: Commit) -> Announcement | None:
    """In a changelog, a test or a comment. Many ids at once are a list of old advisories."""
    if b"CVE-" not in commit.diff and b"GHSA-" not in commit.diff:
        return None
    lines = commit.diff.split(b"\n")
    added = advisories(b"\n".join(line for line in lines if line.startswith(b"+")))
    old = set(advisories(b"\n".join(line for line in lines if line.startswith(b"-"))))
    ids = [id for id in added if id not in old]
    return Announcement(f"it adds a line that names {', '.join(ids)}", ids) if 0 < len(ids) <= 3 else None


def in_subject(commit: Commit) -> Announcement | None:
    if not _TAG.match(commit.message):
        return None
    # Where "security" is a part of the project, as in Linux and Symfony, the tag may only name that part.
    return Announcement("its subject marks it as a security change", [], not _SECURITY_FOLDER.search(commit.diff))
