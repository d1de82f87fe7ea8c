"""SMB, DCE-RPC, Kerberos, NTLM and the names of hosts, from packets."""

import shutil
import subprocess
from collections import Counter
from random import Random

import polars as pl
import pytest

from tests.fuzzing import seeds, targets
from tests.support import batches_of
from tests.synthetic import frames
from tests.synthetic import windows_payloads as payloads
from tests.synthetic.payloads import sized
from tests.traffic.protocols.streams import batches, datagram, fields, segment
from threatsift.inputs.counts import ReadCounts
from threatsift.traffic.protocols.windows.interfaces import OPERATIONS

needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
SMB = ("action", "share", "name", "old_name")


def cut_into_segments(messages, choose_size=len):
    sent = Counter()
    for port, from_server, payload in messages:
        while payload:
            size = choose_size(payload)
            yield segment(payload[:size], sent[from_server], port, from_server)
            sent[from_server] += len(payload[:size])
            payload = payload[size:]


def read_events(path, kind):
    return pl.concat(batch.events for batch in batches_of(path, kind) if batch.kind == kind)


def ask_tshark(path, condition, field):
    command = ["tshark", "-nr", path, f"-Y({condition}) && !tcp.analysis.retransmission", "-Tfields", f"-e{field}"]
    printed = subprocess.run([*command, "-Eoccurrence=f"], capture_output=True, text=True, check=True).stdout
    return Counter(printed.splitlines())


@pytest.mark.parametrize(("name", "ending", "count"), [("attack-rename", "k7x2q", 30), ("attack-smb1", "enc", 25)])
def test_a_recorded_session_gives_each_action_once(name, ending, count):
    events = read_events(payloads.SAMBA / f"{name}.pcap.xz", "smb")
    actions = Counter(events["action"])
    assert actions["read"] == actions["rename"] == count
    first = events.filter(action="rename").select("action", pl.col("share").str.to_lowercase(), *SMB[2:]).row(0)
    assert first == ("rename", "files", rf"team0\budget.xlsx.{ending}", r"team0\budget.xlsx")
    logon = read_events(payloads.SAMBA / f"{name}.pcap.xz", "ntlm")
    assert logon.select("user", "success", "dst_port").rows() == [("nobody", True, 445)]


@pytest.mark.parametrize("name", ["attack-rename", "attack-smb1"])
def test_segment_borders_and_repeats_change_nothing(name):
    messages, random = payloads.read_samba(name)[:60], Random(1)
    whole = fields("smb", list(cut_into_segments(messages)), *SMB)
    pieces = list(cut_into_segments(messages, lambda payload: random.randint(8, 90)))
    assert len(whole) > 8
    assert fields("smb", [each for each in pieces for _ in range(random.randint(1, 2))], *SMB) == whole
    assert fields("smb", pieces, *SMB, one_by_one=True) == whole


def test_reading_goes_on_after_a_gap():
    packets = list(cut_into_segments(payloads.read_samba("attack-rename")))
    assert fields("smb", packets[:100] + packets[140:], *SMB)[-50:] == fields("smb", packets, *SMB)[-50:]


def test_encrypted_smb_is_counted_in_a_note():
    batches([segment(sized(b"\xfdSMB" + bytes(60), 4), port=445)], ["smb"], counts := ReadCounts())
    assert list(counts.notes) == ["SMB messages that were encrypted, so that only their flows were judged: 1"]


@pytest.mark.parametrize("order", "<>")
def test_a_call_has_the_interface_of_its_context(order):
    other = "01234567-89ab-cdef-0123-456789abcdef"
    sent = [payloads.bind("svcctl", 0, order), payloads.bind(other, 1, order)]
    sent += [payloads.call(12, 0, order), payloads.call(12, 1, order), payloads.call(12, 2, order)]
    packets = list(cut_into_segments((49_155, False, each) for each in sent))
    assert fields("rpc", packets * 2, "interface", "operation") == [("svcctl", "CreateServiceW"), (other, "12")]


def test_a_kerberos_answer_is_paired_with_its_request():
    sent = [payloads.logon("ann"), payloads.refusal(24), payloads.logon("bo", False), payloads.ticket("bo", cipher=23)]
    packets = list(cut_into_segments((88, number % 2, sized(each, 4)) for number, each in enumerate(sent)))
    assert fields("kerberos", packets, "request", "client", "error", "cipher", "key_cipher", "has_preauth") == [
        ("AS", "ann", 24, None, None, True),
        ("AS", "bo", 0, 23, 18, False),
    ]
    assert fields("leases", packets, "host_name") == [("PC-1",)]


@pytest.mark.parametrize(
    ("port", "payload", "expected"),
    [
        (67, payloads.dhcp_request("PC-1"), [("PC-1", "00:00:5e:00:53:01")]),
        (137, payloads.name_claim("PC-1"), [("PC-1", None)]),
        (137, payloads.name_claim("WORKGROUP", is_group=True), []),
        (138, payloads.announcement("PC-1"), [("PC-1", None)]),
    ],
)
def test_a_host_names_itself(port, payload, expected):
    assert fields("leases", [datagram(payload, port, port)] * 3, "host_name", "mac") == expected


@pytest.mark.parametrize(("hop_limit", "mac"), [(128, "00:00:5e:00:53:01"), (127, None)])
def test_a_router_does_not_lend_its_mac_address(hop_limit, mac):
    packet = bytearray(frames.ipv4(frames.udp(payloads.name_claim("PC-1"), 137, 137)))
    packet[8] = hop_limit
    assert fields("leases", [bytes(6) + payloads.MAC + b"\x08\0" + packet], "mac") == [(mac,)]


def test_changed_messages_raise_nothing():
    with targets.raising_faults():
        for seed in seeds.windows():
            targets.decode_windows(seed)


@needs_tshark
@pytest.mark.slow
def test_events_agree_with_tshark(data):
    path = data / "windows/attack/elcabezzonn_psexec-amid-browsing.pcap.gz"
    numbers = {name: key.split()[1] for key, name in OPERATIONS.items()}
    calls = read_events(path, "rpc")["operation"].replace(numbers)
    assert Counter(calls) == ask_tshark(path, "dcerpc.pkt_type == 0 && dcerpc.cn_flags.first_frag == 1", "dcerpc.opnum")
    created = read_events(path, "smb").filter(action="create")["name"]
    assert Counter(created) == ask_tshark(path, "smb2.cmd == 5 && smb2.create.disposition == 5", "smb2.filename")
    errors = read_events(path, "kerberos").filter(pl.col("error") > 0)["error"].cast(pl.String)
    assert Counter(errors) == ask_tshark(path, "tcp.port == 88 && kerberos.error_code", "kerberos.error_code")


@needs_tshark
def test_logons_agree_with_tshark(data):
    path = data / "windows/benign/bruteshark_windows10-workgroup.pcap.gz"
    users = read_events(path, "ntlm")["user"].fill_null("NULL")
    assert Counter(users) == ask_tshark(path, "ntlmssp.messagetype == 3", "ntlmssp.auth.username")
