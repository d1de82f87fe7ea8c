"""`--advisories`, on a small history with releases 1.0 to 1.2 and a stable branch that forks at 1.1."""

import csv
import gzip
import io
import json
import os
import shutil
import tarfile
import zipfile

import jsonschema
import pytest
from typer.testing import CliRunner

import threatsift
from tests.output.formats.test_sarif import valid_run
from tests.support import ROOT
from tests.synthetic.repositories import CHECK, PARSER, commit, git
from threatsift.cli import app
from threatsift.errors import InputError, UsageError

COOKIES = "int read_cookie(struct jar *jar, const char *text)\n{\n\t%s;\n\treturn store_cookie(jar);\n}\n"
OLD_PATHS = "void join_path(char *target, const char *tail)\n{\n\twhile (*tail) *target++ = *tail++;\n}\n"
PATHS = "int append_segment(struct url *url, struct slice part)\n{\n\treturn %s;\n}\n"
CVE = "CVE-2026-10001"


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    work, ids = tmp_path_factory.mktemp("advisories") / "libdemo", {}
    work.mkdir()
    git(work, "init", "--initial-branch", "main")
    ids["root"] = commit(work, "Start", {"parser.c": PARSER % "", "paths.c": OLD_PATHS, "NEWS": "Changes\n"})
    git(work, "tag", "libdemo-1_0_0")
    ids["cookies"] = commit(work, "Add cookies", {"cookies.c": COOKIES % "strcpy(jar->value, text)"})
    git(work, "tag", "libdemo-1_1_0")
    git(work, "branch", "stable")
    ids["rewrite"] = commit(work, "Rewrite the handling of URLs", {"paths.c": PATHS % "push_bytes(url->path, part)"})
    ids["paths"] = commit(work, "Be more careful", {"paths.c": PATHS % "push_checked(url->path, part, url->room)"})
    git(work, "checkout", "-b", "topic")
    ids["parser"] = commit(work, "parser: reject long names", {"parser.c": PARSER % CHECK})
    ids["second"] = commit(work, "parser: terminate", {"parser.c": (PARSER % CHECK).replace("0;", "out[len] = 0;")})
    git(work, "checkout", "main")
    git(work, "merge", "--no-ff", "topic", "--message", "Merge pull request #7 from dev/topic")
    ids["cookie fix"] = commit(work, "Tidy up", {"cookies.c": COOKIES % "strlcpy(jar->value, text, JAR_SIZE)"})
    ids["news"] = commit(work, "Write the news", {"NEWS": f"Changes\n\n- Long names overflowed (#7, {CVE})\n"})
    git(work, "tag", "libdemo-1_2_0")
    return work, ids


