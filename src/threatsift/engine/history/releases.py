"""The first tag that holds each commit, from one walk over the history."""

from collections.abc import Sequence

from threatsift.inputs.commits.git import Git
from threatsift.inputs.commits.history.graph import read_refs


def find_first_releases(git: Git, older: Sequence[str]) -> dict[str, str]:
    """Return for each commit the tag on the oldest commit that holds it. `older` are revisions such as `^ID`."""
    tags, releases = _choose_tags(git), {}
    # For a commit that is still to come, the oldest tag among its descendants, with its place in the walk.
    inherited: dict[str, tuple[int, str]] = {}
    if tags:
        with git.stream(["rev-list", "--date-order", "--parents"], [*tags, *older]) as lines:
            for place, line in enumerate(lines):
                id, *parents = line.decode().split()
                tag = inherited.pop(id, (0, ""))
                tag = (place, tags[id]) if id in tags else tag
                releases[id] = tag[1]
                for parent in parents:
                    inherited[parent] = max(tag, inherited.get(parent, tag))
    return releases


def _choose_tags(git: Git) -> dict[str, str]:
    """Return one tag for each tagged commit: one with a digit, and then the shortest, as v1.2 before v1.2-rc3."""
    tags = {name.removeprefix("tags/"): id for name, id in read_refs(git).items() if name.startswith("tags/")}
    names = sorted(tags, key=lambda name: (not any(map(str.isdigit, name)), len(name), name), reverse=True)
    return {tags[name]: name for name in names}
