"""However git or a mail program lays a commit out, the same message and changes are read."""

from email.message import EmailMessage

import pytest

from tests.synthetic.repositories import CHECK, FIX, PARSER, commit, git, project
from threatsift.inputs.commits.layouts import LOG, split_entries
from threatsift.inputs.commits.patch_files import PatchFile, is_patch
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.pages.saved import is_page
from threatsift.inputs.streams import Stream

CITING = 'Tidy up\n\n* commit 1234567\n\ncommit 89abcdef0123 ("Add a parser")\nleft this behind.'


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A history with a conflict, an octopus merge, and text that looks like a graph."""
    project(folder := tmp_path_factory.mktemp("layouts") / "work")
    for name in ("one", "two", "side"):
        git(folder, "checkout", "-b", name, "v1")
        commit(folder, CITING, {f"{name}.c": "/*\n * commit 1234567\n * 1234567 said\n */\n"})
    commit(folder, "Log the length", {"parser.c": PARSER % "\tlog(len);\n"})
    git(folder, "checkout", "main")
    git(folder, "merge", "one", "two", "--message", "Merge two branches")
    git(folder, "merge", "side", "--strategy", "ours", "--no-commit")
    commit(folder, "Merge side", {"parser.c": PARSER % CHECK.replace(">", ">=")})
    git(folder, "tag", "merge")
    commit(folder, "Add a page", {"index.html": "<html><body>Hello</body></html>\n"})
    return folder


def read(text):
    assert is_patch(text) and not is_page(text, "saved")
    commits = PatchFile(Stream(iter([text])), "saved", ReadCounts()).read_commits()
    return [(each.id[:7], each.message, each.diff.rstrip()) for each in commits]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["", "--oneline", "--abbrev-commit", "--format=fuller", "--format=raw"])
@pytest.mark.parametrize("graph", ["", "--graph"])
@pytest.mark.parametrize("more", ["", "--color=always", "--stat --decorate", "--color=always --stat --decorate --cc"])
def test_saved_logs(work, form, graph, more):
    log = ["log", "-p", "--topo-order"]
    expected = read(git(work, *log, *["--cc"] * ("--cc" in more)))
    assert len(expected) == 9 + ("--cc" in more)
    if form == "--oneline":
        expected = [(id, message.partition(b"\n")[0], diff) for id, message, diff in expected]
    text = git(work, *log, *f"{form} {graph} {more}".split())
    assert read(text) == read(text.replace(b"\n", b"\r\n")) == expected


def test_entries_do_not_depend_on_where_pieces_end(work):
    text = git(work, "log", "-p", "--color=always", "--abbrev-commit")
    pieces = [text[at : at + 7] for at in range(0, len(text), 7)]
    assert list(filter(None, split_entries(pieces, LOG))) == list(filter(None, split_entries([text], LOG)))


@pytest.mark.parametrize("option", ["--cc", "-c"])
def test_a_combined_diff_is_read_against_the_first_parent(work, option):
    ((*_, combined),) = read(git(work, "show", option, "merge"))
    ((*_, ordinary),) = read(git(work, "show", "--diff-merges=first-parent", "merge"))
    # After the hunk's header; a combined diff may show one more line of context.
    assert combined.split(b"@@\n")[1].startswith(ordinary.split(b"@@\n")[1])


def test_a_mail_that_cites_a_commit_is_one_patch(work):
    ((_, message, _),) = read(git(work, "format-patch", "--stdout", "-1", "one"))
    assert message == CITING.encode()


@pytest.mark.parametrize("encoding", ["base64", "quoted-printable"])
@pytest.mark.parametrize("is_attached", [False, True])
@pytest.mark.parametrize("opening", [b"", b"From 17@xxx Tue Feb 03 10:00:00 +0000 2026\n"])
def test_encoded_mail(work, encoding, is_attached, opening):
    subject, body = FIX.split("\n\n")
    diff = git(work, "diff", "v1", "merge", "--", "parser.c").decode()
    mail = EmailMessage()
    mail["X-Signature"], mail["From"], mail["Subject"] = "word " * 3000, "user@example.invalid", subject
    mail.set_content(body if is_attached else f"{body}\n---\n{diff}".replace("\n", "\r\n"), cte=encoding)
    if is_attached:
        mail.add_alternative(f"<html><p>{body}</html>", subtype="html")
        mail.add_attachment(diff, subtype="x-patch", cte=encoding)
    assert read(opening + mail.as_bytes()) == [("saved", FIX.encode(), read(diff.encode())[0][2])]
