"""What is said of a fix."""

from threatsift.output.fix_text import backport_line, release_line


def test_only_what_is_known_is_said():
    assert release_line({"cwe": "CWE-79", "first_release": "v2"}) == "first released in v2"
    assert release_line({"cwe": None, "first_release": None}) == backport_line({}) == ""
    assert backport_line({"against": "stable", "backport": None}) == "not known whether stable has it"
