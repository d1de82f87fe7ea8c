"""Hosts that take turns among several controllers, so that no single channel shows their rhythm."""

import math

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors.c2.measures.rhythm import RHYTHM, measure_rhythms
from threatsift.tables.columns import Columns
from threatsift.tables.factorize import Numbering, hash_rows
from threatsift.tables.grouping import keep_latest

_MOST_CONTROLLERS, _ALIKE = 8, 0.8


def add_rotation(channels: Columns, starts: Columns) -> Columns:
    """Give the channels of a host that takes turns the rhythm that it keeps across all their `controllers`.

    `starts` has the channel's `number` and the `start_us` of each check-in.
    """
    channels = channels.add(controllers=np.ones(len(channels), np.int64))
    members, keys = _find_members(channels)
    if not len(members):
        return channels
    rotations, of_channel = Numbering(keys), np.full(len(channels), -1)
    of_channel[members] = rotations.numbers
    starts = starts.take(of_channel.take(starts.number) >= 0)
    kept, bounds = keep_latest(of_channel.take(starts.number), np.argsort(starts.start_us), len(starts), len(rotations))
    together = measure_rhythms(starts.start_us[kept], bounds).take(rotations.numbers)
    together = together.add(controllers=np.bincount(rotations.numbers).take(rotations.numbers))
    alone = channels.select(*RHYTHM).take(members)
    is_better = (together.regularity >= 0.75) & (together.beats > 1.5 * alone.beats.clip(5))
    # Turns shorten the interval. Two programs that merely have the same timer do not.
    is_better &= (together.interval_s < 0.75 * alone.interval_s) | (alone.beats < 5) | (alone.regularity < 0.75)
    for name, values in vars(together).items():
        channels[name][members[is_better]] = values[is_better]
    return channels


def _find_members(channels: Columns) -> tuple[Array, Array]:
    """Return the positions of the channels that may take turns, and for each a key that its fellows share."""
    is_alike = (channels.same_size >= _ALIKE) & (channels.connections > 1)
    members = np.flatnonzero(is_alike & ~(channels.is_service | channels.is_popular))
    if len(members) < 2:
        return members[:0], members[:0]
    alike = channels.select("client", "port", "protocol", "size", "connections").take(members)
    size_class = (np.log(alike.size + 200) / math.log(1.3)).round().astype(np.int64)
    keys = hash_rows([alike.client, alike.port, alike.protocol, size_class])
    rotations = Numbering(keys)
    # A server that was visited now and then takes no turn beside one that keeps the rhythm by itself.
    takes_turn = 5 * alike.connections >= rotations.spread(alike.connections, "max")
    controllers = rotations.spread(takes_turn, "sum")
    takes_turn &= (controllers >= 2) & (controllers <= _MOST_CONTROLLERS)
    return members[takes_turn], keys[takes_turn]
