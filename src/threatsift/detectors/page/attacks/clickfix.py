"""ClickFix: a page puts a command on the clipboard, and talks the visitor into running it."""

import re
from collections.abc import Iterator
from math import inf

from threatsift._util.phrases import defang_host, quote
from threatsift.detectors.page.attacks.seen import Seen
from threatsift.detectors.page.evidence import PageEvidence
from threatsift.detectors.page.words import compile_any

_NAME = "tricks visitors into running a command"
_CLIPBOARD = ("lipboard", "execCommand")
_COMMAND = re.compile(
    r"(?:(?:powershell|pwsh|mshta|msiexec|rundll32|regsvr32|certutil|bitsadmin|wscript|cscript|conhost|wmic|osascript)"
    r"(?:\.exe)? {1,9}(?:[-/\"'`$]|https?:|i(?:ex|wr|rm)\b)|cmd(?:\.exe)? {1,9}/[a-z]\b"
    r"|iex ?\((?:new-object|iwr|irm)|i(?:wr|rm) (?:http|-use)|(?:curl|wget|base64) [^\n|]{1,200}\| ?(?:ba|z)?sh"
    r"|sh (?:-c \\?[\"']?\$|<)\((?:curl|wget|echo))"
    r"[^\n'`]{0,80}"
)
# Nearly every command has one of these, which are far quicker to look for in the scripts of a long page.
_COMMAND_WORDS = ("powershell", "pwsh", "mshta", "msiexec", "cmd ", "curl ", "wget ", "iex", ".exe ", "base64 -")
_SHOWN_CODE = re.compile(r"<code|<pre| readonly=|\b(?:brew|npm|pip|apt|cargo|winget|choco) install ")
_REQUESTS = ("fetch(", "XMLHttpRequest", "$.get", "$.ajax", "$.post", "axios")
_MOST_SEARCHED_CODE, _FEWEST_LINKS = 100_000, 4


def find_pasted_command(seen: Seen) -> Iterator[PageEvidence]:
    """Find a hidden command, or steps that paste one. A manual shows its commands, and does not pose as a captcha."""
    copies = _uses_clipboard(seen)
    if not copies and not (seen.is_short and seen.document.scripts):
        return
    command = _find_hidden_command(seen) if copies else None
    if command:
        # The steps may be in a dialog that a script draws.
        said = seen.text + seen.lowered[:_MOST_SEARCHED_CODE]
        # A manual keeps the commands for other systems in its script, but shows one.
        sends_to_terminal = compile_any("phrases", "terminal").search(said) and not _COMMAND.search(seen.text)
        has_steps = sends_to_terminal or compile_any("phrases", "keys").search(said) or seen.find_phrase("captcha")
        if has_steps and (seen.is_short or compile_any("phrases", "paste").search(said)):
            reason = f"a script copies a command that the page does not show: {quote(defang_host(command), 70)}"
            yield PageEvidence(inf, reason, _NAME)
            return
    if seen.is_short and seen.find_phrase("paste") and _opens_command_line(seen) and _is_lure(seen, copies):
        yield PageEvidence(inf, "it tells the visitor to paste something into the Run box or a terminal", _NAME)


def find_served_command(seen: Seen) -> Iterator[PageEvidence]:
    """Find a page whose command comes from a server, so that no filter sees it.

    Honest consoles also fetch a command or a key and copy it, but they have other pages and files, and are no captcha.
    """
    if not (seen.is_short and _uses_clipboard(seen) and any(word in seen.code for word in _REQUESTS)):
        return
    if _is_facade(seen) and seen.find_phrase("command"):
        reason = "it speaks of a command, copies text that comes from a server, and only looks like part of a site"
        yield PageEvidence(inf, reason, _NAME)
    elif seen.find_phrase("captcha") and _opens_command_line(seen):
        yield PageEvidence(inf, "it poses as a captcha, and copies text that comes from a server", _NAME)


def _is_facade(seen: Seen) -> bool:
    """Say whether a page has a site's links, but no other page or script of its own, and is not where they lead."""
    structure, address = seen.structure, seen.document.address or ""
    has_links = structure.link_sites.total() + structure.values["empty links"] >= _FEWEST_LINKS
    is_at_home = any(f"{label}." in address for label in structure.link_sites)
    return has_links and not (structure.values["inside links"] or seen.document.script_sources or is_at_home)


def _opens_command_line(seen: Seen) -> bool:
    return bool(seen.find_phrase("keys") or seen.find_phrase("terminal"))


def _uses_clipboard(seen: Seen) -> bool:
    return any(word in seen.code for word in _CLIPBOARD)


def _find_hidden_command(seen: Seen) -> str | None:
    """Return a command that is in a script and not in the page's text."""
    if not seen.is_short and not any(word in seen.lowered for word in _COMMAND_WORDS):
        return None
    return next((found[0] for found in _COMMAND.finditer(seen.lowered) if found[0][:20] not in seen.text), None)


def _is_lure(seen: Seen, copies: bool) -> bool:
    """Say whether a page that tells of pasting has a pretext for it, or hides what is pasted."""
    shows_code = _SHOWN_CODE.search(seen.document.markup) or _COMMAND.search(seen.text)
    return bool(seen.find_phrase("captcha") or (not shows_code and (copies or seen.find_phrase("fault"))))
