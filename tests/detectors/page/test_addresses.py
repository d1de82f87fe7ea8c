"""What a page's address adds to its verdict."""

import polars as pl
import pytest

import threatsift
from tests.support import ROOT
from tests.synthetic.pages import ORDINARY, PHISHING

LOGIN = (
    "<title>Sign in to your Microsoft account</title><form action=login.php><p>Verify your account to continue"
    "<input name=email placeholder=Email><input type=password placeholder=Password></form><a href=#>Forgot it?</a>"
)
LOOK_ALIKE = "https://paypal-account-verify.secure-login.example.xyz/webscr/update.php"
SHELL = "<title>Loading</title><div id=app></div><script src=app.js></script>"


@pytest.fixture
def judged(tmp_path):
    def judge(html, urls, **options):
        pl.DataFrame({"html": html, "url": urls}).write_parquet(tmp_path / "pages.parquet")
        return list(threatsift.scan(tmp_path / "pages.parquet", include_all=True, **options))

    return judge


def test_a_brands_other_domains_do_not_alert(judged):
    hosts = ("login.live.com", "www.xbox.com", "m365.cloud.microsoft", "login.microsoftonline.com.mcas.ms")
    for finding in judged(LOGIN, [f"https://{host}/login" for host in hosts]):
        assert not finding.alert and "brand" in finding.reasons[-1], finding.subject


def test_pages_that_anyone_can_host_on_a_brands_domain_are_judged(judged):
    urls = [
        "https://a1b2.blob.core.windows.net/web/index.html",
        "https://a1b2.z13.web.core.windows.net/",
        "https://a1b2.azurewebsites.net/",
        "https://a1b2-my.sharepoint.com/personal/a/index.html",
        "https://forms.office.com/r/a1b2",
        "https://forms.cloud.microsoft/r/a1b2",
        "https://a1b2.github.io/",
        "https://sites.google.com/view/a1b2",
        "https://storage.googleapis.com/a1b2/index.html",
        "https://raw.githubusercontent.com/a1b2/a/index.html",
    ]
    assert [finding.subject for finding in judged(LOGIN, urls) if not finding.alert] == []


def test_naming_the_host_brand_does_not_clear_a_hosted_page(judged):
    hosted = {
        "Amazon": ["https://s3.amazonaws.com/a1b2/index.html", "https://a1b2.cloudfront.net/"],
        "Google": ["https://a1b2.web.app/", "https://firebasestorage.googleapis.com/v0/b/a1b2/o/index.html"],
        "Dropbox": ["https://dl.dropboxusercontent.com/s/a1b2/index.html"],
        "Adobe": ["https://new.express.adobe.com/webpage/a1b2"],
    }
    pages = [LOGIN.replace("Microsoft", brand) for brand, urls in hosted.items() for _ in urls]
    found = judged(pages, [url for urls in hosted.values() for url in urls])
    assert [finding.subject for finding in found if not finding.alert] == []


def test_a_look_alike_or_a_carried_url_is_not_the_brands(judged):
    urls = [
        "https://microsoft.live/login",
        "https://login.live.com.example.net/",
        "https://login.live.com@example.net/",
        "https://example.net/?url=https://login.live.com/",
    ]
    assert [finding.subject for finding in judged(LOGIN, urls) if not finding.alert] == []


def test_the_url_moves_the_score_and_is_given_as_a_reason(judged):
    bare, placed = judged(ORDINARY, [None, LOOK_ALIKE])
    assert bare.score < placed.score and "its URL is like phishing" in placed.reasons[-1]


def test_a_share_link_does_not_lower_its_pages_score(judged):
    page = "<title>Notice</title><p>Your mailbox is full, and new mail is held. <a href=//a.example.net/>Release it</a>"
    links = [
        "https://docs.google.com/drawings/d/1a2B3c/preview",
        "https://a1b2.sharepoint.com/:u:/s/a/Eb1",
        "https://bit.ly/a1",
    ]
    bare, *shared = judged(page, [None, *links])
    assert [finding.score for finding in shared] == [bare.score] * len(links)


def test_pages_in_a_batch_are_judged_as_each_is_alone(judged):
    refresh = f"<meta http-equiv=refresh content='0;url={LOOK_ALIKE}'>"
    html, urls = [LOGIN, ORDINARY, refresh, SHELL, "only some words"], [LOOK_ALIKE, None, None, LOOK_ALIKE, None]
    alone = [judged([page], pl.Series([url], dtype=pl.String))[0] for page, url in zip(html, urls, strict=True)]
    together = judged(html * 7, urls * 7)
    assert [(each.score, each.reasons) for each in together] == [(each.score, each.reasons) for each in alone] * 7


def test_a_page_without_content_is_judged_by_where_it_is_or_leads(judged):
    refresh, gone = "<meta http-equiv=refresh content='0;url=%s'>", "<title>404 Not Found</title><h1>Not Found</h1>"
    pages = [
        (SHELL, LOOK_ALIKE, "malicious"),
        (SHELL, "https://www.python.org/", "no content"),
        (gone, LOOK_ALIKE, "no content"),
        (refresh % LOOK_ALIKE, None, "malicious"),
        (refresh % "https://www.python.org/", None, "no content"),
    ]
    html, urls, verdicts = map(list, zip(*pages, strict=True))
    assert [finding.verdict for finding in judged(html, urls)] == verdicts


def test_odd_urls_leave_phishing_alerting(judged):
    urls = ["", " ", "http://", "http://[", "file:///a/b.html", "about:blank", "http://10.0.0.1/", "x" * 20_000]
    assert [finding.alert for finding in judged(PHISHING, urls)] == [True] * len(urls)


def test_a_released_model_is_not_joined_with_url(judged):
    model = ROOT / "tests/fixtures/released-9efbffc/models/page-pages"
    assert judged([SHELL, ORDINARY], [LOOK_ALIKE, None], models=[model])[0].verdict == "no content"


def test_a_page_on_an_own_domain_is_trusted_and_one_on_its_look_alike_alerts(judged):
    urls = ["https://sso.harbourmill.example/", "https://harbourrnill.example/"]
    assert [each.alert for each in judged([PHISHING, ORDINARY], urls)] == [True, False]
    own, other = judged([PHISHING, ORDINARY], urls, own_domain="harbourmill.example")
    assert not own.alert and other.alert and other.title.endswith("is on a look-alike of your domain")
