"""What `probe` reads, and its default model."""

from threatsift.detectors.specs import Method, Spec

SPEC = Spec(
    methods={"traffic": Method("probe.detector:ProbeDetector", ("flows", "ssh", "http", "dns"), joins=True)},
    defaults={"packets": "probe", "flows": "probe", "ssh": "probe", "http": "probe"},
    runs_live=True,
    order=34,
)
