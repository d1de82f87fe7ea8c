"""What `patch` reads, and its default model."""

from threatsift.detectors.specs import Method, Spec

SPEC = Spec(
    methods={
        "commits in context": Method("patch.in_context:ContextDetector", ("commits",)),
        "commits": Method("patch.detector:CommitEnsembleDetector", ("commits",)),
        "commit words": Method("patch.detector:RecurrentDetector", ("commits",)),
    },
    defaults={"commits": "patch"},
    shows_verdict=True,
    order=110,
)
