"""What `mail` reads, and its default model."""

from threatsift.detectors.specs import Method, Spec

SPEC = Spec(
    methods={"mails": Method("mail.detector:MailDetector", ("mails",))},
    defaults={"mails": "mail"},
    uses=("url", "page"),
    runs_live=True,
    order=125,
)
