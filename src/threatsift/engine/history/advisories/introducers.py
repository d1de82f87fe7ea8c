"""The commit that brought a flaw in: as the publisher states it, as the fix's message does, or else by blame."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from threatsift.engine.history.branches.fixes import Fix
from threatsift.engine.history.origins import Origins
from threatsift.engine.history.project import Project

_BLAMING = re.compile(r"(?i)(?:\bfixes:|\b(?:introduced|regressed|regression|broken|caused)\b)(.{0,200})")
_MOST_SPOTS = 3


class Introduction(NamedTuple):
    """The commits that brought a flaw in, and how that is known."""

    commits: list[int]
    way: Literal["publisher", "fix message", "blame"] | None = None


def find_introduction(project: Project, origins: Origins, stated: list[int], fixes: Sequence[int]) -> Introduction:
    """Return the best account that there is. `stated` are the publisher's commits, and `fixes` come oldest first."""
    graph = project.graph
    if stated:
        return Introduction(stated, "publisher")
    passages = " ".join(passage for at in fixes for passage in _BLAMING.findall(graph.messages[at]))
    cited = (project.find_cited(id) for id in re.findall(r"\b[0-9a-f]{7,64}\b", passages))
    named = [at for at in dict.fromkeys(cited) if at is not None and at not in fixes]
    if named:
        return Introduction(named, "fix message")
    if not fixes or not graph.parents[fixes[0]]:
        return Introduction([])
    spots = sorted(
        (each for each in Fix(project, fixes[0]).spots if each[1].lines), key=lambda each: not each[1].removed
    )
    parent = graph.parents[fixes[0]][0]
    found = (origins.find_line(parent, change.path, max(spot.lines, key=len)) for change, spot in spots[:_MOST_SPOTS])
    votes = Counter(origin.at for origin in found if origin)
    return Introduction([at for at, _ in votes.most_common(1)], "blame" if votes else None)
