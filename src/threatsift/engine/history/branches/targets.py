"""What `--against` names: a branch, a folder or a tarball, and what is known of its place in the history."""

import posixpath
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from threatsift._util.phrases import join_words
from threatsift.detectors.patch.advisories.versions import Release
from threatsift.detectors.patch.locations import get_role
from threatsift.detectors.patch.model.paths import TEST
from threatsift.engine.history.branches.vendored import find_copies, find_releases
from threatsift.engine.history.project import Project
from threatsift.errors import InputError
from threatsift.inputs.commits.git import Git, GitError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.source_trees.debian import Patch, apply_series
from threatsift.inputs.source_trees.trees import Tree, read_archive, read_commit, read_folder


@dataclass(frozen=True)
class Target:
    """One copy of the project's code, in which fixes are looked for."""

    project: Project
    tree: Tree
    # The folder of the copy within what the user named. It is empty or ends with a slash.
    root: bytes
    # The commit that it is, or else the releases that it is most like. There are none if that is not known.
    bases: list[int]
    # Whether it has the very files of its bases, before any patches.
    is_exact: bool
    patches: list[Patch]

    def holds(self, at: int) -> bool:
        """Say whether a commit is in its history."""
        return bool(self.bases) and all(self.project.graph.holds(base, at) for base in self.bases)

    def list_releases(self, base: int) -> list[Release]:
        """Return the releases in the history of one of its bases, the lowest version first."""
        graph = self.project.graph
        return [release for release in self.project.releases.all if graph.holds(base, graph.tags[release.tag])]

    def lacks(self, at: int) -> bool:
        """Say whether it is known that neither a commit nor a copy of it is in its history."""
        graph = self.project.graph
        if not self.bases or graph.is_cut:
            return False
        return not any(graph.holds(base, each) for base in self.bases for each in (at, *self.project.list_copies(at)))


def locate_target(git: Git, name: str, directory: str) -> str | Path:
    """Return the commit that a name stands for, or else the folder or file. `directory` is where a path starts."""
    is_name = name.split() == [name] and not name.startswith(("-", "^")) and ".." not in name and name.isprintable()
    if is_name:
        with suppress(GitError):
            return git.look_up("--verify", "--end-of-options", f"{name}^{{commit}}")
    path = Path(directory, name)
    if name and name.isprintable() and path.exists():
        return path
    if not is_name:
        raise InputError(
            f"{name!r} is not the name of a branch, a folder or a tarball; --against takes one such as origin/1.x"
        )
    remote = [each for each in git.look_up("--symbolic", "--remotes").split() if each.endswith(f"/{name}")]
    advice = f"did you mean {remote[0]}?" if remote else "fetch it first, or see `git branch --all`"
    raise InputError(f"has no branch, tag or commit {name!r}, and there is no such folder or file; {advice}")


def open_targets(
    project: Project, place: str | Path, name: str, counts: ReadCounts, resources: ExitStack
) -> list[Target]:
    """Return the copies of the project at a place that `locate_target` gave. What is assumed is noted in `counts`."""
    graph = project.graph
    tip = graph.positions[place] if isinstance(place, str) else None
    tree = _read_tree(project, place, name, resources)
    # A branch that imports tarballs shares no history with upstream, so it is judged as a folder is.
    is_related = tip is not None and len(graph.select([tip], [project.default_tip])) < len(graph.select([tip]))
    copies = [] if is_related or (tip is not None and graph.is_cut) else find_copies(project, tree)
    found = [(copy.root, *find_releases(project, tree, copy)) for copy in copies]
    # Tests keep archives that are broken on purpose.
    unread = [
        f"in {name}, {path.decode(errors='replace')} was not read and may hold a copy of the project (it {why})"
        for path, why in tree.unread.items()
        if get_role(posixpath.dirname(path)) != TEST
    ]
    if tip is None and not found:
        raise InputError(
            "; ".join([f"has no source file in common with {name}, so nothing can be said of that", *unread[:1]])
        )
    if unread:
        counts.note_damage(unread[0])
    for root, bases, is_exact in found:
        tags = [each.tag for each in project.releases.all if graph.tags[each.tag] in bases]
        likeness = (
            f"{'as in' if is_exact else 'most like'} {join_words(tags[-3:], 'or')}" if tags else "of no known release"
        )
        counts.note(f"{name} has the project in {root.decode(errors='replace') or 'its top folder'}, {likeness}")
    patches = apply_series(tree, project.git)
    failed = [patch.name for patch in patches if not patch.is_applied]
    if failed:
        counts.note_damage(f"of debian/patches/series in {name}, {join_words(failed[:3])} did not apply")
    applied = [patch for patch in patches if patch.is_applied]
    if tip is not None and not found:
        found = [(b"", [tip] if is_related or graph.is_cut else [], True)]
    return [Target(project, tree.enter(root), root, bases, is_exact, applied) for root, bases, is_exact in found]


def _read_tree(project: Project, place: str | Path, name: str, resources: ExitStack) -> Tree:
    if isinstance(place, str):
        return read_commit(project.objects, place)
    try:
        return read_folder(place, resources) if place.is_dir() else read_archive(place, resources)
    except InputError as error:
        raise InputError(f"cannot be compared with {name}: {error}") from None
