"""The details of a finding that belong in a ticket, because other tools can be searched for them."""

from threatsift.records.findings import Finding

_LABELS = {
    "request": "Request",
    "user_agent": "User agent",
    "ja3": "JA3",
    "ja4": "JA4",
    "uid": "First uid",
    "community_id": "Community ID",
    "from": "From",
    "mail_subject": "Subject",
    "message_id": "Message-ID",
    "url": "URL",
    "sha256": "SHA-256",
}
_LONGEST = 1000


def list_ticket_facts(finding: Finding) -> dict[str, str]:
    """Return those of the details that the finding has, by their labels."""
    values = {label: finding.details.get(key) for key, label in _LABELS.items()}
    return {label: value[:_LONGEST] for label, value in values.items() if value and isinstance(value, str)}
