"""Reading labels as people write them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.sources import Source, expand
from threatsift.records.needs import make_column_key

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
    "attack_type",
)
# On a column's key. The flow label of IPv6 and the label of MPLS are fields of packets.
_LABEL_NAME = re.compile(
    r"(?<!flow)(?<!mpls)label|groundtruth|^(is)?(attack|malware|malicious|threat|anomaly|benign)"
    r"(cat|category|subcategory|class|family|id|name|type|subtype)?$|^(sub|multi|binary)?(category|class|family)(id|name)?$"
)
_BENIGN = (
    r"^(0|0[.,]0+|false|no|ok|good|clean|negatives?|background|ham|non[-_ ]?security|not[-_ ]?phish(ing)?)$"
    r"|^(flow=)?(from-|to-)?(benign|normal|legit)"
    # RT-IoT2022 labels its benign rows by their devices.
    r"|^(thing_speak|mqtt_publish|wipro_bulb)$"
)


def is_attack(values: pl.Series, benign: Sequence[str] = ()) -> pl.Series:
    """Return True where the label names anything but benign traffic, and null where there is no label."""
    text = values.cast(pl.String).str.strip_chars().str.to_lowercase()
    text = text.set(text.is_in(["", "-", "nan", "(empty)"]).fill_null(False), None)
    return ~(text.is_in([value.lower() for value in benign]) if benign else text.str.contains(_BENIGN))


def explain_label_column(column: pl.Series, labels: pl.Series) -> str | None:
    """Say what shows that a further column is a label too, such as the attack's family, or return None."""
    key = make_column_key(column.name)
    if key in LABEL_COLUMNS or _LABEL_NAME.search(key):
        return "its name marks a label"
    if column.dtype == pl.String and labels.n_unique() == 2:
        agrees = is_attack(column).fill_null(False) == labels
        if all(agrees.filter(rows).sum() >= 0.99 * int(rows.sum()) for rows in (labels, ~labels)):
            return "read as a label, it marks the same rows as benign"
    return None


def spell_families(values: pl.Series) -> pl.Series:
    """Give each family one spelling: `DrDoS_LDAP` is `LDAP`, and `UDP-lag` is `UDPLag`."""
    names = values.cast(pl.String).str.strip_chars().str.replace(r"(?i)^drdos_", "").fill_null("unnamed")
    return names.str.replace(r"(?i)^udp[-_ ]?lag$", "UDPLag").str.replace(r"(?i)^benign$", "Benign")


def require_both_classes(labels: pl.Series, names: pl.Series, least: int = 10) -> None:
    """Raise an error unless each class has `least` examples. `names` are the labels as they were written."""
    attacks, benign = int(labels.sum()), int((~labels).sum())
    if not attacks or not benign:
        found = ", ".join(map(repr, names.unique().sort().head(6)))
        hint = "; if one of them means benign, name it with --benign" if attacks else ""
        raise InputError(f"the labels hold only one class ({found}), and learning needs two{hint}")
    if min(attacks, benign) < least:
        raise InputError(
            f"learning needs {least} distinct examples of each class; there are {benign:,} benign, {attacks:,} not"
        )


def label_by_folder(folder: str, benign: Sequence[str] = ()) -> Iterator[tuple[Source, bool, str]]:
    """Yield each file with its label, from folders such as `benign/` and `phishing/`: this one, or those in it."""
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is neither a labelled table nor a folder")
    for source in expand([folder]):
        inside = Path(source.name).relative_to(folder).parts[:-1]
        word = inside[0] if inside else Path(folder).resolve().name
        yield source, bool(is_attack(pl.Series([word]), benign)[0]), word
