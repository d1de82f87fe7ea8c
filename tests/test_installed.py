"""The wheel, alone in a fresh environment: no `train` extra, no network, and nothing writable but a home."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.synthetic.repositories import project

# Sockets that Python opens raise at once. A library's own would still be open at the end.
WATCHED_SCAN = """
import atexit, os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise SystemExit(f"network use: {event}")
def report():
    names = os.listdir("/proc/self/fd") if os.path.isdir("/proc/self/fd") else []
    if any("socket:" in os.path.realpath(f"/proc/self/fd/{name}") for name in names):
        print("network use: an open socket", file=sys.stderr)
sys.addaudithook(refuse)
atexit.register(report)
from threatsift.cli import main
main()
"""


@pytest.fixture(scope="module")
def installed():
    """Gives a call that runs the environment's Python. Root can write anywhere, so it first gives that up."""
    with tempfile.TemporaryDirectory() as name:
        folder, pip = Path(name), [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
        python, (wheel,) = folder / "env/bin/python", folder.glob("*.whl")
        subprocess.run([*pip, "--python", python, "install", "-c", ROOT / "constraints.txt", wheel], check=True)
        shutil.copytree(ROOT / "examples", folder / "examples")
        project(folder / "examples/repository")
        subprocess.run(["chmod", "-R", "a+rX,a-w", folder], check=True)
        folder.chmod(0o755)
        (folder / "home").mkdir()
        (folder / "home").chmod(0o777)
        options = {"env": {"PATH": os.environ["PATH"], "HOME": str(folder / "home")}, "cwd": folder, "text": True}
        unprivileged = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] * (os.geteuid() == 0)

        def run(*arguments):
            return subprocess.run(
                [*unprivileged, python, *arguments], stdin=subprocess.DEVNULL, capture_output=True, **options
            )

        yield run, folder


@pytest.mark.slow
def test_every_detector_and_a_network_scan_offline(installed):
    run, folder = installed
    models = set()
    for options in ((), ("--model", "ddos-transformer", "--model", "patch-gru")):
        result = run("-c", WATCHED_SCAN, "scan", "examples", "--format", "jsonl", *options)
        assert result.returncode == 1 and "network use" not in result.stderr, result.stderr
        found = [record for record in map(json.loads, result.stdout.splitlines()) if record["type"] == "finding"]
        assert "examples/repository" in {record["source"] for record in found}
        models |= {record["model"] for record in found}
    defaults = {"c2", "ddos-window", "ddos-table", "dns", "intrusion-cic", "page", "patch", "probe", "url"}
    defaults |= {"exfil", "mail", "spread"}
    assert models == defaults | {"ddos-transformer", "patch-gru"}
    # The kernels' cache, and no device id.
    kept = {path.suffix for path in (folder / "home").rglob("*") if path.is_file()}
    assert kept and kept <= {".nbi", ".nbc", ".seconds"}
    assert "<svg" in run("-m", "threatsift", "scan", "examples", "--format", "html").stdout


@pytest.mark.slow
def test_training_names_the_missing_extra(installed):
    result = installed[0]("-m", "threatsift", "train", "intrusion", "examples/cic-flows.csv", "-o", "home/model")
    assert result.returncode == 2 and "train extra" in result.stderr


@pytest.mark.slow
def test_the_models_fit_their_budget():
    files = [path for path in (ROOT / "src/threatsift/models/bundled").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) <= 25_000_000
