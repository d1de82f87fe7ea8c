"""Every kind of repository is read, and none gets to run anything."""

import pytest

import threatsift
from tests.support import run
from tests.synthetic.repositories import CHECK, FIX, PARSER, commit, git, project


def scanned(path, **options):
    reports = []
    return list(threatsift.scan(path, on_input=reports.append, **options)), reports[0]


@pytest.fixture
def repository(tmp_path):
    return tmp_path / "work", project(tmp_path / "work")


@pytest.mark.parametrize("making", [("clone", "--bare", "."), ("worktree", "add", "--detach"), ("clone", ".")])
def test_the_fix_is_found_in_every_kind_of_repository(tmp_path, repository, making):
    git(repository[0], *making, tmp_path / "copy")
    found, report = scanned(tmp_path / "copy", range="v1..HEAD")
    assert [(each.subject, each.verdict) for each in found] == [(repository[1], "silent fix")]
    assert (report.format, report.status, report.records) == ("git", "ok", 3)


def test_a_repository_in_a_folder_is_one_input(tmp_path, repository):
    assert scanned(tmp_path)[1].records == 4


def test_merges_renames_binaries_encodings_and_huge_commits(repository):
    work = repository[0]
    git(work, "checkout", "-b", "side", "v1")
    commit(
        work, b"Gr\xfc\xdfe", {"logo.bin": bytes(range(256)), "old.c": b"/* \xfc */\n", "big.c": "int a;\n" * 200_000}
    )
    git(work, "mv", "old.c", "new name.c")
    commit(work, "Rename", {})
    commit(work, "Nothing", {})
    git(work, "merge", "main", "--message", "Merge")
    found, report = scanned(work, include_all=True)
    assert (len(found), report.records, report.skipped, report.status) == (7, 8, {"merge": 1}, "ok")
    assert "1 huge commit" in report.message
    assert [each.verdict for each in found if "big.c" in each.reasons[-1]] == ["not judged"]


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(
    ("paths", "lines", "named"),
    [
        (["amalgam.c"], 100_000, "1 file (amalgam.c)"),
        ([f"deps/{n:03}.c" for n in range(800)], 10, "800 files (deps/000.c, deps/001.c, deps/002.c, ...)"),
    ],
)
def test_a_small_fix_inside_a_huge_commit_is_read(tmp_path, repository, paths, lines, named, is_saved):
    work = repository[0]
    git(work, "checkout", "-b", "side", "v1")
    (work / "deps").mkdir()
    commit(work, FIX, dict.fromkeys(paths, "int table_row;\n" * lines) | {"parser.c": PARSER % CHECK})
    (tmp_path / "saved.log").write_bytes(git(work, "log", "--patch"))
    (found,), report = scanned(tmp_path / "saved.log" if is_saved else work)
    assert (report.status, found.details["locations"][0]["path"]) == ("ok", "parser.c")
    assert found.reasons[-1] == f"the commit is huge, so this was not judged: all or most of {named}"


def test_a_shallow_clone_names_the_remedy(tmp_path, repository):
    git(tmp_path, "clone", "--depth", "3", repository[0].as_uri(), "shallow")
    found, report = scanned(tmp_path / "shallow")
    assert len(found) == 1 and report.records == 3 and "--unshallow" in next(iter(report.skipped))
    assert "--unshallow" in scanned(tmp_path / "shallow", range="v1..HEAD")[1].message


def test_an_empty_repository_is_not_clean(tmp_path):
    git(tmp_path, "init")
    result = run("scan", tmp_path)
    assert result.returncode == 2 and "no commits" in result.stderr


@pytest.mark.parametrize(("name", "lost"), [("HEAD:README.md", 1), ("HEAD~2:show.py", 1), ("HEAD^{tree}", 1)])
def test_commits_with_missing_objects_are_skipped(repository, name, lost):
    id = git(repository[0], "rev-parse", name).decode().strip()
    (repository[0] / ".git/objects" / id[:2] / id[2:]).unlink()
    found, report = scanned(repository[0], include_all=True)
    assert (report.status, report.records, report.skipped) == ("partial", 4, {"missing objects": lost})
    assert len({each.subject for each in found}) == len(found) == 4 - lost and found[0].subject == repository[1]


def test_nothing_that_a_repository_configures_is_run(tmp_path, repository):
    work, program = repository[0], tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    commit(work, "Attributes", {".gitattributes": "*.py diff=own filter=own\n*.c -diff\n"})
    for key in (
        "diff.external", "diff.own.textconv", "diff.own.command", "filter.own.smudge", "core.fsmonitor", "core.pager",
        "gpg.program", "core.sshCommand", "remote.origin.uploadpack", "core.alternateRefsCommand",
    ):  # fmt: skip
        git(work, "config", key, program)
    for key, value in {
        "core.repositoryformatversion": "1", "extensions.partialClone": "origin", "remote.origin.promisor": "true",
        "remote.origin.url": str(tmp_path), "protocol.allow": "always", "log.showSignature": "true",
    }.items():  # fmt: skip
        git(work, "config", key, value)
    id = git(work, "rev-parse", "HEAD:README.md").decode().strip()
    (work / ".git/objects" / id[:2] / id[2:]).unlink()
    found = scanned(work)[0]
    for range in (":parser.c", f"{id}^{{commit}}..HEAD"):
        assert scanned(work, range=range)[1].status == "error"
    assert "+\tif (len > MAX_NAME_LEN)" in found[0].details["diff"]
    assert not (tmp_path / "ran").exists()
    git(work, "log", "--patch", "-1", "v1")  # the trap is real: plain git falls into it
    assert (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize("range", ["--output=written", "v1 --all", "", "v9..HEAD", "parser.c"])
def test_a_range_is_only_ever_a_range(tmp_path, repository, range):
    result = run("scan", repository[0], f"--range={range}", cwd=tmp_path)
    assert result.returncode == 2 and "range" in result.stderr
    assert not list(tmp_path.rglob("written"))


def test_a_range_without_a_repository_is_wrong_usage(tmp_path):
    with pytest.raises(threatsift.UsageError, match="no input is one"):
        scanned(tmp_path, range="v1..v2")


@pytest.mark.slow
def test_an_empty_range_is_a_complete_answer(repository):
    result = run("scan", repository[0], "--range", "HEAD..HEAD")
    assert result.returncode == 0 and "holds no commits" in result.stdout + result.stderr
