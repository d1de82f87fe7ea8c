"""Giving each commit of a repository its history and its peers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import groupby

import numpy as np

from threatsift.inputs.commits.git import Git
from threatsift.inputs.commits.history.columns import build_history_columns
from threatsift.inputs.commits.history.stretch import Stretch
from threatsift.inputs.commits.interface import estimate_bytes
from threatsift.inputs.interface import group_into_batches
from threatsift.records.batches import Commit, Peers

# A project's habits change, so a commit's peers come from its own period of the default branch.
PERIOD_COMMITS, MOST_PEERS = 5000, 500
# So much of a period is held at once, to find its peers among the commits that are read anyway.
RUN_BYTES = 32 << 20


class History:
    """Adds history and peers to commits. `read` gives the commits of some ids, with their diffs."""

    def __init__(self, git: Git, read: Callable[[list[str]], Iterable[Commit]]) -> None:
        stretch = Stretch(git)
        self._positions, self._columns, self._read = stretch.positions, build_history_columns(stretch), read
        is_peer = stretch.on_default & ~stretch.is_merge
        self._ids = stretch.commits["id"].filter(is_peer)
        self._last_period = max(len(self._ids) // PERIOD_COMMITS - 1, 0)
        self._periods = ((np.cumsum(is_peer) - 1) // PERIOD_COMMITS).clip(0, self._last_period).tolist()
        self._times = stretch.commits["time"].to_numpy()
        self._peers = lru_cache(4)(self._draw_peers)
        self._edges = git.shallow_commits
        self._at_hand: dict[str, Commit] = {}

    def add_to(self, commits: Iterator[Commit]) -> Iterator[Commit]:
        """Yield each commit with its row of history and the peers of its period."""
        for period, own in groupby(commits, self._find_period):
            for run in group_into_batches(own, RUN_BYTES, estimate_bytes):
                self._at_hand = {commit.id: commit for commit in run}
                peers, self._at_hand = self._peers(period), {}
                for commit in run:
                    at = self._positions.get(commit.id)
                    yield replace(commit, history=None if at is None else self._columns[at], peers=peers)

    def _find_period(self, commit: Commit) -> int:
        """Return the number of a commit's period. One outside the stretch, as in a pull request, goes by its date."""
        at = self._positions.get(commit.id)
        if at is None:
            at = max(int(self._times.searchsorted(commit.time_s or 0)) - 1, 0)
        return int(self._periods[at])

    def _draw_peers(self, period: int) -> Peers:
        """Draw a period's peers: those with the lowest ids, a random sample that new commits hardly change."""
        ids = self._ids.slice(period * PERIOD_COMMITS, PERIOD_COMMITS if period < self._last_period else None)
        # Newest first, the order in which git stores them.
        chosen = sorted(set(ids.sort().head(MOST_PEERS)) - self._edges, key=lambda id: -self._positions[id])
        peers = [
            replace(commit, history=self._columns[self._positions[commit.id]]) for commit in self._read_commits(chosen)
        ]
        return Peers(peers, np.ones(len(peers)))

    def _read_commits(self, ids: list[str]) -> Iterable[Commit]:
        """Return these commits with their diffs. Those at hand are not read again, since scattered ones are slow."""
        others = [id for id in ids if id not in self._at_hand]
        found = self._at_hand | {commit.id: commit for commit in (self._read(others) if others else ())}
        # Git stops at a missing object. Which peers that loses must not depend on the range.
        return [found[id] for id in ids] if found.keys() >= set(ids) else self._read(ids)
