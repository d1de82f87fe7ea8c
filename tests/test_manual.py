"""The manual's commands run, and its links lead somewhere."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.support import ROOT, records, run
from tests.synthetic.beacons import beacon, write_log
from tests.synthetic.repositories import git, project
from tests.synthetic.tables import clean_table

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
# These need a server, a privilege, labelled data or minutes, and have tests of their own.
TESTED_ELSEWHERE = re.compile(r"LINKS|NAME|LOG|ADDRESS|STUDY")
# The examples are there to be found, and so are the repository's fix and the table's attacks.
HAS_ALERTS = re.compile(r"^threatsift (scan|watch) .*(examples|REPO(?! --advisories OSV$)|TABLE|hxxps)")


@pytest.mark.slow
def test_every_command_runs(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    fixed = [{"ranges": [{"type": "GIT", "events": [{"fixed": project(tmp_path / "REPO")}]}]}]
    (tmp_path / "OSV").write_text(json.dumps({"id": "EXAMPLE-1", "affected": fixed}))
    git(tmp_path / "REPO", "archive", "--prefix=vendor/parser/", "--output=../product.tar.gz", "v1")
    for tag, commit in (("v1.2", "v1"), ("v1.3", "HEAD")):
        git(tmp_path / "REPO", "tag", tag, commit)
    clean_table(300).write_csv(tmp_path / "TABLE")
    write_log(
        tmp_path / "BENIGN", beacon(120).with_columns(pl.format("10.0.0.{}", pl.int_range(120)).alias("id.orig_h"))
    )
    shutil.copy(tmp_path / "BENIGN", tmp_path / "FLOWS")
    (tmp_path / "ACCESS").write_text('192.0.2.7 - - [05/Jan/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 612\n')
    commands = dict.fromkeys(
        line for page in PAGES for line in re.findall(r"(?m)^    (threatsift .*)", page.read_text())
    )
    assert len(commands) > 20
    for command in (command for command in commands if not TESTED_ELSEWHERE.search(command)):
        program = f"{Path(sys.executable).parent}/{command}"
        result = subprocess.run(program, shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == bool(HAS_ALERTS.search(command)), (command, result.stderr)
        assert "Traceback" not in result.stderr
        written = re.search(r" -o (\S+)", command)
        assert (tmp_path / written[1]).stat().st_size if written else result.stdout or result.stderr, command


@pytest.mark.slow
def test_the_example_detector_needs_only_its_own_files(tmp_path):
    shutil.copytree(ROOT / "src/threatsift", tmp_path / "threatsift")
    files = re.findall(
        r"(?ms)^`((?:detectors|models)/\S+)`[^`]*```\w+\n(.*?)^```", (ROOT / "docs/architecture.md").read_text()
    )
    assert len(files) == 3
    for name, text in files:
        (tmp_path / "threatsift" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "threatsift" / name).write_text(text)
    write_log(tmp_path / "conn.json", beacon(1, port=23))
    for command in ("scan", "watch"):
        arguments = (command, "-", "--format", "jsonl")
        result = run(*arguments, cwd=tmp_path, input=(tmp_path / "conn.json").read_bytes())
        assert [(each["detector"], each["subject"]) for each in records(result, "finding")] == [("telnet", "10.1.2.3")]


def test_every_link_has_a_target():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text()):
            assert (page.parent / name).exists(), (page, name)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", (page.parent / name if name else page).read_text())
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, (page, anchor)
