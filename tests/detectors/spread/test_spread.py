"""What `spread` finds in events and flows, and the administrators whom it leaves alone."""

import pytest

import threatsift
from tests.detectors.probe.traffic import HOST, SERVER, UNANSWERED, conn, inside, record, session, written
from tests.support import rows_of, scanned, watched
from tests.synthetic import frames
from tests.synthetic import windows_payloads as payloads
from tests.synthetic.office import write_office_day
from tests.synthetic.payloads import sized
from tests.traffic.protocols.streams import segment
from threatsift.detectors.spread.acts import SIGN_OF_CALL
from threatsift.detectors.spread.signs import SIGNS
from threatsift.traffic.protocols.windows.interfaces import INTERFACES

CONTROLLER, HOUR = "10.0.9.1", 3600
WORK = session(60_000, 40_000)


def spread(folder, records, **options):
    return list(threatsift.scan(written(folder, records), detectors=["spread"], **options))


def call(second, client, server, name):
    interface, operation = name.split()
    return record("dce_rpc", second, client, server, 49_667, endpoint=interface, operation=operation)


def install(second, client, server):
    return call(second, client, server, "svcctl CreateServiceW")


def new_file(second, share, name):
    return record("smb_files", second, HOST, SERVER, 445, action="SMB::FILE_OPEN", path=share, name=name, size=0)


def rename(second, old, new):
    return record("smb_files", second, HOST, SERVER, 445, action="SMB::FILE_RENAME", name=new, prev_name=old, size=9)


def logon(second, account, error=None, client=HOST):
    fields = {"request_type": "AS", "client": f"{account}/EX", "success": not error, "error_msg": error}
    return record("kerberos", second, client, CONTROLLER, 88) | fields


def ticket(second, service, cipher="rc4-hmac"):
    fields = {"request_type": "TGS", "service": service, "success": True, "cipher": cipher}
    return record("kerberos", second, HOST, CONTROLLER, 88, **fields)


def push(second, count=80, port=445, pause=2, shape=WORK, client=HOST):
    return [conn(second + pause * n, client, inside(n), port, shape) for n in range(count)]


def report(second, port=8530):
    return [conn(second + n, inside(n), HOST, port, WORK) for n in range(80)]


def request(uri):
    return record("http", 0, HOST, SERVER, 5985, method="POST", uri=uri)


