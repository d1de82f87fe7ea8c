"""`threatsift.flows`, `audit`, `train` and `evaluate` give what the commands do, from paths and from frames."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import threatsift
from tests.support import ROOT
from threatsift.cli import app
from threatsift.errors import InputError, UsageError
from threatsift.output.flow_files import write_table
from threatsift.traffic.events import SCHEMAS


@pytest.mark.slow
def test_a_frame_is_audited_trained_on_and_evaluated(tmp_path):
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    frame = pl.DataFrame({"size": random.normal(3 * labels), "pace": random.normal(size=400), "Label": labels})
    assert threatsift.audit(frame.with_columns(copy="Label"))["removed"] == ["copy"]
    trained = threatsift.train("intrusion", frame, output=tmp_path / "model", false_alarms=0.05)
    measured = threatsift.evaluate(tmp_path / "model", pd.DataFrame(frame.to_dict(as_series=False)))
    assert measured["threshold"] == trained["threshold"] and measured["metrics"]["recall"] > 0.7
    confusion = measured["metrics"]["confusion"]
    assert len(list(threatsift.scan(frame, models=[trained["folder"]]))) == confusion[0][1] + confusion[1][1]
    with pytest.raises(UsageError, match="between 0 and 1"):
        threatsift.train("intrusion", frame, output=tmp_path / "other", false_alarms=5)


@pytest.fixture
def logs(tmp_path):
    """Zeek's logs of a lookup, and of a connection to the address that it gave and another to a different one."""
    ends = {"ts": 1.7e9, "uid": "C1", "id.orig_h": "10.0.0.5", "id.orig_p": 50000, "id.resp_p": 53, "proto": "udp"}
    lookup = {**ends, "id.resp_h": "10.0.0.1", "trans_id": 1, "query": "shop.example", "qtype": 1, "rcode": 0}
    pl.DataFrame([{**lookup, "answers": ["203.0.113.7"]}]).write_ndjson(tmp_path / "dns.log")
    sizes = {
        "ts": 1.7e9 + 1,
        "id.resp_p": 443,
        "proto": "tcp",
        "duration": 1.0,
        "conn_state": "SF",
        "orig_pkts": 5,
        "resp_pkts": 4,
    }
    rows = [
        {**ends, **sizes, "id.resp_h": server, "orig_bytes": 9, "resp_bytes": 9}
        for server in ("203.0.113.7", "203.0.113.8")
    ]
    pl.DataFrame(rows).write_ndjson(tmp_path / "conn.log")
    return tmp_path


def test_flows_get_the_names_of_another_log(logs):
    named = threatsift.flows(logs, names=True)
    assert dict(named.select("dst_ip", "name").iter_rows()) == {"203.0.113.7": "shop.example", "203.0.113.8": None}
    assert named.columns[:-1] == threatsift.flows(logs / "conn.log").columns


def test_events_are_the_same_from_the_command_and_from_python(logs, tmp_path_factory):
    events, output = threatsift.flows(logs, events="dns"), tmp_path_factory.mktemp("out") / "dns.parquet"
    assert events.select("src_ip", "query", "answers").rows() == [("10.0.0.5", "shop.example", ["203.0.113.7"])]
    assert CliRunner().invoke(app, ["flows", str(logs), "--events", "dns", "-o", str(output)]).exit_code == 0
    assert pl.read_parquet(output).equals(events)
    with pytest.raises(InputError, match="no ssh events are read"):
        threatsift.flows(ROOT / "examples/flood.pcap.gz", events="ssh")


@pytest.mark.parametrize("kind", SCHEMAS)
def test_every_kind_of_event_can_be_written_as_csv(kind, tmp_path):
    events = threatsift.flows(ROOT / "examples/flood.pcap.gz", events=kind, on_input=id)
    write_table(events.clear(), iter([events]), tmp_path / "events.csv", as_parquet=False)
    assert pl.read_csv(tmp_path / "events.csv").columns == events.columns


def test_a_text_from_the_wire_is_no_formula(tmp_path):
    frame = pl.DataFrame({"uri": ["=1+1", "/a"]})
    write_table(frame.clear(), iter([frame]), tmp_path / "events.csv", as_parquet=False)
    assert (tmp_path / "events.csv").read_text() == "uri\n'=1+1\n/a\n"


def test_rt_iot2022_is_read_as_published(data, tmp_path):
    rows = pl.read_parquet(data / "rt-iot2022/rt_iot2022.parquet").rename({"row": ""}).gather_every(400)
    rows.write_csv(tmp_path / "RT_IOT2022")
    confusion = threatsift.evaluate("ddos-table", tmp_path / "RT_IOT2022")["metrics"]["confusion"]
    benign = rows["Attack_type"].is_in(["Thing_Speak", "MQTT_Publish", "Wipro_bulb"]).sum()
    assert [sum(each) for each in confusion] == [benign, rows.height - benign]
