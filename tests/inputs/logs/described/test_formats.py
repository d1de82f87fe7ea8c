"""Every bundled format, against its own samples and against its vendor's real lines."""

import ipaddress
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.inputs.logs.described.reading import NEEDS, list_rows, read
from tests.support import ROOT, batches_of, rows_of, scanned
from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.live.logs import GrowingLog
from threatsift.inputs.logs.described.description import load_bundled
from threatsift.records.settings import Settings

SAMPLES = [
    pytest.param(each, sample, id=f"{each.name}-{each.cut}-{number}")
    for each in load_bundled()
    for number, sample in enumerate(each.samples)
]
SQUID = "1773744011.256 611 10.0.0.7 TCP_TUNNEL/200 3075 CONNECT edge.shop.example:443 - HIER_DIRECT/203.0.113.72 -"
QUERY = "query[A] shop.example from 10.0.0.7"
PREFIXES = [
    "Mar 17 10:40:11 dnsmasq[8]: ",
    "<30>Mar 17 10:40:11 gw dnsmasq: ",
    "Mar 17 10:40:11 192.0.2.1 ",
    "2026-03-17T11:40:11+01:00 gw dnsmasq[8]: ",
    "2026-03-17T11:40:11+0100 gw dnsmasq[8]: ",
    '<30>1 2026-03-17T10:40:11Z gw dnsmasq 8 - [a b="c\\]"][d] ',
    "2026-03-17T10:40:11.000000000Z stderr F ",
    "2026-03-17T10:40:11.000000000Z ",
    "pihole-1  | Mar 17 10:40:11 dnsmasq[8]: ",
    "[pod/dns-1/dnsmasq] 2026-03-17T10:40:11.000000000Z ",
    "2026-03-17T10:40:11.000000000Z stderr F dnsmasq[8]: ",
    "Mar 17 10:40:11 gw daemon.info dnsmasq[8]: ",
    "2026-03-17 10:40:11\tLocal4.Info\t192.0.2.1\t",
    "2026-03-17T10:40:11\tInformational\tdnsmasq\t ",
    "[Tue Mar 17 10:40:11 2026] ",
]


def merge(rows):
    return {key: value for row in rows for key, value in row.items() if value is not None}


def test_every_format_has_a_sample_and_a_source():
    assert all(each.samples and each.title and each.documentation for each in load_bundled())


@pytest.mark.slow
@pytest.mark.parametrize(("description", "sample"), SAMPLES)
def test_a_sample_gives_its_one_record(description, sample):
    rows, counts, name = read(sample["lines"])
    assert name.startswith(description.name)
    assert sorted(row["kind"] for row in rows if row["kind"] != "leases") in (
        ["flows"], ["dns"], ["http"], ["ssh"], ["flows", "http"],
    )  # fmt: skip
    found = merge(sorted(rows, key=lambda row: row["kind"] != "leases"))
    assert {key: found.get(key) for key in sample["gives"]} == sample["gives"]
    assert counts.damage is None


@pytest.mark.slow
@pytest.mark.parametrize(("description", "sample"), [each for each in SAMPLES if "\n" in each.values[1]["lines"]])
def test_a_sample_that_arrives_line_by_line_counts_once(description, sample):
    lines = [sample["lines"]] if description.cut == "windows" else sample["lines"].splitlines(keepends=True)
    rows = list_rows(GrowingLog(map(str.encode, lines), Settings(), ReadCounts()).read(NEEDS))
    records = [row for row in rows if row["kind"] != "leases" and row.get("is_query", True)]
    assert len([row for row in records if not row.get("auth_success")]) == 1
    assert records[0]["src"] == sample["gives"].get("src", records[0]["src"])


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_prefix_gives_the_time_to_a_line_without_one(prefix):
    (row,), counts, _ = read(f"{prefix}{QUERY}\r\n")
    assert (row["time"], row["src"], counts.damage) == ("2026-03-17 10:40:11", "10.0.0.7", None)


def test_dockers_file_is_read_with_its_times_and_its_cut_lines():
    entries = [
        {"log": text, "stream": "stdout", "time": "2026-03-17T10:40:11.5Z"} for text in (QUERY[:9], QUERY[9:] + "\n")
    ]
    (row,), _, _ = read("".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries))
    assert (row["time"], row["query"]) == ("2026-03-17 10:40:11.500000", "shop.example")


