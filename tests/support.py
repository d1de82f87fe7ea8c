"""Ways to run the product that many tests share."""

import csv
import json
import re
import subprocess
import sys
import threading
from pathlib import Path

import polars as pl

import threatsift
from threatsift.engine.flows import Metering
from threatsift.engine.watch.run import Watch
from threatsift.inputs.live.pipes import open_pipe
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.records.blocks import FindingBlock
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings
from threatsift.traffic.flows.schema import SCHEMA, format_flows

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
COMMAND = [sys.executable, "-m", "threatsift"]


def without_waits(messages):
    """Without the lines that depend on which kernels are compiled already."""
    return re.sub("threatsift: waiting for the compiler.*\n", "", messages)


def run(*arguments, **options):
    """Run the command as a user would. No input may ever earn a traceback."""
    result = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, check=False, **options)
    result.stdout, result.stderr = result.stdout.decode(), without_waits(result.stderr.decode())
    assert "Traceback" not in result.stderr, result.stderr
    return result


def records(result, kind):
    return [record for record in map(json.loads, result.stdout.splitlines()) if record["type"] == kind]


def scanned(*inputs, **options):
    """The findings, and the reports on the inputs."""
    reports = []
    return list(threatsift.scan(*inputs, on_input=reports.append, **options)), reports


def floods(*inputs, **options):
    return list(threatsift.scan(*inputs, detectors=["ddos"], **options))


def read_flows(path, **options):
    """The flows of one file as `threatsift flows` writes them, and the report on it."""
    metering = Metering(Settings(**options))
    frames = [pl.DataFrame(schema=SCHEMA), *metering.read_flows([Source(str(path))])]
    flows = format_flows(pl.concat(frames, how="diagonal"))
    return flows.sort("start", "src_port", maintain_order=True), metering.reports[0]


def batches_of(path, *kinds):
    """Of these kinds, or else of the first that the input offers."""
    with OpenSource(Source(str(path)), Settings()) as opened:
        return list(opened.read_batches(Needs.of(*kinds or opened.offer().kinds[:1])))


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def watch_records(path, on_counts=lambda report: None, **options):
    opened = OpenSource(Source(str(path)), settings := Settings(**options), opener=open_pipe)
    return list(Watch(opened, settings, threading.Event(), on_counts=on_counts).run())


def findings_among(found):
    groups = (each if isinstance(each, FindingBlock) else [each] for each in found)
    return [each for group in groups for each in group if isinstance(each, threatsift.Finding)]


def watched(path, **options):
    """The findings that `watch` closes on a recorded stream."""
    return [finding for finding in findings_among(watch_records(path, **options)) if finding.state == "closed"]
