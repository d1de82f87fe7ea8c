"""`--webhook`: the record as the body of a POST. Any part of the URL may be a secret, so no message repeats it."""

import ssl
import time
from email.utils import mktime_tz, parsedate_tz

import httpx

from threatsift.errors import UsageError
from threatsift.output.hooks.interface import DeliveryError

TIMEOUT_S = 10.0
_HEADERS = {"Content-Type": "application/json", "User-Agent": "threatsift"}
_BUSY = (408, 425, 429)


class Webhook:
    option = "webhook"

    def __init__(self, url: str) -> None:
        try:
            self._url = httpx.URL(url.strip())
            is_usable = self._url.scheme in ("http", "https") and self._url.host and (self._url.port or 0) < 1 << 16
        except (httpx.InvalidURL, ValueError):
            is_usable = False
        if not is_usable or "%" in self._url.host:
            raise UsageError("--webhook takes a URL that begins with http:// or https:// and names a host")
        # A client would write the URL to the log of a program that calls us.
        self._transport = httpx.HTTPTransport()

    def deliver(self, line: bytes) -> None:
        limits = {"timeout": httpx.Timeout(TIMEOUT_S).as_dict()}
        request = httpx.Request("POST", self._url, content=line, headers=_HEADERS, extensions=limits)
        if self._url.userinfo:
            request = next(httpx.BasicAuth(self._url.username, self._url.password).auth_flow(request))
        try:
            response = self._transport.handle_request(request)
            response.close()
        except (httpx.HTTPError, OSError, UnicodeError) as error:
            raise DeliveryError(_describe_fault(error), may_pass=True) from None
        if not response.is_success:
            status = response.status_code
            pause_s = _read_retry_after(response.headers.get("Retry-After", "").strip())
            raise DeliveryError(f"answered with status {status}", status >= 500 or status in _BUSY, pause_s)

    def abort(self) -> None:
        self._transport.close()


def _read_retry_after(value: str) -> float:
    """Return the seconds that the header asks to wait, as a number or until a date, and 0 if it is neither."""
    if value.isdecimal():
        return float(value)
    try:
        date = parsedate_tz(value)
        return mktime_tz(date) - time.time() if date else 0
    except (ValueError, OverflowError):
        return 0


def _describe_fault(error: BaseException) -> str:
    if isinstance(error, httpx.TimeoutException):
        return f"did not answer within {TIMEOUT_S:g} s"
    while not isinstance(error, OSError) and (inner := error.__cause__ or error.__context__):
        error = inner
    if isinstance(error, ssl.SSLError):
        return f"could not be reached over TLS: {error.reason}"
    if isinstance(error, OSError) and error.strerror:
        return f"could not be reached: {error.strerror}"
    return "gave no HTTP answer"
