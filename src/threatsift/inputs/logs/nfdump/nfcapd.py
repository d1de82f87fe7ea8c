"""The binary files of nfcapd, read through the `nfdump` program, which alone knows their layouts."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from threatsift.errors import InputError
from threatsift.inputs.streams import CHUNK_BYTES, Stream

# The magic number 0xA50C and the layout version, in little-endian order.
_OPENINGS = (b"\x0c\xa5\x01\x00", b"\x0c\xa5\x02\x00")
_FIELDS = {
    "firstSeen": "%tsr", "lastSeen": "%ter", "proto": "%pr", "srcAddr": "%sa", "srcPort": "%sp", "dstAddr": "%da",
    "dstPort": "%dp", "flags": "%flg", "inPackets": "%ipkt", "inBytes": "%ibyt", "outPackets": "%opkt",
    "outBytes": "%obyt", "flows": "%fl", "routerIP": "%ra",
}  # fmt: skip


def is_nfcapd(head: bytes) -> bool:
    """Say whether a file that begins so was written by nfcapd."""
    return head.startswith(_OPENINGS)


def export_flows(stream: Stream, resources: ExitStack) -> Stream:
    """Return the file's flows as CSV, in columns that every version of nfdump can print."""
    program = shutil.which("nfdump")
    if program is None:
        raise InputError("is an nfcapd file, which only nfdump can read; install nfdump, or export it as CSV or JSON")
    # nfdump seeks, and gives some characters of a path a meaning of their own, so it gets a plain name.
    folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
    with (folder / "flows").open("wb") as copy:
        copy.writelines(iter(stream.read, b""))
    return Stream(_run_nfdump(program, folder, resources))


def _run_nfdump(program: str, folder: Path, resources: ExitStack) -> Iterator[bytes]:
    with (folder / "errors").open("wb") as errors:
        process = subprocess.Popen(
            [program, "-r", "flows", "-q", "-N", "-6", "-o", "fmt:" + ",".join(_FIELDS.values())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd=folder,
        )
    resources.enter_context(process)
    resources.callback(process.kill)
    assert process.stdout
    yield ",".join(_FIELDS).encode() + b"\n"
    while piece := process.stdout.read(CHUNK_BYTES):
        yield piece.replace(b"No matching flows", b"").replace(b" ", b"")
    status = process.wait()
    # nfdump exits with 0 on a damaged file, and only says so.
    complaint = (folder / "errors").read_text(errors="replace").strip()
    if complaint or status:
        raise InputError(f"nfdump could not read all of it: {complaint[:200].splitlines()[0] if complaint else status}")
