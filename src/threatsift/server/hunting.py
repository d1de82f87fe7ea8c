"""Running `hunt` for a request, whose list of indicators is text and never a path."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from threatsift.engine.hunting import Hunt, list_contacts
from threatsift.errors import UsageError
from threatsift.records.contacts import Contact
from threatsift.records.findings import Finding, InputReport
from threatsift.server.site import Site

Found = TypeVar("Found", Contact, Finding)


class Answer(NamedTuple, Generic[Found]):
    """The first records of a hunt, whether there were more, which days it covered, and what it had to leave out."""

    records: list[Found]
    is_cut: bool
    scope: str
    notes: list[str]


def hunt_contacts(
    site: Site, hosts: Sequence[str], peers: Sequence[str], since: str | None, until: str | None, limit: int
) -> Answer[Contact]:
    """Find the contacts of some hosts or with some peers."""
    if not (hosts or peers):
        raise UsageError("give a host or a peer to hunt for")
    hunt = Hunt(site.folder, replace(site.settings, intel=()), hosts, peers, since, until)
    rows = hunt.find_contacts()
    return Answer(list(list_contacts(rows.head(limit))), rows.height > limit, hunt.scope, hunt.notes)


def hunt_indicators(site: Site, content: bytes, since: str | None, until: str | None, limit: int) -> Answer[Finding]:
    """Find the remembered traffic that matches a list."""
    with tempfile.TemporaryDirectory(prefix="threatsift-") as folder:
        path = Path(folder, "pasted.txt")
        path.write_bytes(content)
        try:
            hunt = Hunt(site.folder, replace(site.settings, intel=(str(path),)), since=since, until=until)
            records = list(hunt.find_listed())
        except UsageError as error:
            raise UsageError(str(error).replace(f" {path}", "")) from None
    findings = list(islice((each for each in records if isinstance(each, Finding)), limit + 1))
    notes = [each.message for each in records if isinstance(each, InputReport) and each.message]
    return Answer(findings[:limit], len(findings) > limit, hunt.scope, [*notes, *hunt.notes])
