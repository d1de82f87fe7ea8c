"""What `dns` reads, and its default model."""

from threatsift.detectors.specs import Method, Spec

SPEC = Spec(
    methods={"dns": Method("dns.detector:DnsDetector", ("dns",), joins=True, lists_only_suspects=True)},
    defaults={"dns": "dns"},
    runs_live=True,
    order=32,
)
