"""What `url` reads, and its default model."""

from threatsift.detectors.specs import Method, Spec

SPEC = Spec(
    methods={"urls": Method("url.mail:UrlAndMailDetector", ("urls", "mails"))},
    defaults={"urls": "url"},
    when_named={"urls": "url", "mails": "url"},
    order=115,
)
