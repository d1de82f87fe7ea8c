"""The values of `details.backport`, and the order in which findings are shown."""

from threatsift.records.findings import Finding

PRESENT, APPLIES, CONFLICTS, NOT_AFFECTED = "present", "applies", "conflicts", "not affected"


def is_missing(finding: Finding) -> bool:
    return finding.details.get("backport") in (APPLIES, CONFLICTS)


def is_settled(finding: Finding) -> bool:
    """Whether the branch has the fix, or has no need of it."""
    return finding.details.get("backport") in (PRESENT, NOT_AFFECTED)


def rank(finding: Finding) -> tuple[bool, bool, float]:
    """The highest comes first."""
    return finding.alert, not is_settled(finding), finding.score
