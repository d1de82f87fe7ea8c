"""Scripts that were put into an honest page. `loaded_hosts` has the rules for those that come from another host."""

import json
import re
from collections.abc import Iterator
from math import inf

from threatsift.detectors.page.attacks.concealment import is_bot_filter
from threatsift.detectors.page.attacks.seen import Seen
from threatsift.detectors.page.evidence import PageEvidence
from threatsift.detectors.page.scripts.literals import decode_once, decode_text
from threatsift.detectors.page.scripts.scrambling import has_obfuscators_names, is_scrambled

_NAME = "has an injected script"
_LONGEST_INJECTION = 30_000
_WRITES_ENCODED = re.compile(
    r"""document\.write(?:ln)?\((?:window\.)?(?:atob|unescape|decodeURI\w*)\(["']([\w%+/=]{100,}+)"""
)
_INLINE_SCRIPT = re.compile(r"\s*<script[^<>]{0,100}>\s*[^<\s]", re.I)


def find_injected_script(seen: Seen) -> Iterator[PageEvidence]:
    """Find the first script that hides its work where a site's own scripts do not."""
    reason = next(filter(None, (_explain_script(script, seen.document.outside) for script in seen.document.code)), None)
    if reason and not is_bot_filter(seen):
        yield PageEvidence(inf, reason, _NAME)
    elif "eth_call" in seen.code and any(word in seen.code for word in ("eval(", "Function(")):
        yield PageEvidence(inf, "a script runs code that it reads from a blockchain, where nobody can remove it", _NAME)


def _explain_script(script: str, outside: str) -> str | None:
    """Say why a script is out of place, or return None."""
    if script.startswith('"data:'):
        # Plug-ins that speed up a site also move its scripts into such addresses, but leave them readable.
        code = decode_text(decode_once(json.loads(script)) or b"") or ""
        if has_obfuscators_names(code) or is_scrambled(code) or "eval(atob(" in code:
            return "an obfuscated script is loaded from a data: address"
    elif outside and script[:80] in outside and (has_obfuscators_names(script) or is_scrambled(script)):
        return "an obfuscated script stands outside the page's own markup"
    elif _writes_encoded_script(script):
        return "a script writes another script that it keeps encoded"
    elif len(script) <= _LONGEST_INJECTION and is_scrambled(script):
        return "a script unscrambles a text with a cipher of its own, and runs or writes it"
    return None


def _writes_encoded_script(script: str) -> bool:
    """Say whether a script writes out code from an encoded string. Counters write only a tag that names a file."""
    written = _WRITES_ENCODED.search(script)
    return bool(written and _INLINE_SCRIPT.match(decode_text(decode_once(written[1]) or b"") or ""))
