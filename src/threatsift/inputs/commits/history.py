"""Giving each commit of a repository its history and its peers."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from threatsift.inputs.commits.git import Git
from threatsift.inputs.commits.history_columns import history_columns
from threatsift.inputs.commits.stretch import Stretch
from threatsift.records.batches import Commit, Peers

# A project's habits change, so a commit's peers come from its own period of the default branch.
PERIOD_COMMITS, MOST_PEERS = 5000, 500


class History:
    """`read` gives the commits of these ids with their diffs."""

    def __init__(self, git: Git, read: Callable[[list[str]], Iterable[Commit]]) -> None:
        stretch = Stretch(git)
        self._positions, self._columns, self._read = stretch.positions, history_columns(stretch), read
        is_peer = stretch.on_default & ~stretch.is_merge
        self._ids = stretch.commits["id"].filter(is_peer)
        self._last_period = max(len(self._ids) // PERIOD_COMMITS - 1, 0)
        self._periods = ((np.cumsum(is_peer) - 1) // PERIOD_COMMITS).clip(0, self._last_period).tolist()
        self._peers = lru_cache(4)(self._sample)

    def around(self, commit: Commit) -> Commit:
        """A commit beyond the stretch is compared with the oldest period."""
        if (at := self._positions.get(commit.id)) is None:
            return replace(commit, peers=self._peers(0))
        return replace(commit, history=self._columns[at], peers=self._peers(self._periods[at]))

    def _sample(self, period: int) -> Peers:
        """The lowest ids are a random sample, and one that new commits hardly change."""
        ids = self._ids.slice(period * PERIOD_COMMITS, PERIOD_COMMITS if period < self._last_period else None)
        # Newest first, the order in which git stores them.
        chosen = sorted(ids.sort().head(MOST_PEERS), key=lambda id: -self._positions[id])
        commits = self._read(chosen) if chosen else ()
        peers = [replace(commit, history=self._columns[self._positions[commit.id]]) for commit in commits]
        return Peers(peers, np.ones(len(peers)))
