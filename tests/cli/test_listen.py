"""`watch --listen`, fed over loopback by softflowd and by our own socket."""

import gzip
import json
import shutil
import socket
import subprocess
import time
from queue import Queue

import pytest

from tests.support import COMMAND, without_waits
from tests.synthetic import exports
from threatsift._util.listening import parse_listen_address
from threatsift.errors import UsageError
from threatsift.inputs.live import collector
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings

SOFTFLOWD = shutil.which("softflowd") or shutil.which("softflowd", path="/usr/sbin")


@pytest.mark.slow
@pytest.mark.skipif(not SOFTFLOWD, reason="needs softflowd")
@pytest.mark.parametrize("version", ["5", "9", "10"])
def test_softflowd_exporting_a_real_flood_opens_a_finding_and_fires_the_hook(captures, tmp_path, version):
    (tmp_path / "flood.pcap").write_bytes(gzip.decompress((captures / "ddos/synack_reflection.pcap.gz").read_bytes()))
    (fired := tmp_path / "fired").touch()
    command = [*COMMAND, "watch", "--listen", "0", "--format", "jsonl", "--on-alert", "tee -a fired"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watch:
        try:
            address = next(filter(without_waits, watch.stderr)).split()[-1]
            assert address.startswith("127.0.0.1:")
            exporter = [SOFTFLOWD, "-d", "-r", "flood.pcap", "-a", "-c", "none", "-p", "pid", "-v", version]
            subprocess.run([*exporter, "-n", address], cwd=tmp_path, check=True, capture_output=True, timeout=60)
            deadline = time.monotonic() + 300
            while not fired.read_text() and watch.poll() is None and time.monotonic() < deadline:
                time.sleep(0.05)
            assert fired.read_text()
        finally:
            watch.terminate()
            printed = watch.communicate()[0]
    findings = [record for record in map(json.loads, printed.splitlines()) if record.get("detector") == "ddos"]
    assert [(each["subject"], each["state"]) for each in findings] == [
        ("10.10.10.10", "open"),
        ("10.10.10.10", "closed"),
    ]
    hooked = [record for record in map(json.loads, fired.read_text().splitlines()) if record["detector"] == "ddos"]
    assert hooked == findings and watch.returncode == 1


def collected(payloads, host="127.0.0.1", **options):
    said = Queue()
    listener = collector.Collector(host, 0, said.put)
    with OpenSource(Source("collector"), Settings(**options), opener=listener.open) as opened:
        if opened.error:
            pytest.skip(f"{host} {opened.error}")
        port = int(said.get(timeout=300).rpartition(":")[2])
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as sender:
            for payload in payloads:
                sender.sendto(payload, (host, port))
        listener.stop()
        exporters = [name for batch in opened.read_batches(Needs.of("flows")) for name in batch.flows["exporter"]]
    return exporters, opened.report()


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_every_version_and_junk_share_one_port(host):
    sent = [each for version in exports.VERSIONS for each in exports.datagrams(version, exports.flows(50))]
    exporters, report = collected([b"", b"junk" * 300, *sent], host)
    assert exporters == [host] * 200 and (report.status, report.skipped) == ("ok", {"not flow export": 2})


def test_only_the_named_exporters_may_send():
    sent = list(exports.datagrams("netflow5", exports.flows(5)))
    assert len(collected(sent, exporter="192.0.2.0/24,127.0.0.1")[0]) == 5
    exporters, report = collected(sent, exporter="192.0.2.0/24")
    assert not exporters and report.skipped == {"sender not named by --exporter": 1}


def test_what_is_dropped_while_busy_is_reported(monkeypatch):
    monkeypatch.setattr(collector, "MAX_WAITING_BYTES", -1)
    report = collected(exports.datagrams("netflow5", exports.flows(5)))[1]
    assert (report.status, report.skipped) == ("error", {"dropped while busy": 1})


def test_a_port_in_use_is_named():
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        with OpenSource(
            Source("x"), Settings(), opener=collector.Collector(*taken.getsockname(), print).open
        ) as opened:
            assert "in use" in opened.report().message


def test_addresses():
    spelled = [parse_listen_address(text, "--listen") for text in ("2055", ":2055", "[::1]:2055", "localhost:2055")]
    assert spelled == [("127.0.0.1", 2055), ("127.0.0.1", 2055), ("::1", 2055), ("localhost", 2055)]
    for text in ("", "65536", "::1:2055", "192.0.2.1", "udp://192.0.2.1:2055"):
        with pytest.raises(UsageError, match="--listen"):
            parse_listen_address(text, "--listen")
