"""The address in an option that listens."""

import re

from threatsift.errors import UsageError

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]:|(?P<host>[^:\[\]]*):)?(?P<port>[0-9]{1,5})")


def parse_listen_address(text: str, option: str) -> tuple[str, int]:
    """Parse `[HOST:]PORT`, the value of `option`. Without a host, the address is loopback."""
    match = _ADDRESS.fullmatch(text.strip())
    if not match or int(match["port"]) >= 1 << 16:
        raise UsageError(f"{option} takes PORT or HOST:PORT, such as 2055, 0.0.0.0:2055 or [::]:2055, not {text!r}")
    return match["ipv6"] or match["host"] or "127.0.0.1", int(match["port"])
