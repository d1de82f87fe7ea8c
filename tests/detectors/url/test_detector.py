"""Judging URLs by their text. No test here may resolve a name or open a socket."""

import json
import random
import socket
import zipfile

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import threatsift
from tests.support import scanned
from threatsift.learning.recipes.interface import Training
from threatsift.learning.recipes.url import recipe
from threatsift.models.folder import BUNDLED, save_model
from threatsift.models.urls.scoring import score_urls
from threatsift.names.brands import get_sites, have_one_owner
from threatsift.names.urls.parts import normalize_urls
from threatsift.records.observables import normalize_url

BAD, GOOD = "https://paypal.com.account-verify.example/signin/update.php", "https://www.python.org/downloads/"
DECEPTIVE = {
    "https://rnicrosoft-support.example/": "imitates microsoft",
    "https://g00gle-accounts.example/login": "imitates google",
    "https://xn--pypal-4ve.example/": "imitates paypal",
    "https://p\u0430ypal.example/": "punycode",
    "https://netflx.com-billing.example/": "one letter away from netflix",
    "https://www.paypal.com.garden.example/": "its subdomain names paypal",
    "https://www.paypal.com@garden.example/": "hides the real host, garden[.]example",
    "http://0xcb007109/paypal/login.php": "203[.]0[.]113[.]9",
    "https://office365-login.pages.dev/": "hosted on pages[.]dev",
    "https://coinbase-login.gitbook.io/us": "hosted on gitbook[.]io",
    "https://sites.google.com/view/att-mail-verify-account": "hosted on sites[.]google[.]com",
    "https://www.google.com/url?q=https%3A%2F%2Fpaypal-verify.duckdns.org%2F": "leads through www[.]google[.]com",
    "https://www.google.com/amp/s/paypal-verify.duckdns.org/": "to paypal-verify[.]duckdns[.]org",
    "https://urldefense.proofpoint.com/v2/url?u=https-3A__paypal-2Dverify.example_&d=Dw": "to paypal-verify[.]example",
    "https://www.bing.com/ck/a?u=a1aHR0cHM6Ly9wYXlwYWwtdmVyaWZ5LmR1Y2tkbnMub3JnLw&ntb=1": "to paypal-verify[.]duckdns",
    "https://paypal--verify-example.translate.goog/": "to paypal-verify[.]example",
    "https://paypa1.com/signin": "the site is paypa1[.]com, not paypal[.]com",
    "https://docusing.example/": "one letter away from docusign",
    "https://arnazon.garden.example/": "imitates amazon",
    "https://chase-alerts.example/": "names chase",
    "https://paypal-verify.sharepoint.com/:x:/g/personal/a/EaB3kXq9": "names paypal",
}
ORDINARY = [
    "https://login.microsoftonline.com/common/oauth2/v2.0/authorize?client_id=8f3a9c0d&response_type=code",
    "https://www.amazon.co.jp/ap/signin?openid.return_to=https%3A%2F%2Fwww.amazon.co.jp%2F",
    "https://apple.stackexchange.com/questions/1234/icloud-login-fails",
    "https://docs.google.com/document/d/1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms/edit?usp=sharing",
    "https://app.fernwoodbooks.com/account/login",
    "https://acme.us5.list-manage.com/track/click?u=8f3a9c0d1e2b&id=77ab01c3&e=1f2e3d4c",
    "https://url8123.tinybakery.co.uk/ls/click?upn=u001.Xk29dLpQ8aT-2FbQ",
    "https://www.interactive-maps.org/",
    "https://contoso-my.sharepoint.com/:x:/g/personal/anna_contoso_com/EaB3kXq9LmNPqRsT1uVwXyZ0?e=4%3aAbCd12&at=9",
    "https://1drv.ms/w/s!AkX9b2c3d4e5f6g7h8i9j0?e=AbCdEf",
    "https://mail.fernwoodbooks.com/owa/auth/logon.aspx?replaceCurrent=1",
    "https://www.fernwoodbooks.com/verify-email?token=8f3a9c0d1e2b8f3a9c0d1e2b",
    "https://www-python-org.translate.goog/?_x_tr_sl=en&_x_tr_tl=de",
    "https://www.przychodnia-zdrowie.pl/rejestracja/index.php?id=12",
    "https://www.b\u00fcrgerstiftung-m\u00fcnchen.de/spenden",
    "http://192.168.1.1:8080/login.php",
]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    used = []
    for name in ("getaddrinfo", "gethostbyname", "create_connection"):
        monkeypatch.setattr(socket, name, lambda *arguments, **options: used.append(arguments))
    yield
    assert not used


def subjects(*inputs, **options):
    found, reports = scanned(*inputs, **options)
    assert [report.status for report in reports] == ["ok"] * len(reports), reports
    return [each.subject for each in found]


