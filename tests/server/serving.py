"""A real server on loopback, in a thread of the test's own process."""

import threading
from contextlib import contextmanager
from queue import Queue

import httpx

from threatsift import serve

TOKEN = "a-token-for-the-tests"
MOST_UPLOAD_BYTES = 3_000_000
HOSTILE = '</code></script><img src=//a.example/x onerror="document.title=1"><a href="https://a.example/">x</a>'


@contextmanager
def serving(state):
    """Yield a client that has the token. The server must have nothing to complain of."""
    complaints, urls, stop = [], Queue(), threading.Event()
    options = {"state": state, "listen": 0, "host_name": "console.example", "workers": 1, "token": TOKEN}
    options |= {
        "max_upload": MOST_UPLOAD_BYTES // 10**6,
        "on_listening": urls.put,
        "say": complaints.append,
        "stop": stop,
    }
    thread = threading.Thread(target=serve, kwargs=options)
    thread.start()
    try:
        headers = {"Authorization": f"Bearer {TOKEN}"}
        with httpx.Client(base_url=urls.get(timeout=120), headers=headers, trust_env=False, timeout=300) as client:
            yield client
    finally:
        stop.set()
        thread.join()
    assert complaints == []
