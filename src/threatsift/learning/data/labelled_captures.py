"""Captures and flow logs that are labelled as a whole: by a `labels.csv`, or by the folder they are in."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from threatsift.errors import InputError, UnwantedInputError
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.learning.data.labelled_tables import LabelledTable, Labelling, Say, load_tables
from threatsift.learning.data.labels import label_by_folder
from threatsift.records.batches import Batch
from threatsift.records.needs import Needs

# The columns of a listing, each with its spellings.
_COLUMNS = {
    "path": ("path", "file"),
    "set": ("set",),
    "conn_log": ("add_conn_log",),
    "technique": ("technique",),
    "network": ("network", "publisher"),
    "hosts": ("address", "infected_host", "infected_hosts", "actor"),
    "peers": ("c2_addresses", "controllers", "target"),
    "twins": ("same_as",),
    "inside": ("inside",),
    "host_days": ("host_days",),
    "origin": ("source_path",),
}
# A listing may also hold other attacks, format samples and copies.
_NEITHER_CLASS = ("ddos", "app-flood", "dns-tunnel", "format", "unlabelled", "unknown", "malware-duplicate")


@dataclass(frozen=True)
class LabelledCapture:
    """A capture or a flow log with its label. A set of logs from one network counts as one capture."""

    path: str
    infected: bool
    family: str
    # The infected hosts and their controllers, where they are known.
    hosts: tuple[str, ...] = ()
    peers: tuple[str, ...] = ()
    network: str = ""
    # The ends of the paths of other files that hold the same packets.
    twins: tuple[str, ...] = ()
    # The other files of its set, and the public addresses that are its own hosts.
    other_paths: tuple[str, ...] = ()
    inside: tuple[str, ...] = ()
    # The hours in which each of its hosts was active, summed and divided by 24. It is 0 where the listing is silent.
    host_days: float = 0
    # Where its publisher keeps the original, by which a copy in another listing is known.
    origin: str = ""


def find_captures(names: Sequence[str], labelling: Labelling, say: Say) -> list[LabelledCapture]:
    """List the captures in these listings and folders."""
    captures: list[LabelledCapture] = []
    for name in names:
        listing = Path(name) / "labels.csv" if Path(name).is_dir() else Path(name)
        if listing.is_file():
            captures += _read_listing(load_tables([str(listing)], labelling, say)[0], listing.parent)
        else:
            for source, infected, family in label_by_folder(name, labelling.benign):
                captures.append(LabelledCapture(source.name, infected, family, network=source.name))
    return _join_twins(captures)


def _join_twins(captures: list[LabelledCapture]) -> list[LabelledCapture]:
    """Give networks that share packets one name, so that no split parts them."""
    joined = {capture.network: capture.network for capture in captures}
    for capture in filter(lambda each: each.twins, captures):
        networks = {joined[each.network] for each in captures if each is capture or each.path.endswith(capture.twins)}
        joined = {name: min(networks) if into in networks else into for name, into in joined.items()}
    return [replace(capture, network=joined[capture.network]) for capture in captures]


def _read_listing(listing: LabelledTable, folder: Path) -> list[LabelledCapture]:
    found = {name: listing.table.find(*spellings) for name, spellings in _COLUMNS.items()}
    if not found["path"]:
        raise InputError(
            f"{listing.source} has no column `path`; c2 learns from a list of captures (docs/research/training.md)"
        )
    texts = {name: pl.col(column).cast(pl.String) if column else pl.lit("") for name, column in found.items()}
    rows = listing.cells.select(**texts).select(pl.all().fill_null("").str.strip_chars())
    rows = rows.with_columns(infected=listing.labels, word=listing.words, family=listing.families)
    sets: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in rows.iter_rows(named=True):
        if not row["infected"] or row["word"].lower() not in _NEITHER_CLASS:
            sets[row["set"] or row["path"]].append(row)
    return [_describe_set(members, folder) for members in sets.values()]


def _describe_set(rows: Sequence[Mapping[str, Any]], folder: Path) -> LabelledCapture:
    """Make one capture of the rows of a set. The first row has its label."""
    first = rows[0]
    path, *others = (os.path.normpath(folder / each) for each in (*(row["path"] for row in rows), first["conn_log"]))
    try:
        host_days = float(first["host_days"].replace(",", ".") or 0)
    except ValueError:
        raise InputError(f"{path} has {first['host_days']!r} as its host_days, which is no number") from None
    family = first["family"]
    if family == first["word"]:  # there is no column of families, but a set's name begins with one: `icedid-2023`
        family = first["technique"] or first["set"].partition("-")[0] or family
    return LabelledCapture(
        path=path,
        infected=first["infected"],
        family=family if first["infected"] else "benign",
        network=first["network"] or first["path"],
        other_paths=tuple(others if first["conn_log"] else others[:-1]),
        host_days=host_days,
        origin=first["origin"],
        **{name: tuple(first[name].split()) for name in ("hosts", "peers", "twins", "inside")},
    )


def read_capture(capture: LabelledCapture, labelling: Labelling, needs: Needs) -> Iterator[Batch]:
    """Yield the batches of those of its files that meet the needs. One that cannot be read in full stops the work."""
    for path in (capture.path, *capture.other_paths):
        with OpenSource(Source(path), labelling.read) as opened:
            if opened.reader and not needs.kinds.isdisjoint(opened.offer().kinds):
                yield from opened.read_batches(needs)
            if opened.error and not (capture.other_paths and isinstance(opened.error, UnwantedInputError)):
                raise InputError(f"{path}: {opened.error}")
