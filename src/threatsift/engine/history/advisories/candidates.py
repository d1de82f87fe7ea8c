"""Ranking the commits of a window for an advisory: all by their messages and paths, and the best by their diffs too."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors.patch.advisories.ranking import (
    CandidatePool,
    RankingWeights,
    Rarities,
    build_features,
    share_out,
)
from threatsift.detectors.patch.advisories.words import Code, FixCandidate, Query
from threatsift.detectors.patch.backports.mended_lines import split_words
from threatsift.detectors.patch.locations import is_source
from threatsift.engine.history.advisories.windows import CommitWindow
from threatsift.engine.history.project import Project
from threatsift.inputs.commits.interface import make_commit
from threatsift.inputs.commits.log_records import read_diffs
from threatsift.inputs.interface import group_into_batches
from threatsift.records.batches import Commit

# Of a larger window, half as many commits are taken by their date and half as many by their words.
MOST_IN_POOL = 2000
SHORTLIST = 60
_SAMPLED_MESSAGES, _DIFF_BYTES, _DIFFS_AT_ONCE, _MOST_SEARCHED_FILES = 3000, 40_000, 2000, 20_000


@dataclass
class FixSearch:
    """The search for one advisory's fix."""

    query: Query
    window: CommitWindow
    clues: Sequence[int] = ()
    # The shortlist, the likeliest commit first, and the number of commits from which it was drawn.
    ranked: list[int] = field(default_factory=list)
    considered: int = 0


