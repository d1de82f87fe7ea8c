"""What `intel` reads. Without `--intel`, that is only the alerts of other sensors."""

from threatsift.detectors.specs import Method, Spec

SPEC = Spec(
    methods={
        "traffic": Method(
            "intel.detector:ListDetector",
            ("flows", "http", "tls", "dns", "ssh", "alerts", "downloads"),
            joins=True,
            lists_only_suspects=True,
        ),
        "alerts": Method("intel.detector:SensorDetector", ("alerts",), joins=True, lists_only_suspects=True),
        "urls": Method("intel.urls:UrlListDetector", ("urls", "pages"), lists_only_suspects=True),
        "pages": Method("intel.pages:PageListDetector", ("pages",), lists_only_suspects=True),
        "mails": Method("intel.mail:MailListDetector", ("mails",), lists_only_suspects=True),
    },
    defaults={"alerts": "intel-alerts"},
    with_indicators={
        **dict.fromkeys(("packets", "flows", "dns", "http", "tls", "ssh", "alerts", "downloads"), "intel"),
        "urls": "intel-url",
        "pages": "intel-page",
        "mails": "intel-mail",
    },
    runs_live=True,
    order=35,
)
