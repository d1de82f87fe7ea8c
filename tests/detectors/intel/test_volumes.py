"""A listed name shows the bytes of the connections to it."""

import pytest

from tests.support import scanned
from tests.synthetic.named_logs import connections, hellos, lookups, write_logs

NAME = "store.quietharbor.example"


@pytest.mark.parametrize("named_by", ["ssl", "dns"])
def test_only_the_connections_to_the_listed_name_count(tmp_path, named_by):
    own, other = connections(1, duration=3000.0, orig_bytes=40_000_000_000, resp_bytes=9000), connections(3, 900)
    describe = {"ssl": hellos, "dns": lookups}[named_by]
    events = [describe(own, NAME), describe(other, "www.brightfield.example")]
    logs = write_logs(tmp_path / "logs", conn=[own, other], **{named_by: events})
    (listing := tmp_path / "list.txt").write_text("quietharbor.example\n")
    (finding,) = (each for each in scanned(logs, intel=listing)[0] if each.detector == "intel")
    assert finding.reasons[-1] == "the host sent 40.0 GB and received 9.0 kB"
    assert round((finding.end - finding.start).total_seconds()) == 3000
