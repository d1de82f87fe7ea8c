"""OCSF, checked against the published schema and py-ocsf-models."""

import io
import json
import re
from dataclasses import replace

import jsonschema
import pytest
from ocsf_json_schema import OcsfJsonSchema, OcsfJsonSchemaEmbedded, get_ocsf_schema
from py_ocsf_models.events.findings.detection_finding import DetectionFinding

from tests.support import ROOT, run, scanned
from threatsift.detectors.registry import load_specs
from threatsift.output.formats.ocsf import OCSF_VERSION, OcsfWriter
from threatsift.records.findings import Finding
from threatsift.records.observables import Observable

EXAMPLES = ROOT / "examples"
FINDING = Finding(
    id="1", detector="probe", model="probe", source="a", subject="b", alert=True, verdict="scan", score=1, title="c"
)


@pytest.fixture(scope="module")
def checked():
    schemas = OcsfJsonSchemaEmbedded(OcsfJsonSchema(get_ocsf_schema(OCSF_VERSION)))
    validator = jsonschema.Draft202012Validator(schemas.get_class_schema("detection_finding", []))

    def check(text):
        events = [json.loads(line) for line in text.splitlines()]
        for event in events:
            validator.validate(event)
            DetectionFinding.model_validate(event)
            assert event["observables"]
            for observable in event["observables"]:
                value = event
                for step in re.findall(r"\w+", observable["name"]):
                    value = value[int(step) if step.isdigit() else step]
                assert str(value) == observable["value"]
        return events

    return check


def written(*findings):
    writer = OcsfWriter(stream := io.StringIO())
    for finding in findings:
        writer.write_finding(finding)
    return stream.getvalue()


@pytest.mark.slow
def test_every_detector_writes_valid_findings_and_loses_no_observable(checked):
    findings, _ = scanned(EXAMPLES, intel=EXAMPLES / "indicators.txt", include_all=True)
    findings = list({(each.detector, each.verdict, len(each.observables)): each for each in findings}.values())
    assert {finding.detector for finding in findings} == set(load_specs())
    for finding, event in zip(findings, checked(written(*findings)), strict=True):
        assert (event["finding_info"]["uid"], event["is_alert"], event["activity_id"]) == (finding.id, finding.alert, 1)
        assert (event["severity"] == "Informational") != finding.alert
        values = {each.value.partition("/")[0] if each.kind == "port" else each.value for each in finding.observables}
        assert {each["value"] for each in event["observables"]} == (values or {finding.source})


def test_the_check_refuses_what_the_schema_does_not_have(checked):
    with pytest.raises(jsonschema.ValidationError):
        checked(written(FINDING).replace('"title"', '"heading"'))


def test_each_value_lands_on_its_side(checked):
    seen = [("port", "53", "peer"), ("address", "10.0.0.1", "sender"), ("address", "10.0.0.2", "sender")]
    seen += [("network", "192.0.2.0/24", "victim"), ("port", "22/tcp", "peer"), ("hash", "ab" * 16, "peer")]
    (event,) = checked(written(replace(FINDING, observables=tuple(Observable(*each) for each in seen))))
    assert event["evidences"] == [
        {
            "src_endpoint": {"ip": "10.0.0.1"},
            "dst_endpoint": {"name": "192.0.2.0/24", "port": 22},
            "connection_info": {"protocol_name": "tcp", "direction_id": 0},
            "data": {"port": 53, "hash": "ab" * 16, "details": {}},
        },
        {"src_endpoint": {"ip": "10.0.0.2"}},
    ]


def test_the_first_record_of_a_finding_creates_it(checked):
    opened = replace(FINDING, state="open")
    events = checked(written(opened, replace(FINDING, was_open=True), FINDING))
    assert [event["type_uid"] for event in events] == [200401, 200403, 200401]
    assert [event["is_alert"] for event in events] == [True, False, True]


@pytest.mark.slow
def test_a_watch_closes_what_its_last_run_created(checked, tmp_path):
    log = (EXAMPLES / "beacon.conn.json").read_bytes()
    command = ("watch", "-", "--format", "ocsf", "--state", tmp_path / "state")
    (created,) = checked(run(*command, input=log).stdout)
    assert (created["activity_name"], "end_time" in created) == ("Create", False)
    # The findings of a detector that no longer runs are closed.
    (closed,) = checked(run(*command, "--detector", "probe", input=log).stdout)
    assert (closed["activity_name"], closed["finding_info"]["uid"]) == ("Close", created["finding_info"]["uid"])
    assert closed["time"] == closed["end_time"] > created["time"]
