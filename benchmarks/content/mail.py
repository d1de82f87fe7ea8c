"""`scan` of a mailbox, a folder of messages and messages with a PDF, beside only parsing them with `email`."""

import sys

import polars as pl

from benchmarks.measuring import THREATSIFT, expect, measure, report
from tests.support import SHARED
from tests.synthetic import documents, mails

_PEER = """
import email, email.policy, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
    for part in message.walk():
        part.get_payload(decode=True)
    message["subject"]
"""


def time_scan(job, path, folder, count):
    def check(output, _):
        expect("findings", output.count('"detector": "mail"'), count)

    # A message that is not judged in full makes the scan exit with 2.
    command = ["sh", "-c", '"$@"; test $? -le 2', "sh", THREATSIFT, "scan", path, "--all", "--format", "jsonl"]
    peers = {"email, only parsing": measure([sys.executable, "-c", _PEER, folder], repeats=1)}
    report(f"scan, {job}", measure(command, repeats=2, check=check), peers)


def write_messages(folder, messages):
    folder.mkdir()
    for number, message in enumerate(messages):
        (folder / f"{number}.eml").write_bytes(bytes(message))
    return folder


def sample_messages(count):
    messages = pl.read_parquet(SHARED / "mail/messages.parquet")["raw"]
    return messages.sample(count, with_replacement=count > len(messages), seed=0)


def run(folder, scale):
    if not SHARED.is_dir():
        print("mail: skipped, as the real mail in ../shared is not here")
        return
    count = scale * 1000
    messages = sample_messages(count)
    files = write_messages(folder / "files", messages)
    (folder / "inbox.mbox").write_bytes(mails.mailbox(*messages))
    time_scan(f"a mailbox of {count:,} real messages", folder / "inbox.mbox", files, count)
    time_scan("the same as a file each", files, files, count)
    pdfs = (documents.pdf(f"Invoice {at}", documents.pdf_link(f"https://a{at}.example/"), pages=3) for at in range(50))
    files = write_messages(folder / "pdfs", (mails.message(files=[("a.pdf", "application/pdf", pdf)]) for pdf in pdfs))
    time_scan("50 messages with a PDF of three pages", files, files, 50)
