"""Messages, mailboxes and MHTML: what is read, what goes to `patch`, and the limits."""

import gzip
import io
import stat
import zipfile

import pytest
import pyzipper
from hypothesis import given, settings
from hypothesis import strategies as st

import threatsift
from tests.support import ROOT
from tests.synthetic.mails import mailbox, message, phishing, saved_page, zipped
from tests.synthetic.pages import ORDINARY, PHISHING
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.mail import limits, reader
from threatsift.inputs.mail.parts import read_message
from threatsift.inputs.streams import Stream
from threatsift.records.needs import Needs

PAGE, BYTES = PHISHING.encode(), "application/octet-stream"
PATCH = (ROOT / "examples/fix.patch").read_bytes()
DIFF, BAD_LINK = PATCH[PATCH.index(b"diff --git") :].decode(), "https://paypal.com.account-verify.example/signin"


def scanned(data, **options):
    reports = []
    return list(threatsift.scan(bytes(data), on_input=reports.append, **options)), reports[0]


@pytest.mark.parametrize(
    ("file", "part"),
    [(("счёт.htm", BYTES, PAGE), "счёт.htm"), (("a.pdf", "application/pdf", PAGE), "a.pdf"),
     (("a.svg", "image/svg+xml", b"<svg><foreignObject>%s</foreignObject></svg>" % PAGE), "a.svg"),
     (("a.zip", BYTES, zipped({"b.zip": zipped({"c.html": PAGE})})), "a.zip!b.zip!c.html"),
     (("a.html.gz", BYTES, gzip.compress(PAGE)), "a.html.gz!a.html"),
     (("a.mht", BYTES, saved_page(("https://www.paypal.com/", PHISHING))), "a.mht"),
     (phishing(), "forwarded message!statement.html"),
     (("a.eml", BYTES, bytes(phishing())), "a.eml!statement.html"),
     (("a.eml", "message/rfc822", bytes(phishing())), "a.eml!statement.html")],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_a_page_is_found_however_it_is_attached(file, part):
    (finding,), report = scanned(message(files=[("fine.html", "text/html", ORDINARY.encode()), file]))
    assert (finding.detector, finding.details["part"], finding.details["url"]) == ("mail", part, None)
    assert (report.format, report.status, report.records) == ("eml", "ok", 1)


@pytest.mark.parametrize(
    "saved",
    [lambda data: data.replace(b"\n", b"\r\n"), lambda data: b"\xef\xbb\xbf" + data, lambda data: b"\n\n" + data,
     lambda data: data.decode().encode("utf-16"), gzip.compress, lambda data: b"X-Long: a\n b\n" * 3000 + data,
     lambda data: b"%-10d\n%b<plist></plist>" % (len(data), data)],
)  # fmt: skip
def test_a_message_as_users_save_it(saved):
    assert [each.details["part"] for each in scanned(saved(bytes(phishing())))[0]] == ["statement.html"]


def with_saved_page_that_holds(kind, content):
    part = b"--b\nContent-Type: %b\n\n%b\n--b--" % (kind, content)
    return message(files=[("a.mht", BYTES, saved_page(("file:///a.htm", ORDINARY)).replace(b"--b--", part))])


def test_no_part_of_an_attached_saved_page_is_cleared_unread():
    _, report = scanned(with_saved_page_that_holds(b"application/x-mso", b"ActiveMime\0\0\x01"))
    assert report.status == "partial" and "a.mht!unnamed application/x-mso" in report.message
    (finding,), _ = scanned(with_saved_page_that_holds(BYTES.encode(), b"MZ\0\0"))
    assert finding.title.endswith("carries a program")
    assert scanned(with_saved_page_that_holds(b"font/woff2", b"wOF2\0\x01"))[1].status == "ok"


def test_the_body_is_never_judged_as_a_page():
    (finding,), _ = scanned(message(html=PHISHING), include_all=True)
    assert finding.details["pages"] == 0


def test_a_message_with_an_unread_part_is_not_called_benign():
    unread = message("https://www.wikipedia.org/", files=[("a.rar", BYTES, b"Rar!\x1a\x07\0")])
    (first, second), report = scanned(mailbox(unread, message()), include_all=True)
    assert first.verdict == "not judged" and 'not judged: "a.rar" is a RAR archive' in first.reasons
    assert (second.verdict, report.status) == ("benign", "partial") and "a.rar" in report.message


BASE64_BODY = b"Content-Type: text/html\nContent-Transfer-Encoding: base64\n\nPGEgaHJlZj0iLy9hLmV4YW1wbGUiPg==\n"


@pytest.mark.parametrize(
    ("data", "defect"),
    [(b"From: a\nX-Route : b\n" + BASE64_BODY, None), (b"EHLO a\nMAIL FROM:<a>\nDATA\nFrom: a\n" + BASE64_BODY, None),
     (b"From: a\n" + BASE64_BODY.replace(b"base64", b"Base64 (by the gateway)"), None),
     (b"From: a\nContent-Type: multipart/digest; boundary=b\n\n--b\n\nFrom: b\n" + BASE64_BODY + b"--b--\n", None),
     (b"From: a\nContent-Type: text/plain; charset=iso-2022-kr\n\nhttps://a.example/", None),
     (b"From: a\nContent-Type: text/html; charset=utf-7\n\n+ADw-a href=//a.example+AD4-", None),
     (b"From: a\nno header\n" + BASE64_BODY, "ambiguous"),
     (b"From: a\n" + BASE64_BODY.replace(b"PGEg", b"PG!Eg"), "base64"),
     (b"From: a\n" + BASE64_BODY.replace(b"\n\n", b"\nContent-Type: text/plain\n\n"), "conflicting"),
     (b"From: a\nContent-Type: text/plain\nContent-Transfer-Encoding: rot13\n\nhttps://a.example/", "unknown")],
)  # fmt: skip
def test_odd_mime_is_read_as_mail_programs_read_it_and_a_defect_is_said(data, defect):
    assert [link.url for mail in read_message(data, "").walk() for link in mail.links] == ["https://a.example/"]
    report = scanned(data)[1]
    assert (report.format, report.status) == ("eml", "partial" if defect else "ok")
    assert not defect or defect in report.message


def test_a_bare_separator_starts_a_message():
    assert scanned(mailbox(message()) + b"From \n" + bytes(message()))[1].records == 2


def list_unread(data):
    return [" ".join(part) for mail in read_message(bytes(data), "").walk() for part in mail.unread]


def list_pages(data):
    return [file.part for file in read_message(bytes(data), "").attachments if file.page]


def locked():
    with pyzipper.AESZipFile(buffer := io.BytesIO(), "w", encryption=pyzipper.WZ_AES) as archive:
        archive.setpassword(b"1234")
        archive.writestr("a.html", PAGE)
    return buffer.getvalue()


def nested(wrap, inner, times):
    for _ in range(times):
        inner = wrap(inner)
    return inner


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "cause"),
    [(locked, "encrypted"), (lambda: b"Rar!\x1a\x07\0", "RAR"), (lambda: zipped({"a": PAGE})[:-30], "corrupt"),
     (lambda: zipped({str(name): "" for name in range(1001)}), "1,000 parts"),
     (lambda: zipped({"a": bytes(3 << 20)}), "unpacks to more"),
     (lambda: nested(lambda data: zipped({"a": data}), PAGE, 25), "20 deep"),
     (lambda: b"From: a\nTo: b\n" + b"Content-Type: message/rfc822\n\n" * 5000, "20 deep"),
     (lambda: b"From: a\nContent-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\n" * 5000, "1,000 parts"),
     (lambda: bytes(message(" ".join(f"http://a.example/{at}" for at in range(5001)))), "5,000 links"),
     (lambda: b"<html>" + b"<div>" * 6000, "nested"), (lambda: bytes(phishing())[:-200], "cut short")],
)  # fmt: skip
def test_what_cannot_be_read_is_said_and_hides_nothing_else(make, cause, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "unpacked bytes", (2 << 20, "unpacks to more"))
    mail = message(files=[("a", BYTES, make()), ("b.html", BYTES, ORDINARY.encode())])
    assert cause in " ".join(list_unread(mail)) and "b.html" in list_pages(mail)


