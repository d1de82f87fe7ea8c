"""The generated office's Windows network: what its administrators do, and a ransomware attack with the same tools."""

import hashlib

import numpy as np

CONTROLLER, FILES, MONITOR, SECOND_CONTROLLER, DEPLOYER = (f"10.0.0.{last}" for last in (10, 12, 13, 18, 19))
LOADER_SHA256 = hashlib.sha256(b"A made-up program").hexdigest()
_NEW_SERVICE = ["svcctl OpenSCManagerW", "svcctl CreateServiceW", "svcctl StartServiceW"]
_REPLICATION = {"port": 49_667, "service": "dce_rpc", "sent": 5000, "received": 40_000}
_ENDINGS = ("docx", "xlsx", "pdf", "jpg")


def _install(office, ts, client, targets, program):
    """Copy a program to each target, and run it as a service."""
    files, count = [f"SMB::FILE_OPEN|{program}|0|"], len(targets)
    columns = {"share": "ADMIN$", "files": [files] * count, "calls": [_NEW_SERVICE] * count}
    office.connect(ts, client, server=targets, port=445, sent=900_000, received=9000, duration=4, **columns)


def _list_documents(count):
    return [f"team{number % 12}\\\\report-{number}.{_ENDINGS[number % 4]}" for number in range(count)]


def add_administration(office):
    """Add the honest look-alikes: replication, a deployment, a monitor, a help desk, and folders that are copied."""
    random, everyone, noon = office.random, np.arange(len(office.hosts)), (office.start + office.end) / 2
    ts = np.arange(office.start, office.end, 900.0)
    for client, server in ((CONTROLLER, SECOND_CONTROLLER), (SECOND_CONTROLLER, CONTROLLER)):
        office.connect(ts, client, server=server, calls=[["drsuapi DRSGetNCChanges"]] * len(ts), **_REPLICATION)

    office.connect(*office.repeating(everyone, 3600, 0.1), server=DEPLOYER, port=10_123, service="")
    managed = office.hosts[office.some(0.6)]
    _install(office, noon + 2.0 * np.arange(len(managed)), DEPLOYER, managed, "setup-agent.msi")

    ts, polled = office.repeating(office.some(0.1), 600, 0, always=True)
    calls = [["IWbemServices ExecQuery", "IWbemServices ExecMethod"]] * len(ts)
    office.connect(ts, MONITOR, server=polled, port=135, service="dce_rpc", calls=calls)

    helper, callers = office.hosts[-1], random.permutation(office.hosts[:-1])[:14]
    ts = office.arrives[-1] + np.linspace(600, 28_000, len(callers))
    office.connect(ts, helper, server=callers, port=3389, service="rdp", sent=4e5, received=9e6, duration=700)
    _install(office, ts[1::3] + 60, helper, callers[1::3], "PSEXESVC.exe")

    names = _list_documents(200)
    copied = [f"SMB::FILE_OPEN|copy\\\\{name}|0|" for name in names]
    packed = [step for name in names for step in (f"SMB::FILE_OPEN|{name}.zip|0|", f"SMB::FILE_DELETE|{name}|9000|")]
    clients = office.hosts[-3:-1]
    office.connect(noon + np.zeros(2), clients, server=FILES, port=445, share="files", files=[copied, packed])


def add_ransomware(office, victim, begins):
    """Add an attack that lasts 50 minutes, from a download to the encryption of a share, and return its stages."""
    random, others = office.random, office.hosts[office.hosts != victim]
    office.connect([begins - 300.0], victim, server=CONTROLLER, port=88, account="j.doe")
    office.connect([begins - 290.0], victim, server="10.0.0.11", port=67, sent=300, received=300)
    loader = {"uri": "/invoice-0392.exe", "mime_type": "application/x-dosexec", "sha256": LOADER_SHA256}
    office.connect([begins], victim, name="docs-preview.example", port=80, received=412_200, **loader)
    ts = begins + 30 + random.uniform(54, 66, 48).cumsum()
    sizes = {"sent": office.near(900, len(ts)), "received": office.near(3200, len(ts))}
    office.connect(ts, victim, name="api.queue-status-sync.example", **sizes)
    office.connect([begins + 600], victim, server=CONTROLLER, calls=[["drsuapi DRSGetNCChanges"]], **_REPLICATION)
    pushed, visited = others[:80], others[-25:]
    _install(office, begins + 900 + 3.0 * np.arange(len(pushed)), victim, pushed, "update.exe")
    ts = begins + 1200 + 40.0 * np.arange(len(visited))
    office.connect(ts, victim, server=visited, port=3389, service="rdp", sent=90_000, received=2e6, duration=30)
    office.connect(
        [begins + 1500], victim, name="store.bulk-parcel-sync.example", sent=6e9, received=9e6, duration=1100
    )
    renamed = [f"SMB::FILE_RENAME|{name}.k7x2q|9000|{name}" for name in _list_documents(120)]
    notes = [f"SMB::FILE_OPEN|team{number}\\\\RESTORE-FILES.txt|0|" for number in range(12)]
    office.connect([begins + 2700], victim, server=FILES, port=445, share="files", files=[renamed + notes], duration=90)
    return [
        {"kind": "download", "hosts": [victim], "name": "docs-preview.example", "sha256": LOADER_SHA256},
        {"kind": "beacon", "hosts": [victim], "name": "api.queue-status-sync.example", "period_s": 60},
        {"kind": "credential-theft", "hosts": [victim], "server": CONTROLLER},
        {"kind": "lateral-movement", "hosts": [victim], "targets": sorted({*pushed.tolist(), *visited.tolist()})},
        {"kind": "upload", "hosts": [victim], "name": "store.bulk-parcel-sync.example"},
        {"kind": "share-encryption", "hosts": [victim], "server": FILES},
    ]
