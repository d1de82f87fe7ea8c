"""Hostile URLs are read as browsers read them, and gateways' links as their targets."""

import base64
from urllib.parse import quote

import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from threatsift.models.urls.scoring import score_urls
from threatsift.names.common_hosts import is_common_host
from threatsift.names.defanging import refang, refang_all
from threatsift.names.lists import place_pattern
from threatsift.names.matching import match_all
from threatsift.names.urls.parsing import parse_url
from threatsift.names.urls.parts import split_urls
from threatsift.names.urls.wrappers import unwrap
from threatsift.records.observables import of_url

PIECES = [*"/\\@:?#.\t", "a", "B", "é", "。", "%2e", "%41", "0x7f", "1", "[::1]", "example", "ß"]
TARGET = "https://paypal-verify.example/a?b=1"
QUOTED, IN_BASE64 = quote(TARGET, safe=""), base64.urlsafe_b64encode(TARGET.encode()).decode()


@settings(max_examples=20, phases=[Phase.generate])
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=7).map("".join), min_size=100, max_size=100))
def test_a_column_has_the_hosts_that_the_browsers_parser_finds(texts):
    urls = [f"http://{text}" for text in texts]
    for url, host in zip(urls, split_urls(pl.Series(urls))["host"], strict=True):
        if parsed := parse_url(url):
            assert host.strip("[]") == parsed.host, url


def test_an_observable_names_the_host_that_a_browser_goes_to():
    assert of_url("https://evil.example\\@bank.example/", "subject")[1].value == "evil.example"


@pytest.mark.parametrize(
    "text",
    ["hxxps://a[.b[.example/", "https[://a.]b.]example/", "https://a[.]b(dot)example/", "HXXPS[:]//a.b.example[/]",
     "meows://a.b.example/", "h[tt]p[s]://a{.}b.example/", "htxps(:)//a.b.example/", "hxxps:\\\\a.b.example/"],
)  # fmt: skip
def test_each_way_of_defanging_is_undone(text):
    assert refang(text) == refang_all(pl.Series([text]))[0] == "https://a.b.example/"


@pytest.mark.parametrize("text", ["https://evil.example\\.bank.example/", "http://[::1]:80/a(b)", "cat.meow:8080"])
def test_an_address_that_is_not_defanged_stays(text):
    assert refang(text) == refang_all(pl.Series([text]))[0] == text


@pytest.mark.slow
@pytest.mark.parametrize(
    "link",
    [
        "https://url.uk.m.mimecastprotect.com/s/AbCdEf?domain=paypal-verify.example",
        "https://protect-eu.mimecast.com/s/AbCdEf?domain=paypal-verify.example",
        f"https://linkprotect.cudasvc.com/url?a={QUOTED}&c=E,1,abc",
        f"https://secure-web.cisco.com/1AbC-d_E/{QUOTED}",
        f"https://eu-west-1.protection.sophos.com?d=paypal-verify.example&u={IN_BASE64}&i=NWM",
        f"https://protect.checkpoint.com/v2/r01/___{TARGET}___.YzJ1OmE",
        f"https://a1.r.us-east-1.awstrack.me/L0/{QUOTED}/1/0100/abc=",
        f"https://www.google.co.uk/url?q=amp%2Fs%2F{quote(TARGET[8:], safe='')}",
        f"https://eur01.safelinks.protection.outlook.com?url={QUOTED}",
    ],
)
def test_the_target_is_blamed_and_not_the_gateway(link):
    assert parse_url(unwrap(link)[0]).host == "paypal-verify.example"
    judged = score_urls([link, link.replace(IN_BASE64, "aHR0cHM6Ly9weXRob24ub3Jn").replace("paypal-verify", "garden")])
    assert judged.parts["host"][0] == "paypal-verify.example"
    assert judged.alerts.tolist() == [True, False] and not judged.is_hidden.any()


def test_a_gateway_that_names_only_a_shared_host_still_hides_its_target():
    hosts = ["bit.ly", "storage.googleapis.com", "sites.google.com", "u1.ct.sendgrid.net", "python.org"]
    judged = score_urls([f"https://protect-eu.mimecast.com/s/AbCdEf?domain={host}" for host in hosts])
    assert judged.is_hidden.tolist() == [True, True, True, True, False] and judged.parts["is_shortener"][0]


def test_a_name_of_any_country_before_an_at_sign_is_a_trick():
    judged = score_urls(["https://florist.de@garden.example/", "https://dana.reyes@garden.example/"])
    assert judged.alerts.tolist() == [True, False]


def test_a_page_in_a_bucket_alerts_and_a_picture_there_does_not():
    bucket, cid = "https://storage.googleapis.com/garden", "Qm" + "a1B2" * 11
    pages = [f"{bucket}/news.html", f"{bucket}/a#cl/12", f"https://ipfs.io/ipfs/{cid}"]
    picture = f"{bucket}/roses.png"
    assert score_urls([*pages, picture]).alerts.tolist() == [True, True, True, False]


def test_banks_and_shops_of_other_countries_do_not_alert():
    urls = [
        "https://online.mbank.pl/pl/Login", "https://mabanque.bnpparibas/fr/connexion", "https://www.postbank.bg/",
        "https://www.santanderconsumer.no/", "https://ibank.klikbca.com/", "https://shopee.co.th/buyer/login",
    ]  # fmt: skip
    assert not score_urls(urls).alerts.any()


def test_an_unlisted_shortener_and_a_forwarder_are_not_cleared():
    judged = score_urls(["https://ab.ie/xK3pQz", "https://www.linkedin.com/slink?code=e6Sz", "https://ab.ie/about"])
    assert (judged.is_hidden | judged.alerts).tolist() == [True, True, False]


def test_googles_redirect_is_opened_when_its_target_is_escaped_letter_by_letter():
    assert unwrap("https://www.google.com/url?q=%68t%74%70%3A%2F%2Fa.example%2F")[0] == "http://a.example/"


def test_short_and_long_columns_match_alike():
    texts = pl.Series(["é.sharepoint.com/", "a.sharepoint.com/", "form.jotform.com/٣", "form.jotform.com/3", None])
    short, long = (match_all(each, place_pattern("documents")) for each in (texts, pl.concat([texts] * 10)))
    assert short.to_list() == long[:5].to_list() == [False, True, False, True, None]


def test_a_quick_look_knows_ranked_hosts_and_no_made_up_one():
    hosts = ("cdn.jsdelivr.net", "www.mbank.pl", "d1a2b3.cloudfront.net", "a.fernwood.example", "a1b2.pages.dev")
    assert [*map(is_common_host, hosts)] == [True, True, True, False, False]
