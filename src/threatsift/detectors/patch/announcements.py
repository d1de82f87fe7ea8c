"""How a fix announces itself: by a CVE or GHSA id, which the models never see, or by a tag in its subject."""

import re
from typing import NamedTuple

from threatsift.records.batches import Commit

# A commit or an entry that names more advisories than this is a list of them, and the fix of none.
MOST_IDS_IN_FIX = 3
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
    """The way in which a fix announces itself, with the ids that it names."""

    reason: str
    advisories: list[str]
    raises_score: bool = True


def list_advisory_ids(text: bytes) -> list[str]:
    """Return the CVE and GHSA ids in a text, in their usual spelling."""
    ids = (re.sub(r"^cve\D?(\d{4}).", r"cve-\1-", found.decode().lower()) for found in _ID.findall(text))
    return list(dict.fromkeys(id[:4].upper() + id[4:] for id in ids))


def list_added_ids(diff: bytes) -> list[str]:
    """Return the ids in the lines that a diff adds, without those that it also removes."""
    if b"CVE-" not in diff and b"GHSA-" not in diff:
        return []
    lines = diff.split(b"\n")
    added = list_advisory_ids(b"\n".join(line for line in lines if line.startswith(b"+")))
    old = set(list_advisory_ids(b"\n".join(line for line in lines if line.startswith(b"-"))))
    return [id for id in added if id not in old]


def remove_ids(text: bytes) -> bytes:
    """Take the CVE and GHSA ids out of a text."""
    return _ID.sub(b"", text)


def find_in_message(commit: Commit) -> Announcement | None:
    """Return the ids that the commit's message names."""
    ids = list_advisory_ids(commit.message)
    return Announcement(f"it names {', '.join(ids[:5])}", ids) if ids else None


def find_carried(commit: Commit) -> Announcement | None:
    """Return the ids that a merge or a changelog gives to this commit."""
    if not commit.carried_ids:
        return None
    reasons = (f"it fixes {id}: {how}" for id, how in commit.carried_ids[:MOST_IDS_IN_FIX])
    return Announcement("; ".join(reasons), [id for id, _ in commit.carried_ids])


def find_in_diff(commit: Commit) -> Announcement | None:
    """Return the ids that the commit adds to a changelog, a test or a comment."""
    ids = list_added_ids(commit.diff)
    return Announcement(f"it adds a line that names {', '.join(ids)}", ids) if 0 < len(ids) <= MOST_IDS_IN_FIX else None


def find_in_subject(commit: Commit) -> Announcement | None:
    """Return the announcement of a subject that begins with a tag such as "security:"."""
    if not _TAG.match(commit.message):
        return None
    # Where "security" is a part of the project, as in Linux and Symfony, the tag may only name that part.
    return Announcement("its subject marks it as a security change", [], not _SECURITY_FOLDER.search(commit.diff))
