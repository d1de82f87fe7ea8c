"""`--against` and `first_release`, on small histories in which a stable branch forks at v1."""

import os

import pytest
from typer.testing import CliRunner

import threatsift
from tests.support import run
from tests.synthetic.repositories import CHECK, FIX, PARSER, commit, git, project
from threatsift.cli import app
from threatsift.errors import InputError, UsageError

LATER = "\nint decode(char *name, const char *packet)\n{\n\tsize_t size = packet[0];\n%s\n\treturn finish(name);\n}\n"
COPY = "\tstrncpy(name, packet + 1, size);"


@pytest.fixture
def work(tmp_path):
    """On the branch stable. The tag `fix` is main's fix."""
    git(tmp_path / "work", "tag", "fix", project(tmp_path / "work"))
    git(tmp_path / "work", "checkout", "-b", "stable", "v1")
    return tmp_path / "work"


def details(work, fix="fix", against="stable"):
    (finding,) = threatsift.scan(work, range=f"{fix}^..{fix}", against=against, include_all=True)
    return finding.details


def status(work, fix="fix"):
    return details(work, fix)["backport"]


def exit_status(work, *options):
    return CliRunner().invoke(app, ["scan", str(work), *options]).exit_code


def upstream(work, *contents, path="parser.c", message=FIX):
    git(work, "checkout", "main")
    ids = [commit(work, message, {path: content}) for content in contents]
    git(work, "checkout", "stable")
    return ids[-1]


def test_a_missing_fix_applies_at_the_line_of_the_branch(work):
    commit(work, "Comment", {"parser.c": "/* one */\n\n" + PARSER % ""})
    found = details(work)
    assert (found["backport"], found["backport_location"]) == ("applies", {"path": "parser.c", "line": 5})
    assert found["locations"] == [{"path": "parser.c", "line": 3}]


@pytest.mark.slow
@pytest.mark.parametrize("taking", [("merge", "fix"), ("cherry-pick", "fix"), ("cherry-pick", "-x", "fix")])
def test_a_fix_is_present_until_it_is_reverted(work, taking):
    if taking[0] != "merge":
        commit(work, "Open the branch", {})
    git(work, *taking)
    assert status(work) == "present"
    git(work, "revert", "HEAD")
    assert status(work) == "applies" and "reverted it" in details(work)["backport_reason"]
    git(work, "revert", "HEAD")
    commit(work, "Raise the limit", {"parser.c": PARSER % CHECK.replace("len >", "len / 2 >")})
    assert status(work) == "present"
    commit(work, "Simplify", {"parser.c": PARSER % ""})
    assert status(work) == "applies"


@pytest.mark.slow
@pytest.mark.parametrize("trailer", ["(cherry picked from commit {})", "commit {} upstream.", "[ Upstream commit {} ]"])
def test_an_adapted_backport_is_known_by_its_trailer(work, trailer):
    fix = git(work, "rev-parse", "fix").decode().strip()
    commit(work, f"Clamp\n\n{trailer.format(fix)}", {"parser.c": PARSER % "\tlen = min(len, 64);\n"})
    assert status(work) == "present"


@pytest.mark.parametrize("is_picked", [True, False])
@pytest.mark.parametrize(
    "disabled",
    [f"/*\n{CHECK}*/\n", f"#if 0\n{CHECK}#endif\n", CHECK.replace("\t", "// "), CHECK.replace("return", "; // return")],
)
def test_a_fix_that_is_commented_out_is_missing(work, disabled, is_picked):
    if is_picked:
        git(work, "merge", "fix")
    commit(work, "Allow long names", {"parser.c": PARSER % disabled})
    found = details(work)
    assert (found["backport"], found["backport_reason"]) == ("conflicts", "its lines are commented out in parser.c")


