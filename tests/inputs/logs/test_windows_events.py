"""SMB, DCE-RPC, Kerberos, NTLM and files from Zeek's and Suricata's logs."""

import json

import polars as pl
import pytest

from tests.inputs.logs.test_events import ENDS, as_json, as_tsv, events_in
from tests.support import batches_of
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.live.logs import GrowingLog
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings
from threatsift.traffic.events import EXECUTABLE

CLIENT = 0xFFFF_0A000001
FILE = {**ENDS, "action": "SMB::FILE_OPEN", "path": r"\\srv\C$", "name": "a.exe", "size": 0, "prev_name": None}
TICKET = {**ENDS, "request_type": "TGS", "client": "ann/EXAMPLE", "service": "http/a", "success": True}
DOWNLOAD = {"ts": ENDS["ts"], "fuid": "F1", "mime_type": EXECUTABLE, "seen_bytes": 7, "sha256": "ab"}
ZEEK = [
    ("smb_files", FILE, {"action": "create", "share": "C$", "name": "a.exe"}),
    ("smb_files", {**FILE, "size": 9}, {"action": "open"}),
    ("smb_files", {**FILE, "action": "SMB::FILE_RENAME", "prev_name": "b"}, {"action": "rename", "old_name": "b"}),
    ("smb_mapping", {**ENDS, "path": r"\\srv\ADMIN$", "share_type": "DISK"}, {"action": "connect", "share": "ADMIN$"}),
    ("dce_rpc", {**ENDS, "endpoint": "svcctl", "operation": "unknown-60"}, {"operation": "CreateWowService"}),
    ("dce_rpc", {**ENDS, "named_pipe": r"\pipe\samr", "operation": "unknown-13"}, {"interface": "samr"}),
    ("kerberos", {**TICKET, "cipher": "rc4-hmac"}, {"client": "ann", "service": "http/a", "error": 0, "cipher": 23}),
    ("kerberos", {**TICKET, "success": False, "error_msg": "KDC_ERR_PREAUTH_FAILED"}, {"error": 24}),
    ("ntlm", {**ENDS, "username": "ann", "hostname": "PC", "domainname": "EX"}, {"user": "ann", "host_name": "PC"}),
    ("files", {**ENDS, **DOWNLOAD, "is_orig": False}, {"src_low": CLIENT, "size_bytes": 7, "sha256": "ab"}),
    ("files", {**ENDS, **DOWNLOAD, "is_orig": True}, {"dst_low": CLIENT}),
    ("files", {**DOWNLOAD, "rx_hosts": ["10.0.0.1"], "tx_hosts": ["8.8.8.8"]}, {"src_low": CLIENT, "sha256": "ab"}),
]
EVE_ENDS = {
    "timestamp": "2026-03-16T08:00:07.500000+0000", "flow_id": 7, "proto": "TCP",
    "src_ip": "10.0.0.1", "src_port": 4500, "dest_ip": "10.0.0.2", "dest_port": 445,
}  # fmt: skip
SVCCTL = [{"uuid": "367abb81-9844-35f1-ad32-98f038001003"}]
DONE = {"command": "SMB2_COMMAND_CREATE", "status": "STATUS_SUCCESS", "tree_id": 1}
CONNECT = {**DONE, "command": "SMB2_COMMAND_TREE_CONNECT", "share": r"\\srv\C$"}
CREATE = {**DONE, "filename": "a.exe", "disposition": "FILE_OVERWRITE_IF"}
EVE = [
    ("smb", [CONNECT, CREATE], {"action": "create", "share": "C$", "name": "a.exe"}),
    ("smb", [{**CREATE, "status": "STATUS_ACCESS_DENIED"}], {"action": None}),
    ("smb", [{**DONE, "rename": {"from": "a", "to": "b"}}], {"action": "rename", "name": "b", "old_name": "a"}),
    ("smb", [{"dcerpc": {"interfaces": SVCCTL}}, {"dcerpc": {"opnum": 12}}], {"operation": "CreateServiceW"}),
    ("smb", [{**DONE, "ntlmssp": {"user": "ann", "host": "PC"}}], {"user": "ann", "host_name": "PC", "success": True}),
    ("dcerpc", [{"interfaces": SVCCTL}, {"req": {"opnum": 19}}], {"interface": "svcctl", "operation": "StartServiceW"}),
    ("krb5", [{"msg_type": "KRB_AS_REP", "cname": "ann", "encryption": "rc4-hmac"}], {"error": 0, "key_cipher": 23}),
    (
        "krb5",
        [{"msg_type": "KRB_ERROR", "failed_request": "KRB_AS_REQ", "error_code": "KDC_ERR_C_PRINCIPAL_UNKNOWN"}],
        {"request": "AS", "error": 6},
    ),
    ("fileinfo", [{"magic": "PE32+ exe", "state": "CLOSED", "sha256": "ab"}], {"dst_low": CLIENT, "sha256": "ab"}),
    ("fileinfo", [{"magic": "PE32 exe", "state": "TRUNCATED", "sha256": "ab"}], {"sha256": None}),
]


@pytest.mark.parametrize("form", [as_tsv, as_json])
@pytest.mark.parametrize(("name", "record", "expected"), ZEEK)
def test_zeek_events(tmp_path, form, name, record, expected):
    (event,) = events_in(tmp_path, form(name, [record]))
    assert {column: event[column] for column in expected} == expected


@pytest.mark.parametrize(("name", "bodies", "expected"), EVE)
def test_eve_events(tmp_path, name, bodies, expected):
    lines = [json.dumps({**EVE_ENDS, "event_type": name, name: body}) + "\n" for body in bodies]
    event = events_in(tmp_path, "".join(lines))[-1]
    assert {column: event[column] for column in expected} == expected


@pytest.mark.parametrize(("name", "bodies", "expected"), [each for each in EVE if len(each[1]) > 1])
def test_a_bind_or_a_share_that_arrived_earlier_still_counts(name, bodies, expected):
    lines = [(json.dumps({**EVE_ENDS, "event_type": name, name: body}) + "\n").encode() for body in bodies]
    *_, last = GrowingLog(iter(lines), Settings(), ReadCounts()).read(Needs.of("smb", "rpc"))
    assert last.events.select(*expected).to_dicts() == [expected]


def test_a_real_eve_log_gives_every_kind(data):
    batches = batches_of(data / "networks/icedid-cobaltstrike-2022/eve.json.zst", "rpc", "smb", "kerberos", "downloads")

    def collect(kind, column):
        return set(pl.concat(batch.events for batch in batches if batch.kind == kind)[column])

    assert "DRSCrackNames" in collect("rpc", "operation") and "IPC$" in collect("smb", "share")
    assert 0 in collect("kerberos", "error") and any(collect("downloads", "sha256"))