def test_the_pages_of_a_message_share_one_limit_on_tags(monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "tags", (1000, "has more than {:,} tags"))
    pages = zipped({f"{at}.html": "<br>" * (400 + at) for at in range(9)})
    mail = message(files=[("a.zip", BYTES, pages)])
    assert len(list_pages(mail)) == 2 and list_unread(mail) == ["a.zip has more than 1,000 tags"]


@pytest.mark.parametrize("link", ["http://a.example/", "http://[/"])
def test_repeated_and_broken_links_count_towards_a_limit(monkeypatch, link):
    monkeypatch.setitem(limits.LIMITS, "written links", (50, "has more than {} links, counting repeats"))
    assert list_unread(message(f"{link}\n" * 50)) == []
    assert list_unread(message(f"{link}\n" * 51)) == ["body has more than 50 links, counting repeats"]


def test_a_message_that_is_too_large_costs_only_itself(monkeypatch):
    monkeypatch.setattr(reader, "MAX_MESSAGE_BYTES", 5000)
    (finding,), report = scanned(mailbox(message("line\n" * 2000), phishing()))
    assert finding.subject.endswith(" #2") and (report.status, report.records, report.judged) == ("partial", 2, 1)


def test_patch_mails_go_to_patch():
    assert {scanned(data)[1].format for data in (PATCH, PATCH * 3, PATCH.partition(b"\n")[2])} == {"patch"}


