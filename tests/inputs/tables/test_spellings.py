"""A table as people save it gives the same flows as a clean one, or a message that names the cause."""

import polars as pl
import pytest

from tests.support import read_flows
from tests.synthetic.beacons import beacon
from threatsift.inputs.tables import interface
from threatsift.inputs.tables.numbers import parse_numbers

HEADER = "start,duration,src_ip,src_port,dst_ip,dst_port,proto,packets,bytes,note"
ROWS = [
    "2026-01-25 14:05:09,1.5,10.0.0.1,50000,10.0.0.2,443,tcp,1024,1500000,a",
    "2026-01-25 14:06:00,0.25,10.0.0.3,50001,2001:db8::2,53,udp,2,180,b",
]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
SEMICOLONS = CLEAN.replace(",", ";")


def dated(first, second):
    return CLEAN.replace("2026-01-25 14:05:09", first).replace("2026-01-25 14:06:00", second)


SAME = {
    "crlf and a byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "upper case": CLEAN.upper(),
    "a title": "Flows, January\n\n" + CLEAN,
    "a padded title": "sep=,\nFlows,,,,,,,,,\n,,,,,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace(",a\n", ",a\n\n,,,,,,,,,\n  \n"),
    "a repeated header": CLEAN.replace(",a\n", f",a\n{HEADER}\n"),
    "a stray quote": CLEAN.replace(",a\n", ',5" disk\n').replace(",b\n", ',3" disk\n'),
    "a line break in a cell": CLEAN.replace(",a\n", ',"one\ntwo, ""three"""\n'),
    "decimal commas": SEMICOLONS.replace("1.5;", "1,5;").replace("0.25", "0,25").replace("1024", "1.024"),
    "grouped digits": CLEAN.replace("1024,1500000", '"1,024","1,500,000"'),
    "whole numbers as floats": CLEAN.replace("443,tcp,1024", "443.0,6.0,1024.0"),
    "day first": dated("25/01/2026 14:05:09", "25/01/2026 14:06:00"),
    "month first": dated("1/25/26 2:05:09 PM", "1/25/26 2:06:00 PM"),
    "dotted": dated("25.01.2026 14:05:09", "25.01.2026 14:06:00"),
    "month names": dated('"Jan 25, 2026 14:05:09.000 UTC"', "25-Jan-2026 14:06:00"),
    "zones": dated("2026-01-25T15:05:09+01:00", "2026-01-25 09:06:00 -0500"),
    "epoch": dated("1769349909", "1769349960"),
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "a").write_bytes(text.encode())
        return read_flows(tmp_path / "a", **options)

    return read


@pytest.mark.slow
@pytest.mark.parametrize("name", SAME)
def test_same_flows(read, name):
    flows, report = read(SAME[name])
    assert (report.message, report.records) == (None, 2)
    assert flows.equals(read(CLEAN)[0])


def test_a_total_row_is_skipped_and_an_application_name_keeps_its_ports(read):
    flows, report = read(CLEAN.replace("tcp", "HTTPS").replace("udp", "DNS") + "Total,,,,,,,1026,1500180,\n")
    assert (report.status, report.skipped) == ("ok", {"totals or units": 1})
    assert flows.equals(read(CLEAN)[0])


def test_a_date_that_could_be_two_days_needs_the_order(read):
    text = dated("01/02/2026 14:05:09", "01/02/2026 14:06:00")
    assert "--date-order" in read(text)[1].message
    assert [read(text, date_order=order)[0]["start"][0].month for order in ("dmy", "mdy")] == [2, 1]


@pytest.mark.parametrize(
    ("text", "status", "cause"),
    [
        (
            CLEAN.replace("10.0.0.3", "printer"),
            "partial",
            "row 2: column 'src_ip' has the unreadable value 'printer'",
        ),
        (CLEAN.replace("1024", "many"), "partial", "row 1: column 'packets'"),
        (CLEAN.replace(",a\n", ',"a\n'), "error", "never closed"),
        (dated("46047.58691", "46047.5875"), "error", "count of days"),
        (
            CLEAN.replace("1.5,", '"1,500",').replace("0.25", '"2,250"'),
            "error",
            "group digits or mark decimals",
        ),
        (CLEAN.replace("dst_ip", "other"), "error", "destination address"),
        (HEADER, "error", "empty"),
    ],
)
def test_the_cause_is_named(read, text, status, cause):
    report = read(text)[1]
    assert report.status == status
    assert cause in report.message


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(interface, "MAX_LINE_BYTES", 1000)
    assert "has a line longer" in read(CLEAN + "x" * 2000)[1].message


@pytest.mark.parametrize("saved", [lambda text: text.replace("\n", "\r"), lambda text: f"```json\n# ours\n{text}```\n"])
def test_json_lines_as_people_save_them(tmp_path, saved):
    (tmp_path / "log").write_text(saved(beacon(5).write_ndjson()), newline="")
    flows, report = read_flows(tmp_path / "log")
    assert (flows.height, report.status) == (5, "ok")


def test_negatives_as_accountants_write_them():
    assert parse_numbers(pl.Series(["(1.5)", "2-", "3", "-"])).to_list() == [-1.5, -2, 3, None]
