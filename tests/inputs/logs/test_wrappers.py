"""A log inside a wrapper gives the records of the log itself."""

import csv
import json

import pytest

from threatsift.errors import InputError
from threatsift.inputs.logs.wrappers import open_envelopes, unwrap_rows
from threatsift.inputs.logs.zeek.tsv import CONN_HEADER
from threatsift.inputs.streams import Stream

RECORDS = [{"ts": 1.5, "id.orig_h": "10.0.0.1", "note": 'a "b", c'}, {"ts": 2.5, "id.orig_h": "10.0.0.2"}]
LINES = [json.dumps(record) for record in RECORDS]
SYSLOG = "Mar  6 08:01:41 sensor1 suricata[2214]: "
RESPONSE = {"took": 1, "hits": {"hits": [{"_source": record} for record in RECORDS]}}


def each(wrap):
    return "".join(json.dumps(wrap(line)) + "\n" for line in LINES)


def prefixed(prefix):
    return "".join(prefix + line + "\n" for line in LINES)


WRAPPED = {
    "splunk": each(lambda line: {"preview": False, "result": {"_raw": line}}) + '{"preview":false,"lastrow":true}\n',
    "splunk previews": each(lambda line: {"preview": True, "result": {"_raw": line}}) + each(lambda x: {"_raw": x}),
    "splunk collector": each(lambda line: {"sourcetype": "zeek", "event": json.loads(line)}),
    "splunk csv": '"_time","_raw"\r\n' + "".join('1,"' + line.replace('"', '""') + '"\r\n' for line in LINES),
    "syslog in splunk": each(lambda line: {"result": {"_raw": SYSLOG + line}}),
    "elastic": each(lambda line: {"_index": "a", "_source": json.loads(line)}),
    "filebeat": each(lambda line: {"_source": {"@timestamp": "x", "message": line}}),
    "original": each(lambda line: {"@timestamp": "x", "event": {"original": line}}),
    "response": json.dumps(RESPONSE),
    "pretty response": json.dumps(RESPONSE, indent=2),
    "syslog": "Mar  6 08:01:40 sensor1 sshd[1]: Accepted key\n" + prefixed(SYSLOG),
    "rsyslog": prefixed("2026-03-06T08:01:41.123456+01:00 sensor1 zeek: "),
    "rfc 5424": prefixed('<134>1 2026-03-06T08:01:41Z sensor1 zeek 7 - [a b="c\\]"][d] '),
}


def unwrap(stream):
    inner = open_envelopes(stream)
    return unwrap_rows(inner, inner is not stream)


def inside(text):
    return unwrap(Stream(iter([text.encode()]))).read(1 << 20).decode()


@pytest.mark.parametrize("name", WRAPPED)
def test_the_records_come_out(name):
    assert inside(WRAPPED[name]).splitlines() == LINES


@pytest.mark.parametrize("text", [LINES[0], "a,b\n1,2\n", '{"@timestamp":1,"ts":1,"message":"m"}', '{"hits":3}', ""])
def test_other_input_is_left_alone(text):
    stream = Stream(iter([text.encode()]))
    assert unwrap(stream) is stream


def test_a_cut_envelope_is_passed_on_and_a_cut_response_refused():
    assert inside(WRAPPED["elastic"] + '{"_index": "a').splitlines() == [*LINES, '{"_index": "a']
    with pytest.raises(InputError, match="complete"):
        inside(WRAPPED["pretty response"][:-9])


def test_conn_rows_get_their_header_back():
    row = "1.5 C1 10.0.0.1 5 10.0.0.2 80 tcp - 0.1 9 9 SF T F 0 ShAD 1 49 1 49 -\n"
    assert inside(SYSLOG + row.replace(" ", "#011")) == CONN_HEADER.decode() + row.replace(" ", "\t")


def test_a_logs_name_before_each_record_becomes_its_path():
    assert inside('conn - {"ts":1}\ndns - {"ts":2}\n').splitlines() == [
        '{"_path":"conn","ts":1}',
        '{"_path":"dns","ts":2}',
    ]


def test_security_onions_documents_give_the_record_that_zeek_wrote():
    record = '{"ts":1,"server_name":"a.example"}'
    document = {"@timestamp": "2026-01-05T10:00:00Z", "message": record, "destination": {"ip": "192.0.2.1"}}
    assert inside(json.dumps({"_source": document}) + "\n") == record + "\n"


def test_a_long_record_does_not_end_splunks_csv():
    csv.field_size_limit(131_072)  # as in a new process
    assert inside(f"_time,_raw\n1,{'a' * 200_000}\n2,b\n").splitlines() == ["a" * 200_000, "b"]
