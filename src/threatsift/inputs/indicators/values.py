"""From the text of each candidate to an entry: undoing defanging, telling its kind, and giving it one spelling."""

import ipaddress
import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from threatsift.names.defanging import refang_lines
from threatsift.records.indicators import KINDS, SCHEMA, make_masks, make_url_key
from threatsift.records.observables import normalize_domain
from threatsift.traffic.addresses import format_addresses, parse_addresses

col = pl.col
# What a reader gives. `line` counts lines or records, and `left_out` says why a candidate is not to be used.
CANDIDATES = pl.Schema({"line": pl.UInt32, "text": pl.String, "label": pl.String, "left_out": pl.String})
UNREADABLE = "unreadable"
OTHER_KIND = "of kinds that are not matched, such as MD5 and SHA-1 hashes"

IPV4 = r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}"
_IPV6 = r"[0-9a-f]{0,4}:[0-9a-f]{0,4}:[0-9a-f:.]{0,40}"
_NAME = r"(?:[a-z0-9_-]+\.)+[a-z][a-z0-9-]*[a-z0-9]\.?"
_HOST = rf"(?:{_NAME}|{IPV4}|\[{_IPV6}\])(?::[0-9]+)?"
_ENDPOINT = rf"(?:{IPV4}|\[{_IPV6}\])(?::[0-9]{{1,5}})?"
# The first that fits decides.
_SHAPES = {
    "address": rf"{IPV4}|{_IPV6}",
    "domain": _NAME,
    "network": rf"(?:{IPV4}|{_IPV6})/[0-9]{{1,3}}",
    "endpoint": _ENDPOINT,
    "range": rf"{IPV4}(?:-|/){IPV4}|{IPV4}-[0-9]{{1,3}}|(?:[0-9]{{1,3}}\.){{2}}(?:[0-9]{{1,3}}|\*)\.\*",
    "socket": rf"(?:tcp|udp|tls|ssl)://{_ENDPOINT}/?|{_ENDPOINT}/(?:tcp|udp)",
    "url": rf"[a-z][a-z0-9+.-]*://(?:[^/?#]*@)?{_HOST}(?:[/?#].*)?|{_HOST}[/?].*",
    "decorated domain": rf"(?:\*?\.|\|\|)?{_NAME}(?::[0-9]+|\^(?:\$.*)?)?",
    "ja3": r"[0-9a-f]{32}",
    "ja4": r"[tqd][0-9sd][0-9][di][0-9]{4}[a-z0-9]{2}_[0-9a-f]{12}_[0-9a-f]{12}",
    "email": rf"[^@ ]+@{_NAME}",
    "sha256": r"[0-9a-f]{64}",
    "other": r"[0-9a-f]{40,128}|as[0-9]+|cve-[0-9-]+",
}
_LONGEST = 8192


def refang_entries(texts: pl.Series) -> pl.Series:
    """Undo defanging, and the backslash that some lists put before each dot.

    That is for lists alone. In a link, a browser reads a backslash as a slash, so it ends the host.
    """
    return refang_lines(texts).str.replace_all("\\.", ".", literal=True)


def add_shapes(candidates: pl.DataFrame) -> pl.DataFrame:
    """Add the text in `lower` case and its `shape`, which is null where it is no indicator."""
    texts = candidates["text"].fill_null("").str.strip_chars(" \t\"'<>`,;\u00a0\u200b")
    foreign = (texts.str.len_bytes() != texts.str.len_chars()).arg_true()
    if len(foreign):
        texts = texts.scatter(foreign, [_encode_host(text) for text in texts.gather(foreign)])
    lower, shapes = texts.str.to_lowercase(), np.full(len(texts), len(_SHAPES), np.uint8)
    rest = pl.DataFrame({"lower": lower}).with_row_index().filter(col("lower").str.len_bytes() <= _LONGEST)
    for number, pattern in enumerate(_SHAPES.values()):
        fits = rest["lower"].str.contains(f"^(?:{pattern})$")
        shapes[rest["index"].filter(fits).to_numpy()] = number
        rest = rest.filter(~fits)
    names = pl.Series([*_SHAPES, None], dtype=pl.Enum(list(_SHAPES)))
    return candidates.with_columns(text=texts, lower=lower, shape=names.gather(shapes))


def _encode_host(text: str) -> str:
    scheme, mark, rest = text.partition("://") if "://" in text else ("", "", text)
    host, slash, path = rest.partition("/")
    with suppress(ValueError):
        return f"{scheme}{mark}{normalize_domain(host[:300])}{slash}{path}"
    return text


