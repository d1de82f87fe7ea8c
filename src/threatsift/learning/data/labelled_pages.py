"""Labelled pages, and the groups that must not be split: one site's pages, and near-duplicates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from threatsift._util.arrays import Array
from threatsift._util.markup import find_excess
from threatsift.detectors._shared.bags import VIEW_BITS, Bags
from threatsift.detectors.page.model.features import MeasuredPages, measure
from threatsift.detectors.page.model.tokens import TAGS, WORDS
from threatsift.detectors.page.parsing.document import ParsedPage
from threatsift.detectors.page.parsing.structure import Structure
from threatsift.detectors.page.readings import gather_evidence, take_readings
from threatsift.errors import InputError
from threatsift.inputs.interface import group_into_batches
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.pages.saved import PageTable, list_pages
from threatsift.learning.data.labelled_tables import Labelling, Say, find_tables, load_tables
from threatsift.learning.data.labels import label_by_folder
from threatsift.names.domains import add_sites
from threatsift.records.batches import PageBatch
from threatsift.records.needs import Needs
from threatsift.records.pages import Page

# Two pages that share 70% of their words have a four in five chance of meeting in a band.
_BANDS, _BAND_HASHES = 14, 6
_EMPTIED_SCRIPT = re.compile(r"<script\b[^>]*\bdata-length=[^>]*>", re.I)


@dataclass(frozen=True)
class LabelledPages:
    """Pages with their labels and other facts, in the same order."""

    pages: list[Page]
    # A row per page: `label`, `host`, and `file` or `source`.
    facts: pl.DataFrame

    @property
    def labels(self) -> Array:
        return self.facts["label"].to_numpy()

    def take(self, positions: Array) -> "LabelledPages":
        """Return the pages at these positions."""
        return LabelledPages([self.pages[position] for position in positions], self.facts[positions])

    def drop_repeats(self) -> "LabelledPages":
        """Keep each page once with each label that it has, and in `copies` how many rows that stands for."""
        facts = self.facts.with_columns(page=pl.Series([hash(page.html) for page in self.pages]))
        facts = facts.with_columns(copies=pl.len().over("page", "label"))
        firsts = facts.select(pl.struct("page", "label").is_first_distinct()).to_series().arg_true().to_numpy()
        return LabelledPages(self.pages, facts).take(firsts)


def load_pages(names: Sequence[str], labelling: Labelling, say: Say) -> LabelledPages:
    """Load the pages of these tables and labelled folders, apart from those that are too costly to parse."""
    tables, folders = find_tables(names, labelling, PageTable.fits, "column `html`")
    pages, facts = list[Page](), list[tuple[int, str, str]]()
    for loaded in load_tables(tables, labelling, say) if tables else ():
        pages += list_pages(loaded.cells, loaded.table)
        hosts = (
            loaded.table.read_texts(loaded.cells, "host", "url").str.extract(r"(?:.*?//)?([^/:]*)").str.to_lowercase()
        )
        facts += [
            (int(label), host, Path(loaded.source).name) for label, host in zip(loaded.labels, hosts, strict=True)
        ]
    for folder in folders:
        for source, is_malicious, _ in label_by_folder(folder, labelling.benign):
            with OpenSource(source, labelling.read) as opened:
                for batch in opened.read_batches(Needs.of("pages")):
                    pages += batch.pages if isinstance(batch, PageBatch) else ()
            facts += [(int(is_malicious), "", Path(folder).name)] * (len(pages) - len(facts))
    if not pages:
        raise InputError(f"there is no labelled page in {', '.join(names)}")
    everything = LabelledPages(pages, pl.DataFrame(facts, ["label", "host", "file"], orient="row"))
    return everything.take(np.flatnonzero([not find_excess(page.html) for page in pages]))


def load_collections(paths: Sequence[Path]) -> LabelledPages:
    """Load the public tables with their `source`. Those that keep script bodies in a column get them put back."""
    tables = pl.concat((pl.read_parquet(path) for path in paths), how="diagonal_relaxed")
    pages = [
        Page("", restore_scripts(html, scripts), url or None)
        for html, scripts, url in tables.select("html", "scripts", "url").iter_rows()
    ]
    return LabelledPages(pages, tables.select("label", "source", pl.col("host").fill_null("")))


def restore_scripts(html: str, bodies: Sequence[str] | None) -> str:
    """Put the bodies back into a page's emptied script tags, in their order."""
    remaining = iter(bodies or ())
    return _EMPTIED_SCRIPT.sub(lambda tag: tag[0] + next(remaining, ""), html) if bodies else html


def measure_all(pages: Sequence[Page]) -> MeasuredPages:
    """Measure pages a few at a time, since parsed documents are large."""
    parts = [measure_with_loads(some)[0] for some in group_into_batches(iter(pages), 256)]
    lengths = np.concatenate([np.diff(part.bags.starts) for part in parts])
    bags = Bags(np.concatenate([part.bags.tokens for part in parts]), np.append(0, np.cumsum(lengths)))
    return MeasuredPages(
        bags,
        np.concatenate([part.dense for part in parts]),
        [why for part in parts for why in part.no_content],
        [each for part in parts for each in part.behaviours],
        [each for part in parts for each in part.loads],
    )


def measure_with_loads(
    pages: Sequence[Page], reads_scripts: bool = True
) -> tuple[MeasuredPages, list[ParsedPage], list[Structure]]:
    """Measure pages, and count among their behaviours what a scan without their addresses says of their loads."""
    measured, documents, structures = measure(pages, reads_scripts)
    readings, bare = take_readings(measured, documents, structures), [replace(page, url=None) for page in pages]
    return replace(measured, behaviours=gather_evidence(bare, readings, is_joined=False)), documents, structures


def group_pages(data: LabelledPages, measured: MeasuredPages) -> Array:
    """Give one number to pages that share a site, most of their words (MinHash), or the very same runs of tags."""
    slots, owners, count = measured.bags.tokens["slot"].astype(np.uint64), measured.bags.owners, len(data.pages)
    alone, random = -1 - np.arange(count), np.random.default_rng(0)
    sites = add_sites(data.facts.select(name="host"))["site"].str.extract(r"^([^.]*)")
    keys = [np.where(sites == "", alone, sites.rank("dense").cast(pl.Int64))]
    is_tag, is_word = slots >> VIEW_BITS == TAGS, slots >> VIEW_BITS == WORDS
    layouts = np.bincount(owners[is_tag], np.sqrt(slots[is_tag]).round(4) * 1e4, count).round().astype(np.int64)
    keys.append(np.where(np.bincount(owners[is_tag], minlength=count) >= 20, layouts, alone))
    words, (worded, starts) = slots[is_word], np.unique(owners[is_word], return_index=True)
    for multipliers in random.integers(1 << 62, size=(_BANDS if len(words) else 0, _BAND_HASHES), dtype=np.uint64):
        keys.append(alone.copy())
        keys[-1][worded] = sum(np.minimum.reduceat(words * (odd | 1), starts) >> 8 for odd in multipliers)
    firsts = np.concatenate([first[same] for _, first, same in (np.unique(key, True, True) for key in keys)])
    links = sparse.csr_matrix((np.ones(len(firsts)), (np.tile(np.arange(count), len(keys)), firsts)), (count, count))
    return np.asarray(connected_components(links, directed=False)[1])
