"""Reading labels as people write them."""

from collections.abc import Sequence

import polars as pl

from threatsift.errors import InputError

LABEL_COLUMNS = (
    "label",
    "labels",
    "class",
    "attack",
    "is_attack",
    "malicious",
    "is_malicious",
    "target",
    "category",
    "y",
)
_BENIGN = (
    r"^(0|0[.,]0+|false|no|ok|good|clean|negative|background|ham|non[-_ ]?security|not[-_ ]?phish(ing)?)$"
    r"|^(flow=)?(from-|to-)?(benign|normal|legit)"
)


def is_attack(values: pl.Series, benign: Sequence[str] = ()) -> pl.Series:
    """True where the label names anything but benign traffic, and null where there is no label."""
    text = values.cast(pl.String).str.strip_chars().str.to_lowercase()
    text = text.set(text.is_in(["", "-", "nan", "(empty)"]).fill_null(False), None)
    return ~(text.is_in([value.lower() for value in benign]) if benign else text.str.contains(_BENIGN))


def family_names(values: pl.Series) -> pl.Series:
    """One spelling for each family: `DrDoS_LDAP` is `LDAP`, and `UDP-lag` is `UDPLag`."""
    names = values.cast(pl.String).str.strip_chars().str.replace(r"(?i)^drdos_", "").fill_null("unnamed")
    return names.str.replace(r"(?i)^udp[-_ ]?lag$", "UDPLag").str.replace(r"(?i)^benign$", "Benign")


def require_both_classes(labels: pl.Series, names: pl.Series, least: int = 10) -> None:
    attacks, benign = int(labels.sum()), int((~labels).sum())
    if not attacks or not benign:
        found = ", ".join(map(repr, names.unique().sort().head(6)))
        hint = "; if one of them means benign, name it with --benign" if attacks else ""
        raise InputError(f"the labels hold only one class ({found}), and learning needs two{hint}")
    if min(attacks, benign) < least:
        raise InputError(
            f"learning needs {least} distinct examples of each class; there are {benign:,} benign, {attacks:,} not"
        )
