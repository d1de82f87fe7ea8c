"""Adding what a repository knows to the findings on its commits."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from threatsift.detectors.interface import Found
from threatsift.engine.history.branches.backports import Backport, Backports
from threatsift.engine.history.releases import first_releases
from threatsift.errors import InputError
from threatsift.inputs.commits.git import Git, GitError
from threatsift.inputs.commits.objects import Objects
from threatsift.inputs.counts import ReadCounts
from threatsift.records.backports import APPLIES, CONFLICTS, rank
from threatsift.records.findings import Finding
from threatsift.records.settings import Settings


def annotated(found: Iterable[Found], path: Path, settings: Settings, counts: ReadCounts) -> Iterator[Finding]:
    """What cannot be looked up stays null, and makes the input `partial`."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as resources:
        git = Git(path, Path(scratch))
        tip = None if settings.against is None else _tip(git, settings.against)
        findings = _with_releases((each for each in found if isinstance(each, Finding)), git, settings.range, counts)
        if tip is None:
            yield from findings
            return
        held, backports = list(findings), {}
        ids = list(dict.fromkeys(id for each in held for id in (each.subject, *each.details["twins"])))
        try:
            backports = Backports(git, Objects(git, Path(scratch), resources), tip, ids).all() if ids else {}
        except GitError as error:
            counts.damage = counts.damage or f"its fixes could not be looked for in {settings.against}: {error}"
        if git.shallow_commits and ids:
            counts.notes["the clone is shallow, so a fix in the branch's older history is known only by its lines"] = (
                None
            )
        yield from sorted((_with_backport(each, backports, settings) for each in held), key=rank, reverse=True)


def _tip(git: Git, branch: str) -> str:
    if branch.split() != [branch] or branch.startswith(("-", "^")) or ".." in branch or not branch.isprintable():
        raise InputError(f"{branch!r} is not the name of a branch; --against takes one such as stable or origin/1.x")
    try:
        return git.look_up("--verify", "--end-of-options", f"{branch}^{{commit}}")
    except GitError:
        remote = [name for name in git.look_up("--symbolic", "--remotes").split() if name.endswith(f"/{branch}")]
        advice = f"did you mean {remote[0]}?" if remote else "fetch it first, or see `git branch --all`"
        raise InputError(f"has no branch, tag or commit {branch!r}; {advice}") from None


def _with_releases(findings: Iterable[Finding], git: Git, range: str | None, counts: ReadCounts) -> Iterator[Finding]:
    releases: dict[str, str] | None = None
    for finding in findings:
        if releases is None:
            try:
                revisions = git.look_up(*range.split(), "--").split() if range else []
                releases = first_releases(git, [each for each in revisions if each.startswith("^")])
            except GitError as error:
                releases, counts.damage = {}, counts.damage or f"its tags could not be read: {error}"
        yield replace(finding, details={**finding.details, "first_release": releases.get(finding.subject)})


def _with_backport(finding: Finding, backports: dict[str, Backport], settings: Settings) -> Finding:
    added: dict[str, object] = {"against": settings.against, "backport": None}
    if backports:
        # With `--all`, each twin has a finding of its own. Without, none that is missing may hide behind another.
        ids = [finding.subject, *(() if settings.include_all else finding.details["twins"])]
        id = next((id for id in ids if backports[id].status in (APPLIES, CONFLICTS)), finding.subject)
        status, reason, place = backports[id]
        added["backport"] = status
        added["backport_reason"] = reason if id == finding.subject else f"as its twin {id[:12]}, {reason}"
        added["backport_location"] = place and {"path": place[0].decode(errors="replace"), "line": place[1]}
    return replace(finding, details={**finding.details, **added})
