"""What `page` reads, and its default model."""

from threatsift.detectors.specs import Method, Spec

SPEC = Spec(
    methods={
        "pages": Method("page.detector:EnsembleDetector", ("pages",)),
        "page words": Method("page.detector:WordVectorDetector", ("pages",)),
    },
    defaults={"pages": "page"},
    order=120,
)
