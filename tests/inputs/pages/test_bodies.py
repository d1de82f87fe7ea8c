"""Pages are decoded and decompressed as a browser does it."""

import gzip
import zlib

import brotli
import pytest
import zstandard

import threatsift
from tests.synthetic.pages import ORDINARY, PHISHING, warc_record
from threatsift.inputs.pages import revisits
from threatsift.inputs.pages.bodies import decode_body

PACKERS = {
    "gzip": gzip.compress,
    "deflate": lambda data: zlib.compress(data, wbits=-15),
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstandard.compress,
    "gzip, BR": lambda data: brotli.compress(gzip.compress(data)),
}


def scanned(path, *records):
    path.write_bytes(b"".join(records))
    reports = []
    return {each.subject: each.score for each in threatsift.scan(path, on_input=reports.append)}, reports[0]


def packed(url, body, coding):
    chunked = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    return warc_record(url, chunked, headers=f"Transfer-Encoding: chunked\r\nContent-Encoding: {coding}")


def marked(record, kind, field):
    return record.replace(b"WARC-Type: response", f"WARC-Type: {kind}\r\n{field}".encode())


@pytest.mark.parametrize(
    ("text", "encoding", "header"),
    [
        ("<meta charset=gb2312>镕", "gbk", None),
        ("<meta charset=iso-8859-1>“€”", "cp1252", None),
        ("<meta http-equiv=Content-Type content='text/html; charset=x-sjis'>①口座", "cp932", None),
        ("<meta CHARSET=KOI8-R><meta charset=utf-8>банк", "koi8-r", None),
        ("<meta http-equiv=content-type content='&#99;harset=koi8-r'>банк", "koi8-r", None),
        ("<meta charset=utf-32>é", "utf-8", None),
        ("<meta charset=utf-16>é", "utf-8", None),
        ("<!-- <meta charset=koi8-r> -->é", "utf-8", None),
        ("<meta charset=utf-8>банк", "koi8-r", 'text/html; charset="KOI8-R"'),
        ("<meta charset=koi8-r>банк", "koi8-r", "text/html; charset=punycode"),
        ("<meta charset=koi8-r>банк", "utf-8-sig", "text/html; charset=iso-8859-1"),
        ("<meta charset=koi8-r>банк", "utf-16", "text/html; charset=iso-8859-1"),
    ],
)
def test_the_mark_beats_the_header_which_beats_the_page(text, encoding, header):
    assert decode_body(text.encode(encoding), header) == text


@pytest.mark.slow
@pytest.mark.parametrize("coding", PACKERS)
def test_compressed_bodies(tmp_path, coding):
    url, page = "http://a.example.org/", PHISHING.encode()
    plain = scanned(tmp_path / "crawl", warc_record(url, page))[0]
    assert plain and scanned(tmp_path / "crawl", packed(url, PACKERS[coding](page), coding))[0] == plain
    assert scanned(tmp_path / "crawl", packed(url, page, coding))[0] == plain
    for body, cause in ((PACKERS[coding](b" " * (22 << 20)), "too large"), (b"\xff" * 99, "corrupt compression")):
        found, report = scanned(tmp_path / "crawl", packed("http://b.example/", body, coding), warc_record(url, page))
        assert (found, report.status, report.skipped) == (plain, "partial", {cause: 1})


def test_revisits(tmp_path, monkeypatch):
    digest, id = "WARC-Payload-Digest: sha1:A", "<urn:uuid:1>"
    records = [
        marked(warc_record("http://a.example/", PHISHING.encode()), "response", f"{digest}\r\nWARC-Record-ID: {id}"),
        marked(warc_record("http://b.example/", b""), "revisit", digest),
        marked(warc_record("http://c.example/", b"", "304 Not Modified"), "revisit", f"WARC-Refers-To: {id}"),
        marked(warc_record("http://d.example/", b""), "revisit", digest + "B"),
    ]
    found, report = scanned(tmp_path / "crawl", *records)
    whole = [warc_record(f"http://{name}.example/", PHISHING.encode()) for name in "abc"]
    assert len(found) == 3 and found == scanned(tmp_path / "crawl", *whole)[0]
    assert (report.status, list(report.skipped.values())) == ("ok", [1]) and "revisit" in str(report.skipped)
    monkeypatch.setattr(revisits, "MAX_KEPT_BYTES", 100)
    assert list(scanned(tmp_path / "crawl", *records)[1].skipped.values()) == [3]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", "200 OK"),
        (b"<h1>Forbidden</h1>", "403 Forbidden"),
        (b"", "302 Found"),
        (b'<meta http-equiv=refresh content="0;url=http://b.example/">', "200 OK"),
    ],
)
def test_dead_pages_are_an_error_only_if_there_is_nothing_else(tmp_path, body, status):
    dead, alive = warc_record("http://a.example/", body, status), warc_record("http://c.example/", ORDINARY.encode())
    assert scanned(tmp_path / "crawl", dead)[1].status == "error"
    report = scanned(tmp_path / "crawl", dead, alive)[1]
    assert (report.status, report.judged) == ("ok", 1)