@pytest.fixture
def work(history, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(history[0], tmp_path / "libdemo")


def record(id="OSV-1", fix=None, introduced="0", fixed=None, first=None, **more):
    ranges = [{"type": "ECOSYSTEM", "events": [{"introduced": introduced}, {"fixed": fixed}]}] if fixed else []
    if fix:
        ranges.append({"type": "GIT", "events": [{"introduced": first or "0"}, {"fixed": fix}]})
    return {
        "id": id,
        "modified": "2026-02-01T00:00:00Z",
        "affected": [{"package": {"name": "libdemo"}, "ranges": ranges}],
        **more,
    }


def save(folder, *records):
    (folder / "records.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    return folder / "records.jsonl"


def look_up(work, folder, *records, **options):
    found = {each.id: each for each in threatsift.scan(work, advisories=save(folder, *records), **options)}
    assert len(found) == len(records)
    return [found[each["id"]] for each in records]


def test_each_way_of_naming_a_fix(history, tmp_path):
    work, ids = history
    link = "https://github.com/demo/{}"
    by_range, by_link, by_pull, foreign_pull, by_news, lacking = look_up(
        work,
        tmp_path,
        record("A-1", fix=ids["paths"], first=ids["root"]),
        record("A-2", references=[{"url": link.format(f"libdemo/commit/{ids['cookie fix'][:10]}")}]),
        record("A-3", references=[{"url": link.format("libdemo/pull/7")}]),
        record("A-4", references=[{"url": link.format("other/pull/7")}]),
        record("A-5", aliases=[CVE]),
        record("A-6", fix="ab" * 20),
    )
    assert (by_range.fixes, by_range.introduced, by_range.introduced_by) == (
        (ids["paths"],),
        (ids["root"],),
        "publisher",
    )
    assert (by_link.fixes, by_link.introduced, by_link.introduced_by) == (
        (ids["cookie fix"],),
        (ids["cookies"],),
        "blame",
    )
    assert by_pull.fixes == by_news.fixes == (ids["parser"], ids["second"])
    assert foreign_pull.fixes == lacking.fixes == () and "the repository lacks abababababab" in lacking.reasons[0]
    assert by_range.status is None


def test_a_fix_that_nothing_names_is_ranked_first_within_its_release(history, tmp_path):
    work, ids = history
    texts = {"cookie fix": "Buffer overflow in read_cookie", "parser": "Long names are not rejected by the parser"}
    found = look_up(work, tmp_path, *(record(name, fixed="1.2", summary=text) for name, text in texts.items()))
    assert [(each.fixes, each.candidates[0]) for each in found] == [((), ids[name]) for name in texts]
    assert "new in libdemo-1_2_0" in found[0].reasons[0]
    (ranged,) = look_up(work, tmp_path, record(fixed="1.2", summary=texts["parser"]), range=f"{ids['paths']}^!")
    assert ranged.candidates == (ids["paths"],)


@pytest.mark.parametrize(
    ("against", "statuses"),
    [
        ("libdemo-1_0_0", ["affected", "not affected", "unknown", "affected", "not affected", "affected"]),
        ("stable", ["affected", "affected", "unknown", "affected", "not affected", "affected"]),
        ("main", ["fixed"] * 6),
    ],
)
def test_only_evidence_clears_a_branch(history, tmp_path, against, statuses):
    work, ids = history
    records = [
        record("found", fix=ids["parser"]),
        record("later feature", fix=ids["cookie fix"]),
        record("rewritten", fix=ids["paths"], fixed="1.2"),
        record("rewritten, but stated", fix=ids["paths"], first=ids["root"]),
        record("stated to be later", fix=ids["paths"], first=ids["rewrite"]),
        record("no fix", fixed="1.2", summary="Long names are not rejected by the parser"),
    ]
    assert [each.status for each in look_up(work, tmp_path, *records, against=against)] == statuses


@pytest.mark.parametrize(("package", "fixed"), [("libdemo", "1.2"), ("libdemo", "1.7"), ("python-demo", "1.2")])
def test_the_fixed_version_of_another_package_clears_nothing(history, tmp_path, package, fixed):
    both = record(fixed=fixed)
    both["affected"][0]["package"]["name"] = package
    both["affected"].append({**record(fixed="1.0")["affected"][0], "package": {"name": "other"}})
    assert look_up(history[0], tmp_path, both, against="libdemo-1_1_0")[0].status == "affected"


def test_doubtful_statements_clear_nothing(history, tmp_path):
    work, ids = history
    inexact = record("inexact", fix=ids["paths"], first=ids["rewrite"])
    inexact["affected"][0]["ecosystem_specific"] = {"introduced_range": f"unknown:{ids['rewrite']}"}
    records = [
        inexact,
        record("bisected to another file", fix=ids["parser"], first=ids["rewrite"]),
        record("oldest supported series", fix=ids["parser"], introduced="1.1.0", fixed="1.1.4"),
        record("believable", fix=ids["parser"], introduced="1.1.0", fixed="1.2.0"),
    ]
    found = look_up(work, tmp_path, *records, against="libdemo-1_0_0")
    assert [each.status for each in found] == ["unknown", "affected", "affected", "not affected"]
    (wrong_version,) = look_up(work, tmp_path, record(fix=ids["parser"], fixed="1.1"), against="stable")
    assert wrong_version.status == "affected" and "the code says otherwise" in wrong_version.reasons[0]


def test_a_series_is_listed_in_order_and_half_of_it_is_not_enough(history, work, tmp_path):
    ids = history[1]
    follow_up = commit(
        work, f"Allow the longest\n\nFixes: {ids['parser'][:12]}", {"parser.c": PARSER % CHECK + "int longest;\n"}
    )
    (found,) = look_up(work, tmp_path, record(CVE), against="stable")
    assert found.pick == (ids["parser"], ids["second"], follow_up)
    git(work, "checkout", "stable")
    git(work, "cherry-pick", ids["parser"])
    (found,) = look_up(work, tmp_path, record(CVE), against="stable")
    assert (found.status, found.pick) == ("affected", (ids["second"], follow_up))


def export(work, revision, folder):
    with tarfile.open(fileobj=io.BytesIO(git(work, "archive", revision))) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("kind", ["folder", "gztar", "zip"])
def test_the_worst_vendored_copy_decides(history, tmp_path, kind):
    work, ids = history
    product = tmp_path / "product"
    export(work, "main", product / "a/libdemo")
    export(work, "libdemo-1_0_0", product / "third_party/demo")
    (product / "parser.c").write_text("int unrelated_parser(void) { return parse_something_else(); }\n")
    against = product if kind == "folder" else shutil.make_archive(product, kind, tmp_path, "product")
    parser, cookies = look_up(
        work, tmp_path, record(fix=ids["parser"]), record("B", fix=ids["cookie fix"]), against=against
    )
    assert (parser.status, cookies.status) == ("affected", "fixed")
    assert parser.location["path"].endswith("third_party/demo/parser.c")


@pytest.mark.parametrize(("inner", "outer"), [("gztar", None), ("zip", None), ("xztar", "zip")])
def test_a_copy_in_a_nested_archive_counts(history, tmp_path, inner, outer):
    work, ids = history
    product = export(work, "main", tmp_path / "product")
    nested = shutil.make_archive(product / "deps/demo", inner, export(work, "libdemo-1_0_0", tmp_path / "old"))
    against = shutil.make_archive(product, outer, product) if outer else product
    (found,) = look_up(work, tmp_path, record(fix=ids["parser"]), against=against)
    assert (found.status, found.location["path"]) == ("affected", f"{os.path.relpath(nested, product)}/parser.c")


@pytest.mark.parametrize(("folder", "exit_status"), [("deps", 2), ("tests", 0)])
def test_a_nested_archive_that_cannot_be_read_is_named(history, tmp_path, folder, exit_status):
    work, ids = history
    product = export(work, "main", tmp_path / "product")
    (product / folder).mkdir()
    (product / folder / "demo.tar.gz").write_bytes(gzip.compress(git(work, "archive", "libdemo-1_0_0"))[:150])
    result = invoke(work, "--advisories", save(tmp_path, record(fix=ids["parser"])), "--against", product)
    assert (result.exit_code, "deps/demo.tar.gz" in result.output) == (exit_status, bool(exit_status))


def test_a_fixed_release_whose_fix_is_commented_out_is_affected(history, work, tmp_path):
    commit(work, "Allow long names", {"parser.c": (work / "parser.c").read_text().replace(CHECK, f"/*\n{CHECK}*/\n")})
    (found,) = look_up(work, tmp_path, record(fix=history[1]["parser"], fixed="1.2.0"), against="main")
    assert found.status == "affected"


def test_a_folder_without_the_project_is_an_error(history, tmp_path):
    (tmp_path / "parser.c").write_text("int unrelated_parser(void) { return parse_something_else(); }\n")
    with pytest.raises(InputError, match="has no source file in common with"):
        look_up(history[0], tmp_path, record(), against=tmp_path)


def test_only_the_patches_in_the_series_count(history, tmp_path):
    work, ids = history
    package = export(work, "stable", tmp_path / "libdemo-1.1")
    (patches := package / "debian/patches").mkdir(parents=True)
    for name in ("parser", "cookie fix"):
        (patches / f"{name.split()[0]}.patch").write_bytes(git(work, "show", ids[name]))
    (patches / "series").write_text("parser.patch -p1\n# cookie.patch\n")
    records = record(fix=ids["parser"]), record("B", fix=ids["cookie fix"])
    assert [each.status for each in look_up(work, tmp_path, *records, against=package)] == ["fixed", "affected"]
    assert CHECK not in (package / "parser.c").read_text()
    (patches / "outside.patch").write_text("--- a/../../escaped\n+++ b/../../escaped\n@@ -0,0 +1 @@\n+text\n")
    (patches / "series").write_text("outside.patch\nabsent.patch\n")
    with pytest.raises(InputError, match=r"outside\.patch and absent\.patch did not apply"):
        look_up(work, tmp_path, *records, against=package)
    (patches / "series").write_text("absent.patch\n" * 5000 + "parser.patch\n")
    with pytest.raises(InputError, match="lists more than 5,000 patches"):
        look_up(work, tmp_path, *records, against=package)


def test_a_branch_of_imported_tarballs_is_judged_by_its_files(history, work, tmp_path):
    ids = history[1]
    git(work, "checkout", "--orphan", "packaging", "libdemo-1_1_0")
    commit(work, "Import 1.1", {})
    (found,) = look_up(work, tmp_path, record(fix=ids["cookie fix"], first=ids["cookies"]), against="packaging")
    assert found.status == "affected"


def test_a_shallow_clone_says_so_and_clears_nothing_by_ancestry(history, tmp_path):
    work, ids = history
    git(tmp_path, "clone", "--bare", "--depth=2", "--no-single-branch", work.as_uri(), "copy")
    reports = []
    advisory = record(fix=ids["cookie fix"], first=ids["cookies"])
    (found,) = look_up(tmp_path / "copy", tmp_path, advisory, against="stable", on_input=reports.append)
    assert found.alert and "the clone is shallow" in reports[0].message


def invoke(*arguments):
    return CliRunner().invoke(app, ["scan", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.slow
def test_every_format(history, tmp_path):
    work, ids = history
    vector = [{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"}]
    records = [
        record("A", fix=ids["parser"], severity=vector, summary="=1+1 <b>\x1b[2J"),
        record("B", fix=ids["paths"]),
        record("C", fix=ids["cookie fix"]),
    ]
    command = work, "--advisories", save(tmp_path, *records), "--against"
    results = {
        format: invoke(*command, "libdemo-1_0_0", "--format", format)
        for format in ("table", "html", "csv", "sarif", "openvex")
    }
    assert {result.exit_code for result in results.values()} == {1} and invoke(*command, "main").exit_code == 0
    assert "1 affected, 1 unknown, 0 fixed, 1 not affected" in results["table"].stdout
    assert "\x1b" not in results["table"].stdout and "&lt;b&gt;" in results["html"].stdout
    assert next(csv.DictReader(io.StringIO(results["csv"].stdout)))["title"].startswith("'=1+1")
    run = valid_run(results["sarif"].stdout)
    assert run["tool"]["driver"]["rules"][0]["properties"]["security-severity"] == "9.8"
    assert [each["level"] for each in run["results"]] == ["error", "warning", "none"]
    assert list_statuses(results["openvex"].stdout) == ["affected", "under_investigation", "not_affected"]
    # Without advisories, the statements are on the ids that commits name or inherit.
    assert list_statuses(invoke(work, "--against", "stable", "--format", "openvex").stdout) == ["affected"]


def list_statuses(text):
    schema = json.loads(gzip.decompress((ROOT / "tests/fixtures/openvex/openvex-0.2.0.json.gz").read_bytes()))
    jsonschema.validate(document := json.loads(text), schema)
    return [statement["status"] for statement in document["statements"]]


def test_a_damaged_record_is_an_error_but_hides_no_other(history, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("A.json", json.dumps(record("A"), indent=1).encode("utf-16"))
        archive.writestr("B.json", '{"id": "B", "affec')
        archive.writestr("C.yaml", "id: C\nmodified: 2026-01-01T00:00:00Z\n")
        archive.writestr("README.md", "Advisories")
    result = invoke(history[0], "--advisories", tmp_path / "all.zip", "--format", "jsonl")
    assert [row["id"] for row in map(json.loads, result.stdout.splitlines()) if row["type"] == "advisory"] == ["A", "C"]
    assert result.exit_code == 2 and "B.json is not JSON" in result.stderr


def test_a_folder_of_advisories_that_cannot_be_listed_is_an_error(history, tmp_path, monkeypatch):
    (tmp_path / "A.json").write_text(json.dumps(record("A")))
    (locked := tmp_path / "locked").mkdir()

    def refuse_locked(path=".", scandir=os.scandir):
        if path == str(locked):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse_locked)  # since root may list any folder
    result = invoke(history[0], "--advisories", tmp_path, "--format", "jsonl")
    assert result.exit_code == 2 and "locked cannot be read: Permission denied" in result.stderr


@pytest.mark.parametrize("content", ["", '{"code": 5, "message": "Bug not found."}'])
def test_a_failed_download_of_an_advisory_is_not_passed_over(history, tmp_path, content):
    (tmp_path / "A.json").write_text(json.dumps(record("A")))
    (tmp_path / "CVE-2026-1234.json").write_text(content)
    result = invoke(history[0], "--advisories", tmp_path)
    assert result.exit_code == 2 and "CVE-2026-1234.json" in result.stderr


def test_mistakes_are_named(history, tmp_path):
    with pytest.raises(UsageError, match="holds no OSV records"):
        list(threatsift.scan(history[0], advisories=tmp_path))
    with pytest.raises(UsageError, match=r"in a git repository, and .*records\.jsonl is none"):
        list(threatsift.scan(save(tmp_path, record()), advisories=tmp_path))
