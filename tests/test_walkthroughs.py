"""Each walk-through runs in one shell. A `text` block is what the `sh` block before it prints, with `...` for a cut."""

import doctest
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import ROOT

STEP = re.compile(r"(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?")
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def printed(commands, folder):
    """What each command prints. Whatever they leave running is ended."""
    script = "\nprintf '\\0'\n".join(commands)
    environment = {**os.environ, "PATH": PATH, "HOME": str(folder)}
    options = {"cwd": folder, "env": environment, "text": True, "start_new_session": True}
    with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, **options) as shell:
        try:
            return shell.communicate(timeout=500)[0].split("\0")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*/walkthrough.md")), ids=lambda page: page.parent.name)
def test_a_walkthrough_prints_what_it_shows(page, tmp_path):
    commands, shown = zip(*STEP.findall(page.read_text().replace("2055", str(free_port()))), strict=True)
    for program in ("git", "jq", "softflowd"):
        if f"{program} " in "".join(commands) and not shutil.which(program, path=PATH):
            pytest.skip(f"needs {program}")
    for folder in ("examples", "docs"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    for command, expected, output in zip(commands, shown, printed(commands, tmp_path), strict=True):
        assert doctest.OutputChecker().check_output(expected, output, doctest.ELLIPSIS), f"{command}\n{output}"
