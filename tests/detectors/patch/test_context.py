"""The default `patch` model: alerts against a repository's own commits, announcements, classes and reasons."""

import random

import numpy as np
import polars as pl
import pytest

import threatsift
from tests.synthetic.histories import DAY, HOUR, Builder
from tests.synthetic.repositories import CHECK, FIX, PARSER, git
from threatsift.detectors.patch.announcements import find_in_subject
from threatsift.detectors.patch.model.openings import OPENING_BYTES, cut_opening
from threatsift.learning.measuring.review_queues import measure_whole_history
from threatsift.records.batches import Commit

TERSE = ["tweak", "update", "adjust", "rework", "parser", "reader", "option", "table", "list", "item", "menu"]
WORDY = ["fix", "check", "invalid", "length", "missing", "crash", "avoid", "input", "limit", "parser", "table"]


def history_of(folder, words, backported=False):
    """300 commits of these words, with the one fix among them."""
    built, draw = Builder(), random.Random(0)
    first = built.add(0, "Start", {"parser.c": PARSER % ""})
    for number in range(1, 300):
        time = number * DAY + draw.randrange(20 * HOUR)
        code = "".join(f"{draw.choice(words)}_{draw.choice(words)}({number});\n" for _ in range(draw.randint(1, 9)))
        last = built.add(time, " ".join(draw.sample(words, draw.randint(2, 6))), {f"part{number % 17}.c": code})
        if number == 200:
            built.add(time + HOUR, FIX, {"parser.c": PARSER % CHECK})
        if number % 60 == 0:
            built.tag(f"v1.{number // 60}.0", last)
    if backported:
        built.add(202 * DAY, FIX, {"parser.c": PARSER % CHECK}, branch="stable", parents=[first])
    return built.write(folder)


def the_fix(path):
    return next(each for each in threatsift.scan(path) if FIX.startswith(each.title))


def diff_of(name, before, after):
    lines = [*(f"-{line}" for line in before.splitlines()), *(f"+{line}" for line in after.splitlines())]
    return "\n".join([f"--- a/{name}", f"+++ b/{name}", "@@ -1 +1 @@", *lines, ""])


def judged(folder, message, diff):
    pl.DataFrame({"message": [message], "diff": [diff]}).write_parquet(folder / "commit.parquet")
    (finding,) = threatsift.scan(folder / "commit.parquet", include_all=True)
    return finding


def test_a_wordy_project_alerts_little_more_than_a_terse_one(tmp_path):
    for name, words in (("terse", TERSE), ("wordy", WORDY)):
        found = list(threatsift.scan(history_of(tmp_path / name, words)))
        assert len(found) <= 0.06 * 300 and any(FIX.startswith(each.title) for each in found)
    (tmp_path / "saved.patch").write_bytes(git(tmp_path / "wordy", "log", "--patch"))
    assert len(list(threatsift.scan(tmp_path / "saved.patch"))) > 2 * len(found)


def test_no_range_changes_a_score(tmp_path):
    path = history_of(tmp_path / "work", WORDY)
    whole = {each.subject: (each.score, each.alert, each.reasons) for each in threatsift.scan(path, include_all=True)}
    for range, count in (("v1.3.0..v1.4.0", 61), ("main^!", 1)):
        part = list(threatsift.scan(path, include_all=True, range=range))
        assert len(part) == count and all((e.score, e.alert, e.reasons) == whole[e.subject] for e in part)


def test_a_backport_raises_the_score_and_is_a_reason(tmp_path):
    plain, copied = (the_fix(history_of(tmp_path / str(flag), TERSE, flag)) for flag in (False, True))
    assert copied.score > plain.score
    assert ["backported" in " ".join(each.reasons) for each in (plain, copied)] == [False, True]


@pytest.mark.parametrize("subject", ["security: hide it", "[SECURITY] Hide it", "fix(security): hide it"])
def test_a_security_tag_announces_a_fix(tmp_path, subject):
    finding = judged(tmp_path, subject, diff_of("web/status.py", '"environment": dict(app.environ),', ""))
    assert (finding.verdict, finding.details["advisories"]) == ("announced fix", [])


def test_a_part_called_security_is_no_announcement():
    assert not find_in_subject(Commit("", b"Add the security: option", b""))
    diff = diff_of("src/Component/Security/Voter.php", "a();", "b();").encode()
    assert not find_in_subject(Commit("", b"[Security] Rename a method", diff)).raises_score


def test_an_id_in_the_changelog_announces_the_code_beside_it(tmp_path):
    entry, code = diff_of("CHANGES", "", "Fixed CVE-2026-1234"), diff_of("a.py", "n = size", "n = size - 1")
    finding = judged(tmp_path, "Adjust", entry + code)
    assert (finding.verdict, finding.details["advisories"]) == ("announced fix", ["CVE-2026-1234"])
    assert not judged(tmp_path, "Update the notes", entry).alert


@pytest.mark.parametrize(
    ("message", "name", "before", "after", "cwe", "role"),
    [
        ("Escape the title to stop XSS", "show.html.erb", "<%= title.html_safe %>", "<%= html_escape(title) %>",
         "CWE-79", "escaping"),
        ("Fix an out-of-bounds read", "src/frame.rs", "", "if end > buf.len() {\nreturn Err(Error::Short);\n}",
         "CWE-119", "a bounds check"),
        ("Prevent path traversal", "lib/files.rb", "", "raise Denied unless File.realpath(path).start_with?(root)",
         "CWE-22", "a path check"),
    ],
)  # fmt: skip
def test_class_and_reasons_in_ruby_and_rust(tmp_path, message, name, before, after, cwe, role):
    trailers = "\n\n(cherry picked from commit 9cd41bbe07)\nCo-authored-by: Example"
    finding = judged(tmp_path, message + trailers, diff_of(name, before, after))
    reasons = " ".join(finding.reasons)
    assert finding.alert and finding.details["cwe"] == cwe and f"({role})" in reasons
    assert not any(f'"{word}"' in reasons for word in ("cd", "bbe", "authored", "picked"))


def test_vague_words_and_prose_in_the_code_are_no_reasons(tmp_path):
    message = "Fix a use-after-free\n\nAvoid injecting the reporting option, which is off by default."
    added = "If the name is invalid, this may raise an error.\nwhile ! ping > /dev/null; do\nif err != nil {"
    reasons = judged(tmp_path, message, diff_of("start.sh", "", added)).reasons
    assert reasons[0] == 'the message speaks of memory safety ("use after free")'
    assert not any("If the name" in reason or "null check" in reason for reason in reasons)


def test_a_long_changelog_does_not_crowd_out_the_code():
    diff = diff_of("CHANGES", "", "A line of news\n" * 2000) + diff_of("parser.c", "", CHECK)
    read = cut_opening(Commit("", b"", diff.encode())).diff
    assert len(read) <= OPENING_BYTES and b"MAX_NAME_LEN" in read


def test_results_are_weighted_to_whole_histories():
    labels, scores, weights = np.array([1, 0, 1, 0]), np.array([4.0, 3, 2, 1]), np.array([1.0, 20, 3, 76])
    results = measure_whole_history(labels, scores, scores > 2.5, weights, [np.arange(4)], np.ones(4, bool))
    assert list(results.values()) == pytest.approx([0.25, 0.25, 0.21])
