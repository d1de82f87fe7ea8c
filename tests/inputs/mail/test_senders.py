"""Who sent a message, and which of the headers about that can be believed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threatsift.inputs.mail.parts import read_message

ARRIVAL = "Received: from out.far.example (out.far.example [203.0.113.9]) by mx.home.example with ESMTP; date"
INSIDE = "Received: from mx.home.example (mx.home.example [10.0.0.2]) by box.home.example; date"
EARLIER = "Received: from pc ([198.51.100.7]) by out.far.example; date"
FAIL = "Authentication-Results: mx.home.example; spf=fail; dmarc=fail (p=REJECT) header.from=a.example"
PASS = "Authentication-Results: mx.home.example; dkim=pass header.d=a.example; dmarc=pass header.from=a.example"


def sender_of(*headers, body="Hello"):
    return read_message("\n".join([*headers, "", body]).encode(), "").sender


@pytest.mark.parametrize(
    ("headers", "dmarc"),
    [([INSIDE, FAIL, ARRIVAL], "fail"), ([FAIL, ARRIVAL, PASS], "fail"), ([ARRIVAL, FAIL, PASS], "fail"),
     ([FAIL, PASS], "fail"), ([ARRIVAL, EARLIER, PASS], None), ([ARRIVAL, "From: a@a.example", PASS], None),
     ([ARRIVAL, PASS.replace("mx.home", "mx.far")], None),
     (["Authentication-Results: mx.home.example; spf=none", FAIL, ARRIVAL], "fail")],
)  # fmt: skip
def test_only_the_receivers_own_results_count(headers, dmarc):
    results = sender_of(*headers).authentication
    assert (results.dmarc, results.signers, results.policy) == (dmarc, (), "reject" if dmarc else None)


def test_a_result_quoted_in_a_comment_is_none():
    header = 'Authentication-Results: mx.home.example; spf=none (of "a; dkim=pass header.d=a.example") smtp.mailfrom=b'
    assert sender_of(header, ARRIVAL).authentication.dkim is None


def test_relays_are_the_outside_servers_and_a_greeting_is_not_believed():
    lying = "Received: from [192.0.2.1] (unknown [203.0.113.5]) by mx.home.example"
    assert [relay.address for relay in sender_of(INSIDE, lying, EARLIER).relays] == ["203.0.113.5", "198.51.100.7"]


@pytest.mark.parametrize(
    ("header", "name", "address", "is_malformed"),
    [('"Reyes, Dana" <Dana@A.example>', "Reyes, Dana", "dana@a.example", False),
     ("dana@a.example (Dana)", "Dana", "dana@a.example", False),
     ('"Bank <help@bank.example>" <x@a.example>', "Bank <help@bank.example>", "x@a.example", False),
     ("=?utf-8?q?D=C3=A1na_=3Cb=40b.example=3E?= <x@a.example>", "Dána <b@b.example>", "x@a.example", False),
     ("Bank ,_<x@a.example>", "Bank ,_", "x@a.example", True),
     ("=?utf-8?q?Bank_=3Cx=40a.example=3E?=", "Bank", "x@a.example", True), ("Bank", "Bank", "", False)],
)  # fmt: skip
def test_the_address_is_the_one_that_an_answer_goes_to(header, name, address, is_malformed):
    sender = sender_of(f"From: {header}")
    assert (sender.name, sender.address, sender.is_malformed) == (name, address, is_malformed)


@pytest.mark.parametrize(
    "quote",
    ["---------- Forwarded message ---------\nFrom: IT <it@far.example>\nDate: Monday\nSubject: Expired\nTo: dana",
     "Von: IT [mailto:it@far.example]\nGesendet: Montag\nAn: Dana\nBetreff: Expired",
     "> From: IT <it@far.example<mailto:it@far.example>>\n> Subject: Expired"],
)  # fmt: skip
def test_a_quoted_message_has_its_own_sender(quote):
    forward, reply = (
        read_message(f"From: dana@home.example\nSubject: {prefix}: Expired\n\nReal?\n{quote}\n\nLog in".encode(), "")
        for prefix in ("Fwd", "Re")
    )
    assert [(each.sender.address, each.title) for each in forward.enclosed] == [("it@far.example", "Expired")]
    assert not reply.enclosed


@pytest.mark.parametrize(
    ("reporter", "title", "originals"),
    [("dana@home.example", "Is this real?", ["it@far.example"]), ("dana@home.example", "Re: Expired", []),
     ("eve@other.example", "Is this real?", [])],
)  # fmt: skip
def test_a_colleague_may_give_a_report_any_subject(reporter, title, originals):
    quote = "From: IT <it@far.example>\nSubject: Expired\n\nLog in"
    report = read_message(f"From: {reporter}\nTo: desk@home.example\nSubject: {title}\n\n{quote}".encode(), "")
    assert [each.sender.address for each in report.enclosed] == originals


PIECES = [
    "a",
    "@",
    "b.example",
    " ",
    '"',
    "<",
    ">",
    "(",
    ")",
    "[",
    "]",
    ";",
    ",",
    "=",
    "İ",
    "=?utf-8?b?",
    "?=",
    "from ",
    " by ",
]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from([*PIECES, "dkim=pass", "header.d=", "[1.2.3.4]"]), max_size=14).map("".join))
def test_any_header_gives_a_sender_whose_addresses_are_addresses(text):
    sender = sender_of(*(f"{name}: {text}" for name in ("Authentication-Results", "Received", "From", "Reply-To")))
    assert all("@" in each and each == each.lower() for each in filter(None, [sender.address, *sender.reply_to]))