def test_the_journals_json_is_read_as_its_lines():
    entry = {"__REALTIME_TIMESTAMP": "1773744011500000", "SYSLOG_IDENTIFIER": "dnsmasq", "MESSAGE": QUERY}
    (row,), _, _ = read(json.dumps(entry))
    assert (row["time"], row["query"]) == ("2026-03-17 10:40:11.500000", "shop.example")


@pytest.mark.parametrize(("proxied", "name"), [(9, "proxy-text"), (1, "access-text")])
def test_a_web_servers_format_is_a_proxys_log_if_most_requests_name_a_server(proxied, name):
    line = '10.0.0.7 - - [17/Mar/2026:10:40:11 +0000] "GET {}/a HTTP/1.1" 200 285\n'
    rows, counts, found = read(line.format("http://shop.example") * proxied + line.format("") * 3)
    assert (
        found.startswith(name) and counts.damage is None and [row["kind"] for row in rows].count("http") == proxied + 3
    )


@pytest.mark.parametrize(
    ("column", "cell"), [("url", "https://Shop.example:8443/a?b"), ("dns.question.name", "shop.example.")]
)
def test_a_flow_tables_urls_and_queries_give_names(column, cell):
    rows, _, _ = read(f"start,src,dst,{column}\n1773744011,10.0.0.7,10.0.0.2,{cell}\n")
    assert rows[0]["name"] == "shop.example"


def test_times_without_a_year_are_not_after_the_files_date():
    lines = [f"{day} 10:40:11 dnsmasq[8]: {QUERY}" for day in ("Feb 29", "Dec 31", "Jan  1")]
    rows, counts, _ = read("\n".join(lines), written_s=1_767_300_000, timezone="Europe/Berlin")
    assert [row["time"] for row in rows] == ["2024-02-29 09:40:11", "2025-12-31 09:40:11", "2026-01-01 09:40:11"]
    assert list(counts.notes) == ["its times have no year, so 2024, 2025 and 2026 were taken from the file's date"]


def test_a_syslog_file_may_begin_with_any_amount_of_other_programs_messages():
    chatter = "Mar 17 10:40:00 gw systemd[1]: Started Session 4 of user root.\n" * 6000
    login = "Mar 17 10:41:00 gw sshd[4]: Failed password for root from 203.0.113.9 port 4000 ssh2\n"
    rows, counts, name = read(f"{chatter}{PREFIXES[0]}{QUERY}\n{login}")
    assert (name, {row["kind"] for row in rows}) == ("dnsmasq+sshd", {"dns", "ssh", "leases"})
    assert (counts.skipped, counts.damage) == ({"other messages": 6000}, None)
    with pytest.raises(InputError, match=r"no line is a .* of a known format.*Started Session.*--log-format"):
        read(chatter)


def test_a_damaged_line_is_reported_by_its_number():
    rows, counts, _ = read("\n".join([SQUID, SQUID[:60], "garbage", SQUID.replace("10.0.0.7", "10.0.0.777")]))
    assert (len(rows), counts.skipped) == (2, {"unreadable row": 3})
    assert counts.damage == "record 2 is not as squid writes it"


def test_a_table_that_quotes_a_log_line_stays_a_table():
    quoted = "IN=eth0 OUT= SRC=10.0.0.1 DST=10.0.0.2 LEN=40 PROTO=TCP"
    rows = ["start,src,dst,note", *[f"{1773744011 + at},10.0.0.1,10.0.0.2,-" for at in range(40)]]
    assert read("\n".join([*rows, f"1773744111,10.0.0.1,10.0.0.2,{quoted}"]))[2] == "flow-csv"


@pytest.mark.slow
@settings(max_examples=30, deadline=None)
@given(
    st.sampled_from([each.values[1]["lines"].encode() for each in SAMPLES]), st.integers(0, 600), st.binary(max_size=12)
)
def test_any_damage_is_read_or_refused(text, at, junk):
    try:
        rows, counts, _ = read(text.rstrip() + b"\n" + text[:at] + junk + text[at + 3 :])
    except InputError:
        return
    assert counts.skipped.total() <= counts.records
    assert all(row["src"] for row in rows)


