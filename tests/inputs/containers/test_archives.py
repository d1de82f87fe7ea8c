"""Compression and archives: the same findings as from the plain file, and no silence about what was lost."""

import bz2
import gzip
import io
import lzma
import shutil
import subprocess
import tarfile
import tracemalloc
import zipfile

import pytest
import pyzipper
from hypothesis import given, settings, strategies

from tests.fuzzing.extremes import tar_entry, tar_of
from tests.support import ROOT, read_flows, records, run, scanned
from tests.synthetic import scenarios as make
from tests.synthetic.captures import write_pcap
from threatsift.inputs.containers import limits
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.records.settings import Settings

BEACON = ROOT / "examples" / "beacon.conn.json"
LOG = BEACON.read_bytes()
PATCH = (ROOT / "examples" / "fix.patch").read_bytes()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return file.getvalue()


def aes_zipped(password):
    with pyzipper.AESZipFile(file := io.BytesIO(), "w", pyzipper.ZIP_DEFLATED, encryption=pyzipper.WZ_AES) as archive:
        archive.setpassword(password)
        archive.writestr("conn.log", LOG)
    return file.getvalue()


def gist(findings):
    return [(each.subject, each.peer, each.title, each.score) for each in findings]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pack", "member"),
    [
        (lambda: bz2.compress(LOG[:999]) + bz2.compress(LOG[999:]), ""),
        (lambda: lzma.compress(LOG, preset=0) + bytes(4), ""),
        (lambda: zipped({"logs/": b"", "logs/conn.log": LOG}), "!logs/conn.log"),
        (lambda: zipped({"conn.log": LOG}, zipfile.ZIP_BZIP2), "!conn.log"),
        (lambda: aes_zipped(b"infected"), "!conn.log"),
        (lambda: tarred({"README": b"Notes."}) + tarred({"./conn.log": LOG}), "!conn.log"),
        (lambda: gzip.compress(tarred({"b.zip": zipped({"../c.gz": gzip.compress(LOG)})})), "!b.zip!../c.gz"),
    ],
)
def test_a_packed_log_gives_the_findings_of_the_plain_one(tmp_path, pack, member):
    (path := tmp_path / "packed").write_bytes(pack())
    findings, reports = scanned(tmp_path)
    assert gist(findings) == gist(scanned(BEACON)[0]) != []
    assert {each.source for each in findings} == {f"{path}{member}"}
    assert {each.status for each in reports} == {"ok"}
    assert read_flows(path)[0].equals(read_flows(BEACON)[0])
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(not shutil.which("zip"), reason="needs the program zip")
def test_only_the_customary_password_opens_a_zip(tmp_path):
    for password, name in (("infected", "fix.patch"), ("secret", "phishing.html")):
        subprocess.run(["zip", "-qjP", password, tmp_path / "a.zip", ROOT / "examples" / name], check=True)
    (tmp_path / "b.zip").write_bytes(aes_zipped(b"secret"))
    _, reports = scanned(tmp_path)
    assert [each.status for each in reports] == ["ok", "error", "error"]
    assert "not with the password `infected`" in reports[2].message


def test_a_tar_that_starts_with_a_page_is_no_page():
    _, reports = scanned(tarred({"index.html": (ROOT / "examples" / "phishing.html").read_bytes(), "a": PATCH}))
    assert [each.format for each in reports] == ["html", "patch"]


def test_a_workbook_keeps_its_advice_and_an_archive_of_pictures_is_passed_over(tmp_path):
    assert "save the sheet as CSV" in scanned(zipped({"xl/workbook.xml": b"<a/>"}))[1][0].message
    (tmp_path / "pictures.zip").write_bytes(zipped({"a.png": b"\x89PNG\0\0", "__MACOSX/._a.pcap": b"\0\5\x16\7"}))
    assert "holds nothing to scan" in scanned(tmp_path / "pictures.zip")[1][0].message
    (tmp_path / "fix.patch").write_bytes(PATCH)
    assert [(each.format, each.status) for each in scanned(tmp_path)[1]] == [("patch", "ok"), ("folder", "ok")]


@pytest.mark.parametrize("pack", [tarred, zipped, lambda members: lzma.compress(tarred(members), preset=0)])
@given(strategies.floats(0, 0.999), strategies.booleans())
@settings(max_examples=25)
def test_damage_never_loses_a_member_in_silence(pack, place, is_cut):
    data = pack({"a.patch": PATCH, "b.patch": PATCH})
    at = int(place * len(data.rstrip(b"\0")))
    _, reports = scanned(data[:at] if is_cut else data[:at] + b"\xff" + data[at + 1 :])
    assert not any("report it" in str(each.message) for each in reports)
    assert any(each.status != "ok" for each in reports) or len(reports) == 2


