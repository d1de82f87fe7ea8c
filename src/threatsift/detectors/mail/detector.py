"""The detector of mail: one finding for each message."""

from collections.abc import Iterator, Sequence
from itertools import islice

from threatsift.detectors.interface import Context, Detector
from threatsift.detectors.mail.describing import find_unjudged, write_details, write_reasons, write_title
from threatsift.detectors.mail.evidence import gather_evidence, judge_places
from threatsift.detectors.mail.observables import list_observables
from threatsift.detectors.mail.signs import find_signs
from threatsift.detectors.mail.weighing import Assessment, Scale, choose_deciding
from threatsift.models.folder import Model
from threatsift.records.batches import MailBatch
from threatsift.records.findings import NOT_JUDGED, Finding
from threatsift.records.mail import Mail, Unread

_NOT_JUDGED_IN_FULL = "of its messages had a hidden link, a blank page or ambiguous headers, which --all names"


class MailDetector(Detector[MailBatch]):
    """The detector that judges each message together with those that it forwards."""

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._scale = Scale.of(model)

    def look_ahead(self, batch: MailBatch) -> None:
        judge_places([inner for mail in batch.mails for inner in mail.walk()], self.context.settings)

    def update(self, batch: MailBatch) -> Iterator[Finding]:
        families = [list(mail.walk()) for mail in batch.mails]
        evidences = iter(gather_evidence([mail for family in families for mail in family], self.context))
        for family in families:
            assessments = [
                Assessment.of(each, find_signs(each), self._scale) for each in islice(evidences, len(family))
            ]
            deciding = choose_deciding(assessments, self._scale)
            unjudged = [part for each in assessments for part in find_unjudged(each.evidence)]
            if unjudged and not deciding.alerts:
                self.dropped[_NOT_JUDGED_IN_FULL] += 1
            if deciding.alerts or self.include_all:
                unread = list(dict.fromkeys([*(part for mail in family for part in mail.unread), *unjudged]))
                if deciding.alerts or unread or not self._is_left_to_patch(family[0]):
                    yield self._describe(family[0], deciding, assessments, unread)

    def _is_left_to_patch(self, mail: Mail) -> bool:
        """Tell whether it is a patch mail, which `patch` lists. Only what is wrong with it is then added here."""
        return "[PATCH" in mail.title and "\n@@ -" in mail.text and not self.context.settings.detectors

    def _describe(
        self, mail: Mail, deciding: Assessment, assessments: Sequence[Assessment], unread: Sequence[Unread]
    ) -> Finding:
        return self.finding(
            (self.context.source, mail.place),
            deciding.score,
            subject=mail.place,
            kind="message",
            alert=deciding.alerts,
            verdict="malicious" if deciding.alerts else NOT_JUDGED if unread else "benign",
            title=write_title(deciding),
            start=mail.date,
            reasons=write_reasons(deciding, mail, unread, self._scale),
            details=write_details(deciding, mail, unread, self._scale),
            observables=list_observables(deciding, assessments, self._scale),
        )