ATTACKS = {
    "new service": [install(0, HOST, SERVER)],
    "program copy": [new_file(0, r"\\srv\c$", r"Temp\a.DLL")],
    "winrm": [request("/wsman?PSVersion=5.1")],
    "replication": [call(0, HOST, CONTROLLER, "drsuapi DRSGetNCChanges")],
    "zerologon": [call(n / 50, HOST, CONTROLLER, "netlogon NetrServerAuthenticate3") for n in range(40)],
    "wrong password": [logon(n, f"user{n}", "KDC_ERR_PREAUTH_FAILED") for n in range(8)] + [logon(9, "user9")],
    "unknown account": [logon(n, f"user{n}", "KDC_ERR_C_PRINCIPAL_UNKNOWN") for n in range(30)],
    "rc4 ticket": [ticket(n, f"MSSQLSvc/db{n}") for n in range(5)],
    "service ticket": [ticket(n / 9, f"http/app{n}", "aes256-cts-hmac-sha1-96") for n in range(20)],
    "share list": [call(n, HOST, inside(n), "srvsvc NetrShareEnum") for n in range(12)],
    "smb session": push(0),
    "rdp session": push(3000, 25, 3389, pause=150),
    "winrm session": push(0, 10, 5985),
    "rpc session": push(0, 30, 135, shape=session(328, 280)),
    "renamed": [rename(n, f"{n}.docx", f"{n}.docx.x{n}z") for n in range(20)],
}
HONEST = {
    "a refused sweep": push(0, shape=UNANSWERED),
    "greetings only": push(0, shape=session(200, 300)),
    "nine hosts": push(0, 9),
    "five hosts on both sides of the hour": push(HOUR - 100, 5) + push(HOUR + 100, 5),
    "twelve servers that all use": [row for n in range(30) for row in push(n * 99, 12, client=f"10.2.0.{n + 1}")],
    "a program on an ordinary share": [new_file(0, r"\\srv\tools", "a.exe")],
    "forwarded event logs": [request("/wsman/subscriptions/0A/1")],
    "restarts": [call(n * 600, HOST, CONTROLLER, "netlogon NetrServerAuthenticate3") for n in range(20)],
    "one forgotten password": [logon(n, "ann", "KDC_ERR_PREAUTH_FAILED") for n in range(40)],
    "a terminal server": ATTACKS["wrong password"] + [logon(n, f"user{n}") for n in range(30)],
    "an old domain": [ticket(n, f"cifs/srv{n}") for n in range(30)],
    "rotated logs": [rename(n, f"{n}.txt", f"{n}.txt.1") for n in range(50)],
    "a job that marks its input": [rename(n, f"{n}.csv", f"{n}.csv.loaded") for n in range(50)],
}
HELP_DESK = [install(n * 2000, HOST, inside(100 + n)) for n in range(12)]
EXCUSED = {
    "controller": [*ATTACKS["replication"], logon(5, "ann", client=SERVER) | {"id.resp_h": HOST}],
    "routine": [row for hour in range(5) for row in push(hour * HOUR, 30, 135)],
    "agents": report(0) + push(HOUR) + [install(HOUR + n, HOST, inside(n)) for n in range(80)],
    "backup": push(0, shape=session(2_000_000, 900_000_000)),
    "help desk": HELP_DESK,
}
INEXCUSABLE = {
    "victims fetch from it afterwards": push(0) + report(300, 80),
    "a controller or file server pushes": report(0, 88) + report(0, 445) + push(HOUR),
    "a help desk rushes": HELP_DESK + [install(HOUR + n, HOST, inside(n)) for n in range(20)],
    "a help desk goes to a controller": [*HELP_DESK, logon(0, "ann"), install(99, HOST, CONTROLLER)],
    "a deployment server sprays": EXCUSED["agents"] + ATTACKS["wrong password"],
    "a monitor pushes": EXCUSED["routine"] + push(HOUR),
    "six hosts spread side by side": [row for n in range(6) for row in push(n, client=f"10.0.0.{5 + n}")],
}


@pytest.mark.slow
@pytest.mark.parametrize("sign", ATTACKS)
def test_an_attack_is_found_by_its_sign(tmp_path, sign):
    (found,) = spread(tmp_path, ATTACKS[sign])
    assert (found.subject, found.verdict, found.details["signs"]) == (HOST, SIGNS[sign].verdict, [sign])


@pytest.mark.parametrize("name", HONEST)
def test_ordinary_work_is_not_even_listed(tmp_path, name):
    assert spread(tmp_path, HONEST[name], include_all=True) == []


@pytest.mark.parametrize("excuse", EXCUSED)
def test_an_administrator_is_listed_without_an_alert(tmp_path, excuse):
    (found,) = spread(tmp_path, EXCUSED[excuse], include_all=True)
    assert (found.alert, found.details["excuse"]) == (False, excuse)


@pytest.mark.slow
@pytest.mark.parametrize("name", INEXCUSABLE)
def test_an_excuse_does_not_cover_an_attack(tmp_path, name):
    assert (HOST, "lateral movement") in {(each.subject, each.verdict) for each in spread(tmp_path, INEXCUSABLE[name])}


@pytest.mark.parametrize(("port", "alerts"), [(10_123, 0), (443, 1)])
def test_only_a_management_server_may_install_on_a_single_host(tmp_path, port, alerts):
    assert len(spread(tmp_path, [*report(0, port), install(HOUR, HOST, inside(7))])) == alerts


@pytest.mark.slow
def test_a_push_names_its_victims_and_survives_a_week_of_routine(tmp_path):
    (found,) = spread(tmp_path, push(0))
    assert found.title == "Had SMB sessions with 80 hosts" and found.victims == tuple(map(inside, range(80)))
    week = [row for day in range(1, 7) for row in push(day * 24 * HOUR)]
    assert [each.id for each in spread(tmp_path, push(0) + week)] == [found.id]


def remember(folder, days, records):
    for day in range(days):
        (logs := folder / str(day)).mkdir()
        spread(logs, [row | {"ts": row["ts"] - (day + 1) * 24 * HOUR} for row in records], state=folder / "state")


