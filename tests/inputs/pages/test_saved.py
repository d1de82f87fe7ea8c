"""A page scores the same however it was saved."""

import gzip

import polars as pl
import pytest
from selectolax.lexbor import LexborHTMLParser

import threatsift
from tests.support import run
from tests.synthetic.captures import PCAP_HEADER
from tests.synthetic.pages import ORDINARY, PHISHING, warc_record
from threatsift._util.markup import find_excess

RUSSIAN = PHISHING.replace("Example Bank: verify your account", "Вход в банк")


def scanned(path):
    reports = []
    return list(threatsift.scan(path, include_all=True, on_input=reports.append)), reports[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1251"])
def test_encodings(tmp_path, encoding):
    (tmp_path / "plain").write_text(RUSSIAN, "utf-8")
    (tmp_path / "other").write_text(RUSSIAN.replace("utf-8", encoding), encoding)
    plain, other = (scanned(tmp_path / name)[0][0] for name in ("plain", "other"))
    assert "вход в банк" in other.title and other.score == plain.score


@pytest.mark.parametrize("write", ["write_csv", "write_ndjson", "write_json", "write_parquet"])
def test_tables(tmp_path, write):
    getattr(pl.DataFrame({"id": [1, 2], "HTML": [ORDINARY, PHISHING]}), write)(tmp_path / "pages")
    assert [(each.subject, each.alert) for each in scanned(tmp_path / "pages")[0]] == [
        ("row 1", False),
        ("row 2", True),
    ]


@pytest.mark.slow
def test_an_archive_whole_and_cut_short(tmp_path):
    headers = "Content-Type: text/html; charset=koi8-r\r\nContent-Encoding: gzip"
    records = [
        warc_record("http://a.example.org/", gzip.compress(RUSSIAN.encode("koi8-r")), headers=headers),
        warc_record("http://a.example.org/logo.png", b"png", headers="Content-Type: image/png"),
        warc_record("http://b.example.org/", ORDINARY.encode(), "404 Not Found"),
    ]
    (tmp_path / "crawl").write_bytes(b"".join(map(gzip.compress, records)))
    found, report = scanned(tmp_path / "crawl")
    assert [each.verdict for each in found] == ["malicious", "no content"] and "вход" in found[0].title
    assert (report.status, report.records, report.skipped) == (
        "ok",
        3,
        {"not a page": 1, "no content: an error page (HTTP 404)": 1},
    )
    printed = run("scan", tmp_path / "crawl").stdout
    assert "hxxp://a[.]example[.]org/" in printed and "http://" not in printed

    (tmp_path / "crawl").write_bytes(b"".join(records)[:-200])
    found, report = scanned(tmp_path / "crawl")
    assert (len(found), report.status) == (1, "partial")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("html", "cause"),
    [
        (b"<html>" + b"word " * 5_000_000, "larger than"),
        (b"<div>" * 100_000, "nested"),
        (b'<div title="</div>"><!-- </div> --></b>' * 100_000, "nested"),
        (b"<div " + b" ".join(b"a%d" % number for number in range(90_000)) + b">", "crowded"),
        (b"<html>" + b"".join(b"<p><b id=%d>x</p>" % number for number in range(900)) + b"<p>x" * 3000, "nested"),
        (b"<html>" + b"<li><dd>" * 100_000, "nested"),
        (b"<html><select>" + b"<option selected>a" * 100_000, "crowded"),
    ],
    ids=["size", "depth", "disguised depth", "attributes", "open formatting", "list items", "options"],
)
def test_a_page_past_a_limit_is_refused(tmp_path, html, cause):
    (tmp_path / "page.html").write_bytes(html)
    found, report = scanned(tmp_path / "page.html")
    assert not found and report.status == "error" and cause in report.message


@pytest.mark.slow
@pytest.mark.parametrize(
    "start",
    ["<!-->", "<!-- --!>", "<?<!-->", "<p a=b='>", "<xmp><!--</xmp>", "<svg><style>", "<math><title>", "<scr\0ipt>"],
)
def test_what_only_looks_like_text_hides_no_depth(start):
    assert "nested" in find_excess(start + "<div>" * 6000)


@pytest.mark.slow
@pytest.mark.parametrize(
    "step", ["<div><table></div></table>", "<span><p></span></p>", "<svg><p></p></svg><g/>", "<q><li></q></li>"]
)
def test_an_end_tag_that_the_parser_ignores_closes_nothing(step):
    assert LexborHTMLParser(step * 50).css_first("body" + " > *" * 45)
    assert "nested" in find_excess(step * 6000)


@pytest.mark.slow
@pytest.mark.parametrize(
    "html",
    [
        "<math>" + "<td>" * 6000,
        f"<p><a href={'a' * 60_000}></p>" + "<p>x" * 3000,
        f"<p><b x='>' {' '.join(f'a{number}' for number in range(3000))}></p>" + "<p>x" * 3000,
    ],
    ids=["cells in MathML", "one long link that is copied", "attributes that are copied"],
)
def test_the_real_parser_decides_what_is_too_costly(html):
    assert "nested" in find_excess(html)


def test_an_ordinary_page_is_not_parsed_twice(monkeypatch):
    monkeypatch.setattr("threatsift._util.markup.run_sandboxed", lambda *arguments, **limits: "was tried")
    item = "<li><a href='/garden/roses.html' class=link><i class=icon></i> Roses and how to prune them</a></li>"
    assert [find_excess(item * count) for count in (200, 2000)] == [None, "was tried"]


def test_a_large_drawing_is_not_taken_for_a_deep_page():
    shape = "<g><title>a</title><path d='M0'/><foreignObject><div>b<br></div></foreignObject></g><a><rect/></a>"
    assert find_excess("<p><svg><style>a{}</style>" + shape * 6000 + "</svg>") is None


def test_a_long_flat_page_is_not_taken_for_a_deep_one(tmp_path):
    (tmp_path / "page.html").write_text("<table>" + "<tr><td><p>cell<br><b>text</b><ul><li>a<li>b</ul>" * 20_000)
    assert scanned(tmp_path / "page.html")[1].status == "ok"


def test_an_endless_warc_header_is_refused(tmp_path):
    (tmp_path / "crawl").write_bytes(b"WARC/1.0\r\nX: " + b"a" * 3_000_000)
    assert "endless header" in scanned(tmp_path / "crawl")[1].message


@pytest.mark.slow
def test_a_saved_sites_other_files_are_passed_over(tmp_path):
    (tmp_path / "index.html").write_text(ORDINARY)
    (tmp_path / "search.js").write_text("setIndex([" + "1," * 20_000 + "])")
    (tmp_path / "odd.pcap").write_bytes(PCAP_HEADER)
    assert run("scan", tmp_path, "--detector", "page").returncode == 0


@pytest.mark.slow
def test_an_odd_url_in_an_archive_is_not_logged(tmp_path):
    (tmp_path / "crawl.warc").write_bytes(warc_record("https://a.example/b \x1b[2J", ORDINARY.encode()))
    result = run("scan", tmp_path / "crawl.warc")
    assert (result.returncode, result.stderr) == (0, "")
