"""What `url` reads, and its default model."""

from threatsift.detectors.specs import Method, Spec

SPEC = Spec(
    methods={"urls": Method("url.detector:UrlDetector", ("urls",))},
    defaults={"urls": "url"},
    order=115,
)
