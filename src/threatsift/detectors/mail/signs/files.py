"""Signs in a message's attachments."""

from collections.abc import Iterator

from threatsift._util.phrases import quote
from threatsift.detectors.mail.evidence import MailEvidence
from threatsift.detectors.mail.signs.table import Sign
from threatsift.records.mail import Runnable

RUNNABLE_NOUNS: dict[Runnable, str] = {
    "program": "a program",
    "script": "a script",
    "source": "a script",
    "shortcut": "a shortcut",
    "disk image": "a disk image",
    "macro": "a document with macros",
}


def find_file_signs(evidence: MailEvidence) -> Iterator[Sign]:
    """Yield a sign for each file that runs, each attached page, and the first part that could not be read."""
    mail = evidence.mail
    for file in mail.attachments:
        # The members of a discussion list show each other their code.
        if file.runs_as and not (file.runs_as == "source" and mail.sender.list_address):
            reason = f"the attachment {quote(file.part)} is {RUNNABLE_NOUNS[file.runs_as]}"
            yield Sign("file runs", reason, attachment=file)
    for file, finding in evidence.pages:
        if finding.alert:
            yield Sign("page alerts", f"the attachment {quote(file.part)} resembles phishing", attachment=file)
        elif not file.part.endswith("!inline file"):
            yield Sign("attached page", f"the attachment {quote(file.part)} is a web page", attachment=file)
    for part, reason in mail.unread[:1]:
        yield Sign("unread part", f"not judged: {quote(part, 60)} {reason}")
