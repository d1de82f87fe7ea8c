"""What scripts and forms do that honest pages do not. These are fixed rules: few training pages keep their scripts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import inf

from threatsift._util.phrases import counted, host_name, quoted
from threatsift.detectors.page.document import BARE_WORDS, Document
from threatsift.detectors.page.evidence import Evidence
from threatsift.detectors.page.scripts.layers import DECODERS
from threatsift.detectors.page.structure import Structure

_CLIPBOARD = ("lipboard", "execCommand")
_COMMAND = re.compile(
    r"(?:(?:powershell|pwsh|mshta|msiexec|rundll32|regsvr32|certutil|bitsadmin|wscript|cscript|conhost|wmic)"
    r"(?:\.exe)? {1,9}(?:[-/\"'`$]|https?:|i(?:ex|wr|rm)\b)|cmd(?:\.exe)? {1,9}/[a-z]\b"
    r"|iex ?\((?:new-object|iwr|irm)|i(?:wr|rm) (?:http|-use)|(?:curl|wget|base64) [^\n|]{1,200}\| ?(?:ba|z)?sh)"
    r"[^\n'`]{0,80}"
)
_RUN_BOX = re.compile(
    r"(?:\bwin(?:dows)?|⊞|⌘|\bcmd|\bcommand)\b[^+]{0,24}\+\W{0,6}(?:r|x|space)\b|⊞\W{0,6}r\b|ctrl\W{1,6}l\b"
)
_PASTE = re.compile(r"(?:ctrl|strg|control|⌘|cmd|command)\W{0,6}v\b")
_CAPTCHA = re.compile(
    r"(?<!by re)captcha|(?:not a|un|um|kein|geen) rob[oô]|не робот|ロボットでは|不是机器人|로봇이 아"
    r"|(?:are|'re) (?:a )?human|human verif|(?:es|é) (?:un |um )?humano|êtes (?:un )?humain|ein mensch|вы человек"
    r"|verification (?:steps|id)|ray id"
)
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
_SAVES = re.compile(r"mssave(?:oropen)?blob|saveas\(|\.download ?=|[\"']download[\"']")
_UNASKED = re.compile(r"\.click\(\)|[\"']click[\"']\]\(|dispatchevent|mssave|saveas\(")
_RISKY_NAME = re.compile(r"[\w-]\.(?:exe|scr|msi|iso|img|vhdx?|lnk|hta|vbs|wsf|bat|cmd|ps1|jar|one|zip|rar|7z)[\"'`]")
_MOVES = re.compile(r"location(?:\.href)?\s*+=(?!=)|location(?:\.(?:replace|assign)\s*+\(|\[)")
_TARGET = re.compile(rf"(?:{_MOVES.pattern})\s*+(?:[\"'`](https?://[^\"'`\s]++)|([\w$]++))")
_URL = re.compile(r"https?://[\w.-]++\.?\S*+$")
_ADDRESS = re.compile(r"[\w.+-](?:@|%40)[\w-]++\.[a-z]{2}", re.I)
_RENAMED = re.compile(r"_0x[0-9a-f]{4,6} ?[=(]")
# Bot filters serve obfuscated scripts too. Such a page has no content, so a forged mark does not clear it.
_BOT_FILTERS = (
    "_cf_chl", "incapsula", "bobcmn", "awswaf", "slowaes", "sucuri_cloudproxy", "kpsdk", "__jsl_clearance",
    "acw_sc__v2", "_pxappid", "captcha-delivery", "bm-verify", "rbzns", "ddos-guard", "wsidchk", "$_ts",
)  # fmt: skip
_FEWEST_WORDS, _MOST_LURE_WORDS, _MOST_DROPPER_CODE = 12, 400, 20_000


@dataclass
class _Seen:
    document: Document
    structure: Structure
    words: float

    @cached_property
    def code(self) -> str:
        return "\n".join(self.document.layers.code)

    @cached_property
    def lowered(self) -> str:
        return self.code.lower()

    @property
    def text(self) -> str:
        return self.document.text

    @cached_property
    def decodes(self) -> bool:
        """Whether an encoded string is opened here, and not merely handed on."""
        return any(word in self.code for word in (*DECODERS, "eval(", "document.write", ".decrypt(", "\\x", '"data:'))

    @cached_property
    def is_obfuscated(self) -> bool:
        layers = self.document.layers
        return bool(
            _RENAMED.search(self.code)
            or (self.decodes and 4 * layers.unread > sum(map(len, self.document.code)))
            or ("eval(" in self.code and any(len(each) > 200 and "(" in each for each in layers.concealed))
            or self.code.count("!![]") + self.code.count("+[]") > 200
        )


def find_behaviours(document: Document, structure: Structure, words: float) -> list[Evidence]:
    seen = _Seen(document, structure, words)
    return [behaviour for rule in _RULES for behaviour in rule(seen)]


def find_redirect(document: Document, structure: Structure) -> str | None:
    """Where a refresh tag or a script sends the visitor."""
    if target := structure.evidence.get("redirects"):
        return target
    code = "\n".join(document.layers.code)
    if hidden := _concealed_target(document, code):
        return hidden
    for url, name in _TARGET.findall(code)[:5]:
        if not url and (given := re.search(rf"{re.escape(name[:40])}\s*+=\s*+[\"'`](https?://[^\"'`\s]++)", code)):
            return given[1]
        if url:
            return str(url)
    return None


def _concealed_target(document: Document, code: str) -> str | None:
    urls = (text for text in document.layers.concealed if _URL.match(text))
    return next(urls, None) if document.layers.concealed and _MOVES.search(code) else None


def _pasted_command(seen: _Seen) -> Iterator[Evidence]:
    """ClickFix. A manual also offers commands to copy, but shows them, and does not pose as a captcha."""
    is_short = seen.words <= _MOST_LURE_WORDS
    copies = any(word in seen.code for word in _CLIPBOARD)
    if not copies and not (is_short and "+" in seen.document.markup and _PASTE.search(seen.text)):
        return
    commands = (found[0] for found in _COMMAND.finditer(seen.lowered) if found[0][:20] not in seen.text)
    said = seen.text + seen.lowered[:100_000]
    if not _PASTE.search(said) and not is_short:
        return
    command = next(commands, None) if copies else None
    if command and (_RUN_BOX.search(said) or _CAPTCHA.search(seen.text)):
        reason = f"a script copies a command that the page does not show: {quoted(host_name(command), 70)}"
        yield Evidence(inf, reason, "tricks visitors into running a command")
    elif is_short and _RUN_BOX.search(seen.text) and _PASTE.search(seen.text) and _is_lure(seen, copies):
        reason = "it tells the visitor to paste something that it does not show into the Run box or a terminal"
        yield Evidence(inf, reason, "tricks visitors into running a command")


def _is_lure(seen: _Seen, copies: bool) -> bool:
    shows_code = "<code" in seen.document.markup or "<pre" in seen.document.markup or _COMMAND.search(seen.text)
    return bool(seen.document.scripts and _CAPTCHA.search(seen.text)) or (copies and not shows_code)


def _collected_secrets(seen: _Seen) -> Iterator[Evidence]:
    if not seen.structure.asks_for_secrets:
        return
    name, actions = "sends what is typed to a third party", " ".join(_secret_actions(seen.document))
    if bot := next((bot for mark, bot in _CHAT_BOTS.items() if mark in seen.code or mark in actions), None):
        # A site may also send its contact form there, but then it has more to say.
        yield Evidence(inf if seen.words <= _MOST_LURE_WORDS else 3, f"it asks for a secret, and posts to {bot}", name)
    elif service := next((service for service in _FORM_SERVICES if service in actions), None):
        yield Evidence(inf, f"its password form posts to the form service {host_name(service)}", name)
    elif service := next((service for service in _FORM_SERVICES if service in seen.code), None):
        yield Evidence(3, f"it asks for a secret, and a script posts to the form service {host_name(service)}", name)


def _secret_actions(document: Document) -> Iterator[str]:
    for field in document.tree.css("input[type=password]")[:5]:
        form = field.parent
        while form and form.tag != "form":
            form = form.parent
        yield (form.attributes.get("action") or "").lower() if form else ""


def _smuggled_file(seen: _Seen) -> Iterator[Evidence]:
    """An offline report may carry an archive too, but comes with far more code or text than a dropper needs."""
    layers = seen.document.layers
    if seen.words > _MOST_LURE_WORDS or not (layers.files or layers.unread):
        return
    is_saved = _SAVES.search(seen.lowered) or " download=" in seen.document.markup
    if not (is_saved and _UNASKED.search(seen.lowered)):
        return
    if sum(len(word) for word in seen.code.split() if len(word) < 500) > _MOST_DROPPER_CODE:
        return
    if layers.files or _RISKY_NAME.search(seen.lowered):
        kind = layers.files[0] if layers.files else "a scrambled program or archive"
        yield Evidence(inf, f"a script builds {kind} from text in the page, and saves it", "smuggles a file")


def _concealed_page(seen: _Seen) -> Iterator[Evidence]:
    layers, name = seen.document.layers, "hides its content from filters"
    is_drawn = layers.markup_depth and (seen.decodes or any("<html" in each[:200] for each in layers.markup))
    if is_drawn and seen.document.own_words < BARE_WORDS:
        reason = f"a script draws it from under {counted(layers.markup_depth, 'layer')} of encoding"
        if seen.structure.asks_for_secrets:
            yield Evidence(inf, f"{reason}, and it asks for a secret", name)
            return
        if seen.words < _FEWEST_WORDS and not _is_bot_filter(seen):
            yield Evidence(inf, f"{reason}, and even then it shows next to nothing", name)
            return
        yield Evidence(4, reason, name)
    if min(seen.words, seen.document.own_words) < _FEWEST_WORDS and seen.is_obfuscated:
        if not _is_bot_filter(seen) and not _is_app(seen):
            yield Evidence(inf, "it shows next to nothing, and its script is obfuscated", name)
    elif seen.structure.asks_for_secrets and seen.words <= _MOST_LURE_WORDS and seen.is_obfuscated:
        yield Evidence(1.5, "it asks for a secret, and its script is obfuscated", name)


def _is_bot_filter(seen: _Seen) -> bool:
    return any(mark in seen.lowered or mark in seen.document.markup for mark in _BOT_FILTERS)


def _is_app(seen: _Seen) -> bool:
    """The shell of a web application, or a page that is encrypted for those who know its password."""
    return bool(seen.structure.values["describes itself"]) or "crypto.subtle" in seen.code


def _concealed_redirect(seen: _Seen) -> Iterator[Evidence]:
    if seen.words > BARE_WORDS or not (target := find_redirect(seen.document, seen.structure)):
        return
    name = "redirects in secret"
    is_encoded = seen.decodes and any(target in text for text in seen.document.layers.concealed)
    if is_encoded and not _is_app(seen) and not _is_bot_filter(seen):
        yield Evidence(inf, f"it redirects to an address that it keeps encoded, {quoted(target)}", name)
    elif _ADDRESS.search(target.partition("#")[2]):
        yield Evidence(inf, f"it redirects to {quoted(target)}, which hands on an e-mail address", name)


def _active_image(seen: _Seen) -> Iterator[Evidence]:
    """Charts and diagrams have scripts too, but those stay within the picture."""
    if not seen.document.is_svg:
        return
    name = "is an image that acts as a page"
    if seen.structure.asks_for_secrets:
        yield Evidence(inf, "it is an SVG image that asks for a secret", name)
    elif seen.words <= BARE_WORDS and (
        _MOVES.search(seen.code) or seen.document.layers.markup_depth or seen.is_obfuscated
    ):
        yield Evidence(inf, "it is an SVG image whose script redirects, or hides what it does", name)


_RULES = (_pasted_command, _collected_secrets, _smuggled_file, _concealed_redirect, _active_image, _concealed_page)
