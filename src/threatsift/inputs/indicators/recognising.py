"""Telling a list of indicators that was given as an input, so that the message can point to `--intel`."""

import re

from threatsift.names.defanging import refang

ADVICE = "is a list of indicators; give it with --intel, beside the traffic or pages to check against it"
_MARKS = re.compile(
    r"#fields\tindicator\t|^[^\t\n]+\tIntel::[A-Z]|^#.*\babuse\.ch\b|\bioc_value\b|\bc2_status\b|,url_status,|\bja3_md5,"
    r'|"(?:bundle|indicator)--[0-9a-f]|"type"\s*:\s*"bundle"|\b(?:to_ids|sblid|last_online|orgc_id)\b'
    r'|\A(?i:(?:"?type"?[,;])?"?(?:indicator|ioc)s?\b)',
    re.M,
)
_ENTRY = re.compile(
    r"(?:(?:0\.0\.0\.0|127\.0\.0\.1)\s+(?:\S+ )*)?"
    r"(?:localhost|(?:[\w*-]+\.)+(?:[a-z][\w-]+\.?|\d{1,3}(?:[:/]\d+)?)|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*(?:/\d+)?|[0-9a-f]{32}"
    r"|[tqd]\w{9}_\w{12}_\w{12}|(\w+://\S+))",
    re.I,
)
_SAMPLE_BYTES = 16_384


def is_indicator_list(head: bytes) -> bool:
    """Ask only of what is no other input. A list of nothing but URLs is judged as URLs."""
    text = head[:_SAMPLE_BYTES].decode(errors="replace")
    if _MARKS.search(text):
        return True
    lines = (refang(re.sub(r"(^|\s)[#;].*", "", line[:2000])) for line in text.splitlines())
    matches = [_ENTRY.fullmatch(line) for line in lines if line]
    found = [match for match in matches if match]
    return 2 * len(found) > len(matches) and not all(match[1] for match in found)
