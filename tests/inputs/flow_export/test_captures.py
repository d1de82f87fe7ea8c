"""`--exports`, on real routers' datagrams and on generated ones."""

import gzip
import json
from collections import Counter

import polars as pl
import pytest

from tests.support import floods, run, scanned
from tests.synthetic import exports, frames
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings
from threatsift.traffic.flows.schema import format_flows

COLUMNS = ("src_ip", "dst_ip", "src_port", "dst_port", "protocol", "fwd_packets", "fwd_ip_bytes", "sampling")


def records_in(path):
    with OpenSource(Source(str(path)), Settings(exports=True)) as opened:
        opened.reader.counts_frames = True
        return [
            row for batch in opened.read_batches(Needs.of("flows")) for row in format_flows(batch.flows)[COLUMNS].rows()
        ]


def comparable(src, dst, src_port, dst_port, protocol, *counts):
    """ICMP has no ports to agree on."""
    return src, dst, *((0, 0) if protocol in (1, 58) else (src_port or 0, dst_port or 0)), protocol or 0, *counts


def test_real_routers_give_the_expected_values(data):
    folder, compared = data / "traffic/flow-export", 0
    for name, sample in json.loads(gzip.decompress((folder / "expected.json.gz").read_bytes())).items():
        read = [comparable(*row) for row in records_in(folder / name)]
        if "sampled frame" in sample["note"]:  # which we decode, and the expected values do not
            assert len(read) == len(sample["flows"]), name
        else:
            assert read == [comparable(*flow.values()) for flow in sample["flows"] if flow["src"]], name
            compared += len(read)
    assert compared > 3000


@pytest.mark.parametrize("version", exports.VERSIONS)
def test_a_flood_is_found_inside(version):
    capture = exports.capture(exports.datagrams(version, exports.syn_flood(6000, 1)))
    assert [finding.subject for finding in floods(capture, exports=True)] == ["192.0.2.1"]
    assert [finding.subject for finding in floods(capture)] == ["192.0.2.1"]
    found, [report] = scanned(capture, detectors=["ddos"], exports=False)
    assert not found and report.status == "ok" and "--exports" in report.message


def test_other_packets_among_the_datagrams_are_never_passed_over_unasked():
    datagrams, other = list(exports.datagrams("netflow5", exports.flows(9000))), b"no export" * 3
    [early], [late] = (scanned(exports.capture(each))[1] for each in ([other, *datagrams], [*datagrams, other]))
    assert (early.format, early.status) == ("pcap", "ok")
    assert (late.format, late.status) == ("flow-export", "partial") and "--no-exports" in late.message


def test_what_cannot_be_read_is_never_clean():
    template, data = exports.datagrams("ipfix", exports.flows(20))
    captures = {
        "data set without its template": exports.capture([data]),
        "incomplete datagram": exports.capture([template, data], snap=400),
        "not flow export": frames.pcap([frames.ethernet(frames.ipv4(frames.udp()))]),
    }
    for reason, capture in captures.items():
        [report] = scanned(capture, exports=True, detectors=["ddos"])[1]
        assert (report.status, report.skipped) == ("error", {reason: 1})


@pytest.mark.slow
def test_flows_are_written_as_exported_beside_those_of_other_inputs(tmp_path):
    (tmp_path / "a.pcap").write_bytes(exports.capture(exports.datagrams("sflow", exports.flows(2), rate=512)))
    (tmp_path / "b.csv").write_text("start,src_ip,dst_ip,dst_port\n2026-01-05 10:00:00.5,10.0.0.1,10.0.0.2,80\n")
    assert run("flows", "--exports", "a.pcap", "b.csv", "-o", "out.parquet", cwd=tmp_path).returncode == 0
    rows = Counter(pl.read_parquet(tmp_path / "out.parquet")["fwd_ip_bytes", "sampling", "exporter"].rows())
    assert rows == {(58, 512, frames.A4): 2, (None, None, None): 1}