def test_an_adapted_backport_that_is_commented_out_is_missing(work):
    commit(work, FIX, {"parser.c": PARSER % CHECK.replace("MAX_NAME_LEN", "64")})
    commit(work, "Allow long names", {"parser.c": PARSER % f"/*\n{CHECK.replace('MAX_NAME_LEN', '64')}*/\n"})
    assert status(work) == "conflicts"


@pytest.mark.parametrize("above", [f"/*\n{CHECK}*/\n", '\tlog("/*");\n', "#if 0\n#if A\n#endif\n#else\n"])
def test_a_comment_beside_a_fix_leaves_it_present(work, above):
    git(work, "merge", "fix")
    commit(work, "Explain", {"parser.c": PARSER % (above + CHECK)})
    assert status(work) == "present"


def test_a_fix_inside_a_larger_commit_is_present(work):
    commit(work, "Update", {"parser.c": PARSER % CHECK + "\nint version = 2;\n"})
    assert status(work) == "present"


def test_the_same_lines_in_another_function_are_not_the_fix(work):
    other = (PARSER % "%s").replace("parse", "print").replace("memcpy", "output")
    commit(work, "Print", {"parser.c": PARSER % "" + "\n" + other % ""})
    commit(work, "Limit what is printed", {"parser.c": PARSER % "" + "\n" + other % CHECK})
    assert status(work) == "applies"


@pytest.mark.parametrize("line", ["\tlog_call(in);\n\tmemcpy(out, in, len);", "\tcopy_bytes(in, len, out);"])
def test_changed_surroundings_conflict(work, line):
    commit(work, "Rework", {"parser.c": (PARSER % "").replace("\tmemcpy(out, in, len);", line)})
    assert status(work) == "conflicts"


@pytest.mark.slow
@pytest.mark.parametrize("mended", [CHECK + COPY, COPY.replace("size", "min(size, 16)"), ""])
@pytest.mark.parametrize(("path", "start"), [("parser.c", PARSER % CHECK), ("decoder.c", "")])
def test_a_branch_from_before_the_feature_is_not_affected(work, mended, path, start):
    upstream(work, start + LATER % COPY, path=path, message="Decode names from packets")
    assert status(work, upstream(work, start + LATER % mended, path=path)) == "not affected"


def test_the_same_flaw_in_an_older_implementation_is_not_cleared(work):
    first = (
        "int read_v1(char *out, char *in)\n{\n\thead = find_header(in);\n%s"
        "\tmemcpy(out, in, head->size);\n\tmark_done(head);\n}\n"
    )
    second = first.replace("v1", "v2").replace("out", "target").replace("in)", "data)").replace("in,", "data,")
    second = second.replace("head ", "top ").replace("head-", "top-").replace("head)", "top)")
    upstream(work, first % "", path="old.c", message="Read packets")
    git(work, "tag", "v2", "main")
    upstream(work, second % "", path="new.c", message="Add a second format")
    fix = upstream(work, second % CHECK, path="new.c")
    assert [details(work, fix, tag)["backport"] for tag in ("v1", "v2")] == ["not affected", "unknown"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "message", ["Rewrite the parser", "Guard against long names, to prevent a crash", "Speed up", "Strip long names"]
)
def test_code_that_is_merely_not_found_is_unknown_and_counts_as_missing(work, message):
    kept = "" if message == "Speed up" else PARSER % CHECK
    git(work, "checkout", "main")
    rewrite = commit(work, message, {"parser.c": kept + LATER % COPY})
    fix = upstream(work, kept + LATER % COPY.replace("size", "min(size, 16)"))
    found = details(work, fix)
    assert (found["backport"], found["depends_on"], found["pick"]) == ("unknown", [rewrite], [rewrite, fix])
    assert exit_status(work, "--range", f"{fix}^!", "--against", "stable") == 1


def test_the_exit_status_is_0_when_nothing_is_missing(work):
    assert exit_status(work, "--range", "v1..main", "--against", "stable") == 1
    git(work, "cherry-pick", "fix")
    assert exit_status(work, "--range", "v1..main", "--against", "stable") == 0


