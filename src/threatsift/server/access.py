"""Who may use the server: its token, the sessions that the token opens, and the names that it answers to."""

import hmac
import ipaddress
import time
from dataclasses import dataclass, field

from threatsift._util.listening import parse_listen_address
from threatsift.errors import UsageError

SESSION_S = 7 * 86_400
_SHORTEST_PUBLIC_TOKEN = 16


@dataclass(frozen=True)
class Access:
    """The token, the address on which the server listens, and the further `names` under which it is reached."""

    token: str = field(repr=False)
    host: str = "127.0.0.1"
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (self.token.isascii() and self.token.isprintable() and self.token and " " not in self.token):
            raise UsageError("THREATSIFT_TOKEN may hold only ASCII letters, digits and signs, without spaces")
        if (self.names or not self.is_on_loopback) and len(self.token) < _SHORTEST_PUBLIC_TOKEN:
            raise UsageError(f"beyond loopback, THREATSIFT_TOKEN needs at least {_SHORTEST_PUBLIC_TOKEN} characters")

    @property
    def is_on_loopback(self) -> bool:
        """Whether only this machine can reach the server."""
        return _is_loopback(self.host)

    def answers_to(self, authority: str) -> bool:
        """Tell whether a `Host` header names this server. Another name may be an attacker's, pointed at it by DNS."""
        has_port = authority.rpartition(":")[2].isdigit() and ":" in authority
        try:
            host = parse_listen_address(authority if has_port else f"{authority}:80", "Host")[0].lower()
        except UsageError:
            return False
        if not authority or authority.startswith(":"):
            return False
        if host in (self.host.lower(), *(name.lower() for name in self.names)) or _is_loopback(host):
            return True
        return not self.is_on_loopback and _parse_address(host) is not None

    def is_token(self, given: str) -> bool:
        """Compare a text with the token, in constant time."""
        return hmac.compare_digest(given.encode(errors="replace"), self.token.encode())

    def open_session(self) -> str:
        """Return the value of a cookie that stands for the token until it expires, and does not reveal it."""
        return self._sign(str(int(time.time()) + SESSION_S))

    def is_session(self, cookie: str) -> bool:
        """Tell whether a cookie was made with this token and has not expired."""
        expiry = cookie.partition(".")[0]
        is_signed = hmac.compare_digest(cookie.encode(errors="replace"), self._sign(expiry).encode(errors="replace"))
        return is_signed and int(expiry) > time.time()

    def _sign(self, expiry: str) -> str:
        message = f"session until {expiry}".encode(errors="replace")
        return f"{expiry}.{hmac.digest(self.token.encode(), message, 'sha256').hex()}"


def _parse_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _parse_address(host)
    return address.is_loopback if address else host.lower() == "localhost"
