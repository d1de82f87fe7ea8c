"""Pages that show nothing of the site behind them, which are neither benign nor malicious."""

import re

from threatsift.detectors.page.parsing.document import ParsedPage
from threatsift.detectors.page.parsing.structure import Structure

EMPTY, _CHALLENGE = "an empty page", "a challenge page"
# Such a page has content, but nobody can tell what without running it.
UNREAD = "a page of obfuscated script that could not be read"
_FEWEST_WORDS = 3
# Each kind, with the most words that such a page has.
_KINDS = {
    _CHALLENGE: (
        160,
        r"just a moment\.|checking (your browser|if the site connection)|attention required! \| cloudflare|ddos-guard"
        r"|(verify(ing)?|confirm|check if|prove) (that )?you('re| are) (a )?(human|not a (ro)?bot)"
        r"|please wait\.\.\. \| cloudflare"
        r"|enable (javascript and cookies|js and disable)|you need to enable javascript"
        r"|request unsuccessful\. incapsula"
        r"|complete the security check|are you (a )?(human|robot)|one more step|unusual traffic from your",
    ),
    "a parked domain": (
        200,
        r"domain( name)? \S{0,60} ?(is|may be|might be) (for sale|parked)|buy this domain|(domain|page) is parked"
        r"|parked (free|domain|by|at)|this domain( name)? (has|is) (expired|been registered)|domain (has )?expired"
        r"|this domain is owned .{0,50} for sale|diese domain (steht zum verkauf|kaufen)|dominio (está )?en venta",
    ),
    "a placeholder": (
        450,
        r"^.{0,30}(apache2? \w+ default page|welcome to nginx|iis windows server"
        r"|default web ?site page|test page for the)"
        r"|^it works!?$|^(\S+ ){0,6}(under construction|coming soon)(.{0,200})$",
    ),
    "an error page": (
        200,
        r"^.{0,40}\b(4(0[0-9]|1[0-8]|29)|5[0-2][0-9])\b.{0,25}"
        r"(error|not found|forbidden|unauthorized|bad|unavailable|time|too many)"
        r"|^.{0,60}(error:? (code )?[45]\d\d|(page|file|site) not found|access denied|internal server error)"
        r"|^(not found|forbidden|404|service (temporarily )?unavailable|bad (gateway|request))\b"
        r"|requested (url|resource) .{0,80}not (be )?found|this (account|site|website) has been suspended\. contact"
        r"|^.{0,40}http (error )?[45]\d\d\b|error \d+ ray id|(site|domain) (has|have) been (disabled|suspended)"
        r"|^account suspended|error establishing a database|página no encontrada|seite nicht gefunden|page introuvable",
    ),
}
_PATTERNS = {kind: (most, re.compile(pattern)) for kind, (most, pattern) in _KINDS.items()}
_MOST_WORDS = max(most for most, _ in _KINDS.values())


def may_hide_a_page(why: str) -> bool:
    """Say whether such a page may stand in front of another, as opposed to a site that is gone."""
    return why in (_CHALLENGE, UNREAD) or why.startswith(f"{EMPTY},")


def explain_no_content(
    document: ParsedPage, structure: Structure, words: float, has_topic: bool, status: int | None
) -> str | None:
    """Return what kind of page without content this is, or None. One that asks for a secret always has content."""
    if structure.asks_for_secrets:
        return None
    if words < _FEWEST_WORDS and not any(structure.values[name] for name in ("text fields", "hidden frames")):
        if has_topic and not document.scripts and document.tree.body and document.tree.body.text().strip():
            return None
        return f"{EMPTY}, unless its scripts fill it" if document.scripts else EMPTY
    if status and status >= 400 and not structure.values["text fields"]:
        return f"an error page (HTTP {status})"
    if words > _MOST_WORDS or structure.values["hidden frames"] > 1:
        return None
    text = document.text[:1500]
    return next((kind for kind, (most, pattern) in _PATTERNS.items() if words <= most and pattern.search(text)), None)
