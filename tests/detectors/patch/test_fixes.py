"""What `patch` says about commits, and how it is trained."""

import json

import numpy as np
import polars as pl
import pytest

import threatsift
from tests.support import run
from tests.synthetic.repositories import commit, git, project
from threatsift.detectors.patch.model.paths import FILE_ROLES, find_file_role
from threatsift.learning.measuring.review_queues import measure_top_tenth

FIXES = {
    "view.php": ("echo $_GET['q'];", "echo htmlspecialchars($_GET['q']);", "Escape the search term"),
    "files.py": ("path = join(root, name)", "path = join(root, secure_filename(name))", "Prevent path traversal"),
    "merge.js": ("to[key] = x;", "if (key === '__proto__') return;\nto[key] = x;", "Prevent prototype pollution"),
    "api.go": ("del(id)", "if !user.IsAdmin() {\nreturn ErrForbidden\n}\ndel(id)", "Check permission before delete"),
    "Xml.java": ("f.parse(in);", "f.setExpandEntityReferences(false);\nf.parse(in);", "Fix XXE in the XML parser"),
}


def test_fixes_in_each_language_rank_first_and_quote_their_lines(tmp_path):
    fixes = {project(work := tmp_path / "work")}
    commit(work, "Add the views", {name: before + "\n" for name, (before, _, _) in FIXES.items()})
    for name, (_, after, message) in FIXES.items():
        fixes.add(commit(work, message, {name: after + "\n"}))
        commit(work, "Tidy up the naming", {name: after + "\nshow(title);\n"})
    found = list(threatsift.scan(work, include_all=True))
    assert {each.subject for each in found[:6]} == fixes
    reasons = " ".join(reason for each in found for reason in each.reasons)
    assert "htmlspecialchars($_GET['q']);\" (escaping)" in reasons and "traversal" in reasons


def test_an_advisory_id_marks_a_fix_as_announced(tmp_path):
    project(work := tmp_path / "work")
    id = commit(work, "Fix cve-2026-12345 and GHSA-abcd-1234-wxyz", {"show.py": "check(name)\n"})
    found = {each.subject: each for each in threatsift.scan(work)}
    assert found[id].verdict == "announced fix"
    assert found[id].details["advisories"] == ["CVE-2026-12345", "GHSA-abcd-1234-wxyz"]


def test_cherry_picks_are_shown_together(tmp_path):
    fix = project(work := tmp_path / "work")
    git(work, "checkout", "-b", "stable", "v1")
    git(work, "cherry-pick", "-x", fix)
    (finding,) = threatsift.scan(work, range="main stable")
    assert {finding.subject, *finding.details["twins"]} == {fix, git(work, "rev-parse", "HEAD").decode().strip()}


def test_the_bundled_gru_ranks_the_fix_first(tmp_path):
    fix = project(tmp_path / "work")
    top = next(threatsift.scan(tmp_path / "work", models=["patch-gru"], include_all=True))
    assert (top.subject, top.model) == (fix, "patch-gru") and "say" in top.reasons[0]


@pytest.mark.parametrize(
    ("path", "role"),
    [
        ("b/lib/url.c", "source"), ("b/src/latest.py\t2026-01-05", "source"), ("b/src/FooTest.java", "test"),
        ("b/net/http_test.go", "test"), ("b/docs/api.html", "document"), ("b/CHANGELOG", "document"),
        ("b/pom.xml", "other"),
    ],
)  # fmt: skip
def test_file_roles(path, role):
    assert FILE_ROLES[find_file_role(np.frombuffer(path.encode(), np.uint8))[0]] == role


def test_a_ranking_without_information_holds_a_tenth():
    labels = (np.arange(12_000) < 2000).astype(int)
    assert measure_top_tenth(labels, np.zeros(len(labels))) == pytest.approx(0.1, abs=0.02)
    assert measure_top_tenth(labels, labels) == 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ensemble", "lstm"])
def test_training_from_patchdbs_json(data, tmp_path, kind):
    rows = pl.read_parquet(data / "patches/patchrnn_c.parquet").filter("keep").sample(1500, seed=0)
    category = pl.col("label").replace_strict({1: "security", 0: "non-security"})
    rows.select(category=category, commit_message="message", diff_code="diff", repo="project").write_json(
        tmp_path / "db"
    )
    assert run("train", "patch", tmp_path / "db", "--kind", kind, "-o", tmp_path / "model").returncode == 0
    assert "projects held out" in json.loads((tmp_path / "model/model.json").read_text())["results"][0]["protocol"]
    measured = json.loads(run("evaluate", tmp_path / "model", tmp_path / "db", "--format", "json").stdout)
    assert measured["metrics"]["roc_auc"] > 0.65 and "flatter" in measured["notes"][-1]
