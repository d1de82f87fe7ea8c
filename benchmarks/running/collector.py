"""`watch --listen` beside FastNetMon and nfcapd, on the same datagrams over loopback. It needs Linux."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.measuring import THREATSIFT, expect
from tests.synthetic import exports

_RECORDS, _PER_S = 2_000_000, 250_000
_LOADS = (("netflow5", 1000), ("ipfix", 1000), ("sflow", 1000), ("netflow9", 1))
# No action, no report of usage, and nothing but loopback. Its other defaults, connection tracking among them, stay.
_FASTNETMON = """disable_usage_report = on
enable_ban = off
enable_ban_ipv6 = off
enable_api = off
prometheus = off
monitor_local_ip_addresses = off
enable_connection_tracking = on
process_incoming_traffic = on
process_outgoing_traffic = on
{kind} = on
{kind}_host = 127.0.0.1
{kind}_port = {port}
networks_list_path = {folder}/networks
cli_stats_file_path = {folder}/stats
cli_stats_ipv6_file_path = {folder}/stats6
"""


def traffic(count, rate):
    """Answered connections from 5,000 hosts, a record for each direction.

    Sampled, each record is one packet. A twentieth of those open a connection, and most of the clients' are bare ACKs.
    """
    random, half = np.random.default_rng(0), count // 2
    hosts, servers = 0x0A000000 + random.integers(0, 5000, half), 0x14000000 + random.zipf(1.2, half) % 10**7
    ports, packets = random.integers(32768, 61000, half), random.integers(4, 30, half)
    last = exports.UPTIME_MS + np.arange(half) * 2000 // _PER_S
    both = {"first": last - random.integers(20, 900, half), "last": last, "packets": packets, "flags": 0x1B}
    records = np.empty(2 * half, exports.FLOW)
    records[::2] = exports.flows(half, src=hosts, dst=servers, sport=ports, dport=443, bytes=packets * 120, **both)
    records[1::2] = exports.flows(half, src=servers, dst=hosts, sport=443, dport=ports, bytes=packets * 900, **both)
    if rate > 1:
        records["dport"][1::2] = random.permutation(ports)
        records["bytes"] //= records["packets"]
        records["first"], records["packets"], records["flags"] = records["last"], 1, 0x18
        is_client, draw = np.arange(2 * half) % 2 == 0, random.random(2 * half)
        is_opening, is_bare = draw < 0.05, draw > np.where(is_client, 0.35, 0.9)
        records["flags"] = np.select([is_opening & is_client, is_opening, is_bare], [0x02, 0x12, 0x10], 0x18)
        records["bytes"][is_opening | is_bare] = 52
    return records


def commands(version, port, folder):
    ours = [THREATSIFT, "watch", "--listen", port, "--format", "jsonl"]
    kind, settings = "sflow" if version == "sflow" else "netflow", folder / "fastnetmon.conf"
    settings.write_text(_FASTNETMON.format(kind=kind, port=port, folder=folder))
    (folder / "networks").write_text("10.0.0.0/16\n192.0.2.0/24\n")
    fastnetmon_files = ["--log_file", folder / "log", "--disable_pid_logic"]
    nfdump = "sfcapd" if version == "sflow" else "nfcapd"
    return {
        "threatsift": ours,
        "threatsift --detector ddos": [*ours, "--detector", "ddos"],
        "fastnetmon": ["fastnetmon", "--configuration_file", settings, *fastnetmon_files],
        nfdump: [nfdump, "-b", "127.0.0.1", "-p", port, "-B", 4 << 20, "-w", folder],
    }


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def socket_drops(port):
    """None until the port is bound."""
    rows = (line.split() for line in Path("/proc/net/udp").read_text().splitlines())
    return next((int(row[-1]) for row in rows if row[1] == f"0100007F:{port:04X}"), None)


def cpu_s(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def settle(process):
    """Wait until it is all but idle."""
    before = -1
    while (now := cpu_s(process)) - before > 0.15:
        before = now
        time.sleep(1.5)


@contextmanager
def listening(command, port):
    """Gives the process, and a list that grows by the time and the text of each line that it prints."""
    lines = []
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        reader = threading.Thread(target=lambda: lines.extend((time.monotonic(), line) for line in process.stdout))
        reader.start()
        try:
            while socket_drops(port) is None:
                if process.poll() is not None:
                    raise RuntimeError(f"{command} ended")
                time.sleep(0.1)
            settle(process)
            yield process, lines
        finally:
            process.terminate()
            reader.join()


def send(datagrams, port, seconds):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        start = time.monotonic()
        for number, datagram in enumerate(datagrams):
            if number % 16 == 0:
                time.sleep(max(0, start + seconds * number / len(datagrams) - time.monotonic()))
            sender.sendto(datagram, ("127.0.0.1", port))


def check_watch(lines, sent, drops):
    """Check that it read all that its socket took and saw no flood, and return the number of records read."""
    records = [json.loads(line) for _, line in lines]
    (report,) = (each for each in records if each["type"] == "input")
    expect(
        "floods", [each["title"] for each in records if each["type"] == "finding" and each["detector"] == "ddos"], []
    )
    expect("skipped", report["skipped"], {})
    if not drops:
        expect("records read", report["records"], sent)
    return report["records"]


def throughput(version, rate, count, folder):
    """The first fifth of the datagrams warms each program up, and is not counted."""
    datagrams, port = list(exports.datagrams(version, traffic(count * 5 // 4, rate), rate)), free_port()
    warm_up = len(datagrams) // 5
    for name, command in commands(version, port, folder).items():
        if not shutil.which(command[0]):
            print(f"    {name}: not installed")
            continue
        with listening(command, port) as (process, lines):
            send(datagrams[:warm_up], port, count / 4 / _PER_S)
            settle(process)
            before = cpu_s(process)
            send(datagrams[warm_up:], port, count / _PER_S)
            settle(process)
            spent, drops = cpu_s(process) - before, socket_drops(port)
            peak_mb = int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024
        read, received = "", count * (1 - drops / len(datagrams))
        if command[0] == THREATSIFT:
            read = f"; read {check_watch(lines, count * 5 // 4, drops):,} of {count * 5 // 4:,} records"
        print(
            f"    {name}: {received / spent:,.0f} records per CPU second, {peak_mb:,} MB; "
            f"its socket dropped {drops:,} of {len(datagrams):,} datagrams{read}",
            flush=True,
        )


def latency(version, rate, folder):
    """From the first datagram of a flood of 10,000 flows a second. An earlier flood has loaded the detectors."""
    port, earlier, later = free_port(), exports.syn_flood(), exports.syn_flood(40_000, 4, start_s=10)
    earlier["dst"] = 0xC6336401
    with listening(commands(version, port, folder)["threatsift"], port) as (_, lines):
        start = time.monotonic() + 11
        first, second = (list(exports.datagrams(version, records, rate)) for records in (earlier, later))
        send(first, port, 2)
        time.sleep(max(0, start - time.monotonic()))
        start = time.monotonic()
        send(second, port, 4)
        time.sleep(3)
    opened = [at for at, line in lines if b'"open"' in line and json.loads(line).get("subject") == "192.0.2.1"]
    expect("a flood opened", bool(opened), True)
    print(f"    a flood opens {opened[0] - start:.1f} s after its first datagram")


def run(folder, scale):
    for version, rate in _LOADS:
        print(f"collector, {version} at 1:{rate}, {_RECORDS * scale:,} records at {_PER_S:,} a second:", flush=True)
        throughput(version, rate, _RECORDS * scale, folder)
        latency(version, rate, folder)
