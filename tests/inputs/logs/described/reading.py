"""Reading a described log into plain rows, for the tests in this folder."""

from contextlib import ExitStack
from datetime import UTC, datetime

from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.recognise import choose_table_reader
from threatsift.inputs.streams import Stream
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings
from threatsift.traffic.addresses import make_address

NEEDS = Needs.of("flows", "dns", "http", "ssh", "leases")
WRITTEN_S = datetime(2026, 12, 31, tzinfo=UTC).timestamp()


def list_rows(batches):
    """Each record with its `kind`, and its time and addresses as text."""
    rows = []
    for batch in batches:
        for row in (batch.flows if batch.kind == "flows" else batch.events).iter_rows(named=True):
            time = datetime.fromtimestamp(0, UTC).replace(tzinfo=None) + datetime.resolution * row.get(
                "time_us", row.get("start_us")
            )
            sides = [side for side in ("src", "dst") if row.get(f"{side}_low") is not None]
            ends = {side: str(make_address(row[f"{side}_high"], row[f"{side}_low"])) for side in sides}
            rows.append(row | ends | {"kind": batch.kind, "time": str(time)})
    return rows


def read(text, written_s=WRITTEN_S, **options):
    """The rows of a log, the counts, and the name of its format."""
    counts = ReadCounts(written_s=written_s)
    with ExitStack() as resources:
        stream = Stream(iter([text.encode() if isinstance(text, str) else text]))
        reader = choose_table_reader(stream, Settings(**options), counts, resources)
        return list_rows(reader.read(NEEDS)), counts, reader.format
