"""What is said of a fix."""

from threatsift.output.fix_text import backport_line, facts_line


def test_only_what_is_known_is_said():
    assert facts_line({"cwe": "CWE-79", "first_release": "v2"}) == "likely CWE-79; first released in v2"
    assert facts_line({"cwe": None, "first_release": None}) == backport_line({}) == ""
    assert backport_line({"against": "stable", "backport": None}) == "not known whether stable has it"
