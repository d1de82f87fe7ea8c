"""A worker process. It reads the settings and then lists of jobs from standard input, and writes their results."""

import gc
import os
import pickle
import sys
from contextlib import suppress
from dataclasses import replace

from threatsift.errors import ThreatsiftError
from threatsift.server.scanning.judging import hold_bytes, judge_jobs, scan_contents

_WARM_UPS = (
    b"https://www.example.org/\n",
    b"From: a@example.org\nTo: b@example.org\nSubject: Hello\nContent-Type: text/html\n\n"
    b'<a href="https://example.org/a">Hello</a>\n',
)


def serve_jobs() -> None:
    """Answer until the server closes the pipe. Each message is a pickle, behind four bytes of its length."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not mix with the answers

    def send(message: object) -> None:
        content = pickle.dumps(message)
        answers.write(len(content).to_bytes(4) + content)
        answers.flush()

    with suppress(EOFError, BrokenPipeError):
        settings = pickle.load(sys.stdin.buffer)
        for content in _WARM_UPS:
            with suppress(ThreatsiftError):  # a list that cannot be read is reported with each job
                scan_contents({"warm-up": hold_bytes(content)}, replace(settings, state=None, include_all=True))
        # The models and libraries stay for good, and looking through them for garbage would delay an answer.
        gc.freeze()
        send([])
        while True:
            send(judge_jobs(pickle.load(sys.stdin.buffer), settings, send))