def test_deceptive_urls_alert_with_their_trick_named():
    judged = score_urls(DECEPTIVE)
    for at, (url, reason) in enumerate(DECEPTIVE.items()):
        assert judged.alerts[at] and reason in " ".join(judged.explain(at)), (url, judged.explain(at))


def test_ordinary_links_do_not_alert():
    assert [url for url, alert in zip(ORDINARY, score_urls(ORDINARY).alerts, strict=True) if alert] == []


def test_a_wrapper_does_not_vouch_for_its_target():
    wrapped = "https://eur01.safelinks.protection.outlook.com/?url=https%3A%2F%2Fgarden.example%2F&data=05"
    judged = score_urls([wrapped, "https://garden.example/"])
    assert judged.scores[0] == judged.scores[1] and judged.explain(0)[1:] == judged.explain(1)


def test_what_only_tells_the_collector_changes_no_score():
    forms = ["https://www.fern-shop.example/a/", "HTTP://FERN-SHOP.EXAMPLE./a", "fern-shop[.]example/a?utm_source=x"]
    assert len(set(score_urls(forms).scores)) == 1


@pytest.mark.parametrize("url", [BAD, "hxxps[://]paypal.com.account-verify[.]example/", "paypal.com.verify(.)example"])
def test_an_argument_is_judged_as_given_and_not_fetched(url):
    [found], [report] = scanned(url)
    assert (found.detector, found.subject, found.peer, found.verdict) == ("url", url, None, "malicious")
    assert (found.details["brand"], report.format, report.status) == ("paypal", "url", "ok")


@pytest.mark.parametrize(
    "text",
    [
        f"{GOOD}\n{BAD}",
        f'Reported links\r\n\r\nURL\r\n"{BAD}"\r\n{GOOD} # fine\r\n',
        f"url,label\n{BAD},1\n{GOOD},0\n",
        f"Seen;URL\nMonday;{BAD}\nTuesday;{GOOD}\nFriday;\n",
        json.dumps({"url": BAD}) + "\n" + json.dumps({"url": GOOD}),
    ],
)
def test_lists_and_columns(tmp_path, text):
    (tmp_path / "links").write_text(text)
    assert subjects(tmp_path / "links") == subjects(tmp_path) == [BAD]
    assert sorted(subjects(tmp_path / "links", include_all=True)) == [BAD, GOOD]


def test_a_long_list_is_judged_in_slices_and_in_order(tmp_path):
    bad = [f"{BAD}?{number}" for number in range(3)]
    (tmp_path / "links").write_text("".join(f"{GOOD}\n" * 17_000 + f"{url}\n" for url in bad))
    (found, _), rows = scanned(tmp_path / "links"), (17_001, 34_002, 51_003)
    assert [(each.subject, each.details["row"]) for each in found] == [*zip(bad, rows, strict=True)]


def test_urls_in_a_folder_or_an_archive_are_never_fetched(tmp_path):
    (tmp_path / "links.csv").write_text(f"url,seen\n{BAD},1\n")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("links.txt", BAD)
    assert subjects(tmp_path, fetch=True) == [BAD, BAD]


def test_a_line_that_is_no_url_is_reported(tmp_path):
    (tmp_path / "links").write_text(f"{GOOD}\n\nsee above\n{BAD}\n")
    found, [report] = scanned(tmp_path / "links")
    assert (len(found), report.status, report.records) == (1, "partial", 3) and "line 3" in report.message


@pytest.mark.parametrize("text", ["203.0.113.7\n203.0.113.8\nbad.example\n", f"{'ab' * 16}\n{'cd' * 16}\n"])
def test_bare_indicators_point_to_intel(tmp_path, text):
    (tmp_path / "list").write_text(text)
    assert "--intel" in scanned(tmp_path / "list")[1][0].message


@pytest.mark.parametrize("entry", [BAD, "account-verify[.]example"])
def test_allow_lists_and_indicators_match(tmp_path, entry):
    (tmp_path / "list").write_text(entry)
    found, [report] = scanned(BAD, allow=tmp_path / "list")
    assert not found and report.suppressed == {entry: 1}
    found, _ = scanned(BAD, GOOD, intel=tmp_path / "list")
    assert sorted((each.detector, each.subject) for each in found) == [("intel", BAD), ("url", BAD)]


def test_allowing_a_redirector_does_not_hide_its_target(tmp_path):
    (tmp_path / "list").write_text("google.com")
    assert subjects(url := f"https://www.google.com/url?q={BAD}", allow=tmp_path / "list") == [url]


_PIECES = st.sampled_from(
    [
        *"/?#@:.%[]\\-\0\té0a",
        "xn--",
        "http://",
        "paypal",
        "%2e",
        "::1",
        "999",
        "x" * 300,
        "aHR0cHM6Ly",
        ".translate.goog",
    ]
)


