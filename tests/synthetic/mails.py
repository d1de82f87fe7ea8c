"""Messages written for the tests."""

import io
import zipfile
from email.message import EmailMessage

from tests.synthetic.pages import PHISHING

SEPARATOR = b"From accounts@supplier.example Mon Jan  5 09:14:07 2026\n"


def message(text="The statement is attached.", html=None, files=(), subject="Your statement"):
    """Each file is a name, a type and bytes, or else a message to forward."""
    mail = EmailMessage()
    mail["From"], mail["To"] = "Accounts <accounts@supplier.example>", "user@example.com"
    mail["Subject"], mail["Date"] = subject, "Mon, 05 Jan 2026 09:14:07 +0000"
    mail.set_content(text)
    if html:
        mail.add_alternative(html, subtype="html")
    for file in files:
        if isinstance(file, EmailMessage):
            mail.add_attachment(file)
        else:
            mail.add_attachment(file[2], *file[1].split("/"), filename=file[0])
    for number, part in enumerate(part for part in mail.walk() if part.get_content_maintype() == "multipart"):
        part.set_boundary(f"=_{number}_")
    return mail


def phishing(form_target="next.php"):
    return message(files=[("statement.html", "text/html", PHISHING.replace("next.php", form_target).encode())])


def mailbox(*messages):
    return b"".join(SEPARATOR + bytes(each).replace(b"\nFrom ", b"\n>From ") + b"\n" for each in messages)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def saved_page(*pages):
    """MHTML, from the URL and the HTML of the page and of each frame."""
    head = 'From: <Saved by Blink>\nMIME-Version: 1.0\nContent-Type: multipart/related; boundary="b"\n\n'
    parts = (f"--b\nContent-Type: text/html\nContent-Location: {url}\n\n{html}\n" for url, html in pages)
    return f"{head}{''.join(parts)}--b--\n".encode()
