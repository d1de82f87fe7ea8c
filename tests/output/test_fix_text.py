"""What is said of a fix."""

from threatsift.output.wording.fix_text import describe_backport, describe_release


def test_only_what_is_known_is_said():
    assert describe_release({"cwe": "CWE-79", "first_release": "v2"}) == "first released in v2"
    assert describe_release({"cwe": None, "first_release": None}) == describe_backport({}) == ""
    assert describe_backport({"against": "stable", "backport": None}) == "not known whether stable has it"
