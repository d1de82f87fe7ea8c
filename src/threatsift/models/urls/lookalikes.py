"""Brands in the wrong place: spelled out, disguised by letters that look alike, or misspelt by one letter."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, kernel, step
from threatsift._util.threads import once
from threatsift.models.urls.grams import Texts
from threatsift.names.brands import IMITATED, brand_table

BRANDS = pl.Series(list(IMITATED))
# How closely a text has a brand, from least to most suspect.
ABSENT, MISSPELT, INSIDE, WORD, DISGUISED = range(5)
_VIEWS = ("own", "subdomain", "path")
# The brand that a URL borrows, or null.
BRAND = pl.coalesce(pl.when(pl.col(f"brand in {view}") > ABSENT).then(f"brand of {view}") for view in _VIEWS)
# A shorter name turns up inside other words, and is one letter away from them.
_SHORTEST_DISTINCT = 6
# So do these, as in "interactive" and "payday". Such names count only as whole words.
_INDISTINCT = ("interac", "revolut", "truist", "inpost", "paypay", "correos", "shopee", "ledger", "saison", "allegro")
_LATIN = str.maketrans(
    "аɑαвьЬсϲԁđеεёғɡһнħіıɩιјкκӏłмոηпоοøօрρԛгѕтτυսνѵԝωхχуүγᴢ",
    "aaabbbccddeeefghhhiiiijkkllmnnnooooppqrsttuuvvwwxxyyyz",
)
_SHAPES = np.frombuffer(bytes(range(256)).lower().translate(bytes.maketrans(b"01i345", b"olleas")), np.uint8)
_IS_LETTER = np.array([chr(byte).isalpha() and byte < 128 for byte in range(256)])
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8).copy()
_HYPHEN, _R, _N, _M, _V, _W = b"-rnmvw"


def displayed(host: str) -> str:
    """As a browser may show it, with punycode decoded."""

    def decoded(label: re.Match[str]) -> str:
        with suppress(UnicodeError):
            return label[1].encode().decode("punycode").encode(errors="replace").decode()
        return label[0]

    return re.sub(r"xn--([^.]{1,63})", decoded, host)


def _latin(host: str) -> str:
    letters = unicodedata.normalize("NFKD", displayed(host)).translate(_LATIN)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@once
def _brands() -> tuple[Array, ...]:
    """Their names, where each starts, which are distinct, and chains of those whose first two letters look the same."""
    names = Texts.of(BRANDS)
    firsts, nexts = np.full(1 << 16, -1, np.int16), np.empty(len(BRANDS), np.int16)
    for brand, start in enumerate(names.starts[:-1]):
        pair = int(_SHAPES[names.data[start]]) << 8 | int(_SHAPES[names.data[start + 1]])
        nexts[brand], firsts[pair] = firsts[pair], brand
    is_distinct = (BRANDS.str.len_bytes() >= _SHORTEST_DISTINCT) & ~BRANDS.is_in(_INDISTINCT)
    return names.data, names.starts, is_distinct.to_numpy(), firsts, nexts


def _found(texts: pl.Series, takes_misspelt: bool) -> tuple[Array, Array]:
    joined, found = Texts.of(texts), np.zeros((len(texts), 2), np.int16)
    _search(joined.data, joined.starts, _brands(), takes_misspelt, found)
    return found[:, 0].copy(), found[:, 1].copy()


def with_lookalikes(parts: pl.DataFrame) -> pl.DataFrame:
    """For the `own` label, the `subdomain` and the `path`, add the brand in it and how closely it is there."""
    columns: dict[str, pl.Series] = {}
    for view in _VIEWS:
        texts = parts[view]
        closeness, brands = _found(texts, view != "path")
        if view != "path" and len(coded := texts.str.contains("xn--", literal=True).arg_true().to_numpy()):
            shown = [displayed(host) for host in texts.gather(coded)]
            closeness[coded], brands[coded] = _found(pl.Series(map(_latin, shown), dtype=pl.String), True)
            is_hidden = np.array([BRANDS[int(at)] not in host for at, host in zip(brands[coded], shown, strict=True)])
            closeness[coded[is_hidden & (closeness[coded] >= INSIDE)]] = DISGUISED
        named = np.flatnonzero(closeness)
        pairs = pl.DataFrame({"at": named, "brand": BRANDS.gather(brands[named]), "site": parts["site"].gather(named)})
        owned = pairs.join(_owned(), on=("brand", "site"), how="semi")["at"].to_numpy()
        if view == "own":
            # Brands register misspellings in defence, but never link to them, and may let them lapse.
            is_defensive = np.isin(closeness[owned], (MISSPELT, DISGUISED)) & ~parts["is_popular"].to_numpy()[owned]
            columns["is_known"] = parts["is_known"].clone().scatter(owned[is_defensive], False)
            owned = owned[~is_defensive]
        closeness[owned] = ABSENT
        columns |= {f"brand in {view}": pl.Series(closeness), f"brand of {view}": BRANDS.gather(brands)}
    return parts.with_columns(**columns)


@once
def _owned() -> pl.DataFrame:
    return brand_table().filter(pl.col("brand").is_in(BRANDS.implode()))


@step
def _spelled(data: Array, at: Any, end: Any, name: Array) -> tuple[Any, Any]:
    """Where a look-alike of `name` that begins at `at` ends, or 0, and whether it is disguised."""
    is_disguised = False
    for place in range(len(name)):
        if place and at < end and data[at] == _HYPHEN and len(name) >= _SHORTEST_DISTINCT:
            at += 1
        if at >= end:
            return 0, False
        pair = int64(data[at]) << 8 | data[min(at + 1, end - 1)]
        if _SHAPES[data[at]] == _SHAPES[name[place]]:
            is_disguised |= _LOWER[data[at]] != name[place]
            at += 1
        elif at + 1 < end and pair == (_R << 8 | _N if name[place] == _M else (_V << 8 | _V) * (name[place] == _W)):
            at, is_disguised = at + 2, True
        else:
            return 0, False
    return at, is_disguised


@step
def _is_one_edit(word: Array, name: Array) -> bool:
    """Whether one letter is added, dropped or changed, or two neighbours are swapped."""
    shorter, head, tail = min(len(word), len(name)), 0, 0
    while head < shorter and word[head] == name[head]:
        head += 1
    while head + tail < shorter and word[len(word) - 1 - tail] == name[len(name) - 1 - tail]:
        tail += 1
    differing = max(len(word), len(name)) - head - tail
    if differing == 2 and len(word) == len(name):
        return bool(word[head] == name[head + 1] and word[head + 1] == name[head])
    return differing == 1


@kernel
def _search(data: Array, starts: Array, brands: tuple[Array, ...], takes_misspelt: bool, found: Array) -> None:
    names, name_starts, is_distinct, firsts, nexts = brands
    for item in range(len(found)):
        start, end, best, word = starts[item], starts[item + 1], 0, starts[item]
        for at in range(start, end):
            begins_word = at == start or not _IS_LETTER[data[at - 1]]
            if begins_word:
                word = at
            pair = int64(_SHAPES[data[at]]) << 8 | _SHAPES[data[min(at + 1, end - 1)]]
            if pair == _R << 8 | _N or pair == _V << 8 | _V:
                pair = (_M if pair >> 8 == _R else _W) << 8 | int64(_SHAPES[data[min(at + 2, end - 1)]])
            elif at + 2 < end and data[at + 1] == _R and data[at + 2] == _N:
                pair = pair & 0xFF00 | _M
            elif at + 2 < end and data[at + 1] == _V and data[at + 2] == _V:
                pair = pair & 0xFF00 | _W
            brand = firsts[pair]
            while brand >= 0:
                name = names[name_starts[brand] : name_starts[brand + 1]]
                after, is_disguised = _spelled(data, at, end, name)
                is_word = begins_word and (after == end or not _IS_LETTER[data[after]])
                if after and (is_distinct[brand] or (is_word and not (is_disguised and len(name) < 5))):
                    closeness = DISGUISED if is_disguised and begins_word else WORD if is_word else INSIDE
                    best = max(best, closeness << 24 | len(name) << 16 | brand)
                brand = nexts[brand]
            ends_word = _IS_LETTER[data[at]] and (at + 1 == end or not _IS_LETTER[data[at + 1]])
            length = at + 1 - word
            if takes_misspelt and best == 0 and ends_word and length >= _SHORTEST_DISTINCT:
                for other in range(len(nexts)):
                    name = names[name_starts[other] : name_starts[other + 1]]
                    is_near = name[0] == data[word] and abs(len(name) - length) <= 1
                    if is_near and is_distinct[other] and _is_one_edit(data[word : at + 1], name):
                        best = MISSPELT << 24 | other
        found[item, 0], found[item, 1] = best >> 24, best & 0xFFFF
