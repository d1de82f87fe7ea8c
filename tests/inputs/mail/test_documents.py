"""What is found in attachments: links in documents, QR codes, programs, and Outlook's messages."""

import base64
import gzip
import io
import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from tests.support import ROOT
from tests.synthetic.documents import docx, drawn_code, pdf, pdf_link, qr_picture, saved
from tests.synthetic.mails import message, zipped
from threatsift.inputs.mail import limits
from threatsift.inputs.mail.documents import rtf
from threatsift.inputs.mail.parts import read_message

URL, BYTES = "https://a.example/x?b=1", "application/octet-stream"
REMOTE_TEMPLATE = f'<Relationship Target="{URL}" Type="http://schemas.example/attachedTemplate"/>'
SCRIPT, HARMLESS = zipped({"a.js": "1"}), zipped({"a.txt": "Hello"})
MSG = (ROOT / "tests/fixtures/mail/link-in-rtf.msg").read_bytes()


def with_file(data, name="file", kind=BYTES):
    return read_message(bytes(message(files=[(name, kind, data)])), "")


def transparent_code():
    picture = Image.new("RGBA", qr_picture(URL).size, "black")
    picture.putalpha(ImageOps.invert(qr_picture(URL)))
    return saved(picture)


def pdf_with_file():
    import pypdfium2

    document = pypdfium2.PdfDocument(pdf())
    document.new_attachment("a.txt").set_data(URL.encode())
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def on_last_of(count, format, size=(200, 200)):
    first, *others = (Image.new("L", size) for _ in range(count - 1))
    return saved(first, format, save_all=True, append_images=[*others, qr_picture(URL)])


def calendar(line):
    folded = "\r\n ".join(line[start : start + 20] for start in range(0, len(line), 20))
    return f"BEGIN:VCALENDAR\r\n{folded}\r\nEND:VCALENDAR\r\n".encode()


CARRIERS = {
    "pdf link": lambda: pdf(annotation=pdf_link(URL)),
    "pdf button": lambda: pdf(annotation=pdf_link(URL, "Widget")),
    "pdf text": lambda: pdf(f"Go to {URL}"),
    "pdf opening": lambda: pdf(catalog=f"/OpenAction<</S/URI/URI<{URL.encode().hex()}>>>"),
    "pdf drawing": lambda: pdf(drawing=drawn_code(URL)),
    "pdf picture": lambda: saved(qr_picture(URL), "PDF"),
    "fifth page": lambda: on_last_of(5, "PDF"),
    "pdf file": pdf_with_file,
    "png": lambda: saved(qr_picture(URL)),
    "tiny png": lambda: saved(qr_picture(URL, scale=1)),
    "jpeg": lambda: saved(qr_picture(URL), "JPEG"),
    "inverted": lambda: saved(ImageOps.invert(qr_picture(URL))),
    "transparent": transparent_code,
    "ninth frame": lambda: on_last_of(9, "TIFF"),
    "word link": lambda: docx(target=URL),
    "word field": lambda: docx(
        f'<w:instrText>HYPERLINK "{URL[:12]}</w:instrText><w:instrText>{URL[12:]}"</w:instrText>'
    ),
    "word picture": lambda: docx(others={"word/media/image1.png": saved(qr_picture(URL))}),
    "opendocument": lambda: zipped({"mimetype": "a", "content.xml": f'<text:a xlink:href="{URL}">Open</text:a>'}),
    "rtf": lambda: rb'{\rtf1{\field{\*\fldinst{HYPERLINK "%b"}}{\fldrslt Open}}}' % URL.encode(),
    "calendar": lambda: calendar(f"DESCRIPTION:Join\\n{URL}\\, today"),
    "calendar file": lambda: calendar(f"ATTACH;ENCODING=BASE64:{base64.b64encode(URL.encode()).decode()}"),
    "link for a browser": lambda: f'<html><a href="microsoft-edge:{URL}">Open</a>'.encode(),
    "link for word": lambda: f'<html><a href="ms-word:ofe|u|{URL}">Open</a>'.encode(),
    "frame's own markup": lambda: f'<html><iframe srcdoc="&lt;a href=&quot;{URL}&quot;&gt;Open"></iframe>'.encode(),
    "code from a service": lambda: f'<html><img src="https://a.example/qr?data={quote(URL, safe="")}">'.encode(),
    "inline picture": lambda: b'<html><img src="data:image/png;base64,%b">' % base64.b64encode(saved(qr_picture(URL))),
}


