"""What `intrusion` reads, and its default models."""

from threatsift.detectors.specs import Method, Spec

_ON_TABLES = {"unsw rows": "intrusion-unsw", "flow rows": "intrusion-cic"}

SPEC = Spec(
    methods={"rows": Method("_shared.rows.detector:RowDetector", ("rows", "flows"))},
    # Per-flow models transfer poorly to other networks, so on traffic they run only when asked for.
    defaults={"packets": None, "flows": None, **_ON_TABLES},
    when_named={**_ON_TABLES, "packets": "intrusion-cic", "flows": "intrusion-cic"},
    runs_live=True,
    order=20,
)
