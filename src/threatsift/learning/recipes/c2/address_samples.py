"""The swarm paper's samples from labelled captures: one address in one window of time."""

from collections.abc import Iterator, Sequence

import polars as pl

from threatsift.errors import InputError
from threatsift.learning.data.labelled_captures import LabelledCapture, read_capture
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.records.batches import Batch, PacketBatch
from threatsift.records.needs import Needs
from threatsift.traffic.address_statistics import compute_address_windows, count_ticks, sum_ticks
from threatsift.traffic.addresses import format_addresses


def collect_address_samples(captures: Sequence[LabelledCapture], labelling: Labelling) -> pl.DataFrame:
    """Measure both attribute sets. Of an infected capture that lists hosts or peers, only those are kept."""
    twins = tuple(twin for capture in captures for twin in capture.twins)
    # A twin repeats another capture's packets.
    captures = [capture for capture in captures if capture.twins or not capture.path.endswith(twins)]
    frames = []
    for capture in captures:
        windows = _measure_windows(read_capture(capture, labelling, Needs.of("packets")))
        if windows is None:
            continue
        if capture.infected and (listed := [*capture.hosts, *capture.peers]):
            windows = windows.filter(format_addresses(windows["high"], windows["low"]).is_in(listed))
        facts = {"label": int(capture.infected), "family": capture.family, "network": capture.network}
        facts["path"] = capture.path
        frames.append(windows.with_columns(**{name: pl.lit(value) for name, value in facts.items()}))
    if not frames:
        raise InputError("the attribute sets need packet captures, and there is none")
    return pl.concat(frames)


def balance_classes(samples: pl.DataFrame, most: int) -> pl.DataFrame:
    """Draw as many samples of each class, at most `most` in all."""
    each = min(most // 2, *(samples.filter(label=label).height for label in (0, 1)))
    return samples.sample(fraction=1, shuffle=True, seed=0).filter(pl.int_range(pl.len()).over("label") < each)


def _measure_windows(batches: Iterator[Batch]) -> pl.DataFrame | None:
    ticks = [count_ticks(batch.packets) for batch in batches if isinstance(batch, PacketBatch)]
    return compute_address_windows(sum_ticks(ticks)) if ticks else None
