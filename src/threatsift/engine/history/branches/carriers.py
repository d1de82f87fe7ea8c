"""The commits and patches that brought a fix to a target: the fix itself, a copy, or a backport that was adapted."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from threatsift.detectors.patch.advisories.references import cite_names
from threatsift.detectors.patch.announcements import list_advisory_ids
from threatsift.detectors.patch.backports.diffs import list_changed_lines, measure_likeness, split_diff
from threatsift.detectors.patch.backports.mended_lines import Text
from threatsift.engine.history.branches.fixes import Comparison, Effect, Fix
from threatsift.engine.history.branches.targets import Target

# The share of changed words that a carrier must have in common with the fix, by what else links the two.
_LIKENESS = {"trailer": 0.0, "subject": 0.3, "advisory": 0.5, "date": 1.0}
_PHRASES = {
    "trailer": "a cherry-pick trailer links it to {}, which changes the same code",
    "subject": "{} has the same subject and changes the same code",
    "advisory": "{} names the same advisory and changes the same code",
    "date": "{} makes the same change",
}
_MOST_CANDIDATES = 40


class Carrier(NamedTuple):
    """A commit or a patch that may have brought a fix, and the kind of `link` that ties it to that fix."""

    # A commit's shortened id, or the name of a patch.
    name: str
    link: str
    diff: bytes
    at: int | None = None


class Carried(NamedTuple):
    """Whether the target has the fix by its history. If not, `reason` may say how it lost it."""

    is_present: bool
    reason: str = ""


def find_carried(target: Target, comparison: Comparison, names: Sequence[str]) -> Carried:
    """Look for a carrier that was not reverted, is complete, and is still in the files. `names` are advisory ids."""
    project, fix, lost = target.project, comparison.fix, ""
    own = [Carrier("", "ancestry", b"", fix.at)] if target.holds(fix.at) else []
    for carrier in (*own, *_list_commits(target, fix, names), *_list_patches(target, fix, names)):
        if carrier not in own and not _changes_same_code(comparison, carrier, project.read_diff(fix.at)):
            if carrier.link == "trailer":
                lost = lost or f"{carrier.name} cites it, but changes other code"
            continue
        reverts = (project.find_revert(carrier.at, base) for base in target.bases if carrier.at is not None)
        revert = next((at for at in reverts if at is not None), None)
        left_out = [] if carrier in own else _list_left_out(comparison, carrier, project.read_diff(fix.at))
        taken = None if carrier.at is None else Comparison(project, Fix(project, carrier.at), comparison.files)
        if revert is not None:
            lost = f"{project.graph.ids[revert][:12]} reverted it"
        elif left_out:
            lost = f"{carrier.name} carries it, but not its change to {left_out[0].decode(errors='replace')}"
        elif taken and carrier not in own and taken.find_commented_out():
            lost = f"{carrier.name} carries it, but its lines are commented out"
        elif taken and _is_undone(target, taken):
            lost = lost or "the branch had it, but its lines were undone"
        else:
            return Carried(
                True, "it is in the branch's history" if carrier in own else _PHRASES[carrier.link].format(carrier.name)
            )
    return Carried(False, lost)


def _list_commits(target: Target, fix: Fix, names: Sequence[str]) -> Iterator[Carrier]:
    project, graph = target.project, target.project.graph
    ids = [*names, *list_advisory_ids(graph.messages[fix.at].encode())]
    links = {
        "trailer": project.list_picks(fix.at),
        "subject": project.list_namesakes(fix.at),
        "advisory": graph.search(cite_names(ids)) if ids else [],
        "date": np.flatnonzero(graph.authored_s == graph.authored_s[fix.at]).tolist(),
    }
    for link, commits in links.items():
        held = [at for at in commits if at != fix.at and target.holds(at) and not graph.is_merge[at]]
        for at in held[:_MOST_CANDIDATES]:
            # An earlier part of the same series may have the same subject, and is no copy of this part.
            is_earlier = any(graph.holds(each, at) for each in (fix.at, *links["trailer"]) if each != at)
            is_other = is_earlier or (link == "advisory" and _is_copy_of_other(target, at, fix, commits))
            if link == "trailer" or not is_other:
                yield Carrier(graph.ids[at][:12], link, project.read_diff(at), at)


def _is_copy_of_other(target: Target, at: int, fix: Fix, naming: Sequence[int]) -> bool:
    """Say whether a commit is the backport of an earlier fix for the same advisory."""
    graph = target.project.graph
    return any(
        each != fix.at and each in naming and graph.holds(fix.at, each) for each in target.project.list_copies(at)
    )


def _list_patches(target: Target, fix: Fix, names: Sequence[str]) -> Iterator[Carrier]:
    message = target.project.graph.messages[fix.at]
    patterns = {
        "trailer": rf"\b{fix.id[:7]}[0-9a-f]*\b",
        "subject": re.escape(message.partition("\n")[0][:60]),
        "advisory": cite_names([*names, *list_advisory_ids(message.encode())]),
    }
    for patch in target.patches:
        header = patch.name + "\n" + re.split(rb"(?m)^--- ", patch.text, maxsplit=1)[0].decode(errors="replace")
        for link, pattern in patterns.items():
            if re.search(pattern, header):
                yield Carrier(f"debian/patches/{patch.name}", link, patch.text)


def _changes_same_code(comparison: Comparison, carrier: Carrier, diff: bytes) -> bool:
    likeness = measure_likeness(diff, carrier.diff)
    paths = (path for change in comparison.fix.core for path in (change.path, comparison.find_path(change)) if path)
    has_same_file = not _list_file_names(carrier.diff).isdisjoint(map(posixpath.basename, paths))
    # Only a trailer is trusted where the code is in another file, since many fixes of one kind look alike.
    is_moved = carrier.link == "trailer" and likeness >= _LIKENESS["subject"]
    return likeness >= _LIKENESS[carrier.link] and (has_same_file or is_moved)


def _list_left_out(comparison: Comparison, carrier: Carrier, diff: bytes) -> list[bytes]:
    """Return the files that are still unmended, where the carrier did not touch them or only dropped hunks."""
    only_drops = list_changed_lines(carrier.diff) <= list_changed_lines(diff)
    touched = _list_file_names(carrier.diff)
    paths = filter(None, map(comparison.find_path, comparison.list_untouched()))
    return [path for path in paths if only_drops or posixpath.basename(path) not in touched]


def _list_file_names(diff: bytes) -> set[bytes]:
    return {posixpath.basename(file.path) for file in split_diff(diff)}


def _is_undone(target: Target, comparison: Comparison) -> bool:
    """Say whether a commit's lines are gone and it would apply again, for a revert need not call itself one."""
    objects = target.project.objects
    edits = [change for change in comparison.fix.core if change.before and change.after]
    for change in edits:
        ours, before, after = (
            comparison.read(change),
            Text(objects.read(change.before)),
            Text(objects.read(change.after)),
        )
        added = (at for at, line in enumerate(after.lines) if after.counts[line] > before.counts[line])
        if any(ours.counts[line] > before.counts[line] for line in after.list_distinctive(added)):
            return False
    return bool(edits) and all(comparison.measure_effect(change) == Effect.CHANGE for change in edits)