def test_a_patch_does_not_hide_the_mail_around_it():
    found, report = scanned(PATCH + mailbox(phishing(), message()))
    assert sorted(each.detector for each in found) == ["mail", "patch"] and report.records == 3
    disguised = message(PATCH.decode(), files=[("a.html", "text/html", PAGE)], subject="[PATCH] Fix")
    assert "mail" in [each.detector for each in scanned(disguised)[0]]


@pytest.mark.parametrize(
    "lure",
    [{"text": f"{BAD_LINK}\n{DIFF}"}, {"text": DIFF, "files": [("a.exe", BYTES, b"MZ" + bytes(99))]},
     {"text": BAD_LINK, "subject": "[PATCH] Sign in"}],
)  # fmt: skip
def test_a_message_that_poses_as_a_patch_is_judged_as_mail(lure):
    honest = message(DIFF, subject="[PATCH] Fix")
    for data in (message(**lure), mailbox(honest, honest, message(**lure))):
        assert [each.detector for each in scanned(data)[0]].count("mail") == 1


@pytest.mark.parametrize(
    ("start", "verdict"),
    [("https://www.google.com:" + "1" * 9000 + "@", "malicious"), ("https://" + "\t" * 9000, "malicious"),
     ("https:" + "/" * 9000, "malicious"), ("https://www.google.com/url?a=" + "b" * 9000 + "&q=", "not judged")],
    ids=["user", "tabs", "slashes", "query"],
)  # fmt: skip
def test_padding_does_not_clear_a_link(start, verdict):
    data = message(html=f'<a href="{start}{BAD_LINK.removeprefix("https://")}">Open</a>')
    assert [each.verdict for each in scanned(data, include_all=True)[0]] == [verdict]


def test_a_saved_page_keeps_its_address_and_its_frames_are_judged():
    data = saved_page(("https://a.example/", ORDINARY), ("cid:1", "<p>An advert"), ("https://b.example/", PHISHING))
    found, report = scanned(data, include_all=True)
    assert [(each.details["url"], each.alert) for each in found] == [
        ("https://a.example/", False),
        ("https://b.example/", True),
    ]
    assert (report.format, report.status, report.skipped) == ("mhtml", "ok", {"frame without a form": 1})
    assert scanned(data[:-100])[1].status == "partial"


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.lists(st.lists(st.sampled_from(["From here\n", "\n", "To: a\n", "é"])), min_size=1, max_size=4),
    st.integers(1, 300),
)
def test_a_mailbox_gives_its_messages_however_it_arrives(bodies, size):
    data = mailbox(*(message("".join(body), subject=f"é {at}") for at, body in enumerate(bodies)))
    stream = Stream(data[at : at + size] for at in range(0, len(data), size))
    opened = reader.MailFile(Stream(iter([data])), "box", ReadCounts())
    opened._stream = stream  # recognising it would have joined the pieces
    titles = [mail.title for batch in opened.read(Needs.of("mails")) for mail in batch.mails]
    assert titles == [f"é {at}" for at in range(len(bodies))]


WHOLE = bytes(message("http://a.example/", "<a href=//b.example>", [phishing(), ("é.zip", BYTES, zipped({"a": PAGE}))]))
ODD = [b"\n", b"\xff", b"\0", b'"', b";", b"=?x?b?", b"; name*0*=x''%", b"; charset=idna", b"; boundary*=undefined''a"]


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 1200), st.integers(0, 9), st.sampled_from(ODD)), max_size=6))
def test_a_damaged_message_is_still_read(changes):
    data = bytearray(WHOLE)
    for at, length, text in changes:
        data[at : at + length] = text
    mail = read_message(bytes(data), "")
    text = "".join(
        [mail.title, mail.text, mail.sender.written, *list_unread(data), *(link.url + link.part for link in mail.links)]
    )
    assert text.encode(errors="replace").decode() == text


def test_winmail_dat_by_itself_is_not_taken_for_a_page():
    with pytest.raises(threatsift.InputError, match="winmail"):
        list(threatsift.scan(b"\x78\x9f\x3e\x22<html><body><p>Hello</p></body></html>"))


def test_a_large_outlook_message_is_known_without_its_name():
    assert scanned(b"\xd0\xcf\x11\xe0" + bytes(1 << 20) + "__substg1.0_".encode("utf-16-le"))[1].format == "msg"


def test_a_message_with_pictures_and_without_a_sender_is_no_saved_page():
    data = saved_page(("cid:1", ORDINARY)).replace(b"From: <Saved by Blink>", b"Message-ID: <a@a.example>")
    assert scanned(data)[1].format == "eml"


def test_a_zipped_program_that_is_marked_as_a_link_is_found():
    entry = zipfile.ZipInfo("invoice.exe")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    mail = read_message(bytes(message(files=[("a.zip", BYTES, zipped({entry: b"MZ"}))])), "")
    assert [file.runs_as for file in mail.attachments if file.runs_as] == ["program"]
