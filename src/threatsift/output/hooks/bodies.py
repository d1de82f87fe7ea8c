"""What a hook is handed for a finding: its record, or a message for a chat in which an input's text stays text."""

import html
import json
from collections.abc import Callable
from typing import Any

from threatsift._util.phrases import format_span
from threatsift.output.safe_text import defang, defang_peer, defang_subject
from threatsift.output.wording.rule_text import describe_rule_effect
from threatsift.records.findings import Finding

# Teams refuses a message of over 28 kB, in which JSON spells one character with up to twelve bytes.
_MOST_REASONS, _LONGEST_LINE = 6, 200


def encode_body(finding: Finding, format: str) -> bytes:
    """Return one line of JSON in a format of `BODIES`."""
    return json.dumps(BODIES[format](finding)).encode() + b"\n"


def _build_slack_message(finding: Finding) -> dict[str, Any]:
    # Slack would take <!channel> for a mention, and <url|words> for a link.
    text = html.escape("\n".join(_tell_finding(finding)), quote=False)
    return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _build_teams_message(finding: Finding) -> dict[str, Any]:
    # Unlike a TextBlock, a TextRun is not read as Markdown.
    runs = [
        {"type": "TextRun", "text": line, "weight": "Default" if at else "Bolder"}
        for at, line in enumerate(_tell_finding(finding))
    ]
    body = [{"type": "RichTextBlock", "inlines": [run]} for run in runs]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": body}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def _tell_finding(finding: Finding) -> list[str]:
    """Return a headline, the two sides, the first reasons, and the time and id."""
    if finding.state == "open":
        state = "Update" if finding.details.get("update") else "Open"
    else:
        state = "Closed" if finding.was_open else "Alert"
    peers = map(defang_peer, filter(None, [next(iter(finding.peer_names), finding.peer)]))
    effect = describe_rule_effect(finding.details)
    lines = [
        f"{state}: {finding.title}",
        " → ".join([defang_subject(finding), *peers]),
        *(f"- {reason}" for reason in finding.reasons[:_MOST_REASONS]),
        f"Its rule {effect}" if effect else "",
        ", ".join(filter(None, [format_span(finding.start, finding.end), f"id {finding.id}"])),
    ]
    return [defang(line)[:_LONGEST_LINE] for line in lines if line]


BODIES: dict[str, Callable[[Finding], dict[str, Any]]] = {
    "record": Finding.to_record,
    "slack": _build_slack_message,
    "teams": _build_teams_message,
}
