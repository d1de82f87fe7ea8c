"""The verdict on a message: its links, the part that decides, allow-lists and lists of indicators."""

import hashlib
import socket

import pytest

import threatsift
from tests.inputs.mail.test_wrappers_and_links import safe_link, v3
from tests.synthetic.mails import mailbox, message, phishing, zipped
from tests.synthetic.pages import PHISHING

BAD, WORSE = "http://paypal.com.account-verify.top/login.php", "http://appleid.apple.com.signin-secure.xyz/verify/"
TOKEN = "u001.Zx9Qk3-2BfL7wq8Vt1mN4pR6sY0aB2cD5eF8gH1jK3lM6nP9qS2tU5vW8xY-3D"


def judged(mail, **options):
    return list(threatsift.scan(bytes(mail), include_all=True, on_input=lambda report: None, **options))


def linking(*links):
    return message(html="".join(f'<a href="{url}">{text}</a>' for url, text in links))


def test_a_wrapped_link_decides_and_is_not_fetched(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments, **options: pytest.fail("a name was looked up"))
    (finding,) = judged(linking(("https://www.wikipedia.org/", "News"), (safe_link(v3(BAD)), "Sign in")), fetch=True)
    assert (finding.alert, finding.detector, finding.details["part"]) == (True, "mail", "body")
    assert (finding.details["url"], finding.details["wrappers"]) == (BAD, ["Safe Links", "Proofpoint"])


def test_each_message_has_one_finding():
    both = message(f"{BAD} {WORSE}", files=[("a.html", "text/html", PHISHING.encode())])
    found = judged(mailbox(both, message(), phishing()))
    assert [(each.subject[-2:], each.alert) for each in found] == [("#1", True), ("#2", False), ("#3", True)]
    assert sum(reason.endswith("alerts too") for reason in found[0].reasons) == 1


@pytest.mark.parametrize(("text", "detectors"), [("Mend it", ["patch"]), (BAD, ["mail", "patch"])])
def test_a_patch_mail_is_listed_twice_only_if_the_mail_is_suspect(text, detectors):
    diff = "---\ndiff --git a/a.c b/a.c\n--- a/a.c\n+++ b/a.c\n@@ -1 +1 @@\n-a\n+b\n"
    found = judged(message(f"{text}\n{diff}", subject="[PATCH] a: mend it"))
    assert sorted(each.detector for each in found) == detectors


@pytest.mark.parametrize("detector", ["page", "url", "mail"])
def test_choosing_a_detector_that_mail_uses_still_judges_messages(detector):
    found = judged(mailbox(phishing(), message(BAD)), detectors=[detector])
    assert [(each.detector, each.alert) for each in found] == [("mail", True)] * 2


def test_text_that_names_another_host_is_noted_and_raises_the_score():
    url = "https://gardenclub-leeds.org/account"
    plain, honest, misleading = (judged(linking((url, text)))[0] for text in ("Here", url, "www.mybank.com"))
    assert plain.score == honest.score < misleading.score
    assert "a link's text names mybank[.]com, but it leads to gardenclub-leeds[.]org" in misleading.reasons


@pytest.mark.parametrize("host", ["u123.ct.sendgrid.net", "url8412.gardenclub.org", "click.news.gardenclub.org"])
def test_a_click_tracker_does_not_alert(host):
    (finding,) = judged(linking((f"https://{host}/ls/click?upn={TOKEN}", "www.paypal.com")))
    assert finding.verdict == "not judged"


@pytest.mark.parametrize(
    "url",
    [f"https://a.r.us-east-1.awstrack.me/L0/{BAD}", f"https://paypal.com.account-verify.top/ls/click?upn={TOKEN}"],
)
def test_a_tracker_excuses_neither_its_destination_nor_its_imitator(url):
    assert judged(linking((url, "Here")))[0].alert


def test_many_links_do_not_add_up():
    urls = [f"https://gardenclub{number}.org/roses" for number in range(8)]
    assert judged(message(" ".join(urls)))[0].score == max(judged(message(url))[0].score for url in urls)


def test_links_to_well_known_sites_do_not_bury_a_bad_one():
    padding = " ".join(f"https://en.wikipedia.org/wiki/{number}" for number in range(200))
    assert judged(message(f"{padding} {BAD}"))[0].score == judged(message(BAD))[0].score


@pytest.mark.parametrize(
    ("entries", "alerts"),
    [(["account-verify.top"], True), (["account-verify.top", WORSE], True), (["supplier.example"], True),
     (["account-verify.top", WORSE, hashlib.sha256(PHISHING.encode()).hexdigest()], False)],
)  # fmt: skip
def test_an_allow_list_must_cover_every_part_that_alerts(tmp_path, entries, alerts):
    (tmp_path / "allow").write_text("\n".join(entries))
    mail = message(f"{BAD} {WORSE}", files=[("a.html", "text/html", PHISHING.encode())])
    assert bool(judged(mail, allow=tmp_path / "allow")) == alerts


def test_an_allowed_redirector_does_not_hide_its_destination(tmp_path):
    (tmp_path / "allow").write_text("awstrack.me")
    assert judged(message(f"https://a.r.us-east-1.awstrack.me/L0/{BAD}"), allow=tmp_path / "allow")[0].alert


def test_indicators_match_links_and_attached_pages(tmp_path):
    (tmp_path / "list.txt").write_text("listed.example\ncollect.example\n")
    form = b'<html><form action="https://collect.example/a"><input name="a"></form>'
    mail = message(safe_link("https://www.listed.example/a"), files=[("a.html", "text/html", form)])
    found = [each for each in judged(mail, intel=tmp_path / "list.txt") if each.detector == "intel"]
    assert sorted((each.peer, next(iter(each.details["contacts"]))) for each in found) == [
        ("collect.example", "posts"),
        ("listed.example", "links"),
    ]


def test_a_listed_hash_matches_a_file_in_an_archive(tmp_path):
    (tmp_path / "list.txt").write_text(hashlib.sha256(b"Hello").hexdigest().upper())
    mail = message(files=[("a.zip", "application/zip", zipped({"a.txt": "Hello"}))])
    (finding,) = threatsift.scan(bytes(mail), intel=tmp_path / "list.txt")
    assert finding.details["contacts"] == {"carries": 1}
