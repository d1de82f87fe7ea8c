"""Domains whose name says nothing good about a sender."""

import re

# Anyone can get an address at these, under any of their countries' suffixes.
_FREE_MAIL = re.compile(
    r"(gmail|googlemail|outlook|hotmail|live|msn|yahoo|ymail|rocketmail|aol|icloud|proton|protonmail|gmx|yandex|zoho"
    r"|zohomail|tutanota|tuta|fastmail|mail|email|inbox|rambler|qq|163|126|sina|foxmail|naver|daum|rediffmail|seznam"
    r"|libero|virgilio|laposte|wanadoo|t-online|freenet|onet|interia|uol|bol|terra)\.(com?\.)?[a-z]{2,3}"
    r"|(me|mac|usa|post|consultant|accountant|europe)\.com|(comcast|att|verizon|sbcglobal|ukr)\.net|(orange|free|sfr)\.fr"
    r"|web\.de|pm\.me|wp\.pl|(bk|list)\.ru|btinternet\.com"
)
# Names under these cost next to nothing, and are mostly bought in bulk to be used for a day.
_CHEAP = """
    autos bar beauty best bid boats bond buzz cam cf cfd click cyou fit forum fun ga gq hair homes icu lat live lol
    makeup ml mom monster motorcycles online pics pw quest rest sbs shop site skin space store tk top uno website
    win work world xyz yachts biz.id my.id web.id
"""
CHEAP_SUFFIXES = frozenset(_CHEAP.split())


def is_free_mail(address: str) -> bool:
    """Return whether anyone can get an address at the domain of this one."""
    return bool(_FREE_MAIL.fullmatch(address.rpartition("@")[2]))
