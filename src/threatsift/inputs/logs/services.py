"""The codes of `traffic.services` for the protocols that a monitor names."""

import polars as pl

from threatsift.inputs.logs.columns import map_spellings
from threatsift.traffic import services

# Of several, the first here counts: mail that turns to TLS is still mail.
_CODES = {
    "quic": services.QUIC, "smtp": services.SMTP, "ftp": services.FTP, "irc": services.IRC, "ssh": services.SSH,
    "dns": services.DNS, "http": services.HTTP, "http2": services.HTTP, "ssl": services.TLS, "tls": services.TLS,
}  # fmt: skip


def encode_services(names: pl.Series, is_unknown: pl.Series) -> pl.Series:
    """Give each name its code. Where `is_unknown`, a missing name means that a payload was seen and not recognised."""
    codes = map_spellings(names, encode_service, pl.UInt8)
    return codes.set(codes.is_null() & is_unknown.fill_null(False), services.UNKNOWN)


def encode_service(spelling: str) -> int | None:
    """Return the code of a monitor's list of protocols, or None if the list names none."""
    # Zeek puts a dash before a protocol that turned out not to be spoken.
    names = {name for name in spelling.lower().split(",") if not name.startswith("-")} - {"failed", "unknown"}
    return next((code for name, code in _CODES.items() if name in names), services.OTHER if names else None)
