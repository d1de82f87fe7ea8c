"""What `c2` reads, and its default model."""

from threatsift.detectors.specs import Method, Spec

SPEC = Spec(
    methods={
        "traffic": Method(
            "c2.detector:ControllerDetector", ("flows", "http", "tls", "dns", "certificates"), joins=True
        ),
        "packets": Method("c2.paper.address_windows:AddressWindowDetector", ("packets",), joins=True),
    },
    # The clients in a web server's access log are its visitors, not our hosts.
    defaults={"packets": "c2", "flows": "c2", "resolver rows": "c2", "access rows": None, "http": "c2", "tls": "c2"},
    runs_live=True,
    order=30,
)