@pytest.mark.slow
@settings(max_examples=12)
@given(st.lists(st.lists(_PIECES | st.text(max_size=3), max_size=8).map("".join), min_size=40, max_size=60))
def test_any_text_gets_a_score_and_a_reason(texts):
    judged = score_urls(texts)
    assert ((judged.scores >= 0) & (judged.scores <= 1)).all()
    assert judged.explain_all(pl.int_range(len(texts), eager=True).to_numpy()).list.len().min() >= 1


def test_observables_are_spelled_as_allow_lists_spell_them():
    urls = ["HTTP://A.Example", "http://a.example?Q=1#top", "https://U@a.example:8/B/?", "http://a.example/é?x=?"]
    assert normalize_urls(pl.Series(urls)).to_list() == [*map(normalize_url, urls)]


def test_brands_know_their_other_domains():
    assert "live.com" in get_sites("Office 365") and have_one_owner("youtube.com", "google.de")
    assert not have_one_owner("paypal.com", "google.com") and "github.io" not in get_sites("github")


def test_a_trained_model_learns_its_own_data(tmp_path):
    words = random.Random(0).sample(range(10_000), 600)
    urls = [f"https://{('garden', 'parcel')[at % 2]}{word}.example/" for at, word in enumerate(words)]
    pl.DataFrame({"URL": urls, "label": [0, 1] * 300}).write_csv(tmp_path / "urls.csv")
    trained = recipe.train(Training("url", [str(tmp_path / "urls.csv")], tmp_path / "model", lambda text: None))
    save_model(trained.model, trained.files)
    fresh = ["https://garden77777.example/", "https://parcel77777.example/"]
    assert subjects(*fresh, models=[str(tmp_path / "model")]) == fresh[1:]
    (tmp_path / "model/weights.npz").write_bytes((BUNDLED / "page/weights.npz").read_bytes())
    with pytest.raises(threatsift.ModelError, match="damaged"):
        subjects(*fresh, models=[str(tmp_path / "model")])


def test_look_alikes_of_an_own_domain_alert_and_the_domain_never_does():
    own, other = "https://paypal-login.harbourmill.example/verify.php", "https://harbourrnill.example/news/"
    assert subjects(own, other) == [own]
    [found], _ = scanned(own, other, own_domain="Harbourmill.example")
    assert (found.subject, found.details["brand"]) == (other, "harbourmill.example")
    with pytest.raises(threatsift.UsageError, match="own-domain"):
        scanned(own, own_domain="co.uk")


def test_padding_does_not_clear_a_url():
    target, padding = "paypal.com.account-verify.example/signin", "1" * 9000
    urls = [f"https://www.google.com:{padding}@{target}", f"https://www.google.com/url?a={padding}&q=https://{target}"]
    assert [each.verdict for each in scanned(*urls, include_all=True)[0]] == ["malicious", "not judged"]


def test_a_hidden_target_is_never_benign(tmp_path):
    hidden = [
        "https://bit.ly/3AbCdE", f"https://bit.ly/3AbCdE?u={GOOD}", "https://url.emailprotection.link/?b2eaIvbanms",
        "https://protect-eu.mimecast.com/s/AbCdEf", "https://url8123.tinybakery.co.uk/ls/click?upn=u001.Xk29dLpQ8aT",
        "https://eur01.safelinks.protection.outlook.com/?url=https%3A%2F%2Ft.co%2FAbCd",
    ]  # fmt: skip
    (tmp_path / "links").write_text("\n".join([*hidden, GOOD]))
    found, [report] = scanned(tmp_path / "links", include_all=True)
    assert {each.subject: each.verdict for each in found} == dict.fromkeys(hidden, "not judged") | {GOOD: "benign"}
    assert (report.status, report.judged) == ("partial", 1) and "6 of its links hid their target" in report.message


@pytest.mark.parametrize(("listed", "status"), [("bit.ly/3AbCdE", "ok"), ("other.example", "partial")])
def test_a_list_of_indicators_clears_no_hidden_target(tmp_path, listed, status):
    (tmp_path / "list").write_text(listed)
    found, [report] = scanned("https://bit.ly/3AbCdE", intel=tmp_path / "list")
    assert (report.status, bool(found)) == (status, status == "ok")


@pytest.mark.parametrize("between", [" ", ",", "; ", "\t"])
def test_a_second_url_on_a_line_is_judged_too(between):
    bad = "hxxps://paypal.com.account-verify[.]example/signin"
    found, [report] = scanned(f"{GOOD}\n{GOOD}\n{GOOD}{between}{bad}".encode())
    assert [(each.subject, each.details["row"]) for each in found] == [(bad, 3)] and report.judged == 4
