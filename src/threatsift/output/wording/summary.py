"""What was read, skipped and suppressed, in a sentence."""

from collections import Counter

from threatsift._util.phrases import format_count
from threatsift.output.safe_text import defang
from threatsift.records.findings import BENIGN_MARK, InputReport

NOTHING_READ = "Nothing could be read, so nothing was judged."


class Summary:
    """The totals of the inputs' reports."""

    def __init__(self) -> None:
        self._statuses: Counter[str] = Counter()
        self._skipped: Counter[str] = Counter()
        self._suppressed: Counter[str] = Counter()
        self._records = 0
        # What to say instead, where no input was read.
        self.headline = ""
        # What was searched, if that was the history and not inputs.
        self.scope = ""
        # By branch, the fixes that it lacks.
        self.missing: Counter[str] = Counter()

    def add(self, report: InputReport) -> None:
        """Count an input's report."""
        if report.format != "folder" or report.status != "ok":
            self._statuses[report.status] += 1
        if report.format != "folder":
            self._records += report.records
            self._skipped.update(report.skipped)
            self._suppressed.update(report.suppressed)

    def describe(self, alerts: int) -> str:
        """Say how many alerts there were, and what was read, skipped and suppressed."""
        read = self._statuses["ok"] + self._statuses["partial"]
        if not read:
            return self.headline or NOTHING_READ
        text = (
            f"{format_count(alerts, 'alert') if alerts else 'No alerts'} in {self.scope or format_count(read, 'input')}"
        )
        skipped = ", ".join(f"{count:,} {reason}" for reason, count in self._skipped.most_common())
        text += f" ({format_count(self._records, 'record')}{f'; skipped: {skipped}' if skipped else ''})."
        for branch, count in self.missing.items():
            text += f" Missing from {branch}: {count:,}."
        for status, words in (("partial", "only partly read"), ("error", "not read")):
            if self._statuses[status]:
                text += f" {format_count(self._statuses[status], 'input')} {words}."
        if self._suppressed:
            text += f" {describe_suppressed(self._suppressed)}."
        return defang(text)


def describe_suppressed(counts: Counter[str]) -> str:
    """Say how many findings were kept back, and by which entries or marks."""
    entries = ", ".join(f"{count:,} by {entry}" for entry, count in counts.most_common(20))
    how = "" if BENIGN_MARK in counts else " by the allow-list"
    return f"{format_count(counts.total(), 'finding')} suppressed{how}: {entries}"
