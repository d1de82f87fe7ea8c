"""Finding a project's files in a larger tree, and the release from which they were taken."""

import posixpath
from collections import defaultdict
from dataclasses import dataclass, field

from threatsift.detectors.patch.backports.mended_lines import Text
from threatsift.detectors.patch.locations import is_source
from threatsift.engine.history.project import Project
from threatsift.inputs.source_trees.trees import Tree

_MOST_NAMESAKES, _MOST_PLACES, _SAMPLED_FILES, _SAMPLED_RELEASES, _LIKENESS = 200, 100, 8, 6, 0.3


@dataclass
class Copy:
    """One copy of the project in a tree."""

    # The project's path of each of its files, by the path in the tree.
    paths: dict[bytes, bytes] = field(default_factory=dict)
    folders: list[bytes] = field(default_factory=list)

    @property
    def root(self) -> bytes:
        """The folder that holds it, which is empty or ends with a slash."""
        common = posixpath.commonpath(self.folders)
        return common + b"/" if common else b""


def find_copies(project: Project, tree: Tree) -> list[Copy]:
    """Return the copies of the project, the largest first. Files are matched by name, and checked by content."""
    originals = _list_originals(project)
    by_name = defaultdict(list)
    for path in originals:
        by_name[posixpath.basename(path)].append(path)
    # By the folder in the tree and the project's folder that it stands for.
    places: dict[tuple[bytes, bytes], dict[bytes, bytes]] = defaultdict(dict)
    for path in tree:
        for original in by_name.get(posixpath.basename(path), ())[:_MOST_NAMESAKES]:
            places[_remove_common_end(path, original)][path] = original
    copies: list[Copy] = []
    taken: set[bytes] = set()
    for (folder, _), matched in sorted(places.items(), key=lambda each: -len(each[1]))[:_MOST_PLACES]:
        paths = {path: original for path, original in matched.items() if path not in taken}
        sample = list(paths)[:: len(paths) // _SAMPLED_FILES + 1]
        alike = sum(_is_alike(project, tree.read(path), originals[paths[path]]) for path in sample)
        if not alike or 3 * alike < len(sample):
            continue
        # A second file for the same original belongs to another copy.
        copy = next((each for each in copies if set(each.paths.values()).isdisjoint(paths.values())), None)
        if copy is None:
            copy = Copy()
            copies.append(copy)
        copy.paths |= paths
        copy.folders.append(folder)
        taken |= paths.keys()
    return copies


def find_releases(project: Project, tree: Tree, copy: Copy) -> tuple[list[int], bool]:
    """Return the releases that have the most files in common with a copy, and whether all its files are theirs."""
    tags = list(dict.fromkeys(project.graph.tags[release.tag] for release in project.releases.all))
    ids = {tree.compute_id(path, project.git.hash_name) for path in copy.paths}
    counts = project.objects.count_files_among([project.graph.ids[at] for at in tags], ids) if tags else [0]
    if not max(counts) or 2 * max(counts) < len(ids):
        return [], False
    best = [at for at, count in zip(tags, counts, strict=True) if count == max(counts)]
    listings = {at: project.objects.list_files(project.graph.ids[at]) for at in best[:_MOST_PLACES]}
    # A later release may only have added files. The copy is known to be the earlier one if it has all of that.
    whole = [at for at, files in listings.items() if ids >= {id for path, id in files.items() if is_source(path)}]
    return whole or best, ids <= set(listings[best[0]].values())


def _list_originals(project: Project) -> dict[bytes, list[str]]:
    """Return some versions of each source file that the project has or had."""
    graph, releases = project.graph, project.releases.all
    sampled = (graph.tags[each.tag] for each in releases[:: -(len(releases) // _SAMPLED_RELEASES + 1)])
    originals: dict[bytes, list[str]] = defaultdict(list)
    for at in (project.default_tip, *sampled):
        for path, id in project.objects.list_files(graph.ids[at]).items():
            if is_source(path) and id not in originals[path]:
                originals[path].append(id)
    return originals


def _remove_common_end(path: bytes, other: bytes) -> tuple[bytes, bytes]:
    parts, other_parts = path.split(b"/"), other.split(b"/")
    while parts and other_parts and parts[-1] == other_parts[-1]:
        del parts[-1], other_parts[-1]
    return b"/".join(parts), b"/".join(other_parts)


def _is_alike(project: Project, content: bytes, versions: list[str]) -> bool:
    lines = Text(content).sample(60)
    texts = (Text(project.objects.read(id)) for id in versions)
    return bool(lines) and any(sum(line in text.counts for line in lines) >= _LIKENESS * len(lines) for text in texts)
