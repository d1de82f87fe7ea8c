"""`threatsift compile` leaves nothing for a scan to compile."""

import gc
import json
import os
import subprocess
import sys
from importlib import import_module

import pytest

from tests.support import ROOT, SHARED, run, scanned
from threatsift._util.kernels import Kernel
from threatsift.engine.precompile import list_jobs

REAL_INPUTS = ("traffic/malware/dreambot_2017-06-16.pcap.gz", "traffic/flow-export/akvorado_sflow_1140.pcap.gz")


def list_kernels():
    for path in (ROOT / "src").rglob("*.py"):
        if "_util.kernels" in path.read_text() and "learning" not in path.parts:
            import_module(".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__"))
    return [each for each in gc.get_objects() if type(each) is Kernel]


def list_loaded(kernels):
    return {
        f"{kernel.name}{types}" for kernel in kernels if "entry" in vars(kernel) for types in kernel.entry.signatures
    }


def find_steps(kernel):
    """The kernels that this one names, also as attributes of modules."""
    names, scope = kernel.python_function.__code__.co_names, kernel.python_function.__globals__
    scopes = [scope, *(vars(scope[name]) for name in names if type(scope.get(name)) is type(os))]
    return {each[name] for each in scopes for name in names if type(each.get(name)) is Kernel}


def report_gaps():
    """Runs in a process of its own, in which no other test has called a kernel."""
    kernels = list_kernels()
    for job in list_jobs():
        job()
    loaded = list_loaded(kernels)
    steps = set().union(*map(find_steps, kernels))
    missed = [each.name for each in kernels if each not in steps and "entry" not in vars(each)]
    scanned(ROOT / "examples", intel=ROOT / "examples/indicators.txt", include_all=True, cases=True)
    scanned(ROOT / "examples", *(SHARED / name for name in REAL_INPUTS if SHARED.is_dir()))
    print(json.dumps({"loaded": len(loaded), "missed": missed, "late": sorted(list_loaded(kernels) - loaded)}))


@pytest.mark.slow
def test_the_samples_reach_every_kernel_with_the_types_that_scans_use():
    code = "from tests.cli.test_compile import report_gaps; report_gaps()"
    gaps = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT))
    assert gaps["loaded"] > 50
    assert (gaps["missed"], gaps["late"]) == ([], []), "add a sample in tests/synthetic/compile_samples.py"


@pytest.mark.slow
def test_a_second_run_finds_every_kernel_in_the_cache():
    assert run("compile").returncode == 0
    assert "already compiled" in run("compile").stderr


def test_a_cache_that_cannot_be_written_is_refused_before_the_wait(tmp_path):
    (tmp_path / "file").touch()
    result = run("compile", env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "file/cache")})
    assert result.returncode == 2 and "NUMBA_CACHE_DIR" in result.stderr
