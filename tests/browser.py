"""Headless Chromium, driven through its debugging pipe."""

import json
import os
import subprocess
import time
from contextlib import contextmanager


class Browser:
    def __init__(self, process):
        self._process, self._unread, self._session, self.events = process, b"", {}, []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self._process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params, **self._session}).encode() + b"\0"
        )
        while "id" not in (message := self._next()):
            self.events.append(message)
        # A page that is being replaced cannot be asked anything.
        return message.get("result", {}) if method == "Runtime.evaluate" else message["result"]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        return answer.get("result", {}).get("value") if "exceptionDetails" not in answer else None

    def open(self, path):
        self.call("Page.navigate", url=path.as_uri())
        while self.evaluate("location.protocol + document.readyState") != "file:complete":
            pass

    def visit(self, url, until="true"):
        """Go to a page of a server on loopback, and wait until it is loaded and the expression holds."""
        self.evaluate("window.isOld = true")
        self.call("Page.navigate", url=url)
        self.wait_for(f"!window.isOld && document.readyState == 'complete' && ({until})")

    def wait_for(self, expression, patience_s=60):
        deadline = time.monotonic() + patience_s
        while not self.evaluate(f"Boolean({expression})"):
            assert time.monotonic() < deadline, (expression, self.evaluate("document.body.innerText"))
            time.sleep(0.02)

    def press(self, *keys):
        for key in keys:
            text, code = {"Enter": ("\r", 13), "Escape": ("", 27), "Tab": ("", 9)}.get(key, (key, 0))
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key, text=text, windowsVirtualKeyCode=code)

    def set_screen(self, width, height=900, scheme="light"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def _next(self):
        while b"\0" not in self._unread:
            piece = os.read(self._process.stdout.fileno(), 1 << 20)
            assert piece, "Chromium has ended"
            self._unread += piece
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def chromium(profile):
    # It resolves no name, so neither it nor a page can reach another host.
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-proxy-server"]
    options += ["--disable-quic", "--no-first-run", "--disable-component-update", "--disable-sync"]
    options += [
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--remote-debugging-pipe",
        f"--user-data-dir={profile}",
    ]
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "chromium", *options]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
