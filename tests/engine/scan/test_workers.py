"""Processes and a real Dask cluster on loopback give the findings of one process."""

import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

import polars as pl
import pytest
from distributed import Client

import threatsift
from tests.support import COMMAND, ROOT, run, scanned
from tests.synthetic import scenarios
from tests.synthetic.beacons import beacon, write_log
from tests.synthetic.captures import write_pcap


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The examples, and a beacon and a flood that show only across files."""
    folder = shutil.copytree(ROOT / "examples", tmp_path_factory.mktemp("work") / "inputs")
    for (hour,), part in beacon(48, 1790, host="10.7.7.7", servers=("198.51.100.4",)).group_by(pl.col("ts") // 3600):
        write_log(folder / f"{hour:.0f}.json", part)
    for tap in range(4):
        write_pcap(folder / f"tap{tap}.pcap", scenarios.flood(80, start=500, seed=tap))
    (folder / "notes.txt").write_text("Not an input.")
    return folder


ARGUMENTS = ("scan", "inputs", "--format", "jsonl")


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--together",)])
def test_jobs(inputs, options):
    alone, shared = (run(*ARGUMENTS, *options, "--jobs", jobs, cwd=inputs.parent) for jobs in (1, 2))
    assert shared.stdout == alone.stdout
    assert shared.stdout.count('"model": "ddos-window"') == 1 + len(options)
    # A directory's Zeek logs are one timeline, with or without the option.
    assert shared.stdout.count('"subject": "10.7.7.7"') == 1


@pytest.mark.slow
def test_two_exporters_copies_of_the_same_flows_make_no_flood(tmp_path):
    def write_flows(exporter, first_sender):
        rows = [
            f"{1772600000 + row / 80:.4f},198.51.{first_sender + row // 250}.{row % 250},{1024 + row},"
            f"192.0.2.7,80,6,1,40,2,{exporter}"
            for row in range(4800)
        ]
        header = "time,src_ip,src_port,dst_ip,dst_port,protocol,packets,bytes,tcp_flags,exporter"
        (tmp_path / f"{exporter}.csv").write_text("\n".join([header, *rows]))

    for exporter in "abcd":
        write_flows(exporter, 0)
    alone, shared = (scanned(tmp_path, together=True, detectors=["ddos"], jobs=jobs) for jobs in (1, 2))
    assert alone == shared and shared[0] == [] and "counted once: 14,400" in shared[1][-1].message
    for number, exporter in enumerate("abcd"):
        write_flows(exporter, 20 * number)
    assert len(scanned(tmp_path, together=True, detectors=["ddos"])[0]) == 1


@pytest.fixture
def cluster(tmp_path):
    dask, file = Path(sys.executable).with_name("dask"), tmp_path / "scheduler.json"
    private = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard", "--scheduler-file", file)
    commands = [("scheduler", "--port", "0"), *[("worker", "--no-nanny", "--nthreads", "1")] * 2]
    processes = [
        subprocess.Popen([dask, *each, *private], cwd=tmp_path, stderr=subprocess.DEVNULL) for each in commands
    ]
    try:
        with Client(scheduler_file=str(file), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, *processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def scanned_while_killing(victim, client, inputs, *options):
    command = [*COMMAND, *ARGUMENTS, *options, "--cluster", client.scheduler.address]
    with subprocess.Popen(command, cwd=inputs.parent, stdout=PIPE, stderr=PIPE, text=True) as scan:
        while not all(client.processing().values()):
            assert scan.poll() is None
            time.sleep(0.01)
        victim.kill()
        return *scan.communicate(timeout=300), scan.returncode


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_and_then_its_scheduler(inputs, cluster):
    client, scheduler, worker, _ = cluster
    options = ("--together", "--intel", "inputs/indicators.txt")
    printed, _, status = scanned_while_killing(worker, client, inputs, *options)
    assert status == 1 and printed == run(*ARGUMENTS, *options, cwd=inputs.parent).stdout
    assert {"c2", "ddos", "dns", "intel", "page", "probe"} <= set(re.findall(r'"detector": "(\w+)"', printed))
    _, said, status = scanned_while_killing(scheduler, client, inputs)
    assert status == 2 and "scheduler was lost" in said and "Traceback" not in said


@pytest.mark.slow
def test_an_unreachable_scheduler_is_a_clear_error(inputs):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, and never listening
        result = run("scan", inputs, "--cluster", f"tcp://127.0.0.1:{ours.getsockname()[1]}", timeout=60)
    assert result.returncode == 2 and "no Dask scheduler answers" in result.stderr


@pytest.mark.slow
def test_a_cluster_stores_each_record_once(cluster, tmp_path):
    for number, name in enumerate("abcd"):
        (tmp_path / name).mkdir()
        write_log(tmp_path / name / "conn.json", beacon(50, host=f"10.0.0.{number % 3}"))
    logs, state = [tmp_path / name for name in "abcd"], tmp_path / "state"
    scanned(*logs, detectors=["probe"], state=state, cluster=cluster[0].scheduler.address)
    assert [contact.connections for contact in threatsift.hunt(state=state)] == [50, 50, 50]
