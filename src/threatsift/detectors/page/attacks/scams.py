"""Pages that frighten or tempt a visitor into a call, a download or a permission. An article on them has more links."""

import re
from collections.abc import Iterator
from math import inf

from threatsift._util.phrases import defang_host, join_words, quote
from threatsift.detectors.page.attacks.seen import Seen
from threatsift.detectors.page.attacks.smuggling import SAVES
from threatsift.detectors.page.evidence import PageEvidence
from threatsift.detectors.page.words import find_each

_MOST_WORDS, _MOST_LINKS = 1200, 12
# A scam may be laid over a copy of a maker's page, with its links. It then takes more signs.
_MOST_COPIED_LINKS = 60
_PHONE = re.compile(r"(?<![\d.])(?:\+ ?\d|\(?\d)[\d ()-]{8,16}\d(?![\d.]\d)")
_TRAPS = ("requestfullscreen", "keyboard.lock", "requestpointerlock", "beforeunload")
_PROGRAM = r"""[^"'\s]{0,200}\.(?:exe|msix?|dmg|pkg|apk|hta|crx|xpi|zip|iso|bat|vbs|%s)["'?]"""
_LINKED_PROGRAM = re.compile('href="' + _PROGRAM % 'js(?="[^<>]*>[^<]*(?:update|download|install))')
_SCRIPTED_PROGRAM = re.compile("""(?:location|href|open|download)[ =(]{1,3}["']""" + _PROGRAM % "js")
# An honest notice sends the visitor to one of these.
_MAKERS = ("google", "mozilla", "microsoft", "apple", "opera", "adobe", "browsehappy", "browser-update", "firefox")


def find_support_scam(seen: Seen) -> Iterator[PageEvidence]:
    """Find a false alarm about the visitor's computer, with a number to call or a cure to buy."""
    if not _stands_alone(seen, _MOST_COPIED_LINKS) or not seen.find_phrase("alarm"):
        return
    alarms = find_each("alarm", seen.text)
    has_trap = any(trap in seen.lowered for trap in _TRAPS)
    if len(alarms) + has_trap < (2 if _stands_alone(seen) else 4):
        return
    said, phone = join_words([quote(alarm, 50) for alarm in alarms[:2]]), _PHONE.search(seen.text)
    if phone and seen.find_phrase("call"):
        yield PageEvidence(inf, f"it says {said}, and gives a number to call, {phone[0]}", "is a support scam")
    elif has_trap or (seen.document.scripts and seen.find_phrase("clean")):
        yield PageEvidence(inf, f"it says {said}, which no web page can know", "raises a false alarm")


def find_fake_update(seen: Seen) -> Iterator[PageEvidence]:
    """Find a notice that the browser is out of date, with a download that is not from its maker."""
    notice = seen.is_short and seen.find_phrase("outdated")
    if not notice:
        return
    offers = (*_LINKED_PROGRAM.findall(seen.document.markup), *_SCRIPTED_PROGRAM.findall(seen.lowered))
    files = [
        offer
        for offer in offers
        if not any(f"{maker}." in offer.partition("//")[2].partition("/")[0] for maker in _MAKERS)
    ]
    is_linked_to_maker = any(maker in seen.structure.link_sites for maker in _MAKERS)
    has_own_button = _stands_alone(seen) and not is_linked_to_maker and "update" in seen.structure.title
    if files:
        file = defang_host(re.split(r"[/\"']", files[0][:-1])[-1])
        yield PageEvidence(inf, f"it says {quote(notice)}, and offers {quote(file)}", "is a fake update")
    elif SAVES.search(seen.lowered) and "blob" in seen.lowered:
        yield PageEvidence(inf, f"it says {quote(notice)}, and a script saves a file", "is a fake update")
    elif has_own_button and seen.document.scripts and re.search("<button|onclick=", seen.document.markup):
        yield PageEvidence(
            inf, f"it says {quote(notice)}, and does not lead to the browser's maker", "is a fake update"
        )


def find_bait(seen: Seen) -> Iterator[PageEvidence]:
    """Find a prize that every visitor wins, or a gate that opens only to those who allow notifications."""
    if not (_stands_alone(seen) and seen.document.scripts):
        return
    said = find_each("prize", seen.text) if seen.find_phrase("prize") else []
    asked = seen.is_short and seen.find_phrase("allow_notifications")
    if len(said) >= 3:
        yield PageEvidence(inf, f"it says {join_words([quote(each, 40) for each in said[:3]])}", "is a prize scam")
    elif asked:
        is_about_device = re.search("camera|microphone|location|cookie", seen.text)
        if not is_about_device and (seen.find_phrase("captcha") or seen.find_phrase("gate")):
            yield PageEvidence(
                inf, f"it says {quote(asked)} as if that were a test", "tricks visitors into notifications"
            )


def _stands_alone(seen: Seen, most_links: int = _MOST_LINKS) -> bool:
    """Say whether a page is too short and has too few links to be part of a working site."""
    links = seen.structure.values["inside links"] + seen.structure.link_sites.total()
    return seen.words <= _MOST_WORDS and links <= most_links
