"""A large timeline is measured in parts, which must not show in the findings."""

from tests.support import scanned
from tests.synthetic.office import write_office_day
from threatsift.detectors.c2 import channels, detector, evidence


def test_parts_give_the_findings_of_the_whole(tmp_path, monkeypatch):
    write_office_day(tmp_path / "day", hosts=30, hours=2, gzipped=False)

    def found():
        findings, _ = scanned(tmp_path / "day", detectors=["c2"], include_all=True)
        return {finding.id: finding.to_record() for finding in findings}

    whole = found()
    monkeypatch.setattr(channels, "ROWS_AT_ONCE", 500)
    monkeypatch.setattr(evidence, "ROWS_AT_ONCE", 500)
    monkeypatch.setattr(detector, "_GRADED_AT_ONCE", 100)
    assert len(whole) > 200
    assert sum(record["details"]["connections"] for record in whole.values()) > 1000
    assert found() == whole
