"""Frames, bytes and files as inputs of `threatsift.scan`."""

import io

import pandas as pd
import polars as pl
import pytest

import threatsift
from tests.support import ROOT

LOG = ROOT / "examples" / "beacon.conn.json"


def gist(*inputs):
    return [(each.subject, each.peer, each.title) for each in threatsift.scan(*inputs)]


def typed_pandas():
    frame = pd.read_json(LOG, lines=True)
    frame["ts"], frame["duration"] = pd.to_datetime(frame["ts"], unit="s"), pd.to_timedelta(frame["duration"], unit="s")
    return frame.set_index("ts")


@pytest.mark.parametrize(
    "make",
    [
        LOG.read_bytes,
        lambda: [io.BytesIO(LOG.read_bytes())],
        lambda: pl.read_ndjson(LOG),
        lambda: pl.scan_ndjson(LOG),
        lambda: pd.read_json(LOG, lines=True),
        typed_pandas,
    ],
)
def test_an_object_gives_the_findings_of_its_file(make):
    assert gist(make()) == gist(LOG) != []


def test_sources_are_named_in_order_and_a_file_stays_open():
    with LOG.open("rb") as file:
        assert [each.source for each in threatsift.scan(file, LOG.read_bytes())] == [str(LOG), "<bytes 2>"]
        assert not file.closed


@pytest.mark.parametrize(
    ("given", "cause"),
    [(LOG.read_text(), "always a path"), (io.StringIO("a"), "mode 'rb'"), (7, "give a path"), (b"", "is empty")],
    ids=["content", "text file", "number", "no bytes"],
)
def test_other_things_get_a_short_error(given, cause):
    with pytest.raises(threatsift.ThreatsiftError, match=cause) as error:
        gist(given)
    assert len(str(error.value)) < 150
