"""Messages in triage: their campaigns, what is blocked for them, and which senders can be allowed."""

import io
from dataclasses import replace
from email import message_from_bytes, policy

import pytest

import threatsift
from tests.detectors.mail.test_signs import FAILED, FRAUD, judge, write
from tests.synthetic.mails import mailbox, message
from threatsift.models.urls.scoring import UrlModel
from threatsift.output.formats.blocklist import BlocklistWriter
from threatsift.records.cases import Case
from threatsift.triage.cases.joining import Cases

BAD, WORSE = "http://paypal.com.account-verify.top/login.php", "http://appleid.apple.com.signin-secure.xyz/verify/"
STORY = " ".join(f"the {first}{second} is waiting" for first in "abcdef" for second in "uvwxyz")
PROGRAM = ("a.exe", "application/pdf", b"MZ\0")


def find_cases(*messages, **options):
    found = threatsift.scan(mailbox(*messages), cases=True, on_input=lambda report: None, **options)
    return [each for each in found if isinstance(each, Case)]


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [(write("a@a.example", BAD), write("b@b.example", f"{BAD}?b=2"), "a link"),
     (write("a@a.example", BAD), write("a@a.example", WORSE), "a sender"),
     (write("a@a.example", f"Kim, {STORY} {BAD}"), write("b@b.example", f"Sam, {STORY} {WORSE}"), "their wording"),
     (message("A", files=[PROGRAM]), bytes(message("B", files=[PROGRAM])).replace(b"supplier", b"b"), "a file")],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_messages_that_share_a_trait_are_one_case(first, second, shared):
    cases = find_cases(first, FRAUD["lure to call"], write("c@c.example"), second)
    (campaign,) = (case for case in cases if len(case.findings) == 2)
    assert len(cases) == 2 and campaign.title.startswith(f"2 messages that share {shared}:")


def test_a_shared_host_and_a_forged_brand_join_nothing():
    forged = {"results": FAILED.format("reject", "paypal.com")}
    pages = [write("a@paypal.com", f"https://storage.googleapis.com/{name}/index.html", **forged) for name in "ab"]
    assert [len(case.findings) for case in find_cases(*pages)] == [1, 1]


def test_a_later_message_joins_two_campaigns_and_a_listed_indicator_joins_its_message(tmp_path):
    (tmp_path / "list").write_text("signin-secure.xyz")
    mails = write("a@a.example", BAD), write("b@b.example", WORSE), write("a@a.example", WORSE)
    (case,) = find_cases(*mails, intel=tmp_path / "list")
    assert (case.subject, len(case.findings), case.kinds) == ("a@a.example", 5, ("message", "listed"))


def test_a_watch_gives_a_growing_campaign_under_one_id_and_ever_less_often():
    finding, cases = judge(write("a@a.example", BAD)), Cases(is_live=True)
    given = [case for number in range(300) for case in cases.add(replace(finding, id=str(number)))]
    assert len({case.id for case in given}) == 1 and 30 < len(given) < 60 and len(given[-1].findings) > 270


def list_blocked(data):
    writer = BlocklistWriter(stream := io.StringIO(), (), lambda remark: None)
    writer.write_finding(judge(data))
    writer.write_pending()
    return stream.getvalue().split()


def test_the_blocklist_has_the_lure_and_nothing_innocent():
    phish = write(
        "a@florist.example", f"{BAD} https://gardenclub.org/", results=FAILED.format("none", "florist.example")
    )
    report = message(
        "Is this real? https://our-own-shop.org/", files=[message_from_bytes(phish, policy=policy.default)]
    )
    assert list_blocked(bytes(report)) == ["paypal.com.account-verify.top"]
    assert list_blocked(write("PayPal <a@paypa1-billing.com>")) == ["paypa1-billing.com"]


def test_a_report_names_the_original_sender_and_nothing_of_the_reporter():
    original = message_from_bytes(write("IT <it@far.example>", BAD), policy=policy.default)
    finding = judge(bytes(message("Is this real?", files=[original])))
    assert (finding.details["from"], finding.details["reported_by"][:8]) == ("IT <it@far.example>", "Accounts")
    assert {each for each in finding.observables if each.role in ("signer", "author", "relay")} == {
        ("email", "it@far.example", "signer"),
        ("domain", "far.example", "signer"),
        ("address", "203.0.113.9", "relay"),
    }


@pytest.mark.parametrize(
    ("entry", "results", "alerts"),
    [("A@florist.example", None, False), ("a@florist.example", "spf=none; dkim=none", True),
     ("florist.example", None, True), ("203.0.113.9", None, True)],
)  # fmt: skip
def test_only_a_verified_address_allows_a_sender(tmp_path, entry, results, alerts):
    (tmp_path / "allow").write_text(entry)
    mail = write("a@florist.example", BAD, results=results)
    assert bool(list(threatsift.scan(mail, allow=tmp_path / "allow"))) == alerts


def test_the_links_of_many_files_are_scored_in_one_call(tmp_path, monkeypatch):
    calls, score = [], UrlModel.judge
    monkeypatch.setattr(UrlModel, "judge", lambda *arguments: calls.append(1) or score(*arguments))
    for number in range(6):
        (tmp_path / f"{number}.eml").write_bytes(write("a@a.example", f"{BAD}?one-call={number}"))
    (tmp_path / "5.eml").write_bytes(bytes(message(files=[("a.rar", "a/b", b"Rar!\x1a\x07\0")])))
    reports = []
    found = list(threatsift.scan(tmp_path, on_input=reports.append))
    assert [each.source for each in found] == [str(tmp_path / f"{number}.eml") for number in range(5)]
    assert [each.status for each in reports] == ["ok"] * 5 + ["partial"] and len(calls) == 1
