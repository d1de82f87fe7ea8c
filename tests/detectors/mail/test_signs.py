"""The signs in a message's sender, links and wording. Each fraud stands beside the honest mail that resembles it."""

import pytest

import threatsift
from threatsift.detectors.mail.signs.table import KINDS
from threatsift.models.folder import load_model

ARRIVAL = "Received: from out.far.example (out.far.example [203.0.113.9]) by mx.harbourmill.example; date"
OWN = {"own_domain": ["harbourmill.example"], "own_person": ["Dana Reyes <dana.home@gmail.com>"]}
FAILED = "spf=fail smtp.mailfrom=far.example; dkim=fail; dmarc=fail (p={}) header.from={}"
BY_LIST = "spf=pass smtp.mailfrom=lists.example; dkim=fail; dmarc=fail (p={}) header.from={}"
LIST = "List-Post: <mailto:talk@lists.example>"
LOCKED = "Your account has been suspended. Verify your account at {}"
BILL = "We charged $499.99 for your order. If you did not authorize this, call 888-555-0142."
ELSEWHERE = "https://gardenclub.org/roses"


def write(sender, body="Hello", *headers, results=None, subject="Hello"):
    """Without other `results`, the receiver has verified the sender's domain."""
    domain = sender.rpartition("@")[2].rstrip(">")
    results = results or f"spf=pass smtp.mailfrom={domain}; dkim=pass header.d={domain}; dmarc=pass"
    lines = [f"Authentication-Results: mx.harbourmill.example; {results}", ARRIVAL, f"From: {sender}", *headers]
    return "\n".join([*lines, "To: kim@harbourmill.example", f"Subject: {subject}", "", body]).encode()


def judge(data, **options):
    (finding,) = threatsift.scan(data, include_all=True, on_input=lambda report: None, **options)
    return finding


FRAUD = {
    "own domain forged": write("a@harbourmill.example", results=FAILED.format("none", "harbourmill.example")),
    "own domain imitated": write("Sam <sam@harbourrnill.example>"),
    "own person imitated": write('"Reyes, Dana" <ceo.office@gmail.com>'),
    "protected domain forged": write("a@paypal.com", results=FAILED.format("reject", "paypal.com")),
    "brand as name": write("P a y P a l Support <a@florist.example>"),
    "brand in name": write("Microsoft Quarantine <a@florist.example>", LOCKED.format(ELSEWHERE)),
    "brand domain imitated": write("Service <a@micros0ft.com>"),
    "link text names another site": write("a@florist.example", f"<a href={ELSEWHERE}>www.chase.com</a>",
                                          "Content-Type: text/html"),
    "payment lure": write("Pat <pat@sawmill.example>", "Our bank details have changed.", "Reply-To: pat@gmail.com"),
    "address in name": write('"help@sawmill.org" <a@florist.example>', LOCKED.format(ELSEWHERE)),
    "own domain in name": write("harbourmill.example Admin <a@florist.example>", LOCKED.format(ELSEWHERE)),
    "role in name": write("IT Helpdesk <a@florist.example>", LOCKED.format(ELSEWHERE)),
    "address in link": write("Sam <a@florist.example>", LOCKED.format(f"{ELSEWHERE}#kim@harbourmill.example")),
    "brand in footer": write("Sam <a@florist.example>", LOCKED.format(ELSEWHERE) + "\n© 2026 Microsoft"),
    "page in storage": write("Offers <a@florist.example>", "https://storage.googleapis.com/b/index.html"),
    "lure to call": write("Billing <sam4@gmail.com>", BILL),
    "borrowed bill": write("Sam <a@florist.example>", "Norton: $295 will be deducted. To cancel, call 702 555-0126."),
    "lure to write": write("Sam <a@florist.example>", "I need you to buy gift cards. Email me at boss@gmail.com",
                           "Reply-To: boss@gmail.com"),
    "story of fraud": write("Sam <sam@gmail.com>", "Dear friend, as next of kin of my late client you get the fund."),
    "disguised letters": write("Sam <a@florist.example>", LOCKED.format(ELSEWHERE), subject="Yοur accοunt"),
}  # fmt: skip
HONEST = {
    "a colleague": write("Dana Reyes <dana@harbourmill.example>"),
    "her private address": write("Dana Reyes <dana.home@gmail.com>"),
    "a service that writes for her": write("Dana Reyes via Docusign <dse@docusign.net>", "Review and sign"),
    "a brand itself": write("PayPal <service@paypal.com>", LOCKED.format("https://www.paypal.com/signin")),
    "a brand's namesake": write("Chase Miller <cmiller@florist.example>", ELSEWHERE),
    "a shop's password reset": write("Florist <a@florist.example>", LOCKED.format("https://florist.example/reset")),
    "a shop's receipt": write("Florist <a@florist.example>", BILL),
    "a company and its customer": write("Amazon Benefits at Fidelity <a@fidelity.com>", LOCKED.format(ELSEWHERE)),
    "Outlook's own link": write("Sam <sam@gmail.com>", "Get Outlook for iOS https://aka.ms/o0ukef"),
    "a person called Chase": write("Chase <chase.m@gmail.com>"),
    "a plumber": write("Bob <bobplumbing@gmail.com>", "The invoice is for $450. Call 206-555-0142 to cancel."),
    "a service's own notice": write("Support <a@florist.example>", LOCKED.format("") + "to avoid suspension."),
    "a list": write("Sam <sam@florist.example>", ELSEWHERE, LIST, results=BY_LIST.format("none", "florist.example")),
    "a colleague on a list": write("a@harbourmill.example", ELSEWHERE, LIST,
                                   results=BY_LIST.format("reject", "harbourmill.example")),
    "a forwarder": write("a@paypal.com", results="arc=pass; " + FAILED.format("reject", "paypal.com")),
}  # fmt: skip