@pytest.mark.slow
def test_a_daily_path_still_alerts_but_far_below_a_new_one(tmp_path):
    remember(tmp_path, 3, push(0, 20))
    found = spread(tmp_path, push(0, 20) + push(0, 20, client="10.0.0.6"), state=tmp_path / "state")
    scores = {each.subject: each.score for each in found if each.alert}
    assert scores == {HOST: 0.522, "10.0.0.6": 0.77}


@pytest.mark.slow
def test_a_server_that_never_pushed_before_loses_its_excuse(tmp_path):
    remember(tmp_path, 14, report(0)[:1])
    (found,) = spread(tmp_path, EXCUSED["agents"], state=tmp_path / "state")
    assert found.alert and found.details["new_targets"] == 80


def test_a_watch_leaves_a_deployment_and_a_controller_alone(tmp_path):
    records = sorted(EXCUSED["agents"] + EXCUSED["controller"], key=lambda row: row["ts"])
    assert watched(written(tmp_path, records), detectors=("spread",)) == []


def test_a_watch_finds_what_a_scan_does(tmp_path):
    path = written(tmp_path, sorted(push(0) + ATTACKS["renamed"], key=lambda row: row["ts"]))
    assert {each.verdict for each in watched(path, detectors=("spread",))} == {"lateral movement", "share encryption"}


@pytest.mark.parametrize(
    ("has_preauth", "key_cipher", "signs"), [(False, 23, ["no preauth"]), (True, 23, ["rc4 logon"]), (False, 18, [])]
)
def test_packets_show_logons_with_a_weak_key(tmp_path, has_preauth, key_cipher, signs):
    sent = [payloads.logon("ann", has_preauth), payloads.ticket("ann", key_cipher=key_cipher)]
    packets = [segment(sized(each, 4), 0, 88, from_server) for from_server, each in enumerate(sent)]
    (tmp_path / "a.pcap").write_bytes(frames.pcap(packets))
    found, _ = scanned(tmp_path / "a.pcap", detectors=["spread"], include_all=True)
    assert [sign for each in found for sign in each.details["signs"]] == signs


def test_each_call_that_is_a_sign_can_be_named_from_packets():
    named = {f"{name} {each}" for name, interface in INTERFACES.items() for each in interface.operations.values()}
    assert set(SIGN_OF_CALL) <= named and set(SIGN_OF_CALL.values()) <= set(SIGNS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "signs"),
    [
        ("attack-rename", ["renamed"]),
        ("attack-smb1", ["renamed"]),
        ("attack-replace", ["replaced"]),
        ("attack-overwrite", ["overwritten"]),
        ("attack-notes", ["note"]),
        *((f"honest-{name}", []) for name in ("backup", "compress", "copy", "save", "unzip")),
    ],
)
def test_recorded_sessions_with_samba(name, signs):
    found, _ = scanned(payloads.SAMBA / f"{name}.pcap.xz", detectors=["spread"], include_all=True)
    assert [sign for each in found for sign in each.details["signs"]] == signs
    assert all(each.alert and each.verdict == "share encryption" for each in found)


@pytest.mark.slow
def test_the_office_has_one_culprit_among_its_administrators(tmp_path):
    truth = write_office_day(tmp_path, hosts=60, hours=12, windows=True)
    found, _ = scanned(tmp_path, detectors=["spread"], include_all=True)
    verdicts = ("credential theft", "lateral movement", "share encryption")
    culprit = truth[-1]["hosts"][0]
    assert sorted((each.subject, each.verdict) for each in found if each.alert) == [(culprit, v) for v in verdicts]
    assert {each.details["excuse"] for each in found} == {None, "controller", "agents", "routine", "help desk"}


@pytest.mark.slow
def test_real_attacks_are_found_and_real_routine_is_not(data):
    missed = []
    for row in rows_of(data / "windows/labels.csv"):
        if row["path"].startswith(("attack/", "benign/")):
            subjects = {each.subject for each in scanned(data / "windows" / row["path"], detectors=["spread"])[0]}
            assert subjects <= set(row["actor"].split()), row["path"]
            missed += [row["technique"]] if row["actor"] and not subjects else []
    assert sorted(missed) == ["admin-access-check", "overpass-the-hash", "share-enumeration", *["spn-search"] * 2]
