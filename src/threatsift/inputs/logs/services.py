"""The codes of `traffic.services` for the protocols that a monitor names."""

import polars as pl

from threatsift.traffic import services

# Of several, the first here counts: mail that turns to TLS is still mail.
_CODES = {
    "quic": services.QUIC, "smtp": services.SMTP, "ftp": services.FTP, "irc": services.IRC, "ssh": services.SSH,
    "dns": services.DNS, "http": services.HTTP, "http2": services.HTTP, "ssl": services.TLS, "tls": services.TLS,
}  # fmt: skip


def service_codes(names: pl.Series, is_unknown: pl.Series) -> pl.Series:
    """`is_unknown` says where the lack of a name means that a payload was looked at and not recognised."""
    spellings = names.drop_nulls().unique()
    codes = names.replace_strict(spellings, pl.Series(map(service_code, spellings), dtype=pl.UInt8), default=None)
    return codes.cast(pl.UInt8).set(codes.is_null() & is_unknown.fill_null(False), services.UNKNOWN)


def service_code(spelling: str) -> int | None:
    # Zeek puts a dash before a protocol that turned out not to be spoken.
    names = {name for name in spelling.lower().split(",") if not name.startswith("-")} - {"failed", "unknown"}
    return next((code for name, code in _CODES.items() if name in names), services.OTHER if names else None)
