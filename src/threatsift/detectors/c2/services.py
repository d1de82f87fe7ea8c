"""What a server's port says about a channel before anything is measured."""

from collections.abc import Iterable

import numpy as np

from threatsift._util.arrays import Array
from threatsift.traffic.packets.schema import TCP

DNS = 53
# Periodic by design: time, names, addresses, discovery, monitoring, directories, tunnels and NAT keep-alives.
_HOUSEKEEPING_UDP = (
    53, 67, 68, 88, 123, 137, 138, 161, 162, 389, 427, 500, 514, 546, 547, 853, 1194, 1812, 1813, 1900, 2055, 3478,
    3479, 3544, 3702, 4500, 4739, 5060, 5351, 5353, 5355, 5683, 6343, 8125, 19302, 41641, 51820,
)  # fmt: skip
# Mail, shells, file sharing, databases, push and chat services, and the like, which poll or idle by design.
_APPLICATIONS_TCP = (
    20, 21, 22, 25, 53, 88, 110, 135, 139, 143, 179, 389, 445, 465, 515, 548, 554, 587, 631, 636, 853, 873, 993, 995,
    1194, 1433, 1521, 1723, 1883, 1935, 2049, 3268, 3306, 3389, 3478, 4070, 5060, 5061, 5222,
    5223, 5228, 5432, 5671, 5672, 5900, 5938, 6379, 6514, 7680, 8883, 9100, 9997, 10050, 10051, 27017,
)  # fmt: skip
_WEB = (80, 443, 8080, 8443)


def _mark_ports(udp: Iterable[int] = (), tcp: Iterable[int] = ()) -> Array:
    """Make a table with a place for each UDP port, and after those for each TCP port."""
    table = np.zeros((2, 1 << 16), bool)
    table[0, list(udp)] = table[1, list(tcp)] = True
    return table.ravel()


_KINDS = {
    "is_service": _mark_ports(_HOUSEKEEPING_UDP, _APPLICATIONS_TCP),
    "is_web": _mark_ports(_WEB, _WEB),
    "is_mailbox": _mark_ports(tcp=(110, 143, 993, 995)),
    # Telnet and IRC: the remote controls of old botnets, which little else still uses across the internet.
    "is_remote_control": _mark_ports(tcp=(23, 2323, 6697, *range(6660, 6670))),
}


def classify_ports(ports: Array, protocols: Array) -> dict[str, Array]:
    """Tell of each port whether it `is_service`, `is_web`, `is_mailbox` or `is_remote_control`."""
    places = ports + (protocols == TCP) * (1 << 16)
    return {kind: table.take(places) for kind, table in _KINDS.items()}