@pytest.mark.parametrize("carrier", CARRIERS)
def test_the_one_link_of_a_file_is_found_whatever_its_name_and_type(carrier):
    mail = with_file(CARRIERS[carrier]())
    assert ([link.url for link in mail.links], mail.unread) == ([URL], ())


@pytest.mark.parametrize(
    ("name", "data", "runs_as"),
    [("a.pdf.exe", b"", "program"), ("a.pdf", b"MZ\x90\0" + bytes(60), "program"), ("a.VBS. ", b"MsgBox 1", "script"),
     ("a", b"#!/bin/sh\n", "source"), ("a.txt", b"[InternetShortcut]\n", "shortcut"),
     ("a.dat", bytes(32769) + b"CD001", "disk image"), ("a.docx", docx(others={"word/vbaProject.bin": "a"}), "macro"),
     ("a.docx", docx("<w:instrText>DDEAUTO c:\\windows\\cmd.exe /k</w:instrText>"), "macro"),
     ("a.ppsx", docx('<a:hlinkMouseOver action="ppaction://program"/>'), "macro"),
     ("a.zip", zipped({"__MACOSX/a.js": "1"}), "script"), ("shop.com", b"Our report", None), ("a.txt", b"MZ is", None)],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_a_file_that_runs_is_known_by_its_name_or_its_content(name, data, runs_as):
    assert with_file(data, name, "text/plain").attachments[-1].runs_as == runs_as


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"%PDF-1.7\0", "damaged PDF"), (b"\x89PNG\r\n\x1a\n", "damaged picture"), (b"\0\1\2", "not read"),
     (pdf(catalog="/OpenAction<</S/JavaScript/JS(1)>>"), "JavaScript"), (b"\x78\x9f\x3e\x22<html><body>", "TNEF"),
     (rb"{\rtf1{\object{\*\objdata 00}}}", "objects"), (MSG[:700], "cannot be parsed"),
     (docx(others={"word/_rels/settings.xml.rels": REMOTE_TEMPLATE}), "loads a template"),
     (saved(Image.new("1", (9000, 9000))), "pixels")],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_a_file_that_is_not_read_in_full_is_named(data, cause):
    mail = with_file(data, "a.html" if cause == "TNEF" else "a")
    assert cause in mail.unread[0].reason and not mail.attachments[0].page


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.zip", SCRIPT + HARMLESS), ("a.zip", HARMLESS + SCRIPT), ("a.zip", b"Hello " * 999 + SCRIPT),
     ("a.zip", saved(Image.new("L", (9, 9))) + SCRIPT),
     ("a.gz", b"\x1f\x8b\x08\x08" + bytes(6) + b"a.js\0" + gzip.compress(b"1")[10:])],
    ids=["first", "last", "behind text", "behind a picture", "named in the header"],
)  # fmt: skip
def test_a_script_is_found_wherever_a_program_would_unpack_it(name, data):
    assert [file.runs_as for file in with_file(data, name).attachments if file.runs_as] == ["script"]


def test_a_uuencoded_file_is_an_attachment():
    [file] = read_message(bytes(message("Look\nbegin 644 a.vbs\n#,2LQ\n`\nend\n")), "").attachments
    assert (file.part, file.runs_as) == ("a.vbs", "script")


def test_a_bare_name_with_a_path_is_a_link():
    text = "See (a.example/x), src/b.example/y, main.py/run, ann@c.example/z and https://d.example/?e=f.example/g."
    found = [link.url for link in read_message(bytes(message(text)), "").links]
    assert found == ["https://d.example/?e=f.example/g", "http://a.example/x"]


@pytest.mark.parametrize("body", ["█▀ ▄" * 99, "<table>" + "<td bgcolor=black></td>" * 250], ids=["text", "table"])
def test_a_drawn_code_is_not_passed_over(body):
    assert "may be a QR code" in read_message(bytes(message(html=body)), "").unread[0].reason


