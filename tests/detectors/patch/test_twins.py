"""Copies of one change are known whatever surrounds them."""

import threatsift
from tests.synthetic.repositories import CHECK, FIX, PARSER, commit, git, project
from threatsift.detectors.patch.locations import list_locations
from threatsift.detectors.patch.twins import hash_change

HEAD = b"--- a/src/a.c\n+++ b/src/a.c\n@@ -7,2 +7,5 @@\n"


def test_the_order_of_lines_and_their_context_do_not_count():
    one = HEAD + b" }\n+if (a) {\n+\tstop();\n+}\n next();\n"
    assert hash_change(one) == hash_change(HEAD.replace(b"src/", b"") + b" go();\n+}\n+if (a) {\n+  stop();\n }\n")
    (named, bare), renamed = hash_change(one), hash_change(one.replace(b"a.c", b"b.c"))
    assert renamed[0] != named and renamed[1] == bare
    assert hash_change(one.replace(b"\n+}", b"\n-}"))[0] != named
    assert hash_change(HEAD + b"-lock();\n x\n+lock();\n") != hash_change(HEAD + b"+lock();\n x\n-lock();\n")


def test_a_copy_in_other_surroundings_is_a_twin_even_if_it_is_no_alert(tmp_path):
    fix = project(work := tmp_path / "work")
    git(work, "checkout", "-b", "stable", "v1")
    older = "/* Names */\n\n" + PARSER.replace("%s", "\tcount_call();\n%s")
    commit(work, "Count calls", {"parser.c": older % ""})
    copy = commit(work, "Sync", {"parser.c": older % CHECK})
    adapted = commit(work, f"{FIX}\n\n(cherry picked from commit {fix})", {"show.py": "check(name)\n"})
    groups = [{each.subject, *each.details["twins"]} for each in threatsift.scan(work, range="main stable")]
    assert {fix, copy, adapted} in groups


def test_locations_put_source_first_and_unquote_paths():
    diff = b"--- a/NEWS\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n"
    diff += b'--- "a/\\303\\274.c"\n+++ "b/\\303\\274.c"\n@@ -7 +7 @@\n a\n+b\n'
    assert list_locations(diff) == [{"path": "ü.c", "line": 8}, {"path": "NEWS", "line": 1}]