def test_a_tar_that_is_cut_or_damaged_between_members_is_an_error():
    data = tarred({"a.patch": PATCH, "b.patch": PATCH})
    second = data.index(b"b.patch")
    for damaged in (data[:second], data[:second] + b"x" + data[second + 1 :]):
        assert [each.status for each in scanned(damaged)[1]] == ["ok", "error"]


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (tar_entry(tarfile.XHDTYPE, b"1008 a=%b\n" % (b"1" * 1000)), "a pax record is malformed"),
        (tar_entry(tarfile.XHDTYPE, b"2 " * 1000 + b"="), "its pax records overlap"),
        (tar_entry(tarfile.GNUTYPE_LONGNAME, b"a" * 400_000) * 3, "headers are longer than 1 MB"),
    ],
    ids=["digits", "overlaps", "chained"],
)
def test_tar_headers_that_would_hang_the_library_are_refused(header, cause):
    assert cause in scanned(tar_of(tar_entry(tarfile.DIRTYPE), header))[1][0].message


def test_the_headers_of_a_tar_do_not_pile_up(tmp_path):
    records = tar_entry(tarfile.XGLTYPE, b"".join(b"11 k%05d=\n" % at for at in range(5000)))
    (path := tmp_path / "a").write_bytes(tar_of(records, tar_entry(tarfile.DIRTYPE) * 500))
    with OpenSource(Source(str(path)), Settings()) as opened:
        tracemalloc.start()
        names = [each.name for each in opened.reader.list_sources()]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert names == [f"{path}!page"] and peak < 10 << 20


@pytest.mark.parametrize("options", [["--format=pax"], ["--format=pax", "--sparse"], ["--format=gnu", "--sparse"]])
def test_long_names_and_holes_as_tar_writes_them(tmp_path, options):
    with (tmp_path / (name := "é" * 100)).open("wb") as file:
        file.write(gzip.compress(PATCH))
        file.truncate(2 << 20)
    archive = subprocess.run(["tar", "-c", *options, name], cwd=tmp_path, capture_output=True, check=True).stdout
    assert [(each.source[-9:], each.status) for each in scanned(archive)[1]] == [(name[-9:], "ok")]


def test_a_tar_without_magic_is_not_taken_for_its_first_member():
    command = ["tar", "-c", "--format=v7", "fix.patch", "phishing.html"]
    oldest = subprocess.run(command, cwd=ROOT / "examples", capture_output=True, check=True).stdout
    assert [each.format for each in scanned(oldest)[1]] == ["patch", "html"]
    damaged = tarred({"a.patch": PATCH, "b.patch": PATCH}).replace(b"ustar", b"xstar", 1)
    assert [each.status for each in scanned(damaged)[1]] == ["error"]


def test_depth_count_and_expansion_are_limited_across_layers(monkeypatch):
    nested = PATCH
    for _ in range(limits.MAX_LAYERS):
        nested = zipped({"a": nested})
    assert [each.status for each in scanned(nested)[1]] == ["ok"]
    assert "more than 8 layers" in scanned(gzip.compress(nested))[1][0].message
    monkeypatch.setattr(limits, "_ANY_RATIO_BELOW_BYTES", 3 << 20)
    small_bomb = bz2.compress(bytes(2 << 20))
    assert "decompression bomb" in scanned(zipped(dict.fromkeys("abc", small_bomb)))[1][-1].message
    monkeypatch.setattr(limits, "MAX_MEMBERS", 5)
    inner = tarred(dict.fromkeys("abc", b"Notes."))
    assert "more than 5 members" in scanned(zipped({"a": inner, "b": inner}))[1][0].message


def test_captures_in_an_archive_join_in_time_order(tmp_path):
    whole = write_pcap(tmp_path / "whole", make.office(), make.flood(3000)).read_bytes()
    middle = 24
    while middle < len(whole) // 2:
        middle += 16 + int.from_bytes(whole[middle + 8 : middle + 12], "little")
    archive = tarred({"late": whole[:24] + whole[middle:], "README": b"Notes.", "early": gzip.compress(whole[:middle])})
    findings, reports = scanned(archive, together=True)
    assert gist(findings) == gist(scanned(whole)[0]) != []
    assert [each.status for each in reports] == ["ok"] * 3


@pytest.mark.slow
def test_archives_are_read_by_workers_and_from_standard_input(tmp_path):
    (tmp_path / "a.tar").write_bytes(tarred({"fix": PATCH}))
    result = run("scan", "a.tar", "-", "--jobs", 2, "--format", "jsonl", cwd=tmp_path, input=zipped({"fix": PATCH}))
    assert [(each["source"], each["status"]) for each in records(result, "input")] == [
        ("a.tar!fix", "ok"),
        ("-!fix", "ok"),
    ]


def test_a_source_knows_its_directory(tmp_path):
    (path := tmp_path / "a.zip").write_bytes(zipped({"top": b"", "day/conn.log": b""}))
    with OpenSource(Source(str(path)), Settings()) as opened:
        assert opened.source.directory == str(tmp_path)
        assert [each.directory for each in opened.reader.list_sources()] == [f"{path}!", f"{path}!day"]
    assert Source("-").directory is None