def build_entries(candidates: pl.DataFrame, name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the entries of the list of this name, and the `line`, `text` and reason (`left_out`) of the rest."""
    shape = col("shape")
    reason = pl.when(shape.is_null()).then(pl.lit(UNREADABLE)).when(shape == "other").then(pl.lit(OTHER_KIND))
    candidates = candidates.with_columns(col("left_out").fill_null(reason))
    rest, parts = [candidates.filter(col("left_out").is_not_null())], [pl.DataFrame(schema=SCHEMA)]
    for rows in candidates.filter(col("left_out").is_null()).partition_by("shape"):
        rows = _spell_entries(rows, rows["shape"][0]).with_columns(list=pl.lit(name))
        rest.append(rows.filter(col("indicator").is_null()).with_columns(left_out=pl.lit(UNREADABLE)))
        columns = [
            (col(each) if each in rows else pl.lit(None)).cast(kind).alias(each) for each, kind in SCHEMA.items()
        ]
        parts.append(rows.filter(col("indicator").is_not_null()).select(columns))
    usable = pl.concat(parts).filter(col("indicator").is_first_distinct())
    return usable, pl.concat(each.select("line", "text", "left_out") for each in rest).sort("line")


def _spell_entries(rows: pl.DataFrame, shape: str) -> pl.DataFrame:
    """Add the columns of an entry. The `indicator` is null where a closer look shows a fault."""
    lower = col("lower")
    if shape == "range":
        networks = pl.Series([list(_list_networks(text)) or [""] for text in rows["lower"]])
        return _spell_addresses(rows.with_columns(lower=networks).explode("lower"), "network")
    if shape == "socket":
        return _spell_addresses(rows.with_columns(lower.str.replace_all("^[a-z]+://|/[a-z]*$", "")), "endpoint")
    if shape in ("address", "network", "endpoint"):
        return _spell_addresses(rows, shape)
    if shape == "url":
        urls = rows.with_columns(kind=pl.lit("url", KINDS), indicator="text", key=make_url_key(lower))
        # TLS sends no name to a bare address, so only its connections can show such a server.
        servers = rows.filter(lower.str.contains(f"^https://{_ENDPOINT}/?$"))
        endpoint = lower.str.replace_all("^https://|/$", "").str.replace(r"^([0-9.]+|.*\])$", "${1}:443")
        return pl.concat([urls, _spell_addresses(servers.with_columns(endpoint), "endpoint")], how="diagonal")
    if shape == "decorated domain":
        shape, lower = "domain", lower.str.extract(f"({_NAME})")
    rows = rows.with_columns(kind=pl.lit(shape, KINDS), key=lower.str.strip_suffix("."))
    return rows.with_columns(indicator="key")


def _list_networks(text: str) -> Iterator[str]:
    """List the networks in `first-last` or `address/mask`, also as `192.0.2.1-9` or `192.0.2.*`."""
    if "*" in text:
        text = f"{text.replace('*', '0')}-{text.replace('*', '255')}"
    text = re.sub(r"^(.*\.)([0-9]+)-([0-9]+)$", r"\1\2-\1\3", text)
    with suppress(ValueError):
        if "/" in text:
            yield str(ipaddress.ip_network(text, strict=False))
        else:
            first, last = (ipaddress.IPv4Address(bytes(map(int, end.split(".")))) for end in text.split("-"))
            yield from map(str, ipaddress.summarize_address_range(first, last))


def _spell_addresses(rows: pl.DataFrame, shape: str) -> pl.DataFrame:
    text, number = rows["lower"], pl.repeat(None, rows.height, dtype=pl.Int32, eager=True)
    if shape != "address":
        tail = r"/[0-9]+$" if shape == "network" else r":[0-9]+$"
        text, number = text.str.replace(tail, ""), text.str.extract(tail, 0).str.slice(1).cast(pl.Int32)
    high, low = parse_addresses(text)
    unwritten = 96 * (~text.str.contains(":", literal=True)).cast(pl.Int32)
    length = number + unwritten if shape == "network" else pl.repeat(128, rows.height, dtype=pl.Int32, eager=True)
    # A prefix of no bits would list everything.
    is_valid = (low.is_not_null() & (length > unwritten) & (length <= 128) & (number.fill_null(0) < 65_536)).fill_null(
        False
    )
    length = length.fill_null(128).clip(0, 128)
    kept = np.array([make_masks(bits) for bits in range(129)])[length.to_numpy()]
    high, low = (pl.Series(half.fill_null(0).to_numpy() & kept[:, at]) for at, half in enumerate((high, low)))
    port = number.cast(pl.UInt16, strict=False) if shape == "endpoint" else pl.lit(None, pl.UInt16)
    rows = rows.with_columns(high=high, low=low, length=length, listed_port=port, shown=format_addresses(high, low))
    shown, is_network = col("shown"), col("length") < 128
    if shape != "address":
        is_ipv6 = shown.str.contains(":", literal=True)
        network = pl.format("{}/{}", shown, col("length") - pl.when(is_ipv6).then(0).otherwise(96))
        endpoint = pl.format("{}:{}", pl.when(is_ipv6).then("[" + shown + "]").otherwise(shown), "listed_port")
        shown = pl.when(is_network).then(network).otherwise(endpoint).fill_null(shown)
    kind = pl.when(is_network).then(pl.lit("network", KINDS)).otherwise(pl.lit("address", KINDS))
    return rows.with_columns(kind=kind, indicator=pl.when(is_valid).then(shown))
