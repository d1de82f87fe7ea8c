"""The one measure of how closely a text spells a name, for the bundled brands and for the user's own domains.

Characters that look alike cost nothing: those of other scripts by Unicode's table of confusables, and digits and
pairs of letters by `lists/look-alike-letters.txt`. Hyphens and dots within a name cost nothing either. Beyond those, a
word may have one typing error: a character that is added, dropped or changed, or two neighbours that are swapped.
"""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, kernel, step
from threatsift._util.texts import Texts
from threatsift.names.lists import read_lines

CONFUSABLES, _MORE_LOOK_ALIKES = "confusables.txt", "look-alike-letters.txt"
# How closely a text has a name, from the least suspect to the most.
ABSENT, MISSPELT, INSIDE, WORD, DISGUISED = range(5)
# A shorter name turns up inside other words, and is one letter away from them.
SHORTEST_DISTINCT = 6
# The disguise of a shorter name is as likely a serial number, such as `a01`, unless it is the whole text.
_SHORTEST_DISGUISED = 5
_HYPHEN, _DOT = b"-."
_IS_LETTER = np.array([chr(byte).isalpha() and byte < 128 for byte in range(256)])
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8).copy()


@dataclass(frozen=True)
class SoughtName:
    """A name to look for, in lower-case ASCII."""

    name: str
    # Whether it counts inside other words, and with a typing error.
    is_distinct: bool
    # Whether that error may be in its first letter. Among many names, that finds too much: `finance` for `binance`.
    first_letter_may_differ: bool = False


class Likeness(NamedTuple):
    """For each text: its `closeness` to the closest target, that target's position, and whether it is all the text."""

    closeness: Array
    target: Array
    is_whole: Array


def decode_punycode(host: str) -> str:
    """Return a host name as a browser may show it."""

    def decode_label(label: re.Match[str]) -> str:
        with suppress(UnicodeError):
            return label[1].encode().decode("punycode").encode(errors="replace").decode()
        return label[0]

    return re.sub(r"xn--([^.]{1,63})", decode_label, host)


def convert_to_latin(text: str) -> str:
    """Return a text in lower case, without accents, and with each confusable character as the ASCII it passes for."""
    letters = unicodedata.normalize("NFKD", text).lower().translate(_load_confusables())
    return "".join(letter for letter in letters if unicodedata.category(letter) not in ("Mn", "Cf"))


@cache
def _load_confusables() -> dict[int, str]:
    pairs = (*_read_spellings(CONFUSABLES), *_read_spellings(_MORE_LOOK_ALIKES))
    return {ord(other): meant for meant, other in pairs if not other.isascii()}


def _read_spellings(file: str) -> list[tuple[str, str]]:
    """Return what is meant and what passes for it, in pairs."""
    return [(meant, other) for meant, *others in map(str.split, read_lines(file)) for other in others]


@cache
def _load_shapes() -> tuple[Array, Array]:
    """Return the letter that each byte passes for, and that which each pair of those passes for, or 0."""
    shapes, pairs = _LOWER.copy(), np.zeros((256, 256), np.uint8)
    for meant, other in _read_spellings(_MORE_LOOK_ALIKES):
        if len(other) == 2:
            pairs[ord(other[0]), ord(other[1])] = ord(meant)
        elif other.isascii():
            shapes[[ord(other), ord(other.upper())]] = ord(meant)
    return shapes, pairs


class NameSearch:
    """A search for any of some names in whole columns of texts."""

    def __init__(self, targets: Sequence[SoughtName]) -> None:
        self.names = pl.Series([target.name for target in targets], dtype=pl.String)
        joined = Texts.of(self.names)
        traits = np.array([(target.is_distinct, target.first_letter_may_differ) for target in targets])
        # Only the targets that can begin with the next two characters of a text are compared with it there.
        beginnings = sorted((code, at) for at, target in enumerate(targets) for code in _list_beginnings(target.name))
        codes, candidates = np.array(beginnings).T.copy()
        self._tables = joined.data, joined.starts, traits, np.searchsorted(codes, np.arange((1 << 16) + 1)), candidates

    def search(self, texts: pl.Series, takes_misspelt: bool = True) -> Likeness:
        """Compare each text with the targets. A label in punycode is read as a browser shows it."""
        coded = texts.str.contains("xn--", literal=True).arg_true().to_numpy()
        shown = [decode_punycode(text) for text in texts.gather(coded)] if len(coded) else []
        if shown:
            texts = texts.clone().scatter(
                coded, [convert_to_latin(text).encode("ascii", "replace").decode() for text in shown]
            )
        joined, found = Texts.of(texts), np.zeros((3, len(texts)), np.int16)
        _search(joined.data, joined.starts, self._tables, _load_shapes(), takes_misspelt, found)
        closeness, target, is_whole = found
        for at, text in zip(coded, shown, strict=True):
            if closeness[at] >= INSIDE and self.names[int(target[at])] not in text:
                closeness[at] = DISGUISED
        return Likeness(closeness, target, is_whole.astype(bool))


