"""`--webhook`: the record as the body of a POST. Any part of the URL may be a secret, so no message repeats it."""

import ssl
import time
from email.utils import mktime_tz, parsedate_tz

import httpx

from threatsift._util.phrases import join_words
from threatsift.errors import UsageError
from threatsift.output.hooks.bodies import BODIES
from threatsift.output.hooks.interface import DeliveryError

TIMEOUT_S = 10.0
_HEADERS = {"Content-Type": "application/json", "User-Agent": "threatsift"}
_BUSY = (408, 425, 429)
# These refuse one body. Any other refusal, such as 401 or 404, would meet the next record too.
_BAD_BODY = (400, 409, 413, 422)
_CHAT_HOSTS = {"hooks.slack.com": "slack", "webhook.office.com": "teams"}


class Webhook:
    """The hook that posts to a server. Without a `format`, it sends the record unless the host is that of a chat."""

    option = "webhook"

    def __init__(self, url: str, format: str | None = None) -> None:
        try:
            self._url = httpx.URL(url.strip())
            is_usable = self._url.scheme in ("http", "https") and self._url.host and (self._url.port or 0) < 1 << 16
        except (httpx.InvalidURL, ValueError):
            is_usable = False
        if not is_usable or "%" in self._url.host:
            raise UsageError("--webhook takes a URL that begins with http:// or https:// and names a host")
        chats = (chat for host, chat in _CHAT_HOSTS.items() if f".{self._url.host}".endswith(f".{host}"))
        self.format = format or next(chats, "record")
        if self.format not in BODIES:
            raise UsageError(f"--webhook-format takes {join_words(list(BODIES), 'or')}")
        # A client would write the URL to the log of a program that calls us.
        self._transport = httpx.HTTPTransport()

    def deliver(self, line: bytes) -> None:
        """Post this body, and raise `DeliveryError` unless the server takes it."""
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
            may_pass = status >= 500 or status in _BUSY
            raise DeliveryError(f"answered with status {status}", may_pass, pause_s, status not in _BAD_BODY)

    def abort(self) -> None:
        """Close the connection."""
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
    while not isinstance(error, OSError) and (error.__cause__ or error.__context__):
        error = error.__cause__ or error.__context__ or error
    if isinstance(error, ssl.SSLError):
        return f"could not be reached over TLS: {error.reason}"
    if isinstance(error, OSError) and error.strerror:
        return f"could not be reached: {error.strerror}"
    return "gave no HTTP answer"
