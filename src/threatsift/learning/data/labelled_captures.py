"""Captures and flow logs that are labelled as a whole: by a `labels.csv`, or by the folder they are in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.learning.data.labelled_tables import LabelledTable, Labelling, Say, load_tables
from threatsift.learning.data.labels import labelled_by_folder
from threatsift.records.batches import Batch
from threatsift.records.needs import Needs

Measured = TypeVar("Measured")
# A listing may also hold other attacks, format samples and copies.
_NEITHER_CLASS = ("ddos", "app-flood", "dns-tunnel", "format", "unlabelled", "unknown", "malware-duplicate")


@dataclass(frozen=True)
class LabelledCapture:
    path: str
    infected: bool
    family: str
    # The infected hosts and their controllers, where they are known.
    hosts: tuple[str, ...] = ()
    peers: tuple[str, ...] = ()
    network: str = ""
    # The ends of the paths of other files that hold the same packets.
    twins: tuple[str, ...] = ()


def find_captures(names: Sequence[str], labelling: Labelling, say: Say) -> list[LabelledCapture]:
    captures: list[LabelledCapture] = []
    for name in names:
        listing = Path(name) / "labels.csv" if Path(name).is_dir() else Path(name)
        if listing.is_file():
            captures += _listed(load_tables([str(listing)], labelling, say)[0], listing.parent)
        else:
            for source, infected, family in labelled_by_folder(name, labelling.benign):
                captures.append(LabelledCapture(source.name, infected, family, network=source.name))
    return _with_twins_joined(captures)


def _with_twins_joined(captures: list[LabelledCapture]) -> list[LabelledCapture]:
    """Networks that share packets become one, so that no split parts them."""
    joined = {capture.network: capture.network for capture in captures}
    for capture in filter(lambda each: each.twins, captures):
        networks = {joined[each.network] for each in captures if each is capture or each.path.endswith(capture.twins)}
        joined = {name: min(networks) if into in networks else into for name, into in joined.items()}
    return [replace(capture, network=joined[capture.network]) for capture in captures]


def _listed(listing: LabelledTable, folder: Path) -> Iterator[LabelledCapture]:
    def column(*spellings: str) -> list[str]:
        name = listing.table.find(*spellings)
        cells = listing.cells[name].cast(pl.String) if name else pl.Series([""] * len(listing.labels))
        return cells.fill_null("").str.strip_chars().to_list()

    if not listing.table.find("path", "file"):
        raise InputError(f"{listing.source} has no column `path`; c2 learns from a list of captures (docs/c2.md)")
    lists = (column("address", "infected_host"), column("c2_addresses"), column("same_as"))
    for path, network, infected, family, word, *cells in zip(
        column("path", "file"),
        column("network", "publisher"),
        listing.labels,
        listing.families,
        listing.words,
        *lists,
        strict=True,
    ):
        if not infected or word.lower() not in _NEITHER_CLASS:
            hosts, peers, twins = (tuple(cell.split()) for cell in cells)
            family = family if infected else "benign"
            yield LabelledCapture(str(folder / path), infected, family, hosts, peers, network or path, twins)


def measured(
    captures: Sequence[LabelledCapture],
    labelling: Labelling,
    needs: Needs,
    measure: Callable[[Iterator[Batch]], Measured | None],
) -> Iterator[tuple[LabelledCapture, Measured]]:
    """What `measure` makes of each capture that meets the needs. One that cannot be read in full stops the work."""
    for capture in captures:
        with OpenSource(Source(capture.path), labelling.read) as opened:
            fits = opened.reader and not needs.kinds.isdisjoint(opened.offer().kinds)
            result = measure(opened.batches(needs)) if fits else None
            if opened.error:
                raise InputError(f"{capture.path}: {opened.error}")
        if result is not None:
            yield capture, result
