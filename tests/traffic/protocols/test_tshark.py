"""Agreement with tshark on real traffic."""

import hashlib
import shutil
import subprocess
from collections import Counter

import polars as pl
import pytest

from tests.support import batches_of

FIELDS = {
    "dns.qry.name": ("dns", "query"),
    "dns.flags.rcode": ("dns", "response_code"),
    "http.host": ("http", "host"),
    "http.request.uri": ("http", "uri"),
    "http.response.code": ("http", "status"),
    "tls.handshake.extensions_server_name": ("tls", "server_name"),
    "tls.handshake.ja3": ("tls", "ja3"),
    "tls.handshake.certificate": ("tls", "certificate"),
}


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
def test_events_agree_with_tshark(data):
    path = data / "traffic/malware/hancitor_2017-12-13.pcap.gz"
    command = ["tshark", "-nr", path, "-ohttp.desegment_body:FALSE", "-Tfields", "-Eoccurrence=f"]
    printed = subprocess.run([*command, *(f"-e{name}" for name in FIELDS)], capture_output=True, text=True, check=True)
    columns = zip(*(line.split("\t") for line in printed.stdout.splitlines()), strict=True)
    batches = batches_of(path, "dns", "http", "tls")
    for (kind, name), column in zip(FIELDS.values(), columns, strict=True):
        theirs = list(filter(None, column))
        ours = pl.concat(batch.events[name] for batch in batches if batch.kind == kind).drop_nulls().cast(pl.String)
        if name == "uri":  # tshark stops at a space
            ours = ours.str.replace(" .*", "")
        if name == "certificate":
            theirs = [hashlib.sha256(bytes.fromhex(each)).hexdigest() for each in theirs]
        assert theirs and Counter(filter(None, ours)) == Counter(theirs), name
