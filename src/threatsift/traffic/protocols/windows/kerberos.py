"""The exchanges with a Kerberos server (RFC 4120, section 5.4). Each answer is an event."""

from typing import Any

from threatsift.traffic.protocols.der import split_elements
from threatsift.traffic.protocols.rows import Connection, EventRows, RecentItems

PORT = 88
TAGS = _AS_REQUEST, _AS_REPLY, _TGS_REQUEST, _TGS_REPLY, _ERROR = 0x6A, 0x6B, 0x6C, 0x6D, 0x7E
# The kinds of proof that a client knows its key: an encrypted time, a certificate in two forms, and FAST.
_PREAUTHENTICATION = {2, 14, 16, 136}
_NETBIOS_ADDRESS = 20
_MOST_REQUESTS = 20_000


class KerberosReader:
    """Pairs each answer with its request, since an error does not say whose logon failed."""

    def __init__(self, rows: EventRows) -> None:
        self._rows = rows
        self._requests: RecentItems[Connection, dict[str, Any]] = RecentItems(_MOST_REQUESTS)

    def read(self, connection: Connection, message: bytes) -> str | None:
        """Read a message of either side, and return the client's NetBIOS name if it gives that."""
        tag, fields = message[0], _read_fields(_unwrap(message))
        if tag == _AS_REQUEST:
            return self._read_logon(connection, fields)
        if tag == _TGS_REQUEST:
            self._requests[connection] = {"request": "TGS"}
        elif tag == _ERROR and 6 in fields:
            event: dict[str, Any] = {"client": _read_name(fields.get(8)), "service": _read_name(fields.get(10))}
            event |= self._requests.pop(connection, {})
            self._rows.add("kerberos", connection, **event, error=_read_number(fields[6]))
        elif tag in (_AS_REPLY, _TGS_REPLY):
            ticket = _read_fields(_unwrap(fields.get(5, b"")))
            event = self._requests.pop(connection, {}) | {
                "request": "AS" if tag == _AS_REPLY else "TGS",
                "client": _read_name(fields.get(4)),
                "service": _read_name(ticket.get(2)),
                "cipher": _read_cipher(ticket.get(3, b"")),
                "key_cipher": _read_cipher(fields.get(6, b"")) if tag == _AS_REPLY else None,
            }
            self._rows.add("kerberos", connection, **event, error=0)
        return None

    def _read_logon(self, connection: Connection, fields: dict[int, bytes]) -> str | None:
        body = _read_fields(fields.get(4, b""))
        proofs = {_read_number(each.get(1, b"")) for each in _read_list(fields.get(3, b""))}
        self._requests[connection] = {
            "request": "AS",
            "client": _read_name(body.get(1)),
            "has_preauth": not proofs.isdisjoint(_PREAUTHENTICATION) if body else None,
        }
        for address in _read_list(body.get(9, b"")):
            if _read_number(address.get(0, b"")) == _NETBIOS_ADDRESS:
                return _unwrap(address.get(1, b""))[:15].decode("cp437").strip(" \0")
        return None


def _unwrap(element: bytes) -> bytes:
    """Return the content of the first element."""
    return next(split_elements(element), (0, b""))[1]


def _read_fields(sequence: bytes) -> dict[int, bytes]:
    """Return the members of a sequence by the numbers that they are tagged with."""
    return _number_members(_unwrap(sequence))


def _read_list(sequence: bytes) -> list[dict[int, bytes]]:
    return [_number_members(content) for _, content, _ in split_elements(_unwrap(sequence))]


def _number_members(content: bytes) -> dict[int, bytes]:
    return {tag & 0x1F: member for tag, member, _ in split_elements(content)}


def _read_number(element: bytes) -> int:
    return int.from_bytes(_unwrap(element)[:4], signed=True)


def _read_cipher(encrypted_data: bytes) -> int | None:
    cipher = _read_fields(encrypted_data).get(0)
    return _read_number(cipher) if cipher else None


def _read_name(principal: bytes | None) -> str | None:
    """Join the parts of a principal's name, as in `cifs/files.example.org`."""
    parts = split_elements(_unwrap(_read_fields(principal or b"").get(1, b"")))
    return "/".join(part.decode(errors="replace") for _, part, is_whole in parts if is_whole) or None
