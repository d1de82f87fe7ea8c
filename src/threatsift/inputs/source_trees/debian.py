"""Applying the patches that `debian/patches/series` lists, as building the package would."""

import os
import posixpath
import tempfile
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from threatsift.errors import InputError
from threatsift.inputs.commits.git import Git
from threatsift.inputs.source_trees.trees import Tree

_SERIES = b"debian/patches/series"
MOST_PATCHES = 5000


class Patch(NamedTuple):
    """A patch of the series, and whether the files now have it."""

    name: str
    # Its header and its diff.
    text: bytes
    is_applied: bool


def apply_series(tree: Tree, git: Git) -> list[Patch]:
    """Apply the series to the tree in memory, and return its patches. One that is already applied counts as applied."""
    found = (path for path in tree if path == _SERIES or path.endswith(b"/" + _SERIES))
    series = min(found, key=len, default=None)
    if series is None:
        return []
    root, patches = series.removesuffix(_SERIES), []
    rows = (line.partition(b"#")[0].split() for line in tree.read(series).splitlines())
    listed = list(islice(filter(None, rows), MOST_PATCHES + 1))
    if len(listed) > MOST_PATCHES:
        raise InputError(f"cannot be compared with a package that lists more than {MOST_PATCHES:,} patches")
    for name, *options in listed:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(series), name))
        text = tree.read(path) if path in tree else b""
        depth = next((each.decode() for each in options if each in (b"-p0", b"-p2")), "-p1")
        patches.append(Patch(name.decode(errors="replace"), text, bool(text) and _apply(tree, root, text, depth, git)))
    return patches


def _apply(tree: Tree, root: bytes, patch: bytes, depth: str, git: Git) -> bool:
    """Let git patch copies of the files in an empty folder, where no configuration or attribute can reach it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # The reverse of a patch names the files that it renames.
        listings = (git.apply(folder, patch, depth, "--numstat", "-z", *each) or b"" for each in ((), ("-R",)))
        named = {row.split(b"\t", 2)[-1] for listing in listings for row in listing.split(b"\0") if row}
        paths = [path for path in named if {b"", b"..", b".git", b".gitattributes"}.isdisjoint(path.split(b"/"))]
        copies = {path: folder / os.fsdecode(path) for path in paths}
        for path, copy in copies.items():
            if root + path in tree:
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(tree.read(root + path))
        options = (depth, "--ignore-whitespace")
        if (
            git.apply(folder, patch, *options, "--check", "-R") is not None
            and git.apply(folder, patch, *options, "--check") is None
        ):
            return True
        if not paths or git.apply(folder, patch, *options) is None:
            return False
        for path, copy in copies.items():
            # A patch may make links, which must not lead us out of the folder.
            is_file = copy.is_file() and copy.resolve() == folder.resolve() / os.fsdecode(path)
            tree.replace(root + path, copy.read_bytes() if is_file else None)
    return True
