"""The history columns mean what those of the training data mean, and no range changes them."""

import math

import pytest

from tests.synthetic.histories import DAY, HOUR, Builder
from tests.synthetic.repositories import git
from threatsift.inputs.commits import repository as reader
from threatsift.inputs.commits.history import columns, peers, stretch
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import expand
from threatsift.records.commits.history import HISTORY, HISTORY_PARTS
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings


def commits_of(path, range=None):
    with OpenSource(next(iter(expand([str(path)]))), Settings(range=range)) as opened:
        batches = opened.read_batches(Needs(frozenset(["commits"]), commit_history=True))
        return {commit.message.decode().partition("\n")[0]: commit for batch in batches for commit in batch.commits}


def known(commit):
    values = dict(zip(HISTORY, commit.history.tolist(), strict=True))
    return {name: value for name, value in values.items() if not math.isnan(value)}


def parts(commit):
    return {part for part, names in HISTORY_PARTS.items() if known(commit).keys() & set(names)}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    built = Builder()
    built.add(0, "Start", {"a.c": "1", "b.c": "1"}, author="Ann")
    built.tag("v1.0", released := built.add(DAY, "Stop an overflow", {"a.c": "2"}, author="Bob"))
    built.add(4 * DAY + HOUR, "Tidy", {"b.c": "2"}, author="ANN")
    files = {"a.c": "3", "b.c": "3", "c.c": "3"}
    fix = built.add(4 * DAY + 3 * HOUR, "Check it (#12)", files, author="Ann", committer="GitHub", delay=5 * HOUR)
    side = built.add(4 * DAY + 4 * HOUR, "Bump", {"d": "1"}, author="dependabot[bot]", branch="side", parents=[fix])
    built.tag("nightly", built.add(5 * DAY, "Merge", {"d": "1"}, parents=[fix, side]))
    built.tag("lib-1_0_1", built.add(6 * DAY + 3 * HOUR, "[1.0] check it", files, branch="stable", parents=[released]))
    built.tag("v1.1.1-rc1", built.add(7 * DAY + 3 * HOUR, "Release", {"e": "1"}), annotated=True)
    built.add(50 * DAY, "Newest", {"e": "2"})
    return built.write(tmp_path_factory.mktemp("history") / "repository")


def test_each_column_of_one_commit(repository):
    assert known(commits_of(repository)["Check it (#12)"]) == pytest.approx(
        {
            "author_is_bot": 0, "author_differs_from_committer": 1, "committed_on_github": 1, "commit_delay_hours": 5,
            "project_prior_commits": 3, "hours_since_previous_commit": 2, "commits_earlier_same_day": 1,
            "commits_same_day": 3, "days_since_previous_tag": 3.125, "on_first_parent": 1,
            "same_subject_default_branch": 0, "author_prior_commits": 2, "author_days_since_first": 4.125,
            "author_prior_security_commits": 0, "author_known_files_share": 2 / 3, "files_new_share": 1 / 3,
            "files_days_since_change_min": 1 / 12, "files_days_since_change_max": 3.125,
            "files_prior_changes_mean": 4 / 3, "files_prior_security_mean": 1 / 3, "files_prior_security_max": 1,
            "commits_to_next_tag": 2, "days_to_next_tag": 3, "next_tag_is_patch": 0, "days_to_any_patch_tag": 2,
            "same_subject_other_refs": 1,
        }
    )  # fmt: skip


def test_what_is_not_known_is_missing(repository):
    commits = commits_of(repository, "main stable")
    assert (known(commits["Bump"])["author_is_bot"], known(commits["Bump"])["on_first_parent"]) == (1, 0)
    assert known(commits["Tidy"])["same_subject_other_refs"] == 0
    assert parts(commits["Newest"]) == {"commit", "branch", "author", "files"}
    assert parts(commits["[1.0] check it"]) == {"commit"}


def test_neither_the_range_nor_an_old_head_changes_a_commit(repository, tmp_path):
    git(tmp_path, "clone", "--branch", "stable", repository, "fork")
    expected = known(commits_of(repository)["Check it (#12)"])
    assert known(commits_of(repository, "main~3^!")["Check it (#12)"]) == expected
    assert known(commits_of(tmp_path / "fork", "HEAD..origin/main")["Check it (#12)"]) == expected


def test_a_shallow_clone_does_not_take_everyone_for_new(repository, tmp_path):
    git(tmp_path, "clone", "--depth", "5", repository.as_uri(), "shallow")
    assert parts(commits_of(tmp_path / "shallow")["Check it (#12)"]) == {"commit", "branch", "release", "backports"}


def test_the_stretch_is_bounded_and_peers_come_from_a_commits_own_period(tmp_path, monkeypatch):
    built = Builder()
    for number in range(100):
        built.add(number * DAY, str(number), {"a.c": str(number)})
    for module, name, value in (
        (stretch, "MOST_COMMITS", 70), (columns, "MOST_WITH_FILES", 30), (peers, "PERIOD_COMMITS", 30),
        (columns, "SETTLING_COMMITS", 10), (peers, "MOST_PEERS", 20),
    ):  # fmt: skip
        monkeypatch.setattr(module, name, value)
    built.add(100 * DAY, "Proposed", {"a.c": "new"}, branch="proposed", parents=[100])
    path = built.write(tmp_path / "long")
    git(path, "update-ref", "refs/pull/1/head", "proposed")
    git(path, "update-ref", "-d", "refs/heads/proposed")
    commits = commits_of(path, "refs/pull/1/head")
    assert commits["Proposed"].history is None and commits["Proposed"].peers is commits["99"].peers
    assert commits["29"].history is None and commits["29"].peers is commits["30"].peers
    for part, first in (("branch", 30), ("author", 40), ("files", 80)):
        assert {at for at in range(30, 100) if part in parts(commits[str(at)])} == set(range(first, 100))
    for name, period in (("59", range(30, 60)), ("60", range(60, 100))):
        numbers = [int(peer.message) for peer in commits[name].peers.commits]
        assert len(numbers) == 20 and set(numbers) <= set(period)


def test_peers_are_the_same_from_any_run_and_are_not_read_twice(repository, monkeypatch):
    asked, read = [], reader.Repository._read_uncounted
    monkeypatch.setattr(reader.Repository, "_read_uncounted", lambda self, ids: asked.extend(ids) or read(self, ids))
    whole = commits_of(repository)["Newest"].peers.commits
    assert len(whole) == 7 and not asked
    assert commits_of(repository, "main^!")["Newest"].peers.commits == whole and len(asked) == 6
    monkeypatch.setattr(peers, "RUN_BYTES", 1500)
    in_runs = commits_of(repository)
    assert len(in_runs) == 7 and in_runs["Start"].peers.commits == whole


def test_odd_refs_names_and_dates_are_read(tmp_path):
    built = Builder()
    built.add(0, "", {}, author="")
    built.add(10**13, "Far ahead", {"new\\nline": "1"}, author="Gr\udcfc")
    path = built.write(tmp_path / "odd")
    git(path, "tag", "v1.2.3", "main^{tree}")
    git(path, "tag", f"v1.2.{'9' * 200}", "main")
    (path / "refs/heads/broken").write_text("1" * 40 + "\n")
    assert known(commits_of(path)["Far ahead"])["next_tag_is_patch"] == 1