@pytest.mark.slow
def test_a_backport_without_a_trailer_is_known_by_its_subject_and_code(work):
    commit(work, f"[1.x] {FIX}", {"show.py": "def show(name):\n    print(repr(name))\n"})
    assert status(work) == "applies"
    commit(work, f"[1.x] {FIX}", {"parser.c": PARSER % CHECK.replace("MAX_NAME_LEN", "NAME_LIMIT")})
    assert "has the same subject" in details(work)["backport_reason"] and status(work) == "present"


@pytest.mark.slow
@pytest.mark.parametrize("kept", [{"NEWS": "Names are checked.\n"}, {"parser.c": PARSER % CHECK}])
def test_a_trailer_does_not_make_up_for_a_lost_hunk(work, kept):
    git(work, "checkout", "-b", "other")
    fix = commit(work, FIX, {"parser.c": PARSER % CHECK, "show.py": "def show(name):\n    print(escape(name))\n"})
    git(work, "checkout", "stable")
    commit(work, f"{FIX}\n\n(cherry picked from commit {fix})", kept)
    assert status(work, fix) == "applies"


@pytest.mark.slow
def test_a_fix_that_applies_names_the_missing_helper_that_it_calls(work):
    git(work, "checkout", "main")
    helper = commit(work, "Add a helper", {"util.c": "int is_printable(const char *text)\n{\n\treturn 1;\n}\n"})
    fix = upstream(work, (PARSER % CHECK).replace("return 0", "return is_printable(out)"))
    assert (status(work, fix), details(work, fix)["depends_on"]) == ("applies", [helper])


def test_the_git_file_of_a_worktree_is_a_repository(work):
    git(work, "worktree", "add", "../linked", "main")
    assert status(work.parent / "linked/.git") == "applies"


def test_a_fix_that_takes_back_a_later_change_is_not_needed(work):
    flawed = (PARSER % CHECK).replace("in, len);", "in, len + 1);")
    assert status(work, upstream(work, flawed, PARSER % CHECK)) == "not affected"


@pytest.mark.slow
@pytest.mark.parametrize("branch", ["stable", "main"])
def test_a_renamed_file_is_followed(work, branch):
    git(work, "checkout", branch)
    git(work, "mv", "parser.c", "new name.c")
    commit(work, "Rename", {})
    mended = (PARSER % CHECK).replace("return 0", "return terminate(out)")
    fix = upstream(work, mended, path="new name.c") if branch == "main" else "fix"
    path = "parser.c" if branch == "main" else "new name.c"
    assert (status(work, fix), details(work, fix)["backport_location"]["path"]) == ("applies", path)


@pytest.mark.slow
def test_code_that_moved_to_another_file_is_still_affected(work):
    commit(work, "Split", {"parser.c": "int parser_version = 1;\n", "names.c": PARSER % ""})
    assert (status(work), details(work)["backport_location"]["path"]) == ("conflicts", "names.c")


@pytest.mark.slow
def test_missing_fixes_come_first(work):
    git(work, "cherry-pick", "-x", "fix")
    weaker = upstream(work, "def show(name, colour):\n    print(colour, escape(name))\n", path="show.py")
    found = list(threatsift.scan(work, range="v1..main", against="stable"))
    assert [each.details["backport"] for each in found] == ["conflicts", "present"] and found[0].subject == weaker
    for format in ("table", "html"):
        text = run("scan", work, "--range", "v1..main", "--against", "stable", "--format", format).stdout
        assert text.index("missing from stable, conflicts") < text.index("present in stable")
        assert "first released in fix" in text and "Missing from stable: 1." in text