@pytest.mark.parametrize("sign", FRAUD)
def test_fraud_alerts_and_its_sign_is_named(sign):
    finding = judge(FRAUD[sign], **OWN)
    assert finding.verdict == "malicious" and sign in finding.details["signs"], finding.details["signs"]


@pytest.mark.parametrize("name", HONEST)
def test_honest_mail_that_resembles_it_does_not(name):
    finding = judge(HONEST[name], **OWN)
    assert finding.verdict == "benign", finding.details["signs"]


def test_a_forged_header_of_a_list_does_not_excuse_a_forged_brand():
    for results in (FAILED, BY_LIST):
        assert judge(write("a@paypal.com", LOCKED.format(ELSEWHERE), LIST, results=results.format("reject", "a"))).alert


def test_a_header_of_a_list_that_no_check_confirms_does_not_excuse_your_forged_domain():
    forged = write("a@harbourmill.example", "Hello", LIST, results=FAILED.format("none", "harbourmill.example"))
    assert judge(forged, **OWN).alert


@pytest.mark.parametrize("name", ["Amazon.co.jp", "PayPal.com", '"service@paypal.com"'])
def test_a_brands_site_is_that_brand_as_a_name(name):
    assert "brand as name" in judge(write(f"{name} <a@florist.example>")).details["signs"]
    assert not judge(write("Amazon.co.jp <a@amazon.co.jp>")).alert


@pytest.mark.parametrize(
    ("sender", "link", "verdict"),
    [("Florist <a@florist.example>", "https://bit.ly/3AbCdE", "not judged"),
     ("Dropbox <a@dropbox.com>", "https://bit.ly/3AbCdE", "benign"),
     ("Sam <sam@florist.example>", "https://u1.ct.sendgrid.net/ls/click?upn=a", "not judged"),
     ("Florist <a@florist.example>", "https://u1.ct.sendgrid.net/ls/click?upn=a", "benign")],
)  # fmt: skip
def test_verifying_a_domain_does_not_clear_a_hidden_target(sender, link, verdict):
    assert judge(write(sender, link)).verdict == verdict


def test_sending_from_the_links_own_domain_does_not_clear_the_link():
    assert judge(write("Upgrade <a@mailbox-upgrade-login.top>", "http://mailbox-upgrade-login.top/login.php")).alert


@pytest.mark.parametrize("sign", ["brand in name", "page in storage", "lure to call"])
def test_more_links_never_lower_a_score(sign):
    padding = "".join(f"\nhttps://site{at}.example/ https://en.wikipedia.org/{at}" for at in range(60))
    assert judge(FRAUD[sign] + padding.encode()).score >= judge(FRAUD[sign]).score


@pytest.mark.parametrize("person", ["", "dana@home.example", " <dana@home.example>"])
def test_an_own_person_needs_a_name(person):
    with pytest.raises(threatsift.UsageError, match="--own-person"):
        judge(HONEST["a colleague"], own_person=[person])


def test_the_bundled_weights_are_those_of_todays_signs():
    weights = load_model("mail").parameters["weights"]
    assert list(weights) == list(KINDS)
    assert all(kind.points[0] <= weights[name] <= kind.points[1] for name, kind in KINDS.items())


@pytest.mark.parametrize(
    ("indicator", "contact"),
    [("Sam@Florist.example", "sent"), ("florist.example", "sent"), ("boss[@]gmail[.]com", "answers"),
     ("203.0.113.0/24", "delivered"), ("far.example", "delivered"), ("other@florist.example", None)],
)  # fmt: skip
def test_indicators_match_senders_and_relays(tmp_path, indicator, contact):
    (tmp_path / "list.txt").write_text(indicator)
    mail = write("Sam <sam@florist.example>", "Hello", "Reply-To: boss@gmail.com")
    found = threatsift.scan(mail, intel=tmp_path / "list.txt")
    assert [list(each.details["contacts"]) for each in found] == ([[contact]] if contact else [])
