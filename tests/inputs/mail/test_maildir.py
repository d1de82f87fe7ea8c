"""`watch --follow` on a Maildir."""

import mailbox
from contextlib import closing
from itertools import islice
from pathlib import Path

import threatsift
from tests.synthetic.mails import message


def watch(folder, **options):
    return closing(threatsift.watch(follow=folder, include_all=True, **options))


def take_subjects(findings, count):
    return sorted(each.details["mail_subject"] for each in islice(findings, count))


def test_each_delivery_is_judged_once_although_its_file_moves(tmp_path):
    box = mailbox.Maildir(tmp_path / "box")
    (tmp_path / "box/cur/old:2,S").write_bytes(bytes(message(subject="seen before")))
    (tmp_path / "box/new/0-damaged").write_bytes(b"\x1f\x8b\x08 not gzip")
    key = box.add(bytes(message(subject="waiting")))
    with watch(tmp_path / "box") as findings:
        assert take_subjects(findings, 1) == ["waiting"]
        Path(tmp_path, "box/new", key).rename(tmp_path / f"box/cur/{key}:2,S")
        (tmp_path / "box/tmp/half").write_bytes(bytes(message(subject="not yet delivered")))
        box.add(bytes(message(subject="later")))
        assert take_subjects(findings, 1) == ["later"]
