"""What `exfil` reads, and its default model."""

from threatsift.detectors.specs import Method, Spec

SPEC = Spec(
    methods={
        "traffic": Method(
            "exfil.detector:ExfilDetector", ("flows", "dns", "http", "tls"), joins=True, lists_only_suspects=True
        )
    },
    defaults={"access rows": None, "packets": "exfil", "flows": "exfil"},
    runs_live=True,
    order=33,
)