def spell_address(text):
    return str(ipaddress.ip_address(text))


@pytest.mark.slow
def test_real_lines_agree_with_their_publishers_parse(data):
    folder, agreed = data / "device-logs", 0
    for expected in rows_of(folder / "expected.csv"):
        # Sysmon's inbound events are turned, and ASA's publishers take the server for the source.
        if expected["kind"] == "other" or expected["file"].startswith(("sysmon-evtx", "asa", "sysmon-xml/sb")):
            continue
        lines = (folder / expected["file"]).read_text("utf-8-sig", "replace").split("\n")
        line = lines[int(expected["line"]) - 1].strip()
        # Many lines have lost their syslog header.
        prefix = (
            ""
            if line.startswith(("<", "{")) or (line[:3].istitle() and line[3] == " ")
            else "2026-03-17T10:00:00.000000000Z "
        )
        try:
            found = merge(row for row in read(f"{prefix}{line}\n")[0] if row["kind"] != "leases")
        except InputError:
            continue
        if not found:
            continue
        agreed += 1
        for side in ("src", "dst"):
            if expected[side] and not expected[side].strip("0123456789abcdef.:"):
                assert found[side] == spell_address(expected[side]), expected
        if expected["kind"] == "dns" and expected["name"]:
            assert found["query"].lower() == expected["name"].lower().rstrip("."), expected
        if expected["dport"] and expected["kind"] != "login":
            assert found["dst_port"] == int(expected["dport"]), expected
    assert agreed >= 335


def test_an_evtx_file_gives_the_events_that_libevtx_shows(data):
    folder = data / "device-logs"
    rows = [row for path in sorted(folder.glob("sysmon-evtx/*")) for row in list_rows(batches_of(path, "flows", "dns"))]
    expected = [row for row in rows_of(folder / "expected.csv") if "evtx" in row["file"] and row["kind"] != "other"]
    assert len(rows) == 3
    assert [row["time"][:19].replace(" ", "T") for row in rows] == [row["time"][:19] for row in expected]


# What Debian's programs wrote on loopback, for the queries, requests and logins that these tests list.
RECORDED = ROOT / "tests/fixtures/device-logs"


@pytest.mark.parametrize("name", ["bind-9.18", "bind-9.18-iso", "unbound-1.17", "unbound-1.17-tagged"])
def test_a_real_resolver_gives_the_four_queries_that_it_was_sent(name):
    rows, counts, _ = read((RECORDED / f"{name}.log").read_bytes())
    asked = [("www.shop.example", 1), ("Gone.shop.example", 16), ("www.shop.example", 65399)]
    assert [(row["query"], row["query_type"]) for row in rows][:3] == asked
    assert (len(rows), {row["src"] for row in rows}, counts.damage) == (4, {"127.0.0.1"}, None)


def test_a_real_haproxy_gives_its_requests_whatever_their_headers_say():
    rows = read((RECORDED / "haproxy-2.6.log").read_bytes())[0]
    assert [(row["method"], row["status"]) for row in rows] == [("GET", 200), ("POST", 401), (None, 400)]
    assert rows[0]["uri"].startswith("/a?b=")


def test_a_real_sshd_gives_one_login_for_each_connection():
    lines = (RECORDED / "sshd-9.2.log").read_text().splitlines()
    rows = read("".join(f"Mar 17 10:40:11 web1 sshd[4]: {line}\n" for line in lines))[0]
    assert [row["auth_attempts"] for row in rows if row["kind"] == "ssh"] == [1, 1, 1, 3]


def test_a_folder_passes_over_syslog_files_without_records(tmp_path):
    (tmp_path / "kern.log").write_text("Mar 17 10:40:11 gw kernel: [    1.000000] usb 1-1: new device\n")
    (tmp_path / "cron.log").write_text("Mar 17 10:40:11 gw CRON[4]: (root) CMD (true)\n")
    (tmp_path / "dns.log").write_text(f"{PREFIXES[0]}{QUERY}\nMar 17 10:40:11 gw kernel: [    1.000000] usb\n")
    assert {(each.format, each.status) for each in scanned(tmp_path)[1]} == {("dnsmasq", "ok"), ("folder", "ok")}
