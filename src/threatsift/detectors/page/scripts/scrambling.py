"""Scripts that hide what they do in a way that cannot be undone without running them."""

import re

from threatsift.detectors.page.scripts.literals import decode_once, decode_text, find_strings

# The names that the commonest obfuscator gives to variables.
_RENAMED = re.compile(r"_0x[0-9a-f]{4,6} ?[=(]")
_RUNNERS = ("eval", "document.write", "execScript", "Function(", "Execute", "execute")
_DECODER = re.compile(r"[cC]harCode|unescape|atob|decodeURI|parseInt|charAt|\.replace\(|\.decrypt\(|[cC]hr\(")
_NUMBERS = re.compile(r"(?:\d[\dxa-fA-F]{0,5}+[,;]\s?){40,}+")
# How Microsoft's encoder of scripts begins.
_ENCODED = "#@~^"
_SHORTEST_BLOB, _LONGEST_SCRIPT = 60, 300_000


def has_obfuscators_names(code: str) -> bool:
    """Say whether code is as an obfuscator writes it: with numbered or escaped names, or in brackets alone."""
    has_escaped_names = code.count('["\\x') + code.count("['\\x") >= 3
    return has_escaped_names or bool(_RENAMED.search(code)) or (code.count("!![]") + code.count("+[]") > 200)


def is_scrambled(script: str) -> bool:
    """Say whether a script unscrambles and runs or writes a text that is much of it, and in no common encoding."""
    if script.lstrip().startswith(_ENCODED):
        return True
    # Honest sites scramble their mail addresses against harvesters.
    if "mailto" in script:
        return False
    if len(script) > _LONGEST_SCRIPT or not any(word in script for word in _RUNNERS) or not _DECODER.search(script):
        return False
    strings = list(find_strings(script))
    # Where a packer or a list of character codes was undone, the odd strings and numbers are its own.
    if any(is_disguised and 10 * len(text) > len(script) for text, is_disguised in strings):
        return False
    blobs = [text for text, is_disguised in strings if not is_disguised and _is_blob(text)]
    return 4 * max(sum(map(len, blobs)), sum(map(len, _NUMBERS.findall(script)))) > len(script)


def _is_blob(text: str) -> bool:
    """Say whether a string is long, and neither words, markup, an address nor in an encoding that can be undone."""
    if len(text) < _SHORTEST_BLOB or 25 * text.count(" ") > len(text):
        return False
    # Counters write their own tag with its angle brackets escaped, which hides nothing.
    if text.startswith(("http", "//", "data:", "{", "[", "<", "&", "?")) or "script" in text.lower():
        return False
    return not decode_text(decode_once(text) or b"")
