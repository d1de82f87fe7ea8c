"""What `spread` reads, and its default model."""

from threatsift.detectors.specs import Method, Spec

SPEC = Spec(
    methods={
        "traffic": Method(
            "spread.detector:SpreadDetector",
            ("flows", "smb", "rpc", "kerberos", "ntlm", "http"),
            joins=True,
            lists_only_suspects=True,
        )
    },
    defaults=dict.fromkeys(("packets", "flows", "smb", "rpc", "kerberos", "ntlm", "http"), "spread"),
    runs_live=True,
    order=34,
)