def test_a_piece_of_a_split_message_is_not_read_in_full():
    mail = read_message(b'From: a@a.example\nContent-Type: message/partial; id="a"; number=1\n\nTo: b\n\nHello', "")
    assert "another message" in mail.unread[0].reason


def test_a_link_that_starts_a_program_is_not_passed_over():
    mail = read_message(bytes(message(html='<a href="search-ms:crumb=location:\\\\203.0.113.9">Open</a>')), "")
    assert mail.unread == (("body", "has a link that starts a program by search-ms:"),)


@pytest.mark.slow
def test_a_document_that_takes_too_long_costs_only_itself(monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_SECONDS", 0.5)
    files = [("slow.rtf", BYTES, rb"{\rtf1" + b"{}" * 3_000_000), ("b.docx", BYTES, docx(target=URL))]
    mail = read_message(bytes(message(files=files)), "")
    assert mail.unread == (("slow.rtf", "takes too long to read"),) and mail.links[0].url == URL


def test_outlooks_html_is_taken_out_of_its_rtf_also_when_attached():
    saved_alone, attached = read_message(MSG, ""), with_file(MSG).enclosed[0]
    assert saved_alone.sender.address == attached.sender.address == "it@notify-desk.example"
    assert [link.url for link in saved_alone.links] == [link.url for link in attached.links]
    assert "session-verify.example" in saved_alone.links[0].url


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.text("a<>{}\\é銀😀 ", max_size=30))
def test_html_survives_its_way_through_rtf(html):
    def escape(letter):
        units = letter.encode("utf-16-le")
        numbers = (int.from_bytes(units[at : at + 2], "little", signed=True) for at in range(0, len(units), 2))
        special = {"é": r"\'e9", "{": r"\{", "}": r"\}", "\\": r"\\"}
        return special.get(letter) or (letter if letter.isascii() else "".join(rf"\u{each}?" for each in numbers))

    tag = "".join(map(escape, html))
    written = (
        rf"{{\rtf1\ansicpg1252\fromhtml1{{\fonttbl{{\f0 Arial;}}}}{{\*\htmltag64 {tag}}}\htmlrtf shown\htmlrtf0 }}"
    )
    assert rtf.decode_rtf(written.encode()) == html


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sampled_from(["pdf link", "png", "word link", "rtf", "calendar file", "msg"]), st.data())
def test_a_damaged_file_never_stops_the_message(carrier, data):
    damaged = bytearray(MSG if carrier == "msg" else CARRIERS[carrier]())
    for at in data.draw(st.lists(st.integers(8, len(damaged) - 1), min_size=1, max_size=8)):
        damaged[at] ^= 0xFF
    mail = read_message(bytes(message(files=[("a", BYTES, bytes(damaged)), ("b.txt", BYTES, b"www.b.example")])), "")
    assert mail.links[-1].url == "http://www.b.example/"


def test_outlooks_own_files_give_what_their_publishers_expect(data):
    for expected in json.loads((data / "outlook/expected.json").read_text()):
        file = next((data / "outlook").rglob(expected["file"]))
        if file.suffix == ".dat":
            assert "TNEF" in with_file(file.read_bytes(), "winmail.dat").unread[0].reason
            continue
        mail = read_message(file.read_bytes(), "")
        names = {each.part for each in mail.attachments} | {each.place for each in mail.enclosed}
        assert (expected.get("subject") or "").endswith(mail.title) or not expected.get("subject"), file
        assert mail.sender.address == (expected.get("sender_address") or mail.sender.address), file
        assert names >= set(expected.get("attachments") or ()) and not mail.unread, file


@pytest.mark.slow
@pytest.mark.parametrize(("count", "format", "cause"), [(101, "PDF", "100 pages"), (230, "TIFF", "too many frames")])
def test_pages_and_frames_that_were_not_searched_are_named(count, format, cause):
    assert cause in with_file(on_last_of(count, format, size=(8, 8))).unread[0].reason


def test_a_program_that_is_named_as_a_documents_thumbnail_is_found():
    mail = with_file(docx(others={"docProps/thumbnail.exe": b"MZ"}), "a.zip")
    assert [file.runs_as for file in mail.attachments if file.runs_as] == ["program"]
