"""The values of `details.backport`, and the order in which findings are shown."""

from threatsift.records.findings import Finding

PRESENT, APPLIES, CONFLICTS, NOT_AFFECTED, UNKNOWN = "present", "applies", "conflicts", "not affected", "unknown"
# A fix whose code was merely not found counts as missing.
MISSING, SETTLED = (APPLIES, CONFLICTS, UNKNOWN), (PRESENT, NOT_AFFECTED)


def is_missing(finding: Finding) -> bool:
    """Say whether the branch lacks the fix, or may."""
    return finding.details.get("backport") in MISSING


def is_settled(finding: Finding) -> bool:
    """Say whether the branch has the fix, or has no need of it."""
    return finding.details.get("backport") in SETTLED


def rank(finding: Finding) -> tuple[bool, bool, float]:
    """Return a key that is highest for the finding to show first."""
    return finding.alert, not is_settled(finding), finding.score
