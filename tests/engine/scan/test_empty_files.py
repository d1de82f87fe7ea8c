"""A file with nothing to judge is an error only where nothing like it was judged."""

import shutil

import pytest

import threatsift
from tests.synthetic.pages import ORDINARY
from tests.synthetic.repositories import git, project


def statuses(*paths, **options):
    reports = []
    list(threatsift.scan(*paths, on_input=reports.append, **options))
    return sorted((report.status, report.judged) for report in reports)


@pytest.mark.slow
def test_a_dead_page_among_others(tmp_path):
    (tmp_path / "dead.html").write_text("<html><body></body></html>")
    assert statuses(tmp_path) == [("error", 0)]
    (tmp_path / "index.html").write_text(ORDINARY)
    assert statuses(tmp_path) == [("ok", 0), ("ok", 1)]
    assert statuses(*tmp_path.iterdir()) == [("error", 0), ("ok", 1)]
    assert statuses(shutil.make_archive(f"{tmp_path}-site", "zip", tmp_path)) == [("ok", 0), ("ok", 1)]
    (tmp_path / "deep.html").write_text("<div>" * 100_000)
    assert statuses(tmp_path) == [("error", 0), ("ok", 0), ("ok", 1)]


def test_a_cover_letter_among_its_patches(tmp_path):
    project(tmp_path / "work")
    git(tmp_path / "work", "format-patch", "--cover-letter", "-2", "-o", tmp_path / "series")
    assert statuses(tmp_path / "series") == [("ok", 0), ("ok", 1), ("ok", 1)]
