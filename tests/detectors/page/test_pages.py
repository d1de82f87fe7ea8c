"""What `page` says about pages."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import threatsift
from tests.support import run
from tests.synthetic.pages import ORDINARY, PHISHING
from threatsift.detectors.page.model.features import measure
from threatsift.detectors.page.paper.word_vectors import extract_tag_text
from threatsift.detectors.page.parsing.document import parse_page
from threatsift.learning.data.labelled_pages import LabelledPages, group_pages, measure_all
from threatsift.records.pages import Page


@pytest.fixture
def judged(tmp_path):
    def judge(html, url=None):
        pl.DataFrame({"html": [html], "url": [url]}).write_parquet(tmp_path / "pages.parquet")
        return next(threatsift.scan(tmp_path / "pages.parquet", include_all=True))

    return judge


def test_verdicts_quote_their_evidence(judged):
    phishing, ordinary = judged(PHISHING), judged(ORDINARY)
    assert (phishing.verdict, ordinary.verdict) == ("malicious", "benign")
    assert "next.php" in " ".join(phishing.reasons) and ordinary.reasons


@pytest.mark.parametrize(
    "html",
    [
        "",
        "<title>Login</title><div id=app></div><script src=app.js></script>",
        "<title>404 Not Found</title><h1>Not Found</h1><p>The requested URL was not found on this server.",
        "<title>503 Service Temporarily Unavailable</title><hr><center>nginx</center>",
        "<title>Just a moment...</title><p>Checking your browser before accessing the site.",
        "<title>example.org</title><h1>This domain is for sale!</h1><p>Make an offer today.",
        "<title>Welcome to nginx!</title><p>If you see this page, the web server is working.",
    ],
)
def test_pages_without_content_get_no_verdict(judged, html):
    finding = judged(html)
    assert (finding.verdict, finding.alert) == ("no content", False)


def test_a_form_cannot_hide_behind_an_error_title(judged):
    assert judged(PHISHING.replace("Example Bank: verify your account", "404 Not Found")).alert


def test_what_the_training_pages_lack_changes_nothing(judged):
    template = ORDINARY.replace("<article>", '<script%s</script><img src="data:image/png;base64,%s"><p>Write to %s')
    emptied = template % (' data-length="31">', "", "user@example.com")
    whole = template % (">password = verify(account, paypal)", "QUJD+login/", "bank.login@example.org")
    assert judged(whole).score == judged(emptied).score


def test_invisible_and_styled_letters_are_read_through(judged):
    assert judged(PHISHING.replace("account has", "ａｃｃ\u200bount has")).score == judged(PHISHING).score


@pytest.mark.parametrize(
    ("url", "alert"),
    [
        ("https://www.paypal.com/signin", False),
        ("https://paypal.com.example.org/signin", True),
        ("https://www.paypal.com@example.org/", True),
        ("https://paypal.github.io/", True),
    ],
)
def test_a_known_url_counts_through_the_rules(judged, url, alert):
    page = "<title>Log in to PayPal</title><form action=/signin><p>Email<input name=email><input type=password></form>"
    finding = judged(page, url)
    assert finding.alert == alert and "[.]" in " ".join(finding.reasons)


@pytest.mark.slow
def test_documentation_raises_few_alerts():
    if not (docs := Path("/usr/share/doc/python3/html")).is_dir():
        pytest.skip("needs Debian's python3-doc")
    found = list(threatsift.scan(sorted(docs.rglob("*.html")), include_all=True))
    assert len(found) > 400 and np.mean([each.alert for each in found]) <= 0.01


@given(
    st.lists(st.sampled_from([*'<>"=&;@ -!/', "<a href=", "<!--", "<svg>", "<xmp>", "<title>", "é", "パ", "😀", "x"]))
)
def test_any_markup_is_measured(pieces):
    measured, (document,), _ = measure([Page("", "".join(pieces))])
    assert np.isfinite(measured.dense).all() and (measured.bags.tokens["at"] <= len(document.markup)).all()


def test_nested_text_counts_once():
    tree = parse_page(Page("", '<meta content="m"><div>a<div>b<p>c</p></div></div>')).tree
    assert [extract_tag_text(tree, view).split() for view in ("p", "div", "meta")] == [["c"], ["a", "b", "c"], ["m"]]


def test_groups_join_sites_and_near_duplicates():
    texts = [ORDINARY, "<p>Other words on that site", PHISHING, PHISHING.replace("unusual", "odd"), "<p>Something else"]
    facts = pl.DataFrame({"host": ["a.example.org", "b.example.org", "", "", ""]})
    pages = LabelledPages([Page("", text) for text in texts], facts)
    assert group_pages(pages, measure_all(pages.pages)).tolist() == [0, 0, 1, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ensemble", "forest"])
def test_a_trained_model_scans(data, tmp_path, kind):
    pl.read_parquet(data / "pages/html2022.parquet").sample(500, seed=0).write_parquet(tmp_path / "pages.parquet")
    words = pl.read_parquet(data / "pages/word2vec_googlenews_sample.parquet").head(8000)
    lines = (f"{word} {' '.join(map(str, vector[:40]))}\n" for word, vector in words.select("word", "vector").rows())
    (tmp_path / "word2vec.txt").write_text("8000 40\n" + "".join(lines))
    assert run("train", "page", tmp_path / "pages.parquet", "--kind", kind, "-o", tmp_path / "model").returncode == 0
    assert json.loads((tmp_path / "model/model.json").read_text())["results"][0]["metrics"]["roc_auc"] > 0.75
    found = list(threatsift.scan(tmp_path / "pages.parquet", models=[tmp_path / "model"], include_all=True))
    assert len(found) == 500 and all(finding.reasons for finding in found if finding.alert)
    assert "no content" in run("evaluate", tmp_path / "model", tmp_path / "pages.parquet").stdout
