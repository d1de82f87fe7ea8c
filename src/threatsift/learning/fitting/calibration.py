"""Setting a model's threshold from the user's own benign data. This needs no part of the `train` extra."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from math import ceil
from pathlib import Path

import numpy as np
import polars as pl

from threatsift._util.arrays import Array, choose_threshold
from threatsift._util.phrases import format_count
from threatsift._util.times import DAY_US
from threatsift.detectors.registry import get_method
from threatsift.engine.scan.run import Scan
from threatsift.errors import InputError
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import expand
from threatsift.inputs.tables.interface import Table
from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.data.labels import is_attack
from threatsift.models.folder import NETWORK, WEIGHTS, Model
from threatsift.records.batches import EventBatch, FlowBatch, PacketBatch
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import NO_CONTENT, NOT_JUDGED, Finding, InputReport
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings
from threatsift.tables.records import to_frame

# A finding's score is rounded to four places, so its true score is at most this much higher.
_ROUNDING = 5e-5
_UNJUDGED = (NO_CONTENT, NOT_JUDGED)
# With fewer false alarms expected than this, the rate on new data can easily be off by half.
_STEADY_ALARMS = 10


def calibrate_model(
    model: Model, names: Sequence[str], rate: float, folder: Path, read: Settings, say: Say
) -> tuple[Model, dict[str, bytes]]:
    """Return a copy of the model, with its files, whose threshold gives this rate of false alarms."""
    _check_labels(names, read, model.false_alarm_unit != "host-day", say)
    scores, unit = _collect_scores(model, names, read, say), model.false_alarm_unit
    if get_method(model).lists_only_suspects:
        scores = np.pad(scores, (0, max(0, _count_host_days(model, names, read) - len(scores))))
    needed = ceil(1 / rate)
    if len(scores) < needed:
        raise InputError(
            f"too little data: {100 * rate:g}% needs {format_count(needed, unit)}, and there are {len(scores):,}"
        )
    threshold = choose_threshold(scores, rate)
    if threshold > 1:
        raise InputError(f"over {100 * rate:g}% of this data gets the highest score, so no threshold gives that rate")
    share = float(np.mean(scores >= threshold))
    judged = format_count(len(scores), unit)
    say(f"threshold {threshold:.4f}, was {model.threshold:.4f}: {share:.2%} of {judged} alert, "
        f"where {np.mean(scores >= model.threshold):.2%} did")  # fmt: skip
    if len(scores) * rate < _STEADY_ALARMS:
        say(
            f"this is too little data for a steady rate; "
            f"{format_count(ceil(_STEADY_ALARMS / rate), unit)} would give one"
        )
    earlier = [{**result, "protocol": f"before calibration: {result.get('protocol')}"} for result in model.results]
    result = {
        "protocol": "the benign data that set the threshold",
        "metrics": {"count": len(scores), "false_alarms": share},
    }
    files = {name: (model.folder / name).read_bytes() for name in (WEIGHTS, NETWORK) if (model.folder / name).exists()}
    return replace(
        model, folder=folder, name=folder.resolve().name, threshold=threshold, results=[result, *earlier]
    ), files


def _collect_scores(model: Model, names: Sequence[str], read: Settings, say: Say) -> Array:
    """Return one score for each unit of the false-alarm rate. A host's day has its highest."""
    blocks, items, host_days = [], [], dict[tuple[object, ...], float]()
    timelines: dict[object, str] = {}
    for record in Scan(replace(read, models=(model.reference,), include_all=True)).run(names):
        if isinstance(record, FindingBlock):
            blocks.append(record.scores)
        elif isinstance(record, Finding):
            score = 0 if record.verdict in _UNJUDGED else min(record.score + _ROUNDING, 1 - 1e-9)
            if model.false_alarm_unit == "host-day" and record.start and record.end:
                for day in range(min((record.end.date() - record.start.date()).days, 366) + 1):
                    key = (not read.together and record.source, record.subject, (record.start + timedelta(day)).date())
                    # A finding is one alarm, on its first day, and shows that the host was there on the others.
                    host_days[key] = max(host_days.get(key, 0), 0 if day else score)
            else:
                items.append(score)
        elif not isinstance(record, InputReport):
            continue
        elif record.status == "error" and not any(reason.startswith(_UNJUDGED) for reason in record.skipped):
            raise InputError(f"{record.source}: {record.message}")
        elif record.status == "partial":
            say(f"{record.source}: {record.message}")
        if isinstance(record, InputReport):
            timelines[record.source] = _name_timeline(record.source, record.format)
    highest: dict[tuple[object, ...], float] = defaultdict(float)
    for (source, *host_day), score in host_days.items():
        unit = (timelines.get(source), *host_day)
        highest[unit] = max(highest[unit], score)
    return np.concatenate([*blocks, items, list(highest.values())])


def _name_timeline(source: str, format: str | None) -> str:
    """Name a source's timeline, so that a host's day counts once in all the Zeek logs of a folder."""
    return re.sub(r"[^/!]*$", "", source) if (format or "").startswith("zeek") else source


def _open_each(names: Sequence[str], read: Settings) -> Iterator[OpenSource]:
    for source in expand(names):
        if source.size is not None:
            with OpenSource(source, read) as opened:
                yield opened


def _count_host_days(model: Model, names: Sequence[str], read: Settings) -> int:
    """Count the days of the hosts that receive traffic or, for a model of lookups, that look up names."""
    needs = Needs.of("dns") if get_method(model).consumes == ("dns",) else Needs.of("packets", "flows")
    seen: dict[str | None, pl.Series] = defaultdict(lambda: pl.Series(dtype=pl.UInt64))
    for opened in _open_each(names, read):
        timeline = None if read.together else _name_timeline(opened.source.name, opened.report().format)
        for batch in opened.read_batches(needs):
            if isinstance(batch, EventBatch):
                rows, side = batch.events, "src"
            elif isinstance(batch, PacketBatch | FlowBatch):
                rows, side = to_frame(batch.packets) if isinstance(batch, PacketBatch) else batch.flows, "dst"
            else:
                continue
            keys = rows.select(pl.struct(f"{side}_high", f"{side}_low", pl.first() // DAY_US).hash()).to_series()
            seen[timeline] = seen[timeline].append(keys).unique()
    return sum(map(len, seen.values()))


def _check_labels(names: Sequence[str], read: Settings, judges_rows: bool, say: Say) -> None:
    """Refuse labelled attacks, which would set the threshold. One label throughout may be a tool's default."""
    for opened in _open_each(names, read):
        attacks, rows = (
            _count_labelled_attacks(opened.reader.table) if opened.reader and opened.reader.table else (0, 0)
        )
        if 0 < attacks < rows:
            problem = f"{opened.source.name} has {attacks:,} of {rows:,} rows labelled as attacks"
            if judges_rows:
                raise InputError(f"{problem}; calibrate on benign data only")
            say(f"{problem}; you named it as benign, and it is taken so")


def _count_labelled_attacks(table: Table) -> tuple[int, int]:
    attacks = rows = 0
    label = table.find("label")
    if label:
        with suppress(InputError):  # the scan that follows reports it
            for frame in table.read_frames([label]):
                attacks, rows = attacks + int(is_attack(frame[label]).sum()), rows + frame.height
    return attacks, rows
