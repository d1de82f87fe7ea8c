"""Links from addresses and names to their pages. They all lead into the console, so none can lead to an attacker."""

import ipaddress
import re
from urllib.parse import quote

from markupsafe import Markup, escape

from threatsift.traffic.addresses import is_ours, split_address

# In text that is already defanged, a name is told from a file by its brackets. What follows "word/" is a path
# or a version.
_MENTION = re.compile(
    r"(?<![\w.-])(?:"
    r"(?<!\w/)(?P<name>(?:[\w-]{1,63}\[\.\]){1,127}[\w-]{1,63})(?![\w…-])"
    r"|(?<!\w/)(?P<ipv4>\d{1,3}(?:\.\d{1,3}){3}(?:/\d\d?(?!\w))?)(?!\.?\w)"
    r"|(?<!:)(?P<ipv6>[\da-f]{0,4}(?::[\da-f]{0,4}){2,7}(?:/\d{1,3})?)(?![\w:])"
    r")",
    re.IGNORECASE,
)


def write_path(value: str) -> str:
    """Return the path of the page of an address, a network or a name."""
    try:
        is_host = is_ours(split_address(ipaddress.ip_network(value, strict=False).network_address), ())
    except ValueError:
        return f"/peers/{quote(value, safe='', errors='replace')}"
    return f"/{'hosts' if is_host else 'peers'}/{quote(value, safe='/:')}"


def add_links(text: str) -> Markup:
    """Escape defanged text, and link each address and name in it."""
    pieces, done = [], 0
    for mention in _MENTION.finditer(text):
        value = mention[0].replace("[.]", ".").lower()
        if mention["name"] or _is_network(value):
            link = Markup('<a href="{}">{}</a>').format(write_path(value), mention[0])
            pieces += [escape(text[done : mention.start()]), link]
            done = mention.end()
    return Markup().join([*pieces, escape(text[done:])])


def _is_network(text: str) -> bool:
    try:
        return bool(ipaddress.ip_network(text, strict=False)) and text != "::"
    except ValueError:
        return False
