"""What a display name claims to be: a brand, a department, a person, or the owner of its address."""

import re
from typing import Literal, NamedTuple

from threatsift.names.brands import IMITATED, find_brand, get_sites
from threatsift.names.likeness import convert_to_latin

_WORD = re.compile(r"[^\W\d_]+")
# Any sender could add these to its name, so they neither tie it to an address nor set it apart from a brand.
_COMMON = """
    account accounts alert alerts and billing care center centre com community compliance confirmation customer
    delivery department dept desk equipe express from help inc info kundenservice labs live llc ltd mail member message
    news newsletter no noreply notice notification notifications official online order orders reply reward rewards
    secure security service services shipping sicherheit soporte store suporte support team the update updates
    verification www your
"""
_COMMON_WORDS = frozenset(_COMMON.split())
# Brands sign as their site, as in "Amazon.co.jp".
_SUFFIX = re.compile(r"(?<=\w)\.(?:(?:com?|ne|or)\.[a-z]{2}|[a-z]{2}|com|net|org)\s*$", re.I)
_ROLE = re.compile(
    r"\b(web ?mail|mail ?box|(e-?)?mail (admin|server|security|system|support|service|team|account|notif)|help ?desk"
    r"|it (support|desk|service|dep|team|admin)|(system|server|domain) (admin|notif)|administrator|cpanel|roundcube"
    r"|zimbra|hr\b|human resources|payroll|voice ?mail|e-?fax)"
)
_SHORTEST_COMPANY, _LONGEST_INITIALS, _MOST_WORDS_OF_PERSON = 5, 2, 3


class Claim(NamedTuple):
    """A brand that a name claims, and the sign for a claim of that kind."""

    brand: str
    # An often imitated brand as the whole name, or as a part of it, or any other company as the whole name.
    sign: Literal["brand as name", "brand in name", "company in name"]


def split_words(name: str) -> list[str]:
    """Return the words of a name, in the lower-case Latin letters that they pass for."""
    return _WORD.findall(convert_to_latin(name))


def find_claim(name: str, address: str) -> Claim | None:
    """Return the brand that a display name claims to be."""
    words = split_words(_SUFFIX.sub("", name))
    own_words = [word for word in words if word not in _COMMON_WORDS]
    # Joining the words also undoes "P a y P a l".
    for key in ("".join(words), "".join(own_words)):
        if key in IMITATED and len(key) > _LONGEST_INITIALS:
            # Chase and Schwab are also people, who write from chase@ and schwab@.
            may_be_person = len(words) == 1 and key in address.partition("@")[0]
            return Claim(key, "brand in name" if may_be_person else "brand as name")
    if brand := find_brand(convert_to_latin(name)) or find_brand(name.lower()):
        # Chase Miller writes from miller@, and Apple Valley Dental from applevalleydental.example.
        others = [word for word in own_words if len(word) > 3 and word not in brand.key and not find_brand(word)]
        is_namesake = bool(others) and all(word in address for word in others)
        return None if is_namesake else Claim(brand.key, "brand in name")
    company = "".join(own_words)
    is_company = len(company) >= _SHORTEST_COMPANY and get_sites(company) and not is_in_address(name, address)
    return Claim(company, "company in name") if is_company else None


def is_role(name: str) -> bool:
    """Return whether the name is that of a department which every organisation has, such as its help desk."""
    return bool(_ROLE.search(name.lower()))


def has_person(name: str, person: str) -> bool:
    """Return whether the name has the first and the last word of a person's name, in any order."""
    wanted = split_words(person)
    return bool(wanted) and {wanted[0], wanted[-1]} <= set(split_words(name))


def is_in_domain(name: str, domain: str) -> bool:
    """Return whether the name has a word of the domain, or the domain has the name's initials."""
    return _shares_word(split_words(name), domain.rpartition(".")[0])


def is_in_address(name: str, address: str) -> bool:
    """Return whether the name fits the address, or has no word that could be compared with it."""
    words = [word for word in split_words(name) if word.isascii()]
    user, _, domain = address.partition("@")
    is_generic = all(len(word) <= 2 or word in _COMMON_WORDS for word in words)
    # The part before the @ is free to choose, so it speaks only for what may be a person's name.
    return (
        is_generic or is_in_domain(name, domain) or (len(words) <= _MOST_WORDS_OF_PERSON and _shares_word(words, user))
    )


def _shares_word(words: list[str], text: str) -> bool:
    own_words, letters = [word for word in words if word not in _COMMON_WORDS], re.sub(r"[^a-z]", "", text)
    initials = "".join(word[0] for word in own_words)
    has_initials = len(initials) > 1 and any(label.startswith(initials) for label in text.split("."))
    return has_initials or any(word[:5] in letters for word in own_words if len(word) > 2)
