"""What `page` reads, and its default model."""

from threatsift.detectors.specs import Method, Spec

SPEC = Spec(
    methods={
        "pages": Method("page.detector:EnsembleDetector", ("pages", "mails")),
        "page words": Method("page.detector:WordVectorDetector", ("pages", "mails")),
    },
    defaults={"pages": "page", "mails": "page"},
    order=120,
)
