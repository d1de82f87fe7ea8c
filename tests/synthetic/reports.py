"""A morning's reports to a phishing desk, each with the reported message attached."""

from email.message import EmailMessage

from tests.synthetic import documents, mails

SIGN_IN = "https://login.microsoftonline.com.session-verify.example/owa/"
EXPIRY = "Your password expires today. Keep your current password here:"


def receive(sender, subject, text, reader, relay, files=()):
    """The message as it reaches the mill's server, which verifies its sender's domain."""
    domain, mail = sender.rpartition("@")[2].rstrip(">"), mails.message(text, files=files, subject=subject)
    mail.replace_header("From", sender)
    mail.replace_header("To", f"{reader}@harbourmill.example")
    received = EmailMessage()
    received["Authentication-Results"] = f"mx.harbourmill.example; dkim=pass header.d={domain}; dmarc=pass"
    received["Received"] = f"from out.{domain} (out.{domain} [{relay}]) by mx.harbourmill.example"
    for name, value in mail.items():
        received[name] = value
    received.set_payload(mail.get_payload())
    return received


def report(mail):
    wrapper = mails.message("Is this real?", files=[mail], subject=f"Fwd: {mail['Subject']}")
    wrapper.replace_header("From", str(mail["To"]))
    wrapper.replace_header("To", "phishing@harbourmill.example")
    wrapper.set_boundary("=_report_")
    return wrapper


def write_reports():
    code = ("mfa.pdf", "application/pdf", documents.pdf("Scan the code", drawing=documents.drawn_code(SIGN_IN)))
    archive = ("photos.rar", "application/octet-stream", b"Rar!\x1a\x07\0")
    reported = [
        receive("IT Helpdesk <it@notify-desk.example>", "Password expiry", f"{EXPIRY} {SIGN_IN}", "kim", "203.0.113.9"),
        receive(
            "Webmail <admin@mail-notice.example>", "Keep your mailbox", f"{EXPIRY} {SIGN_IN}", "sam", "203.0.113.9"
        ),
        receive("Security <mfa@mail-notice.example>", "Enrol again", "See the file.", "lee", "203.0.113.10", [code]),
        receive("Dana Reyes <dana@harbourrnill.example>", "Quick favour", "Are you at your desk?", "kim", "192.0.2.25"),
        receive("Florist <news@florist.example>", "Roses", "See https://florist.example/roses", "sam", "192.0.2.80"),
        receive("Pat Lund <pat@sawmill.example>", "Site photos", "As promised.", "lee", "192.0.2.81", [archive]),
    ]
    return mails.mailbox(*map(report, reported))
