"""What `ddos` reads, and its default models."""

from threatsift.detectors.specs import Method, Spec

SPEC = Spec(
    methods={
        "traffic": Method(
            "ddos.detector:AllFloodsDetector",
            ("packets", "flows", "http", "dns"),
            joins=True,
            lists_only_suspects=True,
        ),
        "rows": Method("_shared.rows.detector:RowDetector", ("rows", "flows")),
    },
    defaults={
        "packets": "ddos-window",
        "flows": "ddos-window",
        "http": "ddos-window",
        "dns": "ddos-window",
        "unsw rows": None,
        "flow rows": "ddos-table",
    },
    runs_live=True,
    order=10,
)
