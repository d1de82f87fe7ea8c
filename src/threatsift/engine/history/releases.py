"""The first tag that holds each commit, from one walk over the history."""

from collections.abc import Sequence

from threatsift.inputs.commits.git import Git


def first_releases(git: Git, older: Sequence[str]) -> dict[str, str]:
    """By commit. The first tag is that of the oldest commit. `older` are revisions such as `^ID`, left out."""
    tags, releases = _tags(git), {}
    # For a commit that is still to come, the oldest tag among its descendants, with its place in the walk.
    inherited: dict[str, tuple[int, str]] = {}
    if tags:
        with git.output(["rev-list", "--date-order", "--parents"], [*tags, *older]) as lines:
            for place, line in enumerate(lines):
                id, *parents = line.decode().split()
                tag = inherited.pop(id, (0, ""))
                tag = (place, tags[id]) if id in tags else tag
                releases[id] = tag[1]
                for parent in parents:
                    inherited[parent] = max(tag, inherited.get(parent, tag))
    return releases


def _tags(git: Git) -> dict[str, str]:
    """By commit. Of several names, one with a digit wins, and then the shortest: v1.2 over `latest` and v1.2-rc3."""
    listed = git.look_up("--tags", "--symbolic", "--tags").split("\n")
    if listed == [""]:
        return {}
    ids, names = listed[: len(listed) // 2], listed[len(listed) // 2 :]
    pairs = sorted(zip(git.peeled(ids), names, strict=True), key=lambda pair: _preference(pair[1]), reverse=True)
    return {commit: _text(name) for commit, name in pairs if commit.isalnum()}


def _preference(name: str) -> tuple[bool, int, str]:
    return not any(map(str.isdigit, name)), len(name), name


def _text(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="replace")