class CandidateRanker:
    """A ranking for many advisories at once, so that no commit is read twice. `score` gives `patch`'s logits."""

    def __init__(self, project: Project, score: Callable[[list[Commit]], Array], weights: RankingWeights) -> None:
        self._project, self._graph, self._score, self._weights = project, project.graph, score, weights
        self.candidates: dict[int, FixCandidate] = {}

    def rank(self, searches: Sequence[FixSearch]) -> None:
        """Fill in each search's result."""
        pools = self.build_pools(searches)
        shortlists = [pool.take(_order(self._compute_shares(pool, "messages"))[:SHORTLIST]) for pool in pools]
        self.read_code(each for pool in shortlists for each in pool.candidates)
        shares = share_out(shortlists, [self._compute_shares(pool, "diffs") for pool in shortlists])
        for search, pool, shortlist, own in zip(searches, pools, shortlists, shares, strict=True):
            search.ranked = [self._graph.positions[shortlist.candidates[at].id] for at in _order(own)]
            search.considered = len(pool.candidates)

    def build_pools(self, searches: Sequence[FixSearch]) -> list[CandidatePool]:
        """Return for each search the commits of its window that change a source file, without copies."""
        chosen = [self._choose(search) for search in searches]
        wanted = {at for commits in chosen for at in commits} - self.candidates.keys()
        for at, paths in self._project.read_paths(wanted).items():
            self.candidates[at] = self._describe(at, paths)
        holders = self._find_holders({name for search in searches for name in search.query.names})
        return [self._build_pool(search, commits, holders) for search, commits in zip(searches, chosen, strict=True)]

    def read_code(self, candidates: Iterable[FixCandidate]) -> None:
        """Read the diffs of these commits, and score them."""
        wanted = sorted({self._graph.positions[each.id] for each in candidates if each.code is None})
        for batch in group_into_batches(iter(wanted), _DIFFS_AT_ONCE):
            diffs = self._project.read_many(lambda git, ids: read_diffs(git, ids, _DIFF_BYTES), batch)
            own = [(self.candidates[at], diffs.get(at, b"")) for at in batch]
            logits = self._score([make_commit(each.id, each.message.encode(), diff) for each, diff in own])
            for (candidate, diff), logit in zip(own, logits.tolist(), strict=True):
                candidate.code, candidate.logit = Code.read(diff), logit

    @cached_property
    def rarities(self) -> Rarities:
        messages = self._graph.messages
        return Rarities(messages.gather_every(len(messages) // _SAMPLED_MESSAGES + 1).to_list())

    @cached_property
    def _change_counts(self) -> Counter[tuple[str, int]]:
        """How many commits have each subject and author date, which a cherry-pick keeps."""
        return Counter(zip(self._project.subjects, self._graph.authored_s.tolist(), strict=True))

    def _compute_shares(self, pool: CandidatePool, stage: str) -> Array:
        return self._weights.compute_shares(build_features(pool, self.rarities, stage), stage)

    def _choose(self, search: FixSearch) -> list[int]:
        commits = np.concatenate([*search.window.runs, search.window.neighbours])
        commits = commits[~(self._graph.is_merge | self._graph.is_root)[commits]]
        if len(commits) > MOST_IN_POOL:
            times = self._graph.times_s[commits]
            distances = np.abs(times - (search.query.published_s or times.max()))
            rare = sorted(search.query.stems, key=lambda stem: (-self.rarities.get(stem), stem))[:15]
            pattern = "(?i)" + "|".join(map(re.escape, [*sorted(search.query.names)[:15], *rare]))
            hits = self._graph.messages.gather(commits).str.count_matches(pattern).cast(int).to_numpy()
            orders = (np.argsort(keys, kind="stable")[: MOST_IN_POOL // 2] for keys in (distances, -hits))
            commits = commits[np.union1d(*orders)]
        return list(dict.fromkeys(commits.tolist()))

    def _find_holders(self, names: set[str]) -> dict[str, set[str]]:
        """Return for each name of code the names of the source files that have it on the default branch."""
        holders, wanted, objects = defaultdict(set), {name.encode() for name in names}, self._project.objects
        tip = self._graph.ids[self._project.default_tip]
        paths = list(filter(is_source, objects.list_files(tip))) if names else []
        for path in paths if len(paths) <= _MOST_SEARCHED_FILES else ():
            for name in wanted.intersection(split_words((objects.read_file(tip, path) or b"").lower())):
                holders[name.decode()].add(path.rpartition(b"/")[2].decode(errors="replace"))
        return holders

    def _describe(self, at: int, paths: list[bytes]) -> FixCandidate:
        graph = self._graph
        times = int(graph.times_s[at]), int(graph.authored_s[at])
        has_copies = self._change_counts[self._project.subjects[at], times[1]] > 1
        return FixCandidate(graph.ids[at], graph.messages[at], paths, *times, has_copies)

    def _build_pool(self, search: FixSearch, commits: list[int], holders: dict[str, set[str]]) -> CandidatePool:
        """Keep one of the copies of a change, and note how near each commit is to its release and to a clue."""
        graph, subjects = self._graph, self._project.subjects
        usable = [at for at in commits if at in self.candidates and self.candidates[at].source_paths]
        places: dict[int, int] = {}
        for run in search.window.runs:
            places |= {at: place for place, at in enumerate(run[np.isin(run, usable)].tolist())}
        kept: dict[tuple[str, frozenset[bytes]] | int, int] = {}
        for at in usable:
            names = frozenset(path.rpartition(b"/")[2] for path in self.candidates[at].paths)
            is_copied = self.candidates[at].has_copies or len(search.window.runs) > 1
            kept.setdefault((subjects[at], names) if is_copied else at, at)
        own = list(kept.values())
        in_runs = [{subjects[at] for at in run.tolist()} for run in search.window.runs]
        clue_times = graph.times_s[list(search.clues)]
        file_weights: dict[str, float] = defaultdict(float)
        for name, weight in sorted(search.query.names.items()):
            for file in holders.get(name, ()):
                file_weights[file] += weight / len(holders[name]) ** 0.7
        return CandidatePool(
            search.query,
            [self.candidates[at] for at in own],
            places=np.array([places.get(at, 0) for at in own], float),
            run_shares=np.array([sum(subjects[at] in each for each in in_runs) / len(in_runs) for at in own]),
            clue_gaps_s=np.abs(graph.times_s[own][:, None] - clue_times).min(axis=1, initial=1 << 40),
            file_weights=file_weights,
        )


def _order(shares: Array) -> Array:
    return np.argsort(-shares, kind="stable")
