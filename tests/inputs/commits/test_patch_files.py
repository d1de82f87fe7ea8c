"""A commit scores the same in every form."""

import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import threatsift
from tests.support import ROOT, records, run
from tests.synthetic.repositories import FIX, git, project
from threatsift.detectors.patch.model.features import measure
from threatsift.inputs.commits.patch_files import parse_entry


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    project(folder := tmp_path_factory.mktemp("patches") / "work")
    return folder


def scores(path, **options):
    return {each.subject: each.score for each in threatsift.scan(path, include_all=True, **options)}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["format-patch --stdout --root", "format-patch --stdout --root --attach", "log -p"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"  \n"])
def test_saved_histories_score_as_their_repository(work, tmp_path, command, line_end):
    (tmp_path / "saved").write_bytes(git(work, *command.split()).replace(b"\n", line_end))
    assert scores(tmp_path / "saved") == pytest.approx(scores(work), abs=0.01)


def test_a_bare_diff_on_standard_input(work):
    result = run("scan", "-", "--all", "--format", "jsonl", input=git(work, "diff", "HEAD~2", "HEAD~1"))
    (finding,) = records(result, "finding")
    assert finding["subject"] == "-" and "MAX_NAME_LEN" in "".join(finding["reasons"])


def test_tables_and_patchdbs_json(work, tmp_path):
    id, diff = git(work, "rev-parse", "HEAD~").decode().strip(), git(work, "diff", "HEAD~2", "HEAD~").decode()
    row = {"category": "security", "commit_id": id, "commit_message": FIX, "diff_code": diff, "repo": "work"}
    (tmp_path / "patch_db.json").write_text(json.dumps([row], indent=1))
    pl.DataFrame({"commit_id": [id] * 2, "message": [FIX] * 2, "diff": [diff] * 2}).write_csv(tmp_path / "commits.csv")
    (tmp_path / "commits.csv").write_text("Our commits\n\n" + (tmp_path / "commits.csv").read_text())
    assert scores(tmp_path / "patch_db.json") == scores(tmp_path / "commits.csv") == {id: scores(work)[id]}


@given(st.integers(0, 700), st.integers(0, 300), st.binary(max_size=20))
def test_damaged_patches_are_still_measured(at, cut, junk):
    patch = (ROOT / "examples/fix.patch").read_bytes()
    commit = parse_entry(patch[:at] + junk + patch[at + cut :], "file")
    found = measure([commit]).bags.tokens
    assert len(set(found["slot"])) == len(found)
    assert (found["at"] <= max(len(commit.message), len(commit.diff))).all()
