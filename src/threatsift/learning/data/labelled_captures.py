"""Captures and flow logs that are labelled as a whole: by a `labels.csv`, or by the folder they are in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class LabelledCapture:
    path: str
    infected: bool
    family: str
    # The infected hosts and their controllers, where they are known.
    hosts: tuple[str, ...] = ()
    peers: tuple[str, ...] = ()
    network: str = ""


def find_captures(names: Sequence[str], labelling: Labelling, say: Say) -> list[LabelledCapture]:
    captures: list[LabelledCapture] = []
    for name in names:
        listing = Path(name) / "labels.csv" if Path(name).is_dir() else Path(name)
        if listing.is_file():
            captures += _listed(load_tables([str(listing)], labelling, say)[0], listing.parent)
        else:
            for source, infected, family in labelled_by_folder(name, labelling.benign):
                captures.append(LabelledCapture(source.name, infected, family, network=source.name))
    return captures


def _listed(listing: LabelledTable, folder: Path) -> Iterator[LabelledCapture]:
    def column(*spellings: str) -> list[str]:
        name = listing.table.find(*spellings)
        cells = listing.cells[name].cast(pl.String) if name else pl.Series([""] * len(listing.labels))
        return cells.fill_null("").str.strip_chars().to_list()

    if not listing.table.find("path", "file"):
        raise InputError(f"{listing.source} has no column `path`; c2 learns from a list of captures (docs/c2.md)")
    columns = (column("path", "file"), column("address"), column("c2_addresses"), column("network"))
    for path, hosts, peers, network, infected, family, word in zip(
        *columns, listing.labels, listing.families, listing.words, strict=True
    ):
        # A listing may also hold floods, format samples and copies, which are neither class.
        if not infected or word.lower() not in ("ddos", "format", "unlabelled", "unknown", "malware-duplicate"):
            family = family if infected else "benign"
            yield LabelledCapture(
                str(folder / path), infected, family, tuple(hosts.split()), tuple(peers.split()), network or path
            )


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
