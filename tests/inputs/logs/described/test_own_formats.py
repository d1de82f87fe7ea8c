"""`--log-format`: the manual's example, and files that are no valid descriptions."""

import re

import pytest

from tests.inputs.logs.described.reading import read
from tests.support import ROOT, scanned
from threatsift.errors import UsageError

SECTION = (ROOT / "docs/reference/own-logs.md").read_text()
LINES, DESCRIPTION = (re.search(rf"```{kind}\n(.*?)```", SECTION, re.S)[1] for kind in ("text", "toml"))


def test_the_manuals_example_is_refused_without_its_description_and_read_with_it(tmp_path):
    log, description, listed = (tmp_path / name for name in ("gate.log", "gate.toml", "list.txt"))
    log.write_text(LINES), description.write_text(DESCRIPTION), listed.write_text("203.0.113.9\n")
    _, (report,) = scanned(log)
    assert report.status == "error" and LINES[:40] in report.message and "--log-format" in report.message
    (finding,), (report,) = scanned(log, log_format=description, intel=listed)
    assert (report.format, report.status, finding.subject) == ("gate", "ok", "10.0.0.7")
    allowed, denied = read(LINES, log_format=description)[0]
    assert (allowed["time"], allowed["duration_us"], allowed["bwd_payload_bytes"]) == (
        "2026-03-17 10:40:09.500000",
        1_500_000,
        3100,
    )
    assert (denied["dst_port"], denied["bwd_packets"]) == (445, 0)


def test_a_description_that_fits_no_line_is_named(tmp_path):
    (tmp_path / "gate.toml").write_text(DESCRIPTION.replace("' gate ", "' door ", 1))
    _, (report,) = scanned(LINES.encode(), log_format=tmp_path / "gate.toml")
    assert report.status == "error" and "of your --log-format" in report.message


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('cut = "pattern"', 'cut = "regex"', "`cut` cannot be 'regex'; choose from pattern, separator"),
        ('cut = "pattern"', "", "lacks the key 'cut'"),
        ("recognise", "recognize", "no key 'recognize'"),
        ("outcome =", "verdict =", "there is no role 'verdict'"),
        ('unit = "ms"', 'unit = "weeks"', "`unit` cannot be 'weeks'"),
        ('field = "took"', 'field = "taken"', "taken"),
        ("(?P<src>", "((?P<src>", "regex"),
        ("time = { ", 'time = { month_first = "(", ', "regex"),
        (":%M", "", "both hour and minute"),
        ("[[record]]", "[[record", "line"),
    ],
)
def test_a_mistake_in_a_description_is_named(tmp_path, old, new, cause):
    assert old in DESCRIPTION
    (tmp_path / "gate.toml").write_text(DESCRIPTION.replace(old, new, 1))
    with pytest.raises(UsageError, match=f"gate.toml is not valid: .*{re.escape(cause)}"):
        read(LINES, log_format=tmp_path / "gate.toml")
