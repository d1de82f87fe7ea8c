"""The words that Zeek and Suricata both write for the codes of Windows protocols."""

import polars as pl

from threatsift.traffic import events
from threatsift.traffic.protocols.windows.interfaces import OPERATIONS

# RFC 4120's names, and the texts that MIT's server sends in their place.
_KERBEROS_ERRORS = {
    "KDC_ERR_C_PRINCIPAL_UNKNOWN": events.UNKNOWN_ACCOUNT, "CLIENT_NOT_FOUND": events.UNKNOWN_ACCOUNT,
    "KDC_ERR_PREAUTH_FAILED": events.WRONG_PASSWORD, "PREAUTH_FAILED": events.WRONG_PASSWORD,
    "KDC_ERR_PREAUTH_REQUIRED": 25, "NEEDED_PREAUTH": 25,
    "KDC_ERR_S_PRINCIPAL_UNKNOWN": 7, "KDC_ERR_CLIENT_REVOKED": 18, "KDC_ERR_KEY_EXPIRED": 23,
}  # fmt: skip
_GENERIC_ERROR = 60
_CIPHERS = {"aes128-cts-hmac-sha1-96": 17, "aes256-cts-hmac-sha1-96": 18, "rc4-hmac": events.RC4}


def parse_kerberos_error(word: pl.Expr) -> pl.Expr:
    """Give the number of an error. One that no finding needs becomes KRB_ERR_GENERIC."""
    code = word.replace_strict(_KERBEROS_ERRORS, default=_GENERIC_ERROR, return_dtype=pl.Int32)
    return pl.when(word.is_not_null()).then(code)


def parse_cipher(word: pl.Expr) -> pl.Expr:
    """Give the number of a Kerberos cipher."""
    return word.replace_strict(_CIPHERS, default=None, return_dtype=pl.Int32)


def name_operation(interface: pl.Expr, operation: pl.Expr) -> pl.Expr:
    """Replace the number of an operation by its name, where it has one."""
    return (interface + " " + operation).replace_strict(OPERATIONS, default=operation, return_dtype=pl.String)


def cut_to_share(path: pl.Expr) -> pl.Expr:
    r"""Take `C$` from `\\server\C$`."""
    return path.str.extract(r"([^\\]+)$")
