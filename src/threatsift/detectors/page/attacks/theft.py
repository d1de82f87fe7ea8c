"""Pages that send what a visitor types to a third party: phishing kits, and card skimmers on honest shops."""

import re
from collections.abc import Iterator
from math import inf

from threatsift._util.phrases import defang_host
from threatsift.detectors.page.attacks.seen import Seen
from threatsift.detectors.page.evidence import PageEvidence
from threatsift.detectors.page.parsing.document import ParsedPage
from threatsift.detectors.page.parsing.structure import cut_site_label
from threatsift.detectors.page.scripts.layers import peel_scripts
from threatsift.detectors.page.scripts.scrambling import has_obfuscators_names
from threatsift.names.common_hosts import is_common_host

# None has a place in a page's code, as the address holds the secret that lets anyone post.
_CHAT_BOTS = {
    "api.telegram.org": "a Telegram bot",
    "/api/webhooks/": "a Discord webhook",
    "hooks.slack.com": "a Slack webhook",
}
_FORM_SERVICES = (
    "formspree.io", "formsubmit.co", "submit-form.com", "getform.io", "formcarry.com", "usebasin.com", "web3forms.com",
    "formbold.com", "nocodeform.io", "formspark.io", "staticforms.xyz", "herotofu.com", "formkeep.com", "fabform.io",
    "emailjs.com", "smtpjs.com", "script.google.com", "docs.google.com/forms", "sheetdb.io", "webhook.site",
    "pipedream.net", "requestcatcher.com",
)  # fmt: skip
_SENDERS = ("fetch(", "XMLHttpRequest", "sendBeacon", "new Image", "WebSocket", ".ajax(", ".post(")
_CARD_NUMBER = re.compile(r"c(?:ard|c)[-_ ]?(?:num|no\b)")
_CARD_CODE = re.compile(r"cv[vc]|cc[-_]?(?:cid|csc)|security[-_ ]?code")
_EVERY_FIELD = re.compile(
    r"""(?:queryselectorall|bytagname|\$|jquery)\(["'`](?:form )?:?input|new formdata\(|\.serialize"""
)
_HOST = re.compile(r"(?:https?:|wss?:|['\"`])//([a-z0-9-]++(?:\.[a-z0-9-]++)++)")
_LONGEST_SKIMMER = 60_000


def find_collected_secrets(seen: Seen) -> Iterator[PageEvidence]:
    """Find a form for secrets that posts to a chat bot or a form service."""
    if not seen.structure.asks_for_secrets:
        return
    name, actions = "sends what is typed to a third party", " ".join(_list_password_actions(seen.document))
    bots = [bot for mark, bot in _CHAT_BOTS.items() if mark in seen.code or mark in actions]
    posted_to = [defang_host(service) for service in _FORM_SERVICES if service in actions]
    called = [defang_host(service) for service in _FORM_SERVICES if service in seen.code]
    if bots:
        # A site may also send its contact form there, but then it has more to say.
        yield PageEvidence(inf if seen.is_short else 3, f"it asks for a secret, and posts to {bots[0]}", name)
    elif posted_to:
        yield PageEvidence(inf, f"its password form posts to the form service {posted_to[0]}", name)
    elif called:
        yield PageEvidence(3, f"it asks for a secret, and a script posts to the form service {called[0]}", name)


def _list_password_actions(document: ParsedPage) -> Iterator[str]:
    """Yield where the form of each password field posts."""
    for field in document.tree.css("input[type=password]")[:5]:
        form = field.parent
        while form and form.tag != "form":
            form = form.parent
        yield (form.attributes.get("action") or "").lower() if form else ""


def find_skimmer(seen: Seen) -> Iterator[PageEvidence]:
    """Find a script that reads a card and sends it to a host that is little known, or that it hides."""
    has_card_form = bool(seen.structure.values["card fields"])
    for script in seen.document.code:
        if len(script) > _LONGEST_SKIMMER or not any(word in script for word in _SENDERS):
            continue
        is_encoding = any(word in script for word in ("atob", "fromCharCode", "\\x"))
        concealed = "\n".join(peel_scripts([script], is_bare=True).concealed).lower() if is_encoding else ""
        code = f"{script.lower()}\n{concealed}"
        names_card = _CARD_CODE.search(code) and _CARD_NUMBER.search(code)
        if not (names_card or ((has_card_form or ("checkout" in code and concealed)) and _EVERY_FIELD.search(code))):
            continue
        hosts = (host for host in dict.fromkeys(_HOST.findall(code)) if not is_common_host(host))
        if stranger := next((host for host in hosts if host in concealed or not _is_own(host, seen)), None):
            yield PageEvidence(
                inf, f"a script reads card details and sends them to {defang_host(stranger)}", "skims cards"
            )
            return
        if names_card and has_obfuscators_names(script):
            yield PageEvidence(inf, "an obfuscated script reads card details and sends them on", "skims cards")
            return


def _is_own(host: str, seen: Seen) -> bool:
    """Say whether a host is on the page's own site, or on one that its markup names."""
    name = f"{cut_site_label(host)}."
    return name in (seen.document.address or "") or name in seen.document.markup