def test_the_first_release_is_the_oldest_tag_that_holds_it(work):
    git(work, "tag", "--delete", "fix")
    git(work.parent, "clone", "--no-tags", work, "untagged")
    assert details(work.parent / "untagged", "origin/main~1", "stable")["first_release"] is None
    git(work, "tag", "v1.1", commit(work, "Elsewhere", {}))
    git(work, "tag", "key", "main:parser.c")
    assert details(work, "main~1")["first_release"] is None
    git(work, "tag", "a9", upstream(work, PARSER % CHECK + "\n"))
    for name in ("v2-rc1", "v2", "z"):
        git(work, "tag", "--annotate", "--message", name, name, "main~1")
    releases = [each.details["first_release"] for each in threatsift.scan(work, range="main", include_all=True)]
    assert sorted(releases) == ["a9", "v1", "v2", "v2", "v2"]


@pytest.mark.parametrize("options", [("--bare",), ("--bare", "--depth=3", "--no-single-branch")])
def test_bare_and_shallow_clones(work, options):
    for number in range(4):
        commit(work, "Count", {"count": str(number)})
    git(work.parent, "clone", *options, work.as_uri(), "copy")
    assert status(work.parent / "copy") == "applies"


def test_nothing_is_run_and_nothing_is_changed(work, tmp_path):
    (program := tmp_path / "program").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    attributes = "* merge=own diff=own filter=own\n"
    commit(work, "Rework", {"parser.c": PARSER % "\tlog_call(in);\n", ".gitattributes": attributes})
    (work / ".git/info/attributes").write_text(attributes)
    for hook in ("reference-transaction", "post-index-change", "post-checkout", "pre-merge-commit"):
        (work / ".git/hooks" / hook).symlink_to(program)
    for key in (
        "merge.own.driver", "diff.own.textconv", "diff.own.command", "diff.external", "filter.own.clean",
        "filter.own.smudge", "core.fsmonitor", "core.pager", "core.alternateRefsCommand", "gpg.program",
    ):  # fmt: skip
        git(work, "config", key, program)
    for path in work.rglob("*"):
        os.utime(path, (1, 1), follow_symlinks=False)
    before = {path: path.lstat().st_mtime for path in work.rglob("*")}
    assert status(work) == "conflicts"
    assert {path: path.lstat().st_mtime for path in work.rglob("*")} == before and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "name", ["--output=written", "--all", "", "v1..main", "^v1", "main:parser.c", "v1 main", "old"]
)
def test_a_branch_is_only_ever_a_branch(work, name):
    with pytest.raises(InputError, match=r"not the name of a branch|has no branch"):
        details(work, against=name)


def test_a_remote_branch_is_suggested(work):
    git(work.parent, "clone", "--branch", "main", work, "copy")
    with pytest.raises(InputError, match="did you mean origin/stable"):
        status(work.parent / "copy")


def test_against_needs_a_repository(work):
    with pytest.raises(UsageError, match="--against names a branch of a git repository"):
        list(threatsift.scan(work / "parser.c", against="stable"))


def test_a_missing_object_leaves_the_status_unknown(work):
    commit(work, "Rework", {"parser.c": PARSER % "\tlog_call(in);\n"})
    id = git(work, "rev-parse", "stable:parser.c").decode().strip()
    (work / ".git/objects" / id[:2] / id[2:]).unlink()
    reports = []
    (finding,) = threatsift.scan(work, range="v1..main", against="stable", on_input=reports.append)
    assert (finding.details["backport"], reports[0].status) == (None, "partial")


def test_a_source_file_that_cannot_be_searched_clears_nothing(work):
    upstream(work, LATER % COPY, path="decoder.c", message="Decode names from packets")
    fix = upstream(work, LATER % (CHECK + COPY), path="decoder.c")
    commit(work, "Add tables", {"tables.c": "int tables[] = {1};\n"})
    id = git(work, "rev-parse", "stable:tables.c").decode().strip()
    (work / ".git/objects" / id[:2] / id[2:]).unlink()
    (finding,) = threatsift.scan(work, range=f"{fix}^!", against="stable", on_input=print)
    assert finding.details["backport"] == "unknown"