@cache
def _list_pairs_for(letter: int) -> list[bytes]:
    """List the pairs of letters that pass for this one."""
    return [bytes(divmod(at, 256)) for at in np.flatnonzero(_load_shapes()[1] == letter).tolist()]


def _list_beginnings(name: str) -> set[int]:
    """List the first two shapes of every look-alike of a name, each pair as one number."""
    shapes, pairs = _load_shapes()

    def spell(rest: bytes) -> set[bytes]:
        """List the ways to write the first two shapes, or more."""
        if len(name) - len(rest) >= 3 or not rest:
            return {b""}
        heads = [(rest[:1], 1), *((pair, 1) for pair in _list_pairs_for(rest[0]))]
        if len(rest) > 1 and pairs[rest[0], rest[1]]:
            heads.append((bytes([pairs[rest[0], rest[1]]]), 2))
        return {head + tail for head, used in heads for tail in (b"-", b".", *spell(rest[used:]))}

    spellings = spell(shapes[list(name.encode())].tobytes())
    return {spelling[0] << 8 | spelling[1] for spelling in spellings if len(spelling) > 1}


@step
def _follow(text: Array, at: Any, name: Array, place: Any, looks: tuple[Array, Array]) -> tuple[Any, Any, Any]:
    """Go on while the text looks like the name. Return where that ends in each, and whether any of it is disguised."""
    shapes, pairs = looks
    is_disguised = False
    while at < len(text) and place < len(name):
        written, meant = shapes[text[at]], shapes[name[place]]
        if written == meant:
            is_disguised |= _LOWER[text[at]] != name[place]
            at, place = at + 1, place + 1
        elif at + 1 < len(text) and pairs[written, shapes[text[at + 1]]] == meant:
            at, place, is_disguised = at + 2, place + 1, True
        elif place + 1 < len(name) and pairs[meant, shapes[name[place + 1]]] == written:
            at, place, is_disguised = at + 1, place + 2, True
        elif meant == _HYPHEN:
            place += 1
        elif place and len(name) >= SHORTEST_DISTINCT and (written == _HYPHEN or written == _DOT):
            at += 1
        else:
            break
    return at, place, is_disguised


@step
def _ends_word(text: Array, at: Any) -> Any:
    return at == len(text) or not _IS_LETTER[text[at]]


@kernel
def _end_misspelt(text: Array, start: Any, name: Array, looks: tuple[Array, Array]) -> Any:
    """Return where the longest word from `start` ends that is the name with one typing error, or 0."""
    at, place, _ = _follow(text, start, name, int64(0), looks)
    end = 0
    # How many characters of the text and of the name the error takes: added, dropped, changed and swapped.
    for written, meant in ((1, 0), (0, 1), (1, 1), (2, 2)):
        if at + written > len(text) or place + meant > len(name):
            continue
        if written == 2 and (text[at] != name[place + 1] or text[at + 1] != name[place]):
            continue
        after, spelled, _ = _follow(text, at + written, name, place + meant, looks)
        if spelled == len(name) and _ends_word(text, after):
            end = max(end, after)
    return end


@kernel
def _search(
    data: Array, starts: Array, targets: tuple[Array, ...], looks: tuple[Array, Array], takes_misspelt: bool,
    found: Array,
) -> None:  # fmt: skip
    """Fill `found` with the rows of a `Likeness`. Of two targets that are as close, the longer wins."""
    names, name_starts, traits, first_candidates, candidates = targets
    shapes = looks[0]
    for item in range(len(starts) - 1):
        text, best, is_whole = data[starts[item] : starts[item + 1]], 0, False
        for at in range(len(text) - 1):
            begins_word = at == 0 or not _IS_LETTER[text[at - 1]]
            beginning = int64(shapes[text[at]]) << 8 | shapes[text[at + 1]]
            for candidate in range(first_candidates[beginning], first_candidates[beginning + 1]):
                target = candidates[candidate]
                name = names[name_starts[target] : name_starts[target + 1]]
                after, spelled, is_disguised = _follow(text, at, name, int64(0), looks)
                if spelled < len(name):
                    continue
                is_word, is_all = begins_word and _ends_word(text, after), at == 0 and after == len(text)
                may_be_chance = is_disguised and len(name) < _SHORTEST_DISGUISED and not (is_all and traits[target, 1])
                if traits[target, 0] or (is_word and not may_be_chance):
                    closeness = DISGUISED if is_disguised and begins_word else WORD if is_word else INSIDE
                    best, is_whole = max(best, closeness << 24 | len(name) << 16 | target), is_whole or is_all
            if not (takes_misspelt and begins_word and len(text) - at >= SHORTEST_DISTINCT - 1):
                continue
            for target in range(len(traits)):
                if traits[target, 0] and (traits[target, 1] or names[name_starts[target]] == text[at]):
                    after = _end_misspelt(text, at, names[name_starts[target] : name_starts[target + 1]], looks)
                    if after - at >= SHORTEST_DISTINCT - traits[target, 1]:
                        best, is_whole = (
                            max(best, MISSPELT << 24 | target),
                            is_whole or (at == 0 and after == len(text)),
                        )
        found[0, item], found[1, item], found[2, item] = best >> 24, best & 0xFFFF, is_whole
