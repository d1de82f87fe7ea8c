"""The quick reader of Zeek's own format gives exactly what the general one does."""

import random

import pytest
from polars.testing import assert_frame_equal

from threatsift.inputs.logs.zeek import log
from threatsift.inputs.logs.zeek.tsv import CONN_FIELDS
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings

_ADDRESSES = ["10.0.0.1", "192.0.2.255", "010.1.1.1", "2001:db8::1", "fe80::1%eth0", "::", "::1", "::ffff:10.0.0.9"]
_COUNTS = ["0", "7", "-", "0012", "999999999999999"]
USUAL = {
    "ts": ["1700000000.123456", "1700000001.5", "1700000002", "1700000003.000001"],
    "uid": ["CdyenxUnTogIDpI0OP", "CNhbZMWLckJgLCDFE", "-"],
    **dict.fromkeys(("id.orig_h", "id.resp_h"), _ADDRESSES),
    **dict.fromkeys(("id.orig_p", "id.resp_p"), ("0", "53", "443", "65535")),
    "proto": ["tcp", "tcp", "udp", "icmp"],
    "service": ["-", "-", "ssl", "smtp,ssl", "-http", "ntp", "(empty)", "failed"],
    "duration": ["-", "0.000001", "3500.000000", "2.5", "9999999999"],
    "conn_state": ["SF", "S0", "REJ", "OTH", "sf", "-", "XX"],
    **dict.fromkeys(("local_orig", "local_resp"), ("T", "F", "-")),
    "history": ["ShADadFf", "ShADadFfR", "S", "^hr", "Dd", "-", "na"],
    "tunnel_parents": ["-", "(empty)", "", "C1,C2 é"],
}
UNUSUAL = ["", "-", " 7", "7 ", "1e3", "-5", "1.", "1.2345678", "70000", "1" * 20, "TCP", "none", "é", "a\tb", "7\r"]
UNUSUAL += ["unknown_transport", "256.1.1.1", "0", "0.000000", "9999999999"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_both_readers_agree(tmp_path, monkeypatch, seed):
    draw, path, quick, taken = random.Random(seed), tmp_path / "conn.log", log.read_regular_flows, []

    def counted(*arguments):
        taken.append(flows := quick(*arguments))
        return flows

    for _ in range(25):
        fields = [field for field in CONN_FIELDS if field.startswith(("ts", "id.")) or draw.random() < 0.9]
        rows = [[draw.choice(USUAL.get(field, _COUNTS)) for field in fields] for _ in range(30)]
        if draw.random() < 0.6:
            rows[draw.randrange(30)][draw.randrange(len(fields))] = draw.choice(UNUSUAL)
        lines = ["#path\tconn", *map("\t".join, [["#fields", *fields], *rows])]
        path.write_text("\n".join(lines) + draw.choice(["", "\n", "\n\n#close\t2024\n"]))
        results = []
        for reader in (counted, lambda *_: None):
            monkeypatch.setattr(log, "read_regular_flows", reader)
            with OpenSource(Source(str(path)), Settings()) as opened:
                results.append(([batch.flows for batch in opened.read_batches(Needs.of("flows"))], opened.report()))
        (quickly, report), (generally, expected_report) = results
        assert report == expected_report
        for found, expected in zip(quickly, generally, strict=True):
            assert_frame_equal(found, expected)
    assert 5 < sum(flows is not None for flows in taken) < 25
